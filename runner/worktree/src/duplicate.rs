//! Copying files between git directories that no sandbox has yet.

use std::path::Path;
use std::{fs, io};

pub(crate) fn copy_if_present(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_file() { fs::copy(from, to).map(drop) } else { Ok(()) }
}

/// Copies, never links: the agent could write through a link.
pub(crate) fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let entry = entry?;
        let copy = if entry.file_type()?.is_dir() { copy_folder } else { copy_if_present };
        copy(&entry.path(), &to.join(entry.file_name()))
    })
}
