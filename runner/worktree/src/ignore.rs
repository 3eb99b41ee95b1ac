//! The ignore rules of a tree. What the starting tree's rules ignore never enters the change.

use std::collections::HashMap;

use gix_ignore::Search;
use gix_ignore::glob::pattern::Case;
use jern_policy::RepoPath;
use serde::{Deserialize, Serialize};

use crate::root::{Entry, Root};

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ignores {
    /// Each folder's `.gitignore`, by the bytes of that folder's path.
    inner: HashMap<Vec<u8>, Patterns>,
    /// Rules from outside the tree, strongest first, each with the way from its base down to our root.
    outer: Vec<(RepoPath, Patterns)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<u8>", into = "Vec<u8>")]
struct Patterns {
    text: Vec<u8>,
    search: Search,
}

impl Ignores {
    /// Takes in the `.gitignore` among a folder's entries, if there is one.
    pub(crate) fn load(&mut self, root: &Root, folder: &RepoPath, entries: &[Entry]) {
        let file = entries.iter().find(|entry| entry.name() == b".gitignore");
        // Git, too, goes without one that is a link or cannot be read.
        if let Some(text) = file.and_then(|file| root.read(&file.path, MAX_FILE_BYTES).ok()) {
            self.inner.insert(folder.as_bytes().to_vec(), text.into());
        }
    }

    /// Keeps the `.gitignore` of each folder that `keeps` picks, and takes in all those of `other`.
    pub(crate) fn merge(&mut self, keeps: impl Fn(&RepoPath) -> bool, other: Self) {
        self.inner.retain(|folder, _| RepoPath::new(folder).is_ok_and(|folder| keeps(&folder)));
        self.inner.extend(other.inner);
    }

    /// The tree's own `.gitignore` files alone.
    pub(crate) fn of_the_tree(&self) -> Self {
        Self { inner: self.inner.clone(), outer: Vec::new() }
    }

    /// Puts `text` in the place of a folder's `.gitignore`.
    pub(crate) fn replace(&mut self, folder: &RepoPath, text: &[u8]) {
        self.inner.insert(folder.as_bytes().to_vec(), text.to_vec().into());
    }

    /// Adds rules that are weaker than all so far.
    pub(crate) fn add_outer(&mut self, way_down: RepoPath, text: Vec<u8>) {
        self.outer.push((way_down, text.into()));
    }

    /// Whether a rule names `path` itself. What lies in an ignored folder is the walker's to skip.
    pub(crate) fn names(&self, path: &RepoPath, is_folder: bool) -> bool {
        let bytes = path.as_bytes();
        let slashes = (0..bytes.len()).rev().filter(|at| bytes[*at] == b'/');
        let mut splits = slashes.map(|end| (end, end + 1)).chain([(0, 0)]);
        let inner =
            splits.find_map(|(end, rest)| self.inner.get(&bytes[..end])?.verdict(&bytes[rest..], is_folder));
        let outer = || {
            let verdict = |(way, patterns): &(RepoPath, Patterns)| {
                patterns.verdict(way.child(path.as_bytes()).as_bytes(), is_folder)
            };
            self.outer.iter().find_map(verdict)
        };
        inner.or_else(outer).unwrap_or(false)
    }

    pub(crate) fn names_folder(&self, path: &RepoPath) -> bool {
        self.names(path, true)
    }

    /// Whether the file `path`, or a folder above it, is ignored.
    pub(crate) fn covers(&self, path: &RepoPath) -> bool {
        path.ancestors().any(|step| self.names(&step, step != *path))
    }
}

impl Patterns {
    fn verdict(&self, relative: &[u8], is_folder: bool) -> Option<bool> {
        let found =
            self.search.pattern_matching_relative_path(relative.into(), Some(is_folder), Case::Sensitive)?;
        Some(!found.pattern.is_negative())
    }
}

impl From<Vec<u8>> for Patterns {
    fn from(text: Vec<u8>) -> Self {
        let mut search = Search::default();
        // The only error is about a base folder, and none is given.
        let _ = search.add_patterns_buffer(&text, "", None, Default::default());
        Self { text, search }
    }
}

impl From<Patterns> for Vec<u8> {
    fn from(patterns: Patterns) -> Self {
        patterns.text
    }
}
