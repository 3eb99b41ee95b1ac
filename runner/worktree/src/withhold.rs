//! What is kept out of the change although policy allows its path.

use std::io;

use aho_corasick::AhoCorasick;
use bstr::ByteSlice;

use crate::error::Step;
use crate::{Error, FileChange, WorkTree};

/// How many files are searched by one git process.
const BATCH: usize = 16;

/// What is left out of the change although policy allows its path.
#[derive(Clone, Default)]
pub struct Withheld {
    /// A file whose name or added lines hold one of these values is left out. Each comes with its name.
    pub secrets: Vec<(String, String)>,
    /// Folders, each with the reason.
    pub folders: Vec<(jern_policy::RepoPath, &'static str)>,
}

impl std::fmt::Debug for Withheld {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Withheld").field("folders", &self.folders).finish_non_exhaustive()
    }
}

impl WorkTree {
    /// For each of `files`, which differ between the starting point and `tree`, why it is withheld, if it is.
    pub(crate) fn withholdings(
        &self,
        files: &[FileChange],
        tree: &str,
    ) -> Result<Vec<Option<String>>, Error> {
        let mut reasons = Vec::new();
        let mut by_lfs = self.lfs_withholdings(files, tree)?;
        for batch in files.chunks(BATCH) {
            let is_near = self.holds_a_secret(batch)?;
            for file in batch {
                let added = if is_near { self.added_text(file, tree)? } else { Vec::new() };
                reasons.push(self.withheld.why(file, &added).or(by_lfs.remove(&file.path)));
            }
        }
        Ok(reasons)
    }

    /// Whether one is anywhere in these files, which are never in memory whole.
    fn holds_a_secret(&self, files: &[FileChange]) -> Result<bool, Error> {
        const STEP: &str = "search the change for secrets";
        if self.withheld.secrets.is_empty() {
            return Ok(false);
        }
        let forms =
            self.withheld.secrets.iter().flat_map(|(_, value)| [value.clone(), value.replace('\n', "\r\n")]);
        let searcher = AhoCorasick::new(forms).map_err(io::Error::other).step(STEP)?;
        let objects: String = files.iter().map(|file| format!("{}\n", file.object)).collect();
        let contents =
            self.buffered(|file| self.git.call(&["cat-file", "--batch"]).input(objects).write_to(file))?;
        Ok(searcher.stream_find_iter(contents).next().transpose().step(STEP)?.is_some())
    }

    /// The lines that a file gains, each ended by a plain newline.
    fn added_text(&self, file: &FileChange, tree: &str) -> Result<Vec<u8>, Error> {
        let diff =
            self.git.call(&["diff-tree", "-p", "-M", "--text", "--unified=0", &self.start.tree, tree, "--"]);
        let diff = file.sides().fold(diff, |diff, side| diff.arg(side.as_path())).bytes()?;
        Ok(diff
            .lines()
            .filter_map(|line| line.strip_prefix(b"+"))
            .flat_map(|line| line.iter().chain(b"\n"))
            .copied()
            .collect())
    }
}

impl Withheld {
    fn why(&self, file: &FileChange, added: &[u8]) -> Option<String> {
        let folder = self.folders.iter().find(|(folder, _)| file.sides().any(|side| side.is_within(folder)));
        let is_held = |value: &str| {
            file.path.as_bytes().contains_str(value) || added.contains_str(value.replace("\r\n", "\n"))
        };
        let secret = || self.secrets.iter().find(|(_, value)| is_held(value));
        folder
            .map(|(_, why)| (*why).to_owned())
            .or_else(|| secret().map(|(name, _)| format!("it holds the secret {name}")))
    }
}
