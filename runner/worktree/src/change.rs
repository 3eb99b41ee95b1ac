//! The change: the net diff from the starting point, split into what is within the radius and what is not.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{Read, Seek};
use std::sync::{MutexGuard, PoisonError};

use bstr::ByteSlice;
use jern_policy::{Policy, RepoPath, Totals};

use crate::diff::{FileChange, totals};
use crate::draft::Draft;
use crate::error::Step;
use crate::excerpt::Excerpt;
use crate::layout::some_of;
use crate::listing::is_named;
use crate::newly_ignored::{self, NewRules};
use crate::publish::Commits;
use crate::scan::Scan;
use crate::watch::Lookout;
use crate::{Edit, Error, WorkTree};

/// A path whose change may not be published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeftOut {
    /// A file, or a folder with all beneath it.
    pub path: RepoPath,
    /// The reason, as a clause.
    pub why: String,
}

impl std::fmt::Display for LeftOut {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} is left out: {}", self.path, self.why)
    }
}

/// The net diff from the starting point.
#[derive(Clone, Debug)]
pub struct Change {
    /// What the policy's paths allow. The limits on size are not applied yet.
    pub files: Vec<FileChange>,
    /// The rest, each with its reason.
    pub left_out: Vec<LeftOut>,
    /// The git tree of the starting point with `files`.
    pub(crate) kept_tree: String,
    /// The same with what is left out too, as far as git can hold it.
    pub(crate) whole_tree: String,
}

/// What the tree remembers between looks.
#[derive(Debug, Default)]
pub(crate) struct Memory {
    pub(crate) lookout: Lookout,
    pub(crate) excerpt: Excerpt,
    /// The last scan, and the change that it came to.
    pub(crate) latest: Option<(Scan, Change)>,
    /// The last checkpoint that was within the limits.
    pub(crate) standing: Option<Change>,
    pub(crate) commits: Commits,
}

impl Change {
    /// The files and lines that count toward the limits.
    pub fn totals(&self) -> Totals {
        totals(&self.files)
    }

    /// A sentence that names the new files which are left out because the agent's own rules ignore them.
    pub fn newly_ignored_note(&self) -> Option<String> {
        let ignored = self.left_out.iter().filter(|file| file.why == newly_ignored::WHY);
        let paths: Vec<_> = ignored.map(|file| &file.path).collect();
        (!paths.is_empty())
            .then(|| format!("newly ignored, and so not published: {}", some_of(paths.into_iter())))
    }
}

impl WorkTree {
    /// The change as it is now.
    pub fn change(&self, policy: &Policy) -> Result<Change, Error> {
        let mut memory = self.memory();
        let scan = memory.lookout.scan(&self.root, &self.start);
        match &memory.latest {
            Some((earlier, change)) if *earlier == scan => Ok(change.clone()),
            _ => {
                let change = self.measure(&scan, &[], &memory, policy)?;
                memory.latest = Some((scan, change.clone()));
                Ok(change)
            }
        }
    }

    /// The change as it would be after `edit`.
    pub fn change_after(&self, edit: &Edit, policy: &Policy) -> Result<Change, Error> {
        self.change_after_all(std::slice::from_ref(edit), policy)
    }

    /// The change as it would be after `edits`, which are each to a path of their own.
    pub(crate) fn change_after_all(&self, edits: &[Edit], policy: &Policy) -> Result<Change, Error> {
        let is_new = |edit: &Edit| !self.start.files.contains_key(&edit.path);
        let mut edits: Vec<_> = edits.iter().collect();
        edits.retain(|edit| !(is_new(edit) && self.start.ignores.covers(&edit.path)));
        if edits.is_empty() {
            return self.change(policy);
        }
        let mut memory = self.memory();
        let scan = match edits[..] {
            [edit] if is_named(&edit.path, ".gitignore") => {
                crate::scan::scan_with(&self.root, &self.start, NewRules::after(edit))
            }
            _ => memory.lookout.scan(&self.root, &self.start),
        };
        edits.retain(|edit| !(is_new(edit) && scan.new_rules.cover(&self.start, &edit.path)));
        self.measure(&scan, &edits, &memory, policy)
    }

    /// The change, from nothing that is remembered: a write through a memory map is not heard, and may
    /// leave a file's metadata as it was at the last look.
    pub(crate) fn change_afresh(&self, policy: &Policy) -> Result<Change, Error> {
        let mut memory = self.memory();
        memory.lookout.forget();
        let scan = crate::scan::scan(&self.root, &self.start);
        let change = self.measure(&scan, &[], &memory, policy)?;
        memory.latest = Some((scan, change.clone()));
        Ok(change)
    }

