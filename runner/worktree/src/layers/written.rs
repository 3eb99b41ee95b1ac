//! Reading from an overlay's upper layer where nothing has been written, so that a walk need not go there.

use std::collections::HashSet;
use std::path::PathBuf;
use std::{fs, io};

use jern_policy::RepoPath;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::overlay::Overlay;
use crate::root::Root;

/// On a folder that shows another folder of the layers beneath it, or nothing of them. Only root can set these.
const MARKS: [&str; 2] = ["trusted.overlay.redirect", "trusted.overlay.opaque"];

/// The layers of a tree that hold what its starting point has no record of.
#[derive(Debug)]
pub(crate) struct Written {
    layers: Vec<Root>,
    index: PathBuf,
}

/// The folders that one walk has passed over.
pub(crate) struct Spared<'a> {
    written: Option<&'a Written>,
    folders: HashSet<Vec<u8>>,
}

impl Written {
    pub(super) fn open(overlay: &Overlay, unrecorded: &[PathBuf]) -> io::Result<Self> {
        let layers = unrecorded.iter().chain([&overlay.upper]).map(|layer| Root::open(layer, None));
        Ok(Self { layers: layers.collect::<io::Result<_>>()?, index: overlay.index() })
    }

    /// A write to one name of a hard link changes the others, which the upper layer does not show.
    pub(super) fn is_complete(&self) -> bool {
        let is_file = |entry: io::Result<fs::DirEntry>| {
            // The kernel also keeps a spare whiteout here.
            entry.is_err() || entry.is_ok_and(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"#"))
        };
        fs::read_dir(&self.index).is_ok_and(|mut entries| !entries.any(is_file))
    }

    /// Whether anything at or beneath `path` may have been written, removed or replaced.
    pub(super) fn mentions(&self, path: &RepoPath) -> bool {
        self.layers.iter().any(|layer| mentions(layer, path).unwrap_or(true))
    }
}

fn mentions(layer: &Root, path: &RepoPath) -> io::Result<bool> {
    let mut folder = layer.folder(&RepoPath::default())?;
    for name in path.segments() {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        folder = match rustix::fs::openat(&folder, name, flags, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(false),
            opened => opened?,
        };
        if MARKS
            .iter()
            .any(|mark| rustix::fs::fgetxattr(&folder, *mark, &mut [0_u8; 0]) != Err(Errno::NODATA))
        {
            break;
        }
    }
    Ok(true)
}

impl<'a> Spared<'a> {
    /// Nothing is spared of a tree that is no overlay.
    pub(crate) fn of(root: &'a Root) -> Self {
        Self { written: root.written().filter(|written| written.is_complete()), folders: HashSet::new() }
    }

    /// Whether `path`, and all beneath it, is certain to be as it was when the starting point was recorded.
    pub(crate) fn is_untouched(&self, path: &RepoPath) -> bool {
        self.written.is_some_and(|written| !written.mentions(path))
    }

    /// Passes over `folder` if it is untouched, and returns whether it did.
    pub(crate) fn spare(&mut self, folder: &RepoPath) -> bool {
        self.is_untouched(folder) && self.folders.insert(folder.as_bytes().to_vec())
    }

    /// Whether `path` is a folder that was passed over, or lies beneath one.
    pub(crate) fn covers(&self, path: &RepoPath) -> bool {
        let path = path.as_bytes();
        let mut ends = (0..=path.len()).filter(|at| path.get(*at).is_none_or(|byte| *byte == b'/'));
        !self.folders.is_empty() && ends.any(|end| self.folders.contains(&path[..end]))
    }
}
