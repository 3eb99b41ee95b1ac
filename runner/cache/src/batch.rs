//! Small files on their way from the thread that decompresses to one that writes.

use std::io::{self, Read};
use std::ops::Range;

/// A batch is full at this size too.
pub(crate) const LARGEST_FILE: usize = 1 << 20;
const MOST_FILES: usize = 128;

/// Neighbours stay together, since the kernel lets one thread at a time add to a folder.
pub(crate) struct Batch {
    /// Each item's index, and its place in `bytes`.
    files: Vec<(usize, Range<usize>)>,
    bytes: Vec<u8>,
}

impl Batch {
    pub(crate) fn new() -> Self {
        Self { files: Vec::new(), bytes: vec![0; 2 * LARGEST_FILE] }
    }

    /// A batch that is not full has room for the largest file.
    pub(crate) fn add(&mut self, index: usize, size: usize, mut content: impl Read) -> io::Result<()> {
        let place = self.filled()..self.filled() + size;
        content.read_exact(&mut self.bytes[place.clone()])?;
        self.files.push((index, place));
        Ok(())
    }

    pub(crate) fn is_full(&self) -> bool {
        self.filled() >= LARGEST_FILE || self.files.len() == MOST_FILES
    }

    /// Each item's index and content. The batch is then empty.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = (usize, &[u8])> {
        self.files.drain(..).map(|(index, place)| (index, &self.bytes[place]))
    }

    fn filled(&self) -> usize {
        self.files.last().map_or(0, |(_, place)| place.end)
    }
}
