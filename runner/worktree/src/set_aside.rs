//! Work that the agent left in its git directory and not in the tree: stashes, and commits on other branches.
//!
//! It is never published. What the agent threw away, by a reset or by deleting a branch, is not looked for.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::Write;
use std::time::Duration;

use jern_policy::RepoPath;

use crate::agents_git::{AgentsGit, Refs, Tip};
use crate::error::Step;
use crate::git::Git;
use crate::history::History;
use crate::layout::some_of;
use crate::listing::Listed;
use crate::scan::{MAX_FILE_BYTES, too_large};
use crate::{Checkpoint, Error, FileChange, Redact, WorkTree};

/// So many stashes and refs are looked into. The rest are only named, and past as many again, counted.
const MAX_EXAMINED: usize = 50;

/// All that the agent set aside, and the objects to write its patches from.
#[derive(Debug)]
pub struct Shelf {
    /// The stashes, and then the refs.
    pub items: Vec<SetAside>,
    git: Git,
    _folder: tempfile::TempDir,
}

/// A stash, a branch, a tag or a detached commit that holds what the work tree lacks.
#[derive(Debug)]
pub struct SetAside {
    /// As in `stash@{0}` or "the branch try".
    pub name: String,
    /// What its patch lacks, or why it has none.
    pub fault: Option<String>,
    /// The trees that its patch leads from and to.
    ends: Option<[String; 2]>,
}

impl SetAside {
    fn unread(name: String, fault: String) -> Self {
        Self { name, fault: Some(fault), ends: None }
    }

    /// Whether [`WorkTree::write_set_aside`] has anything to write.
    pub fn has_patch(&self) -> bool {
        self.ends.is_some()
    }
}

impl WorkTree {
    /// Finds what the agent set aside, if it may have, given the last `checkpoint` of a sealed tree.
    /// This and the writing of the patches together get `time`.
    pub fn set_aside(&self, checkpoint: &Checkpoint, time: Duration) -> Result<Option<Shelf>, Error> {
        const STEP: &str = "read the agent's git directory";
        let agents = AgentsGit { root: &self.root, digits: self.start.tree.len() };
        let Refs { head, mut tips } = agents.refs().step(STEP)?;
        // The history that the agent was given, and the commit whose work is in the tree.
        let mut known = self.starting_tips().step(STEP)?;
        known.extend(head);
        let mut seen = known.clone();
        tips.retain(|tip| seen.insert(tip.commit.clone()));
        if tips.is_empty() {
            return Ok(None);
        }

        let folder = tempfile::tempdir_in(&self.place.folder).step(STEP)?;
        let git = Git::wary(folder.path().to_owned(), time);
        History::borrowed(&git, &self.git, &self.start.history)?;
        if self.git.dir.join("shallow").exists() {
            fs::copy(self.git.dir.join("shallow"), git.dir.join("shallow")).step(STEP)?;
        }
        let mut items = Vec::new();
        match agents.give_objects(&git, &self.git) {
            Ok(()) => {
                let in_tree = self.git.list(&checkpoint.change.whole_tree)?;
                let in_tree = in_tree.into_iter().map(|entry| (entry.path.clone(), entry)).collect();
                let examiner = Examiner { git: &git, known, in_tree };
                items.extend(
                    tips.drain(..tips.len().min(MAX_EXAMINED)).filter_map(|tip| examiner.examine(tip)),
                );
                items.extend(only_named(
                    tips,
                    &format!("only {MAX_EXAMINED} stashes and refs are looked into"),
                ));
            }
            Err(error) => items.extend(only_named(tips, &error.to_string())),
        }
        Ok(Some(Shelf { items, git, _folder: folder }))
    }

    /// Writes the patch of one of the items of `shelf`. It applies to the commit that the work was begun on.
    pub fn write_set_aside(
        &self,
        shelf: &Shelf,
        item: &SetAside,
        redact: Redact,
        to: &mut dyn Write,
    ) -> Result<(), Error> {
        let Some([before, after]) = &item.ends else { return Ok(()) };
        self.write_redacted_diff(&shelf.git, [before, after], redact, to)
    }

    fn starting_tips(&self) -> std::io::Result<HashSet<String>> {
        let refs = match fs::read_to_string(self.git.dir.join("packed-refs")) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => String::new(),
            refs => refs?,
        };
        let objects = refs.lines().filter_map(|line| Some(line.split_once(' ')?.0));
        Ok(objects.chain(self.commit()).map(str::to_owned).collect())
    }
}

