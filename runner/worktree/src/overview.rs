//! Listing the files of any folder, to see what kind of project it holds.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use jern_policy::RepoPath;

use crate::WorkTree;
use crate::ignore::Ignores;
use crate::layers::Spared;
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
    /// What [`list_files`] gives for the starting point, with no walk.
    pub fn list_files(&self, limit: usize, enters: impl Fn(&str) -> bool) -> Vec<String> {
        let ignores = self.start.ignores.of_the_tree();
        let is_open = |step: RepoPath| {
            step.split().is_some_and(|(_, name)| enters(&String::from_utf8_lossy(name)))
                && !ignores.names_folder(&step)
        };
        let entered = self.start.folders.iter().filter(|folder| folder.ancestors().all(is_open));
        let entered: HashSet<_> = entered.map(RepoPath::as_bytes).collect();
        let is_shown = |path: &&RepoPath| {
            let folder = path.as_bytes().iter().rposition(|byte| *byte == b'/').unwrap_or(0);
            entered.contains(&path.as_bytes()[..folder]) && !ignores.names(path, false)
        };
        let shown = self.start.files.keys().filter(is_shown);
        let mut files: Vec<_> = shown.filter_map(|path| str::from_utf8(path.as_bytes()).ok()).collect();
        if files.len() > limit {
            // The manifests near the top matter most.
            files.sort_by_cached_key(|path| (path.matches('/').count(), *path));
            files.truncate(limit);
        }
        files.sort_unstable();
        files.into_iter().map(str::to_owned).collect()
    }

    /// Tells the folders in which nothing can have been written since the starting point was recorded.
    pub fn untouched_folders(&self) -> impl Fn(&str) -> bool {
        let spared = Spared::of(&self.root);
        move |folder| RepoPath::new(folder).is_ok_and(|folder| spared.is_untouched(&folder))
    }

    /// Whether this is a file of the starting point. Until setup is absorbed, that is one of the repository's.
    pub fn started_with(&self, path: &str) -> bool {
        RepoPath::new(path).is_ok_and(|path| self.start.files.contains_key(&path))
    }
}
