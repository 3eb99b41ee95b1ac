//! Finding, by metadata alone, the paths that may differ from the starting point.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use bstr::ByteSlice;
use jern_policy::RepoPath;
use rustix::fs::FileType;

use crate::ignore::Ignores;
use crate::layers::Spared;
use crate::newly_ignored::NewRules;
use crate::root::{Entry, Root, Stat};
use crate::start::Start;
use crate::walk::{Folder, Walk};

/// GitHub warns at this size, and refuses at twice it.
pub(crate) const MAX_FILE_BYTES: u64 = 50 << 20;
/// New files past these are left out, the largest first. A file that was there, or was only moved, is not new.
const MAX_NEW_ENTRIES: usize = 100_000;
pub(crate) const MAX_NEW_BYTES: u64 = 1 << 30;
/// A checkpoint names them all, on one line of the trace.
const MAX_NEW_PATH_BYTES: usize = 16 << 20;
/// So many newly ignored files and folders are gone through by name. The rest of a folder is named as `*`.
const MAX_NEWLY_IGNORED: usize = 100;
/// So many ignored files and folders are remembered. The rest are named as `*`.
const MAX_IGNORED: usize = 10_000;
const NO_LONGER_IGNORED: &str = "the starting tree ignores it, and only this attempt's .gitignore does not";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scan {
    /// Files and links that are new, or whose metadata has moved.
    pub(crate) touched: BTreeMap<RepoPath, Stat>,
    pub(crate) removed: Vec<RepoPath>,
    /// Where each removed file is now, if it was only moved.
    pub(crate) moved: BTreeMap<RepoPath, RepoPath>,
    /// What cannot be published, with all beneath it, and why.
    pub(crate) skipped: BTreeMap<RepoPath, String>,
    pub(crate) new_rules: NewRules,
    /// New files that only `new_rules` ignore.
    pub(crate) newly_ignored: BTreeSet<RepoPath>,
    /// The outermost of what is ignored, then and now: each folder, and each file written since the start.
    pub(crate) ignored: BTreeSet<RepoPath>,
    /// Whether a file that is not ignored has several names.
    pub(crate) has_hard_links: bool,
}

struct Scanner<'a> {
    root: &'a Root,
    start: &'a Start,
    spared: Spared<'a>,
    /// The starting rules with the new ones, once there are any.
    ignores_now: Option<Ignores>,
    newly_ignored_entries: usize,
    scan: Scan,
    /// The starting files that are still there.
    seen: Vec<&'a RepoPath>,
    /// The files that are not at a path of the starting tree.
    arrivals: Vec<Entry>,
    new_entries: usize,
    new_path_bytes: usize,
}

pub(crate) fn scan(root: &Root, start: &Start) -> Scan {
    scan_with(root, start, NewRules::default())
}

/// Scans as if `new_rules` were on disk.
pub(crate) fn scan_with(root: &Root, start: &Start, new_rules: NewRules) -> Scan {
    let mut scanner = Scanner {
        root,
        start,
        spared: Spared::of(root),
        ignores_now: None,
        newly_ignored_entries: 0,
        scan: Scan { new_rules, ..Scan::default() },
        seen: Vec::new(),
        arrivals: Vec::new(),
        new_entries: 0,
        new_path_bytes: 0,
    };
    let mut walk = Walk::new(root);
    while let Some((folder, entries)) = walk.next() {
        match entries {
            Ok(entries) => scanner.visit(folder, entries, &mut walk),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {}
            Err(cause) => scanner.skip(folder.path, format!("it cannot be read: {cause}")),
        }
    }
    for submodule in &start.submodules {
        if !root.stat(submodule).is_ok_and(|stat| stat.kind().is_dir()) {
            scanner.skip(submodule.clone(), "it is a submodule");
        }
    }
    scanner.find_removed();
    scanner.find_moved();
    scanner.bound_new_files();
    scanner.scan
}

