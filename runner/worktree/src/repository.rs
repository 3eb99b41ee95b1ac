//! Finding the operator's repository around a folder.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::Error;
use crate::git::Call;

/// The operator's repository around a folder.
#[derive(Debug)]
pub(crate) struct Repository {
    pub(crate) top: PathBuf,
    /// Holds the objects and refs. For a linked worktree, that is the main one's git directory.
    pub(crate) common_dir: PathBuf,
    pub(crate) git_dir: PathBuf,
    pub(crate) object_format: String,
}

impl Repository {
    pub(crate) fn around(folder: &Path) -> Result<Option<Self>, Error> {
        if !folder.ancestors().any(|folder| folder.join(".git").exists()) {
            return Ok(None);
        }
        let questions =
            ["rev-parse", "--show-toplevel", "--git-common-dir", "--git-dir", "--show-object-format"];
        let answer = match Call::new(&questions).in_folder(folder).bytes() {
            Err(Error::Git { .. }) if !folder.join(".git").exists() => return Ok(None),
            answer => answer?,
        };
        let path = |line| folder.join(OsStr::from_bytes(line));
        Ok(match answer.lines().collect::<Vec<_>>()[..] {
            [top, common_dir, git_dir, format] => Some(Self {
                top: path(top),
                common_dir: path(common_dir),
                git_dir: path(git_dir),
                object_format: format.to_str_lossy().into_owned(),
            }),
            _ => None,
        })
    }
}
