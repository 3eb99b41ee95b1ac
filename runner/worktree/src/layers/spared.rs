//! Passing over the folders of an overlay in which nothing has been written.

use std::collections::HashSet;

use jern_policy::RepoPath;

use crate::root::Root;
use crate::written::Written;

/// The folders that one walk has passed over.
pub(crate) struct Spared<'a> {
    written: Option<&'a Written>,
    folders: HashSet<Vec<u8>>,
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
