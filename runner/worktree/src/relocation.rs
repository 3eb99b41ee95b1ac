//! Moving and deleting files and folders. Like an edit, each is worked out in full before anything is done.

use jern_policy::{Policy, RepoPath};

use crate::read::with_advice;
use crate::resolve::resolve_entry;
use crate::root::Entry;
use crate::scan::is_git_name;
use crate::{Change, Edit, Error, FileError, WorkTree};

/// The most files and folders that one move or deletion takes along.
const MAX_ENTRIES: usize = 5000;

/// A move or a deletion that has yet to be made.
#[derive(Debug)]
pub struct Relocation {
    from: RepoPath,
    /// `None` deletes.
    to: Option<RepoPath>,
    /// One for each end of each file.
    edits: Vec<Edit>,
    /// Outermost first.
    folders: Vec<RepoPath>,
}

impl Relocation {
    /// Each file that goes or comes. Where there is none, the empty folder's own path or paths.
    pub fn paths(&self) -> Vec<RepoPath> {
        if self.edits.is_empty() {
            return [&self.from].into_iter().chain(&self.to).cloned().collect();
        }
        self.edits.iter().map(|edit| edit.path.clone()).collect()
    }

    /// The lines that a deletion takes away.
    pub fn removed(&self) -> u64 {
        self.edits.iter().map(|edit| edit.removed).sum()
    }
}

impl WorkTree {
    /// Like [`Self::resolve`], but a link that `path` ends in is not followed.
    pub fn resolve_entry(&self, path: &str) -> Result<RepoPath, FileError> {
        resolve_entry(&self.root, self.place.seen_at, path)
    }

    /// Moves a file, a link or a whole folder to a path that is free.
    pub fn plan_move(&self, from: &RepoPath, to: &RepoPath) -> Result<Relocation, FileError> {
        let (files, folders) = self.all_at(from)?;
        if self.reader().exists(to) {
            let why = "it exists already; give the whole new path as `to`, or delete what is there first";
            return Err(FileError::unfit(to, why));
        }
        if to.is_within(from) {
            return Err(FileError::unfit(to, format!("it lies within {from}; move that in two steps")));
        }
        let mut edits = Vec::new();
        for file in files {
            let rest = file.path.segments().skip(from.segments().count());
            let destination = rest.fold(to.clone(), |folder, name| folder.child(name));
            edits.push(Edit::deletion(&file.path, 0));
            edits.push(Edit { arrival: Some(file.path), ..Edit::deletion(&destination, 0) });
        }
        Ok(Relocation { from: from.clone(), to: Some(to.clone()), edits, folders })
    }

    /// Deletes a file, a link or a folder. A folder has to hold no file, unless `is_recursive`.
    pub fn plan_delete(&self, path: &RepoPath, is_recursive: bool) -> Result<Relocation, FileError> {
        let (files, folders) = self.all_at(path)?;
        if !is_recursive && !folders.is_empty() && !files.is_empty() {
            let why = "it is a folder that holds files; set recursive to delete it with all of them";
            return Err(FileError::unfit(path, why));
        }
        let edits = files.iter().map(|file| Edit::deletion(&file.path, self.lines_of(file))).collect();
        Ok(Relocation { from: path.clone(), to: None, edits, folders })
    }

    /// The change as it would be after `relocation`.
    pub fn change_after_relocation(&self, relocation: &Relocation, policy: &Policy) -> Result<Change, Error> {
        self.change_after_all(&relocation.edits, policy)
    }

    /// Makes a planned move or deletion.
    pub fn relocate(&self, relocation: &Relocation) -> Result<(), FileError> {
        let Relocation { from, to, edits, folders } = relocation;
        // No scan may see it half made.
        let _scans = self.memory();
        if let Some(to) = to {
            return self.root.rename(from, to).map_err(FileError::io(from));
        }
        for Edit { path, .. } in edits {
            self.root.remove(path).map_err(FileError::io(path))?;
        }
        for folder in folders.iter().rev() {
            self.root.remove_empty_folder(folder).map_err(FileError::io(folder))?;
        }
        Ok(())
    }

    /// The files, and the folders, at or beneath `top`.
    fn all_at(&self, top: &RepoPath) -> Result<(Vec<Entry>, Vec<RepoPath>), FileError> {
        if top.is_root() {
            return Err(FileError::unfit(top, "it is the work tree itself; name a file or folder in it"));
        }
        let mut pending = vec![Entry::new(top.clone(), self.root.stat(top).map_err(with_advice(top))?)];
        let mut files = Vec::new();
        let mut folders = Vec::new();
        while let Some(entry) = pending.pop() {
            if is_git_name(entry.name()) {
                return Err(FileError::InGit(entry.path.to_string()));
            }
            if entry.stat.kind().is_dir() {
                pending.extend(self.root.list(&entry.path).map_err(FileError::io(&entry.path))?);
                folders.push(entry.path);
            } else {
                files.push(entry);
            }
            if files.len() + folders.len() + pending.len() > MAX_ENTRIES {
                let why =
                    format!("it holds more than {MAX_ENTRIES} entries; take it in parts, or use a command");
                return Err(FileError::unfit(top, why));
            }
        }
        Ok((files, folders))
    }

    /// To git, a link is a file of one line, and a binary file has none.
    fn lines_of(&self, file: &Entry) -> u64 {
        if file.stat.kind().is_symlink() {
            return 1;
        }
        self.read(&file.path).map_or(0, |text| text.lines().count() as u64)
    }
}