    /// The first `limit` bytes of a change's diff at or beneath `path`, with what is left out too.
    pub fn diff_text(&self, change: &Change, path: &RepoPath, limit: u64) -> Result<String, Error> {
        let diff = self.git.call(&["diff-tree", "-p", "-M", &self.start.tree, &change.whole_tree, "--"]);
        let mut bytes = Vec::new();
        self.buffered(|file| diff.arg(path.as_path()).write_to(file))?
            .take(limit)
            .read_to_end(&mut bytes)
            .step("read the diff")?;
        Ok(bytes.to_str_lossy().into_owned())
    }

    /// What `write` writes, in a nameless file on disk.
    pub(crate) fn buffered(&self, write: impl FnOnce(&File) -> Result<(), Error>) -> Result<File, Error> {
        let mut file = tempfile::tempfile_in(&self.place.folder).step("buffer a diff")?;
        write(&file)?;
        file.rewind().map(|()| file).step("buffer a diff")
    }

    pub(crate) fn no_change(&self) -> Change {
        let tree = &self.start.tree;
        Change { files: Vec::new(), left_out: Vec::new(), kept_tree: tree.clone(), whole_tree: tree.clone() }
    }

    pub(crate) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn measure(
        &self,
        scan: &Scan,
        pending: &[&Edit],
        memory: &Memory,
        policy: &Policy,
    ) -> Result<Change, Error> {
        let mut left_out = scan.skipped.clone();
        let mut change = self.no_change();
        if !pending.is_empty() || !scan.touched.is_empty() || !scan.removed.is_empty() {
            change.whole_tree =
                self.stage(Draft::new(self)?, scan, pending, memory, &mut left_out)?.finish()?;
            change.kept_tree = change.whole_tree.clone();
            change.files = self.compare(&self.start.tree, &change.whole_tree)?;
        }
        for side in change.files.iter().flat_map(FileChange::sides) {
            if let Some((path, why)) = self.start.layout.bars(side) {
                left_out.insert(path, why.to_owned());
            }
        }
        // Without the files that go, git may pair the rest into other renames, so those are judged anew.
        while let Some(kept) = leave_out(
            &change.files,
            self.withholdings(&change.files, &change.kept_tree)?,
            policy,
            &mut left_out,
        ) {
            change.kept_tree = self.tree_with(&kept)?;
            let files = self.compare(&self.start.tree, &change.kept_tree)?;
            if files == change.files {
                let message = "the change cannot be cut down to the radius".to_owned();
                return Err(Error::Git { command: "write-tree".to_owned(), message });
            }
            change.files = files;
        }
        left_out.extend(scan.newly_ignored.iter().map(|path| (path.clone(), newly_ignored::WHY.to_owned())));
        change.left_out = left_out.into_iter().map(|(path, why)| LeftOut { path, why }).collect();
        Ok(change)
    }

    fn tree_with(&self, files: &[FileChange]) -> Result<String, Error> {
        let mut draft = Draft::new(self)?;
        for path in files.iter().rev().filter_map(|file| file.renamed_from.as_ref()) {
            draft.remove(path);
        }
        for file in files {
            draft.set(file.entry());
        }
        draft.finish()
    }

    pub(crate) fn compare(&self, before: &str, after: &str) -> Result<Vec<FileChange>, Error> {
        self.git.compare(before, after)
    }
}

/// Moves what is outside the radius, or withheld, to `left_out`. Returns the rest, unless that is everything.
fn leave_out(
    files: &[FileChange],
    withholdings: Vec<Option<String>>,
    policy: &Policy,
    left_out: &mut BTreeMap<RepoPath, String>,
) -> Option<Vec<FileChange>> {
    let refusal = |file: &FileChange| {
        file.sides().find_map(|side| policy.path(side).err()).map(|denial| denial.message)
    };
    let (mut kept, mut refused) = (Vec::new(), HashSet::new());
    for (file, withholding) in files.iter().zip(withholdings) {
        match refusal(file).or(withholding).or_else(|| {
            file.sides().flat_map(RepoPath::ancestors).find_map(|step| left_out.get(&step).cloned())
        }) {
            None => kept.push(file.clone()),
            Some(why) => {
                let why = if file.renamed_from.is_some() {
                    format!("it is one side of a rename, and {why}")
                } else {
                    why
                };
                refused.extend(file.sides().cloned());
                let unnamed =
                    file.sides().filter(|side| !side.ancestors().any(|step| left_out.contains_key(&step)));
                left_out.extend(unnamed.map(|side| (side.clone(), why.clone())).collect::<Vec<_>>());
            }
        }
    }
    // A file cannot take the place of a folder that stays, nor a folder that of a file.
    let above_refused: HashSet<_> = refused.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let collides = |file: &mut FileChange| {
        above_refused.contains(&file.path) || file.path.ancestors().any(|step| refused.contains(&step))
    };
    for file in kept.extract_if(.., collides) {
        left_out.extend(
            file.sides()
                .map(|side| (side.clone(), "it changes places with a path that is left out".to_owned())),
        );
    }
    (!refused.is_empty()).then_some(kept)
}
