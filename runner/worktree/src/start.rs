//! The starting point: what the tree held before the agent, and under which rules.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;
use std::{fs, io, thread};

use jern_policy::RepoPath;
use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::ignore::Ignores;
use crate::layout::Layout;
use crate::root::{Root, Stat};
use crate::walk::{Folder, Walk};

/// The version of the saved form. It is read only to rescue the change of a run that died.
const FORMAT: u8 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Start {
    /// The git tree that every change is measured against.
    pub(crate) tree: String,
    pub(crate) history: History,
    pub(crate) files: HashMap<RepoPath, Stat>,
    pub(crate) folders: HashSet<RepoPath>,
    pub(crate) empty: HashSet<RepoPath>,
    /// Submodules that were not fetched. No file can be added beneath one.
    pub(crate) submodules: HashSet<RepoPath>,
    pub(crate) ignores: Ignores,
    pub(crate) by_setup: HashMap<RepoPath, crate::setup::BySetup>,
    /// Saved in a file of its own.
    #[serde(skip)]
    pub(crate) layout: Layout,
}

impl Start {
    /// Records a fresh copy, which nobody else has written to.
    pub(crate) fn record(root: &Root) -> io::Result<Self> {
        let mut start = Self::default();
        let mut walk = Walk::new(root);
        while let Some((Folder { path: folder, .. }, entries)) = walk.next() {
            let entries = entries?;
            start.ignores.load(root, &folder, &entries);
            if entries.is_empty() && !folder.is_root() {
                start.empty.insert(folder.clone());
            }
            for entry in entries.into_iter().filter(|entry| entry.name() != b".git") {
                if entry.stat.kind().is_dir() {
                    walk.enter(Folder { path: entry.path, is_ignored: false });
                } else {
                    start.files.insert(entry.path, entry.stat);
                }
            }
            start.folders.insert(folder);
        }
        Ok(start)
    }

    /// Saves this, and waits until the file system's clock has moved past every recorded time.
    /// A file rewritten within the same tick would otherwise look unchanged.
    pub(crate) fn save(&self, file: &Path) -> io::Result<()> {
        fs::write(file, postcard::to_extend(self, vec![FORMAT]).map_err(io::Error::other)?)?;
        let latest = self.files.values().map(|stat| stat.changed).max();
        for _ in 0..3000 {
            if Some(Stat::from(rustix::fs::stat(file)?).changed) > latest {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(1));
            rustix::fs::chmod(file, rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR)?;
        }
        Err(io::Error::other("the file system's clock stands still"))
    }

    pub(crate) fn load(file: &Path) -> io::Result<Self> {
        match fs::read(file)?.split_first() {
            Some((&FORMAT, saved)) => postcard::from_bytes(saved).map_err(io::Error::other),
            _ => Err(io::Error::other("it was written by another version")),
        }
    }
}
