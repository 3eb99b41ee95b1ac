//! What can go wrong with evidence.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} already holds an attempt ({file} is there); give --out a new folder", folder.display())]
    Occupied { folder: PathBuf, file: &'static str },
    #[error("trace.jsonl, line {line}: {fault}")]
    Trace { line: u64, fault: String },
    #[error("{file}: {fault}")]
    Altered { file: String, fault: String },
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
