//! Tying a change to commits: which git trees its two ends are, and which commits of a repository have them.

use std::path::{Path, PathBuf};

use crate::copy::POLICY_FILES;
use crate::git::{Call, records};
use crate::repository::Repository;
use crate::{Checkpoint, Error, FileChange, WorkTree, is_dirty};

/// How many commits are searched for one with a given tree.
const MAX_SEARCHED: &str = "--max-count=10000";

/// A tree's starting point, as a repository would know it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StartingPoint {
    /// Whether it has changes that its commit lacks.
    pub is_dirty: bool,
    /// The git tree that a commit of it has.
    pub tree: String,
}

impl WorkTree {
    /// `folder` is the one that the tree is a copy of, unless it came from a commit.
    pub fn starting_point(&self, folder: Option<&Path>) -> Result<StartingPoint, Error> {
        let own = |is_dirty| StartingPoint { is_dirty, tree: self.start.tree.clone() };
        let Some(commit) = self.commit() else { return Ok(own(false)) };
        let tree = self.git.call(&["rev-parse", &format!("{commit}^{{tree}}")]).text()?;
        match folder {
            Some(folder) if tree != self.start.tree && self.has_uncommitted(folder, &tree)? => Ok(own(true)),
            _ => Ok(StartingPoint { is_dirty: false, tree }),
        }
    }

    /// A clean folder differs from its commit too: in submodules, in Git LFS files, and in a policy that git ignores.
    fn has_uncommitted(&self, folder: &Path, committed: &str) -> Result<bool, Error> {
        let listing = ["diff-tree", "-r", "-z", "--no-renames", "--name-only", committed, &self.start.tree];
        let listing = self.git.call(&listing).bytes()?;
        let entries = self.git.list(committed)?;
        let submodules: Vec<_> = entries.iter().filter(|entry| entry.is_submodule()).collect();
        let may_be_clean = |path: &[u8]| {
            POLICY_FILES.iter().any(|name| name.as_bytes() == path)
                || submodules.iter().any(|entry| {
                    path.strip_prefix(entry.path.as_bytes())
                        .is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
                })
        };
        if !self.start.layout.lfs.is_used && !records(&listing).all(may_be_clean) {
            return Ok(true);
        }
        is_dirty(folder)
    }

    /// The git tree that a commit of what `checkpoint` may publish has, on top of a commit of `start`.
    pub fn published_tree(&self, start: &StartingPoint, checkpoint: &Checkpoint) -> Result<String, Error> {
        let change = &checkpoint.change;
        let pointers = self.as_pointers(&change.kept_tree, &change.files)?;
        if start.tree == self.start.tree && pointers.is_empty() {
            return Ok(change.kept_tree.clone());
        }
        let mut entries: Vec<_> = change.files.iter().filter_map(FileChange::removal_of_old_name).collect();
        entries.extend(change.files.iter().map(FileChange::entry));
        entries.extend(pointers.into_iter().map(|(entry, _)| entry));
        self.git.amend(&start.tree, &entries)
    }
}

/// The commits of a repository on this machine. Nothing in it is changed.
#[derive(Debug)]
pub struct Lineage {
    top: PathBuf,
}

impl Lineage {
    /// Of the repository that `folder` is in.
    pub fn around(folder: &Path) -> Result<Self, Error> {
        let repository = folder.canonicalize().ok().map(|folder| Repository::around(&folder)).transpose()?;
        let is_bare = || folder.join("objects").is_dir().then(|| folder.to_owned());
        match repository.flatten().map(|repository| repository.top).or_else(is_bare) {
            Some(top) => Ok(Self { top }),
            None => Err(Error::NotARepository(folder.display().to_string())),
        }
    }

    /// The hash of the commit that `reference` names.
    pub fn commit(&self, reference: &str) -> Result<String, Error> {
        self.resolve(reference, "commit").map_err(|_| Error::NoSuchRef {
            repository: self.top.display().to_string(),
            reference: reference.to_owned(),
        })
    }

    /// The hash of a commit's tree.
    pub fn tree(&self, commit: &str) -> Result<String, Error> {
        self.resolve(commit, "tree")
    }

    /// Whether `earlier` is `commit`, or in its history. Both are hashes from [`Self::commit`].
    pub fn descends(&self, commit: &str, earlier: &str) -> Result<bool, Error> {
        Ok(self.call(&["rev-list", "--max-count=1", earlier, "--not", commit]).bytes()?.is_empty())
    }

    /// The newest commit that has `tree`, in the history of the hash `within`, or else of any ref.
    pub fn commit_with_tree(&self, tree: &str, within: Option<&str>) -> Result<Option<String>, Error> {
        let listing =
            self.call(&["rev-list", MAX_SEARCHED, "--format=%T %H", within.unwrap_or("--all")]).text()?;
        Ok(listing.lines().find_map(|line| line.strip_prefix(tree)?.strip_prefix(' ')).map(str::to_owned))
    }

    /// The paths at which two commits differ.
    pub fn differences(&self, before: &str, after: &str) -> Result<Vec<String>, Error> {
        let names =
            self.call(&["diff-tree", "-r", "-z", "--no-renames", "--name-only", before, after]).bytes()?;
        Ok(records(&names).map(|name| String::from_utf8_lossy(name).into_owned()).collect())
    }

    fn resolve(&self, name: &str, kind: &str) -> Result<String, Error> {
        self.call(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{{kind}}}")]).text()
    }

    /// A replacement would let one commit pass for another.
    fn call(&self, arguments: &[&str]) -> Call {
        Call::new(arguments).in_folder(&self.top).env("GIT_NO_REPLACE_OBJECTS", "1")
    }
}
