//! Reading files and listing folders, in the work tree or around it.

use std::io::{self, ErrorKind};

use jern_policy::RepoPath;
use rustix::fs::FileType;

use crate::root::{Entry, Root};
use crate::start::Start;
use crate::text::Text;
use crate::{FileError, WorkTree};

/// The largest file that is read, edited or searched as text.
pub(crate) const MAX_TEXT_BYTES: u64 = 16 << 20;

/// Reads the files of a [`WorkTree`], or of its [`Surroundings`](crate::Surroundings).
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    pub(crate) root: &'a Root,
    /// A work tree's, which says what git ignores.
    pub(crate) start: Option<&'a Start>,
}

impl WorkTree {
    /// What reads this tree's files.
    pub fn reader(&self) -> Reader<'_> {
        Reader { root: &self.root, start: Some(&self.start) }
    }

    /// A text file's content, with plain newlines.
    pub fn read(&self, path: &RepoPath) -> Result<String, FileError> {
        Ok(self.text(path)?.plain())
    }

    /// The bytes of a regular file of at most `limit` bytes. No link on the way is followed.
    pub fn read_bytes(&self, path: &RepoPath, limit: u64) -> Result<Vec<u8>, FileError> {
        self.root.read(path, limit).map_err(FileError::io(path))
    }

    /// A folder's entries, sorted. A folder's name ends in `/`, and a link's is followed by its target.
    pub fn list(&self, folder: &RepoPath) -> Result<Vec<String>, FileError> {
        self.reader().list(folder)
    }

    pub(crate) fn text(&self, path: &RepoPath) -> Result<Text, FileError> {
        self.reader().text(path)
    }
}

impl Reader<'_> {
    /// A text file's content with plain newlines, and a note on its encoding unless that is plain Unicode.
    pub fn read(&self, path: &RepoPath) -> Result<(String, Option<String>), FileError> {
        let text = self.text(path)?;
        Ok((text.plain(), text.note()))
    }

    /// A folder's entries, as [`WorkTree::list`] gives them.
    pub fn list(&self, folder: &RepoPath) -> Result<Vec<String>, FileError> {
        let describe = |entry: Entry| {
            let name = RepoPath::default().child(entry.name());
            match entry.stat.kind() {
                FileType::Directory => format!("{name}/"),
                FileType::Symlink => {
                    let target = self.root.link_target(&entry.path).unwrap_or_default();
                    format!("{name} -> {}", String::from_utf8_lossy(&target))
                }
                _ => name.to_string(),
            }
        };
        Ok(self.sorted(folder)?.into_iter().map(describe).collect())
    }

    /// Whether `path` is a folder.
    pub fn is_folder(&self, path: &RepoPath) -> bool {
        self.root.stat(path).is_ok_and(|stat| stat.kind().is_dir())
    }

    /// Whether there is a file, a folder or a link at `path`.
    pub fn exists(&self, path: &RepoPath) -> bool {
        self.root.stat(path).is_ok()
    }

    pub(crate) fn text(&self, path: &RepoPath) -> Result<Text, FileError> {
        let bytes = self.root.read(path, MAX_TEXT_BYTES).map_err(with_advice(path))?;
        Text::decode(&bytes).ok_or_else(|| {
            let why =
                format!("it is a binary file of {} bytes; only a command can look into it", bytes.len());
            FileError::unfit(path, why)
        })
    }

    pub(crate) fn sorted(&self, folder: &RepoPath) -> Result<Vec<Entry>, FileError> {
        let mut entries = self.root.list(folder).map_err(with_advice(folder))?;
        entries.retain(|entry| entry.name() != b".git");
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }
}

/// Like [`FileError::io`], and says what to do about the usual causes.
pub(crate) fn with_advice(path: &RepoPath) -> impl FnOnce(io::Error) -> FileError {
    move |cause| {
        let advice = match cause.kind() {
            ErrorKind::NotFound => "look for it with list_dir, or with file_tree and a glob",
            ErrorKind::IsADirectory => "list it with list_dir",
            ErrorKind::NotADirectory => "read it with read_file",
            ErrorKind::FileTooLarge => "read a part of it with a command, such as head, tail or grep",
            _ => return FileError::io(path)(cause),
        };
        FileError::io(path)(io::Error::new(cause.kind(), format!("{cause}; {advice}")))
    }
}
