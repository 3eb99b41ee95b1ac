//! Listing the files of any folder, to see what kind of project it holds.

use std::io;
use std::path::Path;

use jern_policy::RepoPath;

use crate::WorkTree;
use crate::ignore::Ignores;
use crate::root::Root;
use crate::walk::{Folder, Walk};

/// The paths of about `limit` files at most beneath `folder`, in order, less what its `.gitignore` files
/// name. No link is followed, and only the folders whose name `enters` accepts are gone into.
pub fn list_files(folder: &Path, limit: usize, enters: impl Fn(&str) -> bool) -> io::Result<Vec<String>> {
    let root = Root::open(folder, None)?;
    let mut walk = Walk::new(&root);
    let mut ignores = Ignores::default();
    let mut files = Vec::new();
    while files.len() < limit
        && let Some((Folder { path: folder, .. }, entries)) = walk.next()
    {
        // A folder that cannot be read shows nothing.
        let entries = entries.unwrap_or_default();
        ignores.load(&root, &folder, &entries);
        for entry in entries {
            let is_folder = entry.stat.kind().is_dir();
            let Ok(path) = std::str::from_utf8(entry.path.as_bytes()) else { continue };
            if ignores.names(&entry.path, is_folder) {
                continue;
            }
            if !is_folder {
                files.push(path.to_owned());
            } else if enters(&String::from_utf8_lossy(entry.name())) {
                walk.enter(Folder { path: entry.path, is_ignored: false });
            }
        }
    }
    files.sort();
    Ok(files)
}

impl WorkTree {
    /// Whether this is a file of the starting point. Until setup is absorbed, that is one of the repository's.
    pub fn started_with(&self, path: &str) -> bool {
        RepoPath::new(path).is_ok_and(|path| self.start.files.contains_key(&path))
    }
}
