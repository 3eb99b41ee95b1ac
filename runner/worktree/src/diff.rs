//! The files that differ between two trees, as git lists them.

use bstr::ByteSlice;
use jern_policy::{RepoPath, Totals};

use crate::Error;
use crate::git::Git;
use crate::listing::Listed;

/// One file that differs from the starting point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    /// Where it is now, or was if it is deleted.
    pub path: RepoPath,
    /// Where it was, if it has moved.
    pub renamed_from: Option<RepoPath>,
    /// Lines that it gains. A binary file has none.
    pub added: u64,
    /// Lines that it loses.
    pub removed: u64,
    /// The file's git mode and object afterwards. A deleted file's mode is all zeros.
    mode: String,
    pub(crate) object: String,
    /// The same from before. A new file's mode is all zeros.
    old_mode: String,
    pub(crate) old_object: String,
}

impl FileChange {
    pub(crate) fn is_deletion(&self) -> bool {
        self.mode == "000000"
    }

    /// The file afterwards, as an entry of a tree.
    pub(crate) fn entry(&self) -> Listed {
        Listed { mode: self.mode.clone(), object: self.object.clone(), path: self.path.clone() }
    }

    pub(crate) fn is_new(&self) -> bool {
        self.old_mode == "000000"
    }

    /// The entries that take this change back in a tree.
    pub(crate) fn undoing(&self) -> [Listed; 2] {
        let path = self.renamed_from.as_ref().unwrap_or(&self.path).clone();
        [
            self.removal_of(&self.path),
            Listed { mode: self.old_mode.clone(), object: self.old_object.clone(), path },
        ]
    }

    /// The entry that removes a renamed file from where it was.
    pub(crate) fn removal_of_old_name(&self) -> Option<Listed> {
        self.renamed_from.as_ref().map(|path| self.removal_of(path))
    }

    fn removal_of(&self, path: &RepoPath) -> Listed {
        Listed { mode: "0".to_owned(), object: "0".repeat(self.object.len()), path: path.clone() }
    }

    pub(crate) fn sides(&self) -> impl Iterator<Item = &RepoPath> {
        std::iter::once(&self.path).chain(&self.renamed_from)
    }
}

impl Git {
    /// The files that differ between two trees, in the order of their patch.
    pub(crate) fn compare(&self, before: &str, after: &str) -> Result<Vec<FileChange>, Error> {
        if before == after {
            return Ok(Vec::new());
        }
        let output =
            self.call(&["diff-tree", "-r", "-z", "-M", "--raw", "--numstat", before, after]).bytes()?;
        read_diff("diff-tree", &output)
    }
}

pub(crate) fn totals(files: &[FileChange]) -> Totals {
    Totals { files: files.len() as u64, lines: files.iter().map(|file| file.added + file.removed).sum() }
}

pub(crate) fn read_diff(command: &str, output: &[u8]) -> Result<Vec<FileChange>, Error> {
    parse_diff(output).ok_or_else(|| Error::Git {
        command: command.to_owned(),
        message: "its output is not understood".to_owned(),
    })
}

/// Reads `--raw --numstat -z`: every file's raw record, then every file's counts, in the same order.
fn parse_diff(output: &[u8]) -> Option<Vec<FileChange>> {
    let mut records = output.split(|byte| *byte == 0).peekable();
    let mut files = Vec::new();
    while let Some(raw) = records.next_if(|record| record.starts_with(b":")) {
        let [old_mode, mode, old_object, object, status] =
            raw[1..].to_str().ok()?.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let mut path = || RepoPath::new(records.next()?).ok();
        let renamed_from = if status.starts_with('R') { Some(path()?) } else { None };
        files.push(FileChange {
            path: path()?,
            renamed_from,
            added: 0,
            removed: 0,
            mode: mode.to_owned(),
            object: object.to_owned(),
            old_mode: old_mode.to_owned(),
            old_object: old_object.to_owned(),
        });
    }
    for file in &mut files {
        let mut counts =
            records.next()?.splitn_str(3, "\t").map(|count| count.to_str_lossy().parse().unwrap_or(0));
        (file.added, file.removed) = (counts.next()?, counts.next()?);
        if file.renamed_from.is_some() {
            records.nth(1)?;
        }
    }
    Some(files)
}
