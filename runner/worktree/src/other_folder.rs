//! The same care for a folder that is not a work tree: no link is followed, and no FIFO waited on.

use std::io::{self, ErrorKind};
use std::path::Path;

use jern_policy::RepoPath;
use rustix::fs::{Gid, Uid};
use rustix::io::Errno;

use crate::FileError;
use crate::root::Root;

/// The bytes of the file `name` in `folder`, if it exists.
pub fn read_plain_file(folder: &Path, name: &str, limit: u64) -> Result<Option<Vec<u8>>, FileError> {
    let path = RepoPath::new(name).map_err(|_| FileError::Outside(name.to_owned()))?;
    match Root::open(folder, None).and_then(|root| root.read(&path, limit)) {
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(cause) if Errno::from_io_error(&cause) == Some(Errno::LOOP) => {
            Err(FileError::unfit(&path, "it is a link, or lies beyond one; put the file itself here"))
        }
        bytes => bytes.map(Some).map_err(FileError::io(&path)),
    }
}

/// Writes the file `name` in `folder`, and the folders above it, for `owner`.
pub fn write_plain_file(
    folder: &Path,
    name: &str,
    bytes: &[u8],
    owner: Option<(Uid, Gid)>,
) -> io::Result<()> {
    Root::open(folder, owner)?.replace(&RepoPath::new(name).map_err(io::Error::other)?, bytes)
}

/// Where `path` leads within `folder`.
pub fn resolve_in(folder: &Path, path: &str) -> Result<RepoPath, FileError> {
    let top = RepoPath::default();
    let folder = folder.canonicalize().map_err(FileError::io(&top))?;
    let root = Root::open(&folder, None).map_err(FileError::io(&top))?;
    crate::resolve::resolve(&root, &folder.to_string_lossy(), path)
}
