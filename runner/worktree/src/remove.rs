//! Removing a folder that a sealed sandbox wrote to, however it is locked and however deep it goes.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{DirEntryExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::walk::on_threads;

/// More than there are processors: freeing a file that has reached the disk may wait for the disk.
const THREADS: usize = 16;
const FOLDERS_AT_A_TIME: usize = 1024;
/// A folder further down than this is moved up to the top, so that no path grows too long to name.
const LONGEST_PATH: usize = 2000;

enum Task {
    Empty(Vec<PathBuf>),
    /// Lies in the stack beneath the tasks for all that these folders held.
    Remove(Vec<PathBuf>),
}

/// Removes the folder `top` with all that it holds. No link is followed.
pub fn remove_tree(top: &Path) -> io::Result<()> {
    let mut tasks = vec![Task::Empty(vec![top.to_owned()])];
    while let Some(task) = tasks.pop() {
        match task {
            Task::Empty(folders) => {
                let inner = on_threads(THREADS, &folders, |folder| remove_files(folder, top));
                let inner = inner.into_iter().collect::<io::Result<Vec<_>>>()?.concat();
                tasks.push(Task::Remove(folders));
                tasks.extend(inner.chunks(FOLDERS_AT_A_TIME).map(|some| Task::Empty(some.to_vec())));
            }
            Task::Remove(folders) => {
                on_threads(THREADS, &folders, |folder| fs::remove_dir(folder))
                    .into_iter()
                    .collect::<io::Result<()>>()?;
            }
        }
    }
    Ok(())
}

/// Returns the folders within `folder`, unlocked.
fn remove_files(folder: &Path, top: &Path) -> io::Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let mut inner = entry.path();
        if !entry.file_type()?.is_dir() {
            fs::remove_file(inner)?;
            continue;
        }
        fs::set_permissions(&inner, Permissions::from_mode(0o700))?;
        if inner.as_os_str().len() > top.as_os_str().len() + LONGEST_PATH {
            inner = top.join(format!(".deep-{}", entry.ino()));
            fs::rename(entry.path(), &inner)?;
        }
        folders.push(inner);
    }
    Ok(folders)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_wide_deep_and_locked_tree_goes_and_what_its_links_lead_to_stays() {
        let folder = tempfile::tempdir().unwrap();
        let script = "mkdir -p kept top/wide top/deep && touch kept/file && ln -s ../kept top/link &&
            (cd top/wide && seq 1100 | sed 's,$,/inner,' | xargs mkdir -p && touch 7/inner/file && chmod 0 7) &&
            cd top/deep && for _ in $(seq 30); do mkdir $0 && cd -P $0 || exit; done";
        let mut make = Command::new("sh");
        assert!(make.args(["-c", script, &"n".repeat(200)]).current_dir(&folder).status().unwrap().success());

        remove_tree(&folder.path().join("top")).unwrap();
        assert!(!folder.path().join("top").exists() && folder.path().join("kept/file").exists());
    }
}
