//! What can go wrong with evidence.

use std::io;
use std::path::{Path, PathBuf};

/// Why evidence cannot be written, read or verified.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// The folder holds another attempt's evidence.
    #[error("{} already holds an attempt ({file} is there); give --out a new folder", folder.display())]
    Occupied {
        /// The folder.
        folder: PathBuf,
        /// The first such file in it.
        file: &'static str,
    },
    /// The trace is malformed, or its chain is broken.
    #[error("trace.jsonl, line {line}: {fault}")]
    Trace {
        /// Where, counted from 1.
        line: u64,
        /// What is wrong there.
        fault: String,
    },
    /// A file is not as the trace or the receipt says.
    #[error("{file}: {fault}")]
    Altered {
        /// Its name in the folder.
        file: String,
        /// What is wrong with it.
        fault: String,
    },
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
