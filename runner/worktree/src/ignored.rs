//! Naming what the agent wrote where the starting tree's rules ignore it. None of it is in a patch.

use jern_policy::RepoPath;

use crate::WorkTree;
use crate::layers::Spared;
use crate::newly_ignored::NewRules;
use crate::scan::scan;
use crate::walk::{Folder, Walk};

/// A folder in which more files than this were written is named in their place.
const MAX_OF_A_FOLDER: usize = 20;
/// Each list names so many, and counts the rest.
const MAX_NAMED: usize = 500;
/// So many entries of ignored folders are looked at in all.
const MAX_SEARCHED: usize = 500_000;

/// The ignored paths that were written since the start. A folder's ends in `/`.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct IgnoredWrites {
    /// What only the repository's rules, or the operator's, ignore.
    pub by_repository: Vec<String>,
    /// What the rules given to [`WorkTree::ignore`] name.
    pub leftovers: Vec<String>,
}

impl WorkTree {
    /// Whether git ignores the file `path`, by the starting tree's rules or by the agent's own.
    pub fn is_ignored(&self, path: &RepoPath) -> bool {
        let start = &self.start;
        !start.files.contains_key(path)
            && (start.ignores.covers(path) || NewRules::above(&self.root, start, path).cover(start, path))
    }

    /// What was written in ignored places, as of the last look at the change.
    pub fn ignored_writes(&self) -> IgnoredWrites {
        let latest = self.memory().latest.as_ref().map(|(scan, _)| scan.ignored.clone());
        let mut writes = IgnoredWrites::default();
        let mut room = MAX_SEARCHED;
        // Leftovers come last, since they are what can best go unsearched.
        let mut outermost = Vec::new();
        for path in latest.unwrap_or_else(|| scan(&self.root, &self.start).ignored) {
            let is_folder = self.root.stat(&path).is_ok_and(|stat| stat.kind().is_dir());
            outermost.push((self.is_leftover(&path, is_folder), is_folder, path));
        }
        outermost.sort();
        for (is_leftover, is_folder, path) in outermost {
            let list = if is_leftover { &mut writes.leftovers } else { &mut writes.by_repository };
            if is_folder {
                list.extend(self.written_in(path, if is_leftover { 0 } else { MAX_OF_A_FOLDER }, &mut room));
            } else {
                list.push(path.to_string());
            }
        }
        for list in [&mut writes.by_repository, &mut writes.leftovers] {
            list.sort();
            if list.len() > MAX_NAMED {
                let more = list.split_off(MAX_NAMED).len();
                list.push(format!("({more} more)"));
            }
        }
        writes
    }

    fn is_leftover(&self, path: &RepoPath, is_folder: bool) -> bool {
        self.leftovers.covers(path) || is_folder && self.leftovers.names_folder(path)
    }

    /// The files beneath `top` that were written, or `top` itself if they are more than `most`.
    fn written_in(&self, top: RepoPath, most: usize, room: &mut usize) -> Vec<String> {
        let mut written = Vec::new();
        let spared = Spared::of(&self.root);
        if spared.is_untouched(&top) {
            return written;
        }
        let mut walk = Walk::beneath(&self.root, Folder { path: top.clone(), is_ignored: true });
        while let Some((_, entries)) = walk.next() {
            let Some(entries) = entries.ok().filter(|entries| entries.len() <= *room) else {
                return vec![format!("{top}/ (not searched)")];
            };
            *room -= entries.len();
            for entry in entries {
                if entry.stat.kind().is_dir() {
                    if !spared.is_untouched(&entry.path) {
                        walk.enter(Folder { path: entry.path, is_ignored: true });
                    }
                } else if self.start.precedes(&entry.stat) {
                    written.push(entry.path.to_string());
                }
            }
            if written.len() > most {
                return vec![format!("{top}/")];
            }
        }
        written
    }
}
