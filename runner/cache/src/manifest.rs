//! The manifest: the first member of an entry, which lists all that a restore may make.

use std::io::{self, BufRead, BufReader, Read, Write};

use rustix::fs::{Timespec, Timestamps};
use serde::{Deserialize, Serialize};

pub(crate) const NAME: &str = "manifest.json";
pub(crate) const MAX_MANIFEST_BYTES: u64 = 256 << 20;
pub(crate) const MAX_ITEMS: usize = 1_000_000;
pub(crate) const MAX_BYTES: u64 = 32 << 30;
const BUFFER_BYTES: usize = 128 << 10;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) version: u32,
    pub(crate) key: String,
    /// A folder comes before what it holds.
    pub(crate) items: Vec<Item>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Item {
    /// As the sandbox sees it.
    pub(crate) path: String,
    pub(crate) mode: u32,
    /// Seconds and nanoseconds.
    pub(crate) modified: (i64, i64),
    pub(crate) kind: Kind,
}

impl Item {
    pub(crate) fn times(&self) -> Timestamps {
        let time = Timespec { tv_sec: self.modified.0, tv_nsec: self.modified.1 };
        Timestamps { last_access: time, last_modification: time }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Folder,
    /// A folder that was there before setup. Only its time is restored.
    Touched,
    File {
        size: u64,
        blake3: String,
    },
    HardLink {
        to: String,
    },
    Link {
        target: String,
    },
    /// A link out to a declared tool, which is made again to wherever this machine has that tool.
    Tool {
        name: String,
        target: String,
    },
}

/// Copies a stream, and returns its length and BLAKE3 hash. SHA-256 would slow a restore on
/// processors that have no instructions for it.
pub(crate) fn copy_hashing(mut from: impl BufRead, mut to: impl Write) -> io::Result<(u64, String)> {
    let (mut hasher, mut size) = (blake3::Hasher::new(), 0);
    while let chunk @ [_, ..] = from.fill_buf()? {
        let length = chunk.len();
        hasher.update(chunk);
        to.write_all(chunk)?;
        from.consume(length);
        size += length as u64;
    }
    Ok((size, hasher.finalize().to_string()))
}

/// For [`copy_hashing`], a stream that is not in memory yet.
pub(crate) fn buffered(stream: impl Read) -> impl BufRead {
    BufReader::with_capacity(BUFFER_BYTES, stream)
}
