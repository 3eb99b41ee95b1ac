//! Edits. Each is worked out in full first, so that policy can judge it before anything is written.

use std::io::ErrorKind;

use jern_policy::RepoPath;

use crate::patch::{self, Patched};
use crate::read::MAX_TEXT_BYTES;
use crate::resolve::resolve_entry;
use crate::text::{Text, plain};
use crate::{FileError, WorkTree};

/// A file's next content.
#[derive(Clone, Debug)]
pub struct Edit {
    pub(crate) path: RepoPath,
    /// Lines that this edit alone adds.
    pub added: u64,
    /// Lines that it removes.
    pub removed: u64,
    /// `None` deletes the file, unless another arrives.
    pub(crate) after: Option<Vec<u8>>,
    /// The file that is to be moved here.
    pub(crate) arrival: Option<RepoPath>,
}

impl Edit {
    pub(crate) fn deletion(path: &RepoPath, removed: u64) -> Self {
        Self { path: path.clone(), added: 0, removed, after: None, arrival: None }
    }
}

impl WorkTree {
    /// Replaces the one occurrence of `old`.
    pub fn plan_replace(&self, path: &RepoPath, old: &str, new: &str) -> Result<Edit, FileError> {
        let (edit, _) = self.plan_replacing(path, old, new, false)?;
        Ok(edit)
    }

    /// Replaces every occurrence of `old`. Also returns how many there are.
    pub fn plan_replace_all(
        &self,
        path: &RepoPath,
        old: &str,
        new: &str,
    ) -> Result<(Edit, usize), FileError> {
        self.plan_replacing(path, old, new, true)
    }

    fn plan_replacing(
        &self,
        path: &RepoPath,
        old: &str,
        new: &str,
        takes_all: bool,
    ) -> Result<(Edit, usize), FileError> {
        let file = self.text(path)?;
        let before = file.plain();
        let old = plain(old);
        let new = plain(new);
        let unfit = |why: &str| Err(FileError::unfit(path, why));
        if old.is_empty() && !before.is_empty() {
            return unfit("old_string is empty; use write_file to write a whole file");
        }
        if old == new {
            return unfit("old_string and new_string are the same; give the new text as new_string");
        }
        let count = before.matches(&old).count();
        if count == 0 {
            return unfit(
                "old_string was not found; read the file again, and copy the text exactly, indentation included",
            );
        }
        if !takes_all && before.find(&old) != before.rfind(&old) {
            let count = count.max(2);
            return unfit(&format!(
                "old_string occurs {count} times; include more of the lines around it, or set replace_all"
            ));
        }
        if count.saturating_mul(new.len().saturating_sub(old.len())) as u64 > MAX_TEXT_BYTES {
            return unfit(&format!(
                "the file would grow by more than {} MiB; replace less",
                MAX_TEXT_BYTES >> 20
            ));
        }
        Ok((plan(path, Some(&file), &before.replace(&old, &new))?, count))
    }

    /// Writes a whole file, new or not.
    pub fn plan_write(&self, path: &RepoPath, content: &str) -> Result<Edit, FileError> {
        let file = match self.root.read(path, MAX_TEXT_BYTES) {
            Ok(bytes) => Text::decode(&bytes),
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::FileTooLarge) => None,
            Err(cause) => return Err(FileError::io(path)(cause)),
        };
        plan(path, file.as_ref(), content)
    }

    /// The path that `patch` is for. Like [`Self::resolve`], but a patch that deletes a link is for the link
    /// itself, and not for what that leads to.
    pub fn resolve_patched(&self, path: &str, patch: &str) -> Result<RepoPath, FileError> {
        if patch::deletes(patch) {
            resolve_entry(&self.root, self.place.seen_at, path)
        } else {
            self.resolve(path)
        }
    }

    /// Applies a unified diff, which may also create or delete the file.
    pub fn plan_patch(&self, path: &RepoPath, patch: &str) -> Result<Edit, FileError> {
        if patch::deletes(patch) && self.root.stat(path).is_ok_and(|stat| stat.kind().is_symlink()) {
            // To git, a link is a file of one line.
            return Ok(Edit::deletion(path, 1));
        }
        let file = match self.text(path) {
            Err(FileError::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => None,
            file => Some(file?),
        };
        let before = file.as_ref().map(Text::plain).unwrap_or_default();
        if !before.is_empty()
            && patch
                .lines()
                .take_while(|line| !line.starts_with("@@"))
                .any(|line| line.starts_with("--- /dev/null"))
        {
            return Err(FileError::unfit(
                path,
                "the patch creates this file, and it exists already; use write_file to replace it",
            ));
        }
        match patch::apply(&before, patch).map_err(|why| FileError::unfit(path, why))? {
            Patched::Text(after) => plan(path, file.as_ref(), &after),
            Patched::Deleted => Ok(Edit { after: None, ..plan(path, file.as_ref(), "")? }),
        }
    }

    /// Writes a planned edit into the file itself.
    pub fn apply(&self, edit: &Edit) -> Result<(), FileError> {
        // No scan may see the file half made.
        let _scans = self.memory();
        match &edit.after {
            Some(bytes) => self.root.overwrite(&edit.path, bytes),
            None => self.root.remove(&edit.path),
        }
        .map_err(FileError::io(&edit.path))
    }
}

fn plan(path: &RepoPath, file: Option<&Text>, text: &str) -> Result<Edit, FileError> {
    let after = file
        .map_or_else(|| Ok(text.into()), |file| file.encode(text))
        .map_err(|why| FileError::unfit(path, why))?;
    let (before, text) = (file.map(Text::plain).unwrap_or_default(), plain(text));
    let diff =
        similar::TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&before, &text);
    let changed = diff.ops().iter().filter(|step| step.tag() != similar::DiffTag::Equal);
    let (added, removed) = changed.fold((0, 0), |(added, removed), step| {
        (added + step.new_range().len(), removed + step.old_range().len())
    });
    Ok(Edit {
        path: path.clone(),
        added: added as u64,
        removed: removed as u64,
        after: Some(after),
        arrival: None,
    })
}
