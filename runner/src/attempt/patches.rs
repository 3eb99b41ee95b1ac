//! Writing patches into an evidence folder, which may have no room for all of them.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};

use jern_evidence::{Folder, RedactedStream};
use jern_worktree::{Checkpoint, LeftOut, Patch, WorkTree, free_bytes};

use crate::record::redactor;

pub(super) const NO_ROOM: &str = "the evidence folder had no room for it";
/// No patch takes the room that the trace and the receipt still need: so much, and more for each path in them.
const SPARE_BYTES: u64 = 1 << 20;
const SPARE_BYTES_PER_PATH: u64 = 512;
/// A sentence names so many paths, and counts the rest.
const MAX_NAMED: usize = 5;

/// Why a file was not written.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unwritten {
    #[error("{NO_ROOM}")]
    NoRoom,
    #[error("{0}")]
    Other(String),
}

impl From<jern_worktree::Error> for Unwritten {
    fn from(error: jern_worktree::Error) -> Self {
        if error.is_lack_of_room() { Self::NoRoom } else { Self::Other(error.to_string()) }
    }
}

impl From<jern_evidence::Error> for Unwritten {
    fn from(error: jern_evidence::Error) -> Self {
        Self::Other(error.to_string())
    }
}

/// A checkpoint whose patches have been written, as far as they fit.
#[derive(Clone)]
pub(super) struct Saved {
    /// What the receipt speaks of. A file that is neither in `changes.patch` nor to be pushed is left out.
    pub(super) checkpoint: Checkpoint,
    /// What `changes.patch` lacks, as a sentence.
    pub(super) kept_lacks: Option<String>,
    /// The same for `left-out.patch`.
    pub(super) left_out_lacks: Option<String>,
}

/// Writes the patches of one checkpoint.
pub(super) struct Patches<'a> {
    pub(super) tree: &'a WorkTree,
    pub(super) checkpoint: &'a Checkpoint,
    pub(super) folder: &'a Folder,
}

impl Patches<'_> {
    /// Writes `changes.patch` and `left-out.patch`. A change that `is_pushed` stays whole, whatever they lack.
    pub(super) fn save(&self, is_pushed: bool) -> Result<Saved, Unwritten> {
        let (smaller, kept_lacks) = self.write_what_fits(Folder::PATCH, self.checkpoint, Patch::Kept)?;
        let checkpoint = if is_pushed { self.checkpoint } else { &smaller };
        let name = Folder::LEFT_OUT_PATCH;
        let (checkpoint, left_out_lacks) = if checkpoint.has_left_out_patch() {
            self.write_what_fits(name, checkpoint, Patch::LeftOut)?
        } else {
            (checkpoint.clone(), None)
        };
        if !checkpoint.has_left_out_patch() {
            // It is there if an earlier checkpoint left something out, or if none of it fitted.
            let _ = std::fs::remove_file(self.folder.file(name));
        }
        Ok(Saved { checkpoint, kept_lacks, left_out_lacks })
    }

    /// Replaces the file `name` with what `write` writes, if all of that fits.
    pub(super) fn write(
        &self,
        name: &str,
        write: impl FnOnce(&mut dyn Write) -> Result<(), jern_worktree::Error>,
    ) -> Result<(), Unwritten> {
        self.folder.replace(name, |file| Ok(write(&mut Bounded { file, room: self.room() })?))
    }

    /// Writes one patch, without its largest files if need be. Returns what it holds, and what it lacks.
    fn write_what_fits(
        &self,
        name: &str,
        checkpoint: &Checkpoint,
        patch: Patch,
    ) -> Result<(Checkpoint, Option<String>), Unwritten> {
        let write = |checkpoint: &Checkpoint| {
            self.write(name, |to| self.tree.write_redacted(checkpoint, patch, &redact, to))
        };
        match write(checkpoint) {
            Err(Unwritten::NoRoom) => {}
            written => return written.map(|()| (checkpoint.clone(), None)),
        }
        // The earlier checkpoint's patch gives up its room.
        let _ = std::fs::remove_file(self.folder.file(name));
        let mut room = self.room();
        loop {
            let (smaller, cut) = self.tree.cut_down(checkpoint, patch, room, NO_ROOM)?;
            match write(&smaller) {
                // A quota, or a limit on a file's size, allows less than the disk said.
                Err(Unwritten::NoRoom) if room > 0 => room /= 16,
                written => return written.map(|()| (smaller, lacks(name, &cut))),
            }
        }
    }

    fn room(&self) -> u64 {
        let change = &self.checkpoint.change;
        let paths = (change.files.len() + change.left_out.len()) as u64;
        let free = free_bytes(self.folder.path());
        free - (SPARE_BYTES + paths * SPARE_BYTES_PER_PATH).min(free / 3)
    }
}

/// Copies a text, with each secret that the runner knows replaced.
pub(super) fn redact(mut from: &mut dyn Read, mut to: &mut dyn Write) -> io::Result<()> {
    RedactedStream::new(redactor().clone()).copy(&mut from, &mut to)
}

fn lacks(name: &str, cut: &[LeftOut]) -> Option<String> {
    let named: Vec<_> = cut.iter().take(MAX_NAMED).map(|file| file.path.to_string()).collect();
    let more = match cut.len().saturating_sub(MAX_NAMED) {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    (!cut.is_empty())
        .then(|| format!("{name} lacks {}{more}: the evidence folder had no room", named.join(", ")))
}

/// A file that takes only so much, and so leaves the rest of the disk to others.
struct Bounded<'a> {
    file: &'a File,
    room: u64,
}

impl Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() as u64 > self.room {
            return Err(ErrorKind::StorageFull.into());
        }
        let written = self.file.write(bytes)?;
        self.room -= written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
