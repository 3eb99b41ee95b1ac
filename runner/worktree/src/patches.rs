//! Writing a checkpoint's patches, and cutting one down to the room that there is for it.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};

use crate::git::{Call, Git};
use crate::{Checkpoint, Error, FileChange, LeftOut, WorkTree};

const STEP: &str = "write the patch";
/// More than any header of a file's part of a patch, which has two quoted paths.
const LONGEST_HEADER: u64 = 64 << 10;

/// Copies a text, with each secret in it replaced.
pub type Redact<'a> = &'a dyn Fn(&mut dyn Read, &mut dyn Write) -> io::Result<()>;

/// One of the patches of a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Patch {
    /// What may be published. `git apply` takes it at the starting point.
    Kept,
    /// The rest, which applies on top of that.
    LeftOut,
    /// Both as one.
    Whole,
}

impl WorkTree {
    /// Writes the patch of what may be published. `git apply` takes it at the starting point.
    pub fn write_patch(&self, checkpoint: &Checkpoint, mut to: &File) -> Result<(), Error> {
        self.write_redacted(checkpoint, Patch::Kept, &copy, &mut to)
    }

    /// The patch of the rest, which applies on top of the other, to be read from the start. It is not redacted.
    pub fn left_out_patch(&self, checkpoint: &Checkpoint) -> Result<File, Error> {
        self.buffered(|mut file| self.write_redacted(checkpoint, Patch::LeftOut, &copy, &mut file))
    }

    /// Writes both as one patch. It is not redacted.
    pub fn write_whole_patch(&self, checkpoint: &Checkpoint, mut to: &File) -> Result<(), Error> {
        self.write_redacted(checkpoint, Patch::Whole, &copy, &mut to)
    }

    /// Writes one patch. What may be published gains no secret, and all else goes through `redact`.
    pub fn write_redacted(
        &self,
        checkpoint: &Checkpoint,
        patch: Patch,
        redact: Redact,
        to: &mut dyn Write,
    ) -> Result<(), Error> {
        let [before, after] = self.ends_of(checkpoint, patch);
        if before == after {
            return Ok(());
        }
        let before = self.patch_base(before, after)?;
        match patch {
            Patch::Kept => {
                self.diff(&self.git, "--binary", [&before, after])?.read_with(STEP, |diff| copy(diff, to))
            }
            Patch::LeftOut | Patch::Whole => {
                self.write_redacted_diff(&self.git, [&before, after], redact, to)
            }
        }
    }

    /// `checkpoint` without the files that take the most of one of its patches, so that the rest takes about
    /// `room` bytes at most. Also returns their paths. Those that were to be published are left out for `why`.
    pub fn cut_down(
        &self,
        checkpoint: &Checkpoint,
        patch: Patch,
        room: u64,
        why: &str,
    ) -> Result<(Checkpoint, Vec<LeftOut>), Error> {
        let [before, after] = self.ends_of(checkpoint, patch);
        let mut files: Vec<_> =
            self.shares_of_patch(before, after)?.into_iter().zip(self.compare(before, after)?).collect();
        files.sort_by_key(|(bytes, _)| *bytes);
        let mut total = 0;
        let mut undoing = Vec::new();
        for (bytes, file) in files {
            total += bytes;
            if total > room {
                undoing.extend(file.undoing());
            }
        }
        let smaller = self.git.amend(after, &undoing)?;
        let cut = self.compare(&smaller, after)?;
        let cut = cut.iter().flat_map(FileChange::sides);
        let cut: Vec<_> = cut.map(|path| LeftOut { path: path.clone(), why: why.to_owned() }).collect();

        let mut checkpoint = checkpoint.clone();
        let change = &mut checkpoint.change;
        if patch == Patch::Kept {
            change.files = self.compare(before, &smaller)?;
            change.left_out.extend(cut.iter().cloned());
            change.kept_tree = smaller;
        } else {
            change.whole_tree = smaller;
        }
        Ok((checkpoint, cut))
    }

    /// Writes the patch between two trees of `git`, with no secret in it.
    pub(crate) fn write_redacted_diff(
        &self,
        git: &Git,
        [before, after]: [&str; 2],
        redact: Redact,
        to: &mut dyn Write,
    ) -> Result<(), Error> {
        let diff = if self.withheld.secrets.is_empty() {
            self.diff(git, "--binary", [before, after])?
        } else {
            // Names, and what the repository held already, are redacted in the patch itself. A binary patch
            // is compressed, and a quoted name escaped, which would carry a secret past that.
            let after = git.without_secrets(&self.withheld.secrets, [before, after], redact)?;
            self.diff(git, "--text", [before, &after])?.setting("core.quotePath", "false")
        };
        diff.read_with(STEP, |diff| redact(diff, to))
    }

    fn ends_of<'a>(&'a self, checkpoint: &'a Checkpoint, patch: Patch) -> [&'a str; 2] {
        let change = &checkpoint.change;
        match patch {
            Patch::Kept => [&self.start.tree, &change.kept_tree],
            Patch::LeftOut => [&change.kept_tree, &change.whole_tree],
            Patch::Whole => [&self.start.tree, &change.whole_tree],
        }
    }

    fn diff(&self, git: &Git, form: &str, [before, after]: [&str; 2]) -> Result<Call, Error> {
        let before = self.as_seen_from_the_top(git, before)?;
        let after = self.as_seen_from_the_top(git, after)?;
        Ok(git.call(&["diff-tree", "-p", "-M", form, &before, &after]))
    }

    /// `tree` at its place in the repository around the folder. Anywhere in a repository, `git apply` reads
    /// paths from the root, and passes over without a word those that lead out of the current folder.
    fn as_seen_from_the_top(&self, git: &Git, tree: &str) -> Result<String, Error> {
        let mut tree = tree.to_owned();
        for folder in self.start.layout.way_down.ancestors() {
            let name = folder.segments().last().unwrap_or_default();
            let entry = [b"040000 tree ", tree.as_bytes(), b"\t", name, b"\0"].concat();
            tree = git.call(&["mktree", "-z"]).input(entry).text()?;
        }
        Ok(tree)
    }

    /// The bytes that each file takes of the patch between two trees, in order.
    fn shares_of_patch(&self, before: &str, after: &str) -> Result<Vec<u64>, Error> {
        self.diff(&self.git, "--binary", [before, after])?.read_with(STEP, |patch| {
            let mut shares = Vec::new();
            let mut header = Vec::new();
            loop {
                let mut line = Vec::new();
                let mut length = patch.by_ref().take(LONGEST_HEADER).read_until(b'\n', &mut line)?;
                if length == 0 {
                    return Ok(shares);
                }
                if !line.ends_with(b"\n") {
                    length += patch.skip_until(b'\n')?;
                }
                // A file that becomes a link has two parts, with one header.
                if line.starts_with(b"diff --git ") && line != header {
                    header = line;
                    shares.push(0);
                }
                if let Some(share) = shares.last_mut() {
                    *share += length as u64;
                }
            }
        })
    }
}

fn copy(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<()> {
    io::copy(from, to).map(drop)
}
