//! A copy of the starting index, to be changed and written as a tree.

use std::fs;
use std::path::{Path, PathBuf};

use jern_policy::RepoPath;

use crate::diff::read_diff;
use crate::error::Step;
use crate::git::{Git, to_records};
use crate::listing::{Listed, index_info};
use crate::{Error, FileChange, WorkTree};

pub(crate) struct Draft<'a> {
    git: &'a Git,
    index: PathBuf,
    no_object: String,
    /// Applied last.
    entries: Vec<Listed>,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(tree: &'a WorkTree) -> Result<Self, Error> {
        Self::of_index(tree, &tree.git.dir.join("index"))
    }

    pub(crate) fn of_index(tree: &'a WorkTree, original: &Path) -> Result<Self, Error> {
        // The git of a runner that was killed may still be writing that one's draft.
        let index = tree.git.dir.join(format!("draft-{}", std::process::id()));
        // An earlier draft may have been cut short.
        let _ = (fs::remove_file(&index), fs::remove_file(index.with_extension("lock")));
        if original.exists() {
            // Git replaces an index, and never writes into one.
            fs::hard_link(original, &index)
                .or_else(|_| fs::copy(original, &index).map(drop))
                .step("copy the index")?;
        }
        Ok(Self { git: &tree.git, index, no_object: "0".repeat(tree.start.tree.len()), entries: Vec::new() })
    }

    /// The size of the index on disk.
    pub(crate) fn bytes(&self) -> u64 {
        fs::metadata(&self.index).map_or(0, |index| index.len())
    }

    pub(crate) fn set(&mut self, entry: Listed) {
        self.entries.push(entry);
    }

    pub(crate) fn remove(&mut self, path: &RepoPath) {
        self.set(Listed { mode: "0".to_owned(), object: self.no_object.clone(), path: path.clone() });
    }

    /// Has git read and store these files of `folder`, which nobody else can write to.
    pub(crate) fn add(&self, folder: &Path, paths: &[&RepoPath]) -> Result<(), Error> {
        let add = self.git.call(&["update-index", "--add", "--replace", "-z", "--stdin"]).index(&self.index);
        add.work_tree(folder).input(to_records(paths.iter().map(|path| path.as_bytes()))).run()
    }

    pub(crate) fn finish(self) -> Result<String, Error> {
        self.apply_entries()?;
        self.git.call(&["write-tree"]).index(&self.index).text()
    }

    /// How it differs from `tree` at `paths`.
    pub(crate) fn compare(self, tree: &str, paths: &[&RepoPath]) -> Result<Vec<FileChange>, Error> {
        self.apply_entries()?;
        let diff = self.git.call(&["diff-index", "--cached", "-z", "-M", "--raw", "--numstat", tree, "--"]);
        let diff = paths.iter().fold(diff.index(&self.index), |call, path| call.arg(path.as_path()));
        read_diff("diff-index", &diff.bytes()?)
    }

    fn apply_entries(&self) -> Result<(), Error> {
        if !self.entries.is_empty() {
            let update = self.git.call(&["update-index", "-z", "--index-info"]).index(&self.index);
            update.input(index_info(&self.entries)).run()?;
        }
        Ok(())
    }
}