impl Scanner<'_> {
    fn visit(
        &mut self,
        Folder { path: folder, is_ignored }: Folder,
        mut entries: Vec<Entry>,
        walk: &mut Walk,
    ) {
        let start = self.start;
        if start.submodules.contains(&folder) && !entries.is_empty() {
            return self.skip(folder, "it is a submodule");
        }
        if let Some(git) = entries.iter().find(|entry| entry.name() == b".git") {
            if !start.folders.contains(&folder) {
                // Its files are still gone through, so that the patch of what is left out has them.
                self.skip(folder.clone(), "it is a nested repository");
            } else if !folder.is_root() && start.precedes(&git.stat) {
                self.skip(git.path.clone(), "git refuses this name");
            }
        }
        // A folder that is being written to may list a name twice.
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        let is_ignored_now = match &self.ignores_now {
            Some(now) => folder.ancestors().any(|step| now.names_folder(&step)),
            None => is_ignored,
        };
        let rules = entries.iter().find(|entry| entry.name() == b".gitignore").map(|entry| &entry.stat);
        if !is_ignored_now && let Some(text) = self.scan.new_rules.load(self.root, start, &folder, rules) {
            self.ignores_now.get_or_insert_with(|| start.ignores.clone()).replace(&folder, text);
        }
        for entry in entries.into_iter().filter(|entry| entry.name() != b".git") {
            let is_folder = entry.stat.kind().is_dir();
            if let Some((path, before)) = start.files.get_key_value(&entry.path).filter(|_| !is_folder) {
                if *before != entry.stat && !self.spared.is_untouched(path) {
                    self.touch(&entry);
                }
                self.scan.has_hard_links |= entry.is_hard_link;
                self.seen.push(path);
                continue;
            }
            let was_ignored = is_ignored || start.ignores.names(&entry.path, is_folder);
            if is_folder && start.folders.contains(&entry.path) {
                if !self.spared.spare(&entry.path) {
                    walk.enter(Folder { path: entry.path, is_ignored: was_ignored });
                }
                continue;
            }
            let is_ignored_now = match &self.ignores_now {
                Some(now) => is_ignored_now || now.names(&entry.path, is_folder),
                None => was_ignored,
            };
            match (was_ignored, is_ignored_now) {
                // Setup made it.
                (true, _) if !is_folder && !start.precedes(&entry.stat) => {}
                (true, true) => self.remember_ignored(entry),
                (false, true) => self.name_newly_ignored(&folder, entry, walk),
                (_, false) => self.admit(&folder, entry, was_ignored, walk),
            }
        }
    }

    /// Takes in a file or folder that the starting tree lacks.
    fn admit(&mut self, folder: &RepoPath, entry: Entry, was_ignored: bool, walk: &mut Walk) {
        // Any of the starting ones may have been moved here.
        if self.new_entries >= MAX_NEW_ENTRIES + self.start.files.len() + self.start.folders.len() {
            return self.skip(folder.child(b"*"), too_many());
        }
        if self.new_path_bytes > MAX_NEW_PATH_BYTES {
            let why = format!("new files past {} MiB of names are left out", MAX_NEW_PATH_BYTES >> 20);
            return self.skip(folder.child(b"*"), why);
        }
        self.new_entries += 1;
        self.new_path_bytes += entry.path.as_bytes().len();
        if entry.stat.kind().is_dir() && !is_git_name(entry.name()) {
            return walk.enter(Folder { path: entry.path, is_ignored: was_ignored });
        }
        if was_ignored {
            // It is touched all the same, so that the patch of what is left out has it.
            self.skip(entry.path.clone(), NO_LONGER_IGNORED);
        }
        self.scan.has_hard_links |= entry.is_hard_link;
        self.touch(&entry);
        self.arrivals.push(entry);
    }

    fn remember_ignored(&mut self, entry: Entry) {
        let has_room = self.scan.ignored.len() < MAX_IGNORED;
        self.scan.ignored.insert(if has_room { entry.path } else { RepoPath::default().child(b"*") });
    }

    fn name_newly_ignored(&mut self, folder: &RepoPath, entry: Entry, walk: &mut Walk) {
        self.newly_ignored_entries += 1;
        if self.newly_ignored_entries <= MAX_NEWLY_IGNORED {
            if entry.stat.kind().is_dir() {
                walk.enter(Folder { path: entry.path, is_ignored: false });
            } else {
                self.scan.newly_ignored.insert(entry.path);
            }
        } else if self.scan.newly_ignored.len() < 2 * MAX_NEWLY_IGNORED {
            self.scan.newly_ignored.insert(folder.child(b"*"));
        } else {
            self.scan.newly_ignored.insert(RepoPath::default().child(b"*"));
        }
    }

    fn touch(&mut self, entry: &Entry) {
        let path = entry.path.clone();
        match entry.stat.kind() {
            _ if is_git_name(entry.name()) => self.skip(path, "git refuses this name"),
            FileType::Symlink if is_gitmodules(entry.name()) => {
                self.skip(path, "git refuses a link of this name")
            }
            FileType::RegularFile | FileType::Symlink => _ = self.scan.touched.insert(path, entry.stat),
            _ => self.skip(path, "it is a socket, FIFO or device"),
        }
    }

    fn find_removed(&mut self) {
        if self.seen.len() == self.start.files.len() {
            return;
        }
        let seen: HashSet<_> = self.seen.iter().copied().collect();
        // What could not be looked at is not thereby deleted.
        let is_skipped = |path: &RepoPath| {
            path.ancestors().chain([RepoPath::default()]).any(|step| self.scan.skipped.contains_key(&step))
        };
        let unseen =
            self.start.files.keys().filter(|path| !self.spared.covers(path) && !seen.contains(*path));
        // Nor is what a layer has lost while it was in use.
        let removed = unseen.filter(|path| !is_skipped(path) && !self.spared.is_untouched(path));
        self.scan.removed = removed.cloned().collect();
        self.scan.removed.sort();
    }

    /// Takes out of `arrivals` the starting files that have only moved.
    fn find_moved(&mut self) {
        let Scan { removed, moved, .. } = &mut self.scan;
        let with_identity = |path| Some((self.start.files.get(path)?.identity(), path));
        let mut departures: HashMap<_, _> = removed.iter().filter_map(with_identity).collect();
        self.arrivals.retain(|arrival| {
            let Some(from) = departures.remove(&arrival.stat.identity()) else { return true };
            moved.insert(from.clone(), arrival.path.clone());
            false
        });
    }

    fn bound_new_files(&mut self) {
        let mut new = std::mem::take(&mut self.arrivals);
        // Each of the others is left out for its own size.
        new.retain(|file| file.stat.size <= MAX_FILE_BYTES);
        new.sort_by_key(|file| file.stat.size);
        let mut bytes = 0;
        for (count, file) in (1..).zip(new) {
            bytes += file.stat.size;
            if count > MAX_NEW_ENTRIES || bytes > MAX_NEW_BYTES {
                self.scan.touched.remove(&file.path);
                self.skip(file.path, too_many());
            }
        }
    }

    fn skip(&mut self, path: RepoPath, why: impl Into<String>) {
        self.scan.skipped.insert(path, why.into());
    }
}

fn too_many() -> String {
    format!("new files past {MAX_NEW_ENTRIES} or {} GiB are left out", MAX_NEW_BYTES >> 30)
}

pub(crate) fn too_large() -> String {
    format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)
}

/// Whether git takes this for its own folder, on some file system.
pub(crate) fn is_git_name(name: &[u8]) -> bool {
    windows_names(name).any(|name| name.eq_ignore_ascii_case(b".git") || name.eq_ignore_ascii_case(b"git~1"))
}

fn is_gitmodules(name: &[u8]) -> bool {
    windows_names(name).any(|name| {
        name.eq_ignore_ascii_case(b".gitmodules") || name.to_ascii_lowercase().starts_with(b"gitmod~")
    })
}

/// The segments that NTFS would see in a name.
fn windows_names(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let without_stream = name.split_str("\\").filter_map(|segment| segment.split_str(":").next());
    without_stream.map(|segment| segment.trim_end_with(|c| c == '.' || c == ' '))
}
