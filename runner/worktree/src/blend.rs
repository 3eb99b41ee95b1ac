//! Trees that lie between the starting point and a checkpoint, with each changed file from one or the other.

use jern_policy::RepoPath;

use crate::listing::Listed;
use crate::{Change, Checkpoint, Error, FileChange, WorkTree};

/// One path that a change adds, edits or removes. A rename is two of these.
#[derive(Clone, Debug)]
pub struct ChangedPath {
    before: Listed,
    after: Listed,
}

/// What a blend holds at one changed path.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Version {
    /// What the starting point has there, which may be nothing.
    Starting,
    /// What the checkpoint has there, which may be nothing.
    Published,
    /// A plain file with this text.
    Text(String),
}

impl ChangedPath {
    /// From the tree's root.
    pub fn path(&self) -> &RepoPath {
        &self.after.path
    }

    /// Whether the change leaves nothing there.
    pub fn is_removed(&self) -> bool {
        self.after.mode.bytes().all(|digit| digit == b'0')
    }
}

impl Checkpoint {
    /// The hash of the git tree that it may publish. Two with the same one hold the same files.
    pub fn tree_id(&self) -> &str {
        &self.change.kept_tree
    }

    /// Each path at which it differs from the starting point.
    pub fn changed_paths(&self) -> Vec<ChangedPath> {
        let sides = |file: &FileChange| {
            let [nothing, before] = file.undoing();
            if file.renamed_from.is_none() {
                return vec![ChangedPath { before, after: file.entry() }];
            }
            let gone = Listed { path: before.path.clone(), ..nothing.clone() };
            vec![ChangedPath { before, after: gone }, ChangedPath { before: nothing, after: file.entry() }]
        };
        self.change.files.iter().flat_map(sides).collect()
    }
}

impl WorkTree {
    /// The starting point, as a checkpoint with no change.
    pub fn starting_checkpoint(&self) -> Checkpoint {
        Checkpoint { change: self.no_change(), exceeded: None }
    }

    /// The text at a path before and after, where that is a plain file in UTF-8 of at most `limit` bytes.
    pub fn texts_of(&self, changed: &ChangedPath, limit: usize) -> Result<[Option<String>; 2], Error> {
        let sides = [&changed.before, &changed.after];
        let files = sides.into_iter().filter(|side| side.is_file());
        let blobs = self.git.small_blobs(files.map(|side| &side.object), limit)?;
        Ok(sides.map(|side| String::from_utf8(blobs.get(&side.object)?.clone()).ok()))
    }

    /// The text of a file of the starting point, if it has one in UTF-8 of at most `limit` bytes at `path`.
    pub fn starting_text(&self, path: &str, limit: usize) -> Option<String> {
        let object =
            self.git.call(&["rev-parse", "--verify", &format!("{}:{path}", self.start.tree)]).text().ok()?;
        String::from_utf8(self.git.small_blobs([&object], limit).ok()?.remove(&object)?).ok()
    }

    /// The starting point with these versions of these paths.
    pub fn blend(&self, versions: &[(&ChangedPath, Version)]) -> Result<Checkpoint, Error> {
        let mut entries = Vec::new();
        for (changed, version) in versions {
            match version {
                Version::Starting => {}
                Version::Published => entries.push(changed.after.clone()),
                Version::Text(text) => {
                    let object =
                        self.git.call(&["hash-object", "-w", "--stdin"]).input(text.clone()).text()?;
                    entries.push(Listed { mode: "100644".to_owned(), object, path: changed.path().clone() });
                }
            }
        }
        if entries.is_empty() {
            return Ok(self.starting_checkpoint());
        }
        self.checkpoint_at(self.git.amend(&self.start.tree, &entries)?)
    }

    /// The starting point with a patch of [`Patch::Kept`](crate::Patch::Kept) on top. No file of the tree is touched.
    pub fn patched(&self, patch: Vec<u8>) -> Result<Checkpoint, Error> {
        if patch.is_empty() {
            return Ok(self.starting_checkpoint());
        }
        let tree = match (self.apply_to(&self.start.tree, &patch), self.commit()) {
            // The patch of a Git LFS file may start at its pointer, as the commit has it.
            (Err(_), Some(commit)) if self.start.layout.lfs.is_used => {
                let files = self.compare(commit, &self.apply_to(commit, &patch)?)?;
                let mut entries: Vec<_> = files.iter().filter_map(FileChange::removal_of_old_name).collect();
                entries.extend(files.iter().map(FileChange::entry));
                self.git.amend(&self.start.tree, &entries)?
            }
            (tree, _) => tree?,
        };
        self.checkpoint_at(tree)
    }

    fn apply_to(&self, tree: &str, patch: &[u8]) -> Result<String, Error> {
        let index = self.git.index_of(tree)?;
        let folders = self.start.layout.way_down.ancestors().count();
        let apply = ["apply", "--cached", "--whitespace=nowarn", &format!("-p{}", folders + 1)];
        self.git.call(&apply).index(&index.file).input(patch).run()?;
        self.git.call(&["write-tree"]).index(&index.file).text()
    }

    fn checkpoint_at(&self, tree: String) -> Result<Checkpoint, Error> {
        let files = self.compare(&self.start.tree, &tree)?;
        let change = Change { files, left_out: Vec::new(), kept_tree: tree.clone(), whole_tree: tree };
        Ok(Checkpoint { change, exceeded: None })
    }
}
