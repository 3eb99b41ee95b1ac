//! Changes to LFS files: which cannot be published, their pointers, and sending their content.

use std::collections::{HashMap, HashSet};
use std::sync::PoisonError;

use jern_policy::RepoPath;

use super::pointer::{MAX_POINTER_BYTES, Pointer};
use super::transfer::{NOT_INSTALLED, Server, Transfer, is_installed};
use super::{Store, tracked};
use crate::address::Reach;
use crate::error::Step;
use crate::listing::{Listed, is_named};
use crate::{Cancel, Checkpoint, Error, FileChange, Remote, WorkTree};

impl WorkTree {
    /// Sends `remote` the content of the Git LFS files that `checkpoint` changes. Call it before the
    /// checkpoint is committed, so that no commit points to content which the remote lacks.
    pub fn upload_lfs(&self, remote: &Remote, checkpoint: &Checkpoint, cancel: &Cancel) -> Result<(), Error> {
        let pointers = self.as_pointers(&checkpoint.change.kept_tree, &checkpoint.change.files)?;
        let oids: Vec<_> = pointers.into_iter().map(|(_, pointer)| pointer.oid).collect();
        self.upload(remote, &oids, cancel)
    }

    /// Sends `remote` the Git LFS content of the starting commit, as far as it lacks any. A push takes along
    /// the commits that the remote lacks, and their pointers need it.
    pub fn upload_starting_lfs(&self, remote: &Remote, cancel: &Cancel) -> Result<(), Error> {
        self.upload(remote, &self.start.layout.lfs.starting, cancel)
    }

    /// Whether [`Self::upload_starting_lfs`] has anything to offer.
    pub fn has_starting_lfs(&self) -> bool {
        !self.start.layout.lfs.starting.is_empty()
    }

    /// Whether `checkpoint` changes the content of a Git LFS file.
    pub fn changes_lfs(&self, checkpoint: &Checkpoint) -> Result<bool, Error> {
        Ok(!self.in_lfs(&checkpoint.change.kept_tree, &checkpoint.change.files)?.is_empty())
    }

    /// From now on, leaves out new content for Git LFS files. `why` says what keeps it from the remote.
    pub fn withhold_lfs(&self, why: &str) {
        let mut memory = self.memory();
        memory.latest = None;
        memory.excerpt.latest = None;
        *self.lfs_obstacle.lock().unwrap_or_else(PoisonError::into_inner) = Some(why.to_owned());
    }

    /// Leaves out new content for LFS files if it is certain by now that `remote` cannot be sent any.
    pub(crate) fn withhold_lfs_unless_possible(&self, remote: &Remote) {
        if self.start.layout.lfs.is_used
            && let Err(why) = self.server_for(remote)
        {
            self.withhold_lfs(&why);
        }
    }

    /// Those of `files`, which `tree` holds, that LFS keeps from being published, each with the reason.
    pub(crate) fn lfs_withholdings(
        &self,
        files: &[FileChange],
        tree: &str,
    ) -> Result<HashMap<RepoPath, String>, Error> {
        let pointers = &self.start.layout.lfs.pointers;
        let obstacle = self.lfs_obstacle.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let in_lfs = self.in_lfs(tree, files)?;
        let texts = self.git.small_blobs(in_lfs.iter().map(|entry| &entry.object), MAX_POINTER_BYTES)?;
        let in_lfs: HashSet<_> = in_lfs.iter().map(|entry| &entry.path).collect();
        let starting_pointers: HashSet<_> = pointers.values().collect();

        let mut reasons = HashMap::new();
        for file in files.iter().filter(|file| !file.is_deletion()) {
            let is_in_lfs = in_lfs.contains(&file.path);
            let is_starting_pointer = starting_pointers.contains(&file.object);
            let why = if is_starting_pointer && is_in_lfs {
                // A pointer that was only moved or copied is as good as it was.
                continue;
            } else if is_starting_pointer || file.sides().any(|side| pointers.contains_key(side)) {
                "the work tree had only its Git LFS pointer, and not its content".to_owned()
            } else if !is_in_lfs {
                continue;
            } else if texts.get(&file.object).is_some_and(|text| Pointer::is_like(text)) {
                "it holds a Git LFS pointer in place of content".to_owned()
            } else if let Some(obstacle) = &obstacle {
                format!("it belongs in Git LFS, and {obstacle}")
            } else {
                continue;
            };
            reasons.insert(file.path.clone(), why);
        }
        Ok(reasons)
    }

    /// The tree that a patch from `before` to `after` has to start at. `git apply` reads an LFS file as its
    /// pointer, and writes what is no pointer as it is. So such a patch leads from the pointer to the content.
    pub(crate) fn patch_base(&self, before: &str, after: &str) -> Result<String, Error> {
        if !self.start.layout.lfs.patches_start_at_pointers {
            return Ok(before.to_owned());
        }
        let replaced = self.compare(after, before)?;
        let pointers: Vec<_> =
            self.as_pointers(before, &replaced)?.into_iter().map(|(entry, _)| entry).collect();
        if pointers.is_empty() { Ok(before.to_owned()) } else { self.git.amend(before, &pointers) }
    }

    /// Stores the content of the LFS files among `files`, which `tree` holds, and returns them as pointers.
    pub(crate) fn as_pointers(
        &self,
        tree: &str,
        files: &[FileChange],
    ) -> Result<Vec<(Listed, Pointer)>, Error> {
        let entries = self.in_lfs(tree, files)?;
        let texts = self.git.small_blobs(entries.iter().map(|entry| &entry.object), MAX_POINTER_BYTES)?;
        let mut pointers = Vec::new();
        for entry in entries {
            // An empty file is its own pointer.
            if texts.get(&entry.object).is_some_and(|text| text.is_empty() || Pointer::is_like(text)) {
                continue;
            }
            let content =
                self.buffered(|file| self.git.call(&["cat-file", "blob", &entry.object]).write_to(file))?;
            let pointer = Store::of(&self.git).keep(content).step(format_args!("store {}", entry.path))?;
            let object =
                self.git.call(&["hash-object", "-w", "--stdin"]).input(pointer.to_string()).text()?;
            pointers.push((Listed { object, ..entry }, pointer));
        }
        Ok(pointers)
    }

    /// Those of `files` that the attributes of `tree` put in LFS. The agent may have written those attributes.
    fn in_lfs(&self, tree: &str, files: &[FileChange]) -> Result<Vec<Listed>, Error> {
        if !self.start.layout.lfs.is_used && !files.iter().any(|file| is_named(&file.path, ".gitattributes"))
        {
            return Ok(Vec::new());
        }
        tracked(&self.git, tree, files.iter().map(FileChange::entry).collect())
    }

    fn upload(&self, remote: &Remote, oids: &[String], cancel: &Cancel) -> Result<(), Error> {
        if oids.is_empty() {
            return Ok(());
        }
        let failed = |message| Error::Git { command: "lfs push".to_owned(), message };
        let server = self.server_for(remote).map_err(failed)?;
        match Transfer::new(&self.git, &server, cancel)?.upload(oids) {
            Ok(()) => Ok(()),
            Err(error) => Err(failed(error.gist()?)),
        }
    }

    /// Where clones of `remote` will look for content, or why none can be sent there.
    fn server_for(&self, remote: &Remote) -> Result<Server, String> {
        if !is_installed() {
            return Err(NOT_INSTALLED.to_owned());
        }
        match &self.start.layout.lfs.server {
            Some(url) => Server::written(remote, url),
            None => Ok(Server::Of(Reach::named(remote))),
        }
    }
}
