//! Writing one line of the trace, which is hashed as it goes and so is never held whole.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::line_hash::{Hasher, LineHash};

pub(crate) const MAX_LINE_BYTES: u64 = 256 << 20;
/// A line up to this long takes one write.
const BUFFER_BYTES: usize = 64 << 10;

/// A line that has been written.
pub(crate) struct Written {
    /// With its newline.
    pub(crate) length: u64,
    /// Without it.
    pub(crate) sha256: LineHash,
}

/// Appends `line`. After a failure, the file may hold a part of it.
pub(crate) fn append(file: &File, line: &impl Serialize) -> io::Result<Written> {
    let hashed = Hashed { file, hash: Hasher::new(), length: 0 };
    let mut buffer = BufWriter::with_capacity(BUFFER_BYTES, hashed);
    serde_json::to_writer(&mut buffer, line)?;
    let (mut hashed, rest) = buffer.into_parts();
    let mut rest = rest.map_err(io::Error::other)?;
    hashed.count(&rest)?;
    rest.push(b'\n');
    hashed.file.write_all(&rest)?;
    Ok(Written { length: hashed.length + 1, sha256: hashed.hash.finish() })
}

struct Hashed<'a> {
    file: &'a File,
    hash: Hasher,
    length: u64,
}

impl Hashed<'_> {
    fn count(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.length += bytes.len() as u64;
        if self.length >= MAX_LINE_BYTES {
            return Err(io::Error::other(format!("an event is over {} MiB", MAX_LINE_BYTES >> 20)));
        }
        self.hash.update(bytes)
    }
}

impl Write for Hashed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The line has outgrown its buffer.
        self.hash.move_apart();
        self.count(bytes)?;
        self.file.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
