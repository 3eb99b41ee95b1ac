//! The starting point: what the tree held before the agent, and under which rules.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;
use std::{fs, io, thread};

use jern_policy::RepoPath;
use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::ignore::Ignores;
use crate::layers::Spared;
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
    pub(crate) by_setup: HashMap<RepoPath, BySetup>,
    /// Saved in a file of its own.
    #[serde(skip)]
    pub(crate) layout: Layout,
    /// When this was saved, by the file system's clock. What has changed since then is the agent's work.
    #[serde(skip)]
    pub(crate) saved_at: (i64, u64),
}

/// What setup did to a path that git does not ignore.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum BySetup {
    Made,
    /// With what it then held, if that was a file which could be kept, and whether its executable bit moved.
    Changed {
        content: Option<Vec<u8>>,
        flipped_mode: bool,
    },
}

impl Start {
    /// Records a fresh copy, which nobody else has written to.
    pub(crate) fn record(root: &Root) -> io::Result<Self> {
        let mut start = Self::default();
        start.record_again(root).map(|()| start)
    }

    /// The same, given this record of the layers beneath it.
    pub(crate) fn record_again(&mut self, root: &Root) -> io::Result<()> {
        let mut fresh = Self::default();
        let mut spared = Spared::of(root);
        let mut walk = Walk::new(root);
        while let Some((Folder { path: folder, .. }, entries)) = walk.next() {
            let entries = entries?;
            fresh.ignores.load(root, &folder, &entries);
            if entries.is_empty() && !folder.is_root() {
                fresh.empty.insert(folder.clone());
            }
            for entry in entries.into_iter().filter(|entry| entry.name() != b".git") {
                if !entry.stat.kind().is_dir() {
                    fresh.files.insert(entry.path, entry.stat);
                } else if !(self.folders.contains(&entry.path) && spared.spare(&entry.path)) {
                    walk.enter(Folder { path: entry.path, is_ignored: false });
                }
            }
            fresh.folders.insert(folder);
        }
        self.files.retain(|file, _| spared.covers(file));
        self.files.extend(fresh.files);
        for (kept, fresh) in [(&mut self.folders, fresh.folders), (&mut self.empty, fresh.empty)] {
            kept.retain(|folder| spared.covers(folder));
            kept.extend(fresh);
        }
        self.ignores.merge(|folder| spared.covers(folder), fresh.ignores);
        Ok(())
    }

    /// Saves this, and waits until the file system's clock has moved past every write so far.
    /// A file rewritten within the same tick would otherwise look unchanged.
    pub(crate) fn save(&mut self, file: &Path) -> io::Result<()> {
        fs::write(file, postcard::to_extend(&*self, vec![FORMAT]).map_err(io::Error::other)?)?;
        self.begin(file)
    }

    /// The same wait, for a tree whose change is never rescued. `file` shows the clock.
    pub(crate) fn begin(&mut self, file: &Path) -> io::Result<()> {
        let latest = self.files.values().map(|stat| stat.changed).fold(changed_at(file)?, Ord::max);
        outwait(file, latest).map(|now| self.saved_at = now)
    }

    pub(crate) fn load(file: &Path) -> io::Result<Self> {
        let start = match fs::read(file)?.split_first() {
            Some((&FORMAT, saved)) => postcard::from_bytes(saved).map_err(io::Error::other)?,
            _ => return Err(io::Error::other("it was written by another version")),
        };
        Ok(Self { saved_at: changed_at(file)?, ..start })
    }

    /// Whether a file that no record is kept of, since it is ignored, was written after the start.
    pub(crate) fn precedes(&self, stat: &Stat) -> bool {
        stat.changed >= self.saved_at
    }
}

/// Waits until the clock of the file system that holds `file` is past `latest`. Returns its time.
pub(crate) fn outwait(file: &Path, latest: (i64, u64)) -> io::Result<(i64, u64)> {
    for _ in 0..3000 {
        rustix::fs::chmod(file, rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR)?;
        let now = changed_at(file)?;
        if now > latest {
            return Ok(now);
        }
        thread::sleep(Duration::from_millis(1));
    }
    Err(io::Error::other("the file system's clock stands still"))
}

fn changed_at(file: &Path) -> io::Result<(i64, u64)> {
    Ok(Stat::from(rustix::fs::stat(file)?).changed)
}