fn only_named(tips: Vec<Tip>, why: &str) -> impl Iterator<Item = SetAside> {
    let more = (tips.len() > MAX_EXAMINED).then(|| format!("({} more)", tips.len() - MAX_EXAMINED));
    let names = tips.into_iter().take(MAX_EXAMINED).map(|tip| tip.name).chain(more);
    names.map(|name| SetAside::unread(name, why.to_owned()))
}

struct Examiner<'a> {
    git: &'a Git,
    /// What these commits lead to is not set aside.
    known: HashSet<String>,
    /// The files of the work tree, as the patches have them.
    in_tree: HashMap<RepoPath, Listed>,
}

impl Examiner<'_> {
    /// `None` if the work tree has all of it.
    fn examine(&self, tip: Tip) -> Option<SetAside> {
        self.work_of(&tip).unwrap_or_else(|error| {
            let why = error.gist().unwrap_or_else(|error| error.to_string());
            Some(SetAside::unread(tip.name, format!("it cannot be read: {why}")))
        })
    }

    fn work_of(&self, tip: &Tip) -> Result<Option<SetAside>, Error> {
        let ends = if tip.is_stash {
            Some(self.ends_of_stash(&tip.commit)?)
        } else {
            self.ends_of_ref(&tip.commit)?
        };
        let Some([before, after]) = ends else { return Ok(None) };
        let files = self.git.compare(&before, &after)?;
        if files.iter().all(|file| self.is_in_tree(file)) {
            return Ok(None);
        }
        let sizes = self.git.sizes(files.iter().map(|file| &file.object))?;
        let is_large =
            |file: &&FileChange| sizes.get(&file.object).is_some_and(|size| *size as u64 > MAX_FILE_BYTES);
        let large: Vec<_> = files.iter().filter(is_large).collect();
        let mut item =
            SetAside { name: tip.name.clone(), fault: None, ends: Some([before.clone(), after.clone()]) };
        if !large.is_empty() {
            let undoing: Vec<_> = large.iter().flat_map(|file| file.undoing()).collect();
            item.ends = Some([before, self.git.amend(&after, &undoing)?]);
            let paths = some_of(large.iter().map(|file| &file.path));
            item.fault = Some(format!("its patch lacks {paths}: {}", too_large()));
        }
        Ok(Some(item))
    }

    fn is_in_tree(&self, file: &FileChange) -> bool {
        let now = self.in_tree.get(&file.path);
        if file.is_deletion() {
            return now.is_none();
        }
        let Listed { mode, object, .. } = file.entry();
        now.is_some_and(|now| now.mode == mode && now.object == object)
    }

    /// A stash is a commit of the tracked files. Its parents are the commit that it was made on, the index,
    /// and the untracked files if it has any.
    fn ends_of_stash(&self, stash: &str) -> Result<[String; 2], Error> {
        let before = self.tree_of(&format!("{stash}^1"))?;
        let parents = self.git.call(&["rev-parse", &format!("{stash}^@")]).text()?;
        let Some(untracked) = parents.lines().nth(2) else { return Ok([before, self.tree_of(stash)?]) };
        Ok([before, self.git.amend(stash, &self.git.list(untracked)?)?])
    }

    /// From where the commit's line leaves the known history. `None` if it never does.
    fn ends_of_ref(&self, commit: &str) -> Result<Option<[String; 2]>, Error> {
        let known: String = self.known.iter().map(|known| format!("^{known}\n")).collect();
        let walk = self.git.call(&["rev-list", "--boundary", "--ignore-missing", "--stdin"]);
        // Without this, a commit that is missing would pass for one that is known.
        let after = self.tree_of(commit)?;
        let commits = walk.input(format!("{commit}\n{known}")).text()?;
        if commits.is_empty() {
            return Ok(None);
        }
        let before = match commits.lines().find_map(|line| line.strip_prefix('-')) {
            Some(base) => self.tree_of(base)?,
            None => self.git.call(&["mktree"]).text()?,
        };
        Ok(Some([before, after]))
    }

    fn tree_of(&self, commit: &str) -> Result<String, Error> {
        self.git.call(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).text()
    }
}
