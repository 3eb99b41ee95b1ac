//! Reading, listing and searching the tree's files.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use jern_policy::RepoPath;
use regex::RegexBuilder;
use rustix::fs::FileType;

use crate::root::Entry;
use crate::text::Text;
use crate::{FileError, WorkTree};

/// The largest file that is read, edited or searched as text.
pub(crate) const MAX_TEXT_BYTES: u64 = 16 << 20;
const SEARCH_TIME: Duration = Duration::from_secs(30);

impl WorkTree {
    /// A text file's content, with plain newlines.
    pub fn read(&self, path: &RepoPath) -> Result<String, FileError> {
        Ok(self.text(path)?.plain())
    }

    /// A folder's entries, sorted. A folder's name ends in `/`, and a link's is followed by its target.
    pub fn list(&self, folder: &RepoPath) -> Result<Vec<String>, FileError> {
        let describe = |entry: Entry| {
            let name = RepoPath::default().child(entry.name());
            match entry.stat.kind() {
                FileType::Directory => format!("{name}/"),
                FileType::Symlink => {
                    format!(
                        "{name} -> {}",
                        String::from_utf8_lossy(&self.root.link_target(&entry.path).unwrap_or_default())
                    )
                }
                _ => name.to_string(),
            }
        };
        Ok(self.sorted(folder)?.into_iter().map(describe).collect())
    }

    /// Calls `found` with the path, number and text of each line that matches, until it breaks.
    /// Ignored and binary files are passed over, unless `path` itself is ignored.
    pub fn grep(
        &self,
        pattern: &str,
        path: &RepoPath,
        mut found: impl FnMut(&RepoPath, usize, &str) -> ControlFlow<()>,
    ) -> Result<(), FileError> {
        let regex = RegexBuilder::new(pattern).build();
        let regex = regex.map_err(|error| {
            FileError::unfit(path, format!("the pattern is not a regular expression: {error}"))
        })?;
        let stat = self.root.stat(path).map_err(FileError::io(path))?;
        let takes_ignored = path.ancestors().any(|step| self.start.ignores.names_folder(&step));
        let is_wanted = |entry: &Entry| {
            takes_ignored
                || self.start.files.contains_key(&entry.path)
                || self.start.folders.contains(&entry.path)
                || !self.start.ignores.covers(&entry.path)
                    && !self.start.ignores.names(&entry.path, entry.stat.kind().is_dir())
        };
        let began = Instant::now();
        let mut pending = vec![Entry { path: path.clone(), stat }];
        while let Some(entry) = pending.pop() {
            if began.elapsed() > SEARCH_TIME {
                return Err(FileError::unfit(path, "the search took too long; search a smaller folder"));
            }
            if entry.stat.kind().is_dir() {
                pending
                    .extend(self.sorted(&entry.path).unwrap_or_default().into_iter().rev().filter(is_wanted));
            } else if let Ok(text) = self.read(&entry.path) {
                let mut matches = (1..).zip(text.lines()).filter(|(_, line)| regex.is_match(line));
                if matches.try_for_each(|(number, line)| found(&entry.path, number, line)).is_break() {
                    break;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn text(&self, path: &RepoPath) -> Result<Text, FileError> {
        let bytes = self.root.read(path, MAX_TEXT_BYTES).map_err(FileError::io(path))?;
        Text::decode(&bytes)
            .ok_or_else(|| FileError::unfit(path, format!("it is a binary file of {} bytes", bytes.len())))
    }

    fn sorted(&self, folder: &RepoPath) -> Result<Vec<Entry>, FileError> {
        let mut entries = self.root.list(folder).map_err(FileError::io(folder))?;
        entries.retain(|entry| entry.name() != b".git");
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }
}
