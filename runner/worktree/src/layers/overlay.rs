//! One overlay mount.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::mount::{MountFlags, mount};
use serde::{Deserialize, Serialize};

use crate::remove_tree;
use crate::root::by_descriptor;
use crate::written::Written;

/// `redirect_dir` lets a folder of a layer be renamed, and `index` keeps hard links together. With `xino` off, a
/// file keeps the inode number that it has in its layer. `volatile` spares each unmount a sync of the whole disk.
const OPTIONS: &str = "redirect_dir=on,index=on,metacopy=off,xino=off,volatile";

/// The folders that an overlay is made of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Overlay {
    /// The topmost first.
    pub(super) lowers: Vec<PathBuf>,
    /// Takes all that is written.
    pub(super) upper: PathBuf,
    /// The kernel's own.
    work: PathBuf,
}

impl Overlay {
    /// Makes `folder`, with an empty upper layer in it.
    pub(super) fn new(lowers: Vec<PathBuf>, folder: &Path) -> io::Result<Self> {
        let overlay = Self { lowers, upper: folder.join("upper"), work: folder.join("work") };
        fs::create_dir_all(&overlay.upper)?;
        fs::create_dir(&overlay.work).map(|()| overlay)
    }

    pub(super) fn mount(&self, at: &Path) -> io::Result<()> {
        // By descriptor, so that no path needs escaping, and none shows in a sandbox's list of mounts.
        let lowers = self.lowers.iter().map(File::open).collect::<io::Result<Vec<_>>>()?;
        let upper = File::open(&self.upper)?;
        let work = File::open(&self.work)?;
        let options = format!(
            "lowerdir={},upperdir={},workdir={},{OPTIONS}",
            lowers.iter().map(by_descriptor).collect::<Vec<_>>().join(":"),
            by_descriptor(&upper),
            by_descriptor(&work)
        );
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        Ok(mount("overlay", at, "overlay", flags, CString::new(options)?.as_c_str())?)
    }

    /// Lets it be mounted a second time. A volatile mount leaves a mark that forbids this.
    pub(super) fn clear_mark(&self) -> io::Result<()> {
        let mark = self.work.join("work/incompat");
        if mark.exists() { remove_tree(&mark) } else { Ok(()) }
    }

    /// Tells what is in the upper layer, or in one of the lower ones that are `unrecorded`.
    pub(super) fn written(&self, unrecorded: &[PathBuf]) -> io::Result<Written> {
        let layers: Vec<_> = unrecorded.iter().chain([&self.upper]).cloned().collect();
        Written::open(&layers, self.work.join("index"))
    }
}
