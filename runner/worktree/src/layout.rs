//! How the starting tree differs from a plain checkout of its commit.
//!
//! The starting tree holds what the agent sees: the files of submodules, and the content of Git LFS files.
//! So measuring, verifying and fingerprinting need not know of either. Only commits and patches turn them back.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::{fs, io};

use jern_policy::RepoPath;
use serde::{Deserialize, Serialize};

use crate::lfs::LfsLayout;

/// The version of the saved form.
const FORMAT: u8 = 2;
/// A note names so many paths, and counts the rest.
const MAX_NAMED: usize = 5;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// Whether the starting tree is its commit's with submodules or LFS content filled in.
    pub(crate) is_expanded: bool,
    /// Submodules whose files were fetched. A change to them cannot be published.
    pub(crate) submodules: BTreeSet<RepoPath>,
    /// Tracked files that the folder's sparse checkout does not have.
    pub(crate) outside_sparse: HashSet<RepoPath>,
    pub(crate) lfs: LfsLayout,
    /// Where the folder lies in the repository around it. Patches name their paths from that one's root.
    pub(crate) way_down: RepoPath,
    /// What people have to be told about all this, a sentence each.
    #[serde(skip)]
    pub(crate) notes: Vec<String>,
}

impl Layout {
    /// The path to name as left out, and why, if a change to `path` cannot be published.
    pub(crate) fn bars(&self, path: &RepoPath) -> Option<(RepoPath, &'static str)> {
        if self.outside_sparse.contains(path) {
            return Some((path.clone(), "it is tracked, but outside the folder's sparse checkout"));
        }
        let submodule = self.submodules.iter().find(|submodule| path.is_within(submodule))?;
        Some((submodule.clone(), "it is a submodule"))
    }

    pub(crate) fn save(&self, file: &Path) -> io::Result<()> {
        fs::write(file, postcard::to_extend(self, vec![FORMAT]).map_err(io::Error::other)?)
    }

    /// A release that wrote no such file made only plain checkouts.
    pub(crate) fn load(file: &Path) -> io::Result<Self> {
        let saved = match fs::read(file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            saved => saved?,
        };
        match saved.split_first() {
            Some((&FORMAT, saved)) => postcard::from_bytes(saved).map_err(io::Error::other),
            _ => Err(io::Error::other("it was written by another version")),
        }
    }
}

/// The first few of `paths`, for a note.
pub(crate) fn some_of<'a>(paths: impl ExactSizeIterator<Item = &'a RepoPath>) -> String {
    let more = paths.len().saturating_sub(MAX_NAMED);
    let named = paths.take(MAX_NAMED).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}
