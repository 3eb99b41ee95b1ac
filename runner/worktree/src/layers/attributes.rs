//! The mode and times of a folder, to be given to the one that takes its place.

use std::io;
use std::os::fd::AsFd;

use jern_policy::RepoPath;
use rustix::fs::{Mode, Timespec, Timestamps};

use crate::root::Root;

#[derive(Clone, Debug)]
pub(super) struct Attributes {
    pub(super) mode: Mode,
    pub(super) times: Timestamps,
}

impl Attributes {
    pub(super) fn of_folder(root: &Root, folder: &RepoPath) -> io::Result<Self> {
        Ok(rustix::fs::fstat(root.folder(folder)?)?.into())
    }

    pub(super) fn give_to(&self, opened: impl AsFd) -> io::Result<()> {
        rustix::fs::fchmod(&opened, self.mode)?;
        Ok(rustix::fs::futimens(&opened, &self.times)?)
    }
}

impl From<rustix::fs::Stat> for Attributes {
    fn from(stat: rustix::fs::Stat) -> Self {
        let time = |tv_sec, nanoseconds| Timespec { tv_sec, tv_nsec: nanoseconds as i64 };
        let times = Timestamps {
            last_access: time(stat.st_atime, stat.st_atime_nsec),
            last_modification: time(stat.st_mtime, stat.st_mtime_nsec),
        };
        Self { mode: Mode::from_raw_mode(stat.st_mode), times }
    }
}

/// The folders that both `layer` and `tree` have, each with its attributes in `tree`.
pub(super) fn of_common_folders(layer: &Root, tree: &Root) -> io::Result<Vec<(RepoPath, Attributes)>> {
    let mut common = Vec::new();
    let mut pending = vec![RepoPath::default()];
    while let Some(folder) = pending.pop() {
        for entry in layer.list(&folder)? {
            if entry.stat.kind().is_dir() && tree.stat(&entry.path).is_ok_and(|stat| stat.kind().is_dir()) {
                pending.push(entry.path);
            }
        }
        let attributes = Attributes::of_folder(tree, &folder)?;
        common.push((folder, attributes));
    }
    Ok(common)
}
