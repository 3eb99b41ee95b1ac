//! How much a disk can still take, and telling that an error came of its being full.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::Error;

/// What the smallest file takes.
pub(crate) const BLOCK_BYTES: u64 = 4096;
/// How git's lines end when a disk is full.
const GITS_WORDS: [&str; 3] = ["No space left on device", "Disk quota exceeded", "Out of diskspace"];

/// The bytes that can still be written beneath `folder`. A file system that does not say has no bound.
pub fn free_bytes(folder: &Path) -> u64 {
    let Some(space) = rustix::fs::statvfs(folder).ok().filter(|space| space.f_blocks > 0) else {
        return u64::MAX;
    };
    space.f_bavail.saturating_mul(space.f_frsize)
}

pub(crate) fn is_lack_of_room(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}

impl Error {
    /// Whether a disk, a quota or a limit on a file's size had no room for what was being written.
    pub fn is_lack_of_room(&self) -> bool {
        match self {
            Self::Io { cause, .. } => is_lack_of_room(cause),
            Self::Git { message, .. } => {
                message.lines().any(|line| GITS_WORDS.iter().any(|words| line.ends_with(words)))
            }
            _ => false,
        }
    }
}
