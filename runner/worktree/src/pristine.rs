//! The tree as it was before the agent, and making a check's tree from that.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use jern_policy::RepoPath;

use crate::error::Step;
use crate::fill::has_attributes;
use crate::git::to_records;
use crate::history::History;
use crate::layers::Frozen;
use crate::listing::{index_info, is_named};
use crate::root::Stat;
use crate::start::Start;
use crate::{Checkpoint, Error, FileChange, Place, WorkTree};

/// A work tree as it was before the agent. Each check starts from it.
pub struct Pristine {
    frozen: Frozen,
    /// What the starting point had recorded of it, which spares a check on layers its own walk.
    files: HashMap<RepoPath, Stat>,
    folders: HashSet<RepoPath>,
}

impl WorkTree {
    /// Keeps the tree as it is now. Call this while no sandbox has it, and before [`Self::absorb_setup`].
    pub fn keep_pristine(&mut self, has_been_in_a_sandbox: bool) -> Result<Pristine, Error> {
        let frozen = self.restack(|stack| stack.freeze(has_been_in_a_sandbox))?;
        let (files, folders) = if frozen.is_mounted() {
            (self.start.files.clone(), self.start.folders.clone())
        } else {
            Default::default()
        };
        Ok(Pristine { frozen, files, folders })
    }

    /// Whether a check with no setup is better made from layers than by [`Self::copy_of`]. With attributes, git
    /// might write other bytes than the tree has.
    pub fn is_worth_keeping(&self) -> bool {
        self.stack.has_layers() && !has_attributes(&self.start)
    }

    /// Like [`Self::copy_of`], but on top of `after_setup`, a copy of the tree as setup left it.
    pub fn copy_after_setup(
        &self,
        checkpoint: &Checkpoint,
        after_setup: &Path,
        folder: PathBuf,
    ) -> Result<Self, Error> {
        let frozen = Frozen::of_copy(self.stack.layers().clone(), after_setup.to_owned());
        self.copy_on(&Pristine { frozen, files: HashMap::new(), folders: HashSet::new() }, checkpoint, folder)
    }

    /// Like [`Self::copy_of`], but on top of `pristine`.
    pub fn copy_on(
        &self,
        pristine: &Pristine,
        checkpoint: &Checkpoint,
        folder: PathBuf,
    ) -> Result<Self, Error> {
        let place = Place { folder, ..self.place.clone() };
        fs::create_dir_all(place.files()).step("make a folder")?;
        let start = Start {
            tree: checkpoint.change.kept_tree.clone(),
            history: History::borrowed(&place.git(), &self.git, &self.start.history)?,
            files: pristine.files.clone(),
            folders: pristine.folders.clone(),
            ignores: self.start.ignores.clone(),
            ..Start::default()
        };
        let stack = pristine.frozen.lay(place.files())?;
        let mut copy = Self::of(place, stack, start)?;
        self.write_index(&copy, &checkpoint.change.files)?;
        self.write_change(&copy, &checkpoint.change.files)?;
        copy.absorb();
        copy.start.by_setup.clear();
        let clock = copy.place.start_file();
        fs::write(&clock, "").and_then(|()| copy.start.begin(&clock)).step("record the starting point")?;
        copy.stack.mark_recorded();
        copy.root = copy.stack.root(copy.place.owner).step("open the work tree")?;
        Ok(copy)
    }

    /// Gives `copy` our index, with `files` in it.
    fn write_index(&self, copy: &Self, files: &[FileChange]) -> Result<(), Error> {
        // Git replaces an index, and never writes into one. An empty tree has none.
        let (ours, theirs) = (self.git.dir.join("index"), copy.git.dir.join("index"));
        if ours.exists() {
            fs::hard_link(&ours, &theirs)
                .or_else(|_| fs::copy(&ours, &theirs).map(drop))
                .step("copy the index")?;
        }
        if files.is_empty() {
            return Ok(());
        }
        let mut entries: Vec<_> = files.iter().rev().filter_map(FileChange::removal_of_old_name).collect();
        entries.extend(files.iter().map(FileChange::entry));
        copy.git.call(&["update-index", "-z", "--index-info"]).input(index_info(&entries)).run()
    }

    /// Writes `files` into `copy`, whose index has them.
    fn write_change(&self, copy: &Self, files: &[FileChange]) -> Result<(), Error> {
        for gone in files.iter().flat_map(FileChange::sides) {
            // A new file has nothing to remove.
            let _ = copy.root.remove(gone);
        }
        let written: Vec<_> =
            files.iter().filter(|file| !file.is_deletion()).map(|file| &file.path).collect();
        if !written.is_empty() {
            let write =
                copy.git.call(&["checkout-index", "--force", "-z", "--stdin"]).work_tree(&copy.path());
            write.input(to_records(written.iter().map(|path| path.as_bytes()))).run()?;
        }
        // Git holds no empty folder.
        for file in files {
            if let Some(gone) = file.renamed_from.as_ref().or(file.is_deletion().then_some(&file.path)) {
                copy.root.remove_emptied_folders(gone);
            }
        }
        self.redo_setup(&copy.root, files)?;
        written.iter().try_for_each(|path| copy.root.give_way_to(path)).step("hand over the work tree")
    }
}

impl Checkpoint {
    /// Whether it changes a `.gitattributes`, and so perhaps how git writes any other file.
    pub fn changes_attributes(&self) -> bool {
        self.change.files.iter().flat_map(FileChange::sides).any(|path| is_named(path, ".gitattributes"))
    }
}
