//! Reading from an overlay's upper layer where nothing has been written, so that a walk need not go there.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::{fs, io};

use jern_policy::RepoPath;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// On a folder that shows another folder of the layers beneath it, or nothing of them. Only root can set these.
const MARKS: [&str; 2] = ["trusted.overlay.redirect", "trusted.overlay.opaque"];

/// The layers of a tree that hold what its starting point has no record of.
#[derive(Debug)]
pub(crate) struct Written {
    layers: Vec<OwnedFd>,
    index: PathBuf,
}

impl Written {
    /// `index` is the kernel's folder of the hard links that have been written.
    pub(crate) fn open(layers: &[PathBuf], index: PathBuf) -> io::Result<Self> {
        let layers = layers.iter().map(|layer| fs::File::open(layer).map(OwnedFd::from));
        Ok(Self { layers: layers.collect::<io::Result<_>>()?, index })
    }

    /// A write to one name of a hard link changes the others, which the upper layer does not show.
    pub(crate) fn is_complete(&self) -> bool {
        let is_file = |entry: io::Result<fs::DirEntry>| {
            // The kernel also keeps a spare whiteout here.
            entry.is_err() || entry.is_ok_and(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"#"))
        };
        fs::read_dir(&self.index).is_ok_and(|mut entries| !entries.any(is_file))
    }

    /// Whether anything at or beneath `path` may have been written, removed or replaced.
    pub(crate) fn mentions(&self, path: &RepoPath) -> bool {
        self.layers.iter().any(|layer| mentions(layer, path).unwrap_or(true))
    }
}

fn mentions(layer: &OwnedFd, path: &RepoPath) -> io::Result<bool> {
    let mut folder = layer.try_clone()?;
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
