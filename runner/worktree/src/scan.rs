//! Finding, by metadata alone, the paths that may differ from the starting point.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bstr::ByteSlice;
use jern_policy::RepoPath;
use rustix::fs::FileType;

use crate::ignore::Ignores;
use crate::newly_ignored::NewRules;
use crate::root::{Entry, Root, Stat};
use crate::start::Start;
use crate::walk::{Folder, Walk};

/// GitHub warns at this size, and refuses at twice it.
pub(crate) const MAX_FILE_BYTES: u64 = 50 << 20;
/// New files and folders past these are left out. Changes to files that were there always count.
const MAX_NEW_ENTRIES: usize = 100_000;
const MAX_NEW_BYTES: u64 = 1 << 30;
/// A checkpoint names them all, on one line of the trace.
const MAX_NEW_PATH_BYTES: usize = 16 << 20;
/// So many newly ignored files and folders are gone through by name. The rest of a folder is named as `*`.
const MAX_NEWLY_IGNORED: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scan {
    /// Files and links that are new, or whose metadata has moved.
    pub(crate) touched: BTreeMap<RepoPath, Stat>,
    pub(crate) removed: Vec<RepoPath>,
    /// What cannot be published, with all beneath it, and why.
    pub(crate) skipped: BTreeMap<RepoPath, String>,
    pub(crate) new_rules: NewRules,
    /// New files that only `new_rules` ignore.
    pub(crate) newly_ignored: BTreeSet<RepoPath>,
}

struct Scanner<'a> {
    root: &'a Root,
    start: &'a Start,
    /// The starting rules with the new ones, once there are any.
    ignores_now: Option<Ignores>,
    newly_ignored_entries: usize,
    scan: Scan,
    /// The starting files that are still there.
    seen: Vec<&'a RepoPath>,
    new_entries: usize,
    new_bytes: u64,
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
        ignores_now: None,
        newly_ignored_entries: 0,
        scan: Scan { new_rules, ..Scan::default() },
        seen: Vec::with_capacity(start.files.len()),
        new_entries: 0,
        new_bytes: 0,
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
    let Scanner { mut scan, seen, .. } = scanner;
    if seen.len() == start.files.len() {
        return scan;
    }
    let seen: HashSet<_> = seen.into_iter().collect();
    // What could not be looked at is not thereby deleted.
    let is_skipped = |path: &RepoPath| {
        path.ancestors().chain([RepoPath::default()]).any(|step| scan.skipped.contains_key(&step))
    };
    scan.removed =
        start.files.keys().filter(|path| !seen.contains(*path) && !is_skipped(path)).cloned().collect();
    scan.removed.sort();
    scan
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
        if !start.folders.contains(&folder) && entries.iter().any(|entry| entry.name() == b".git") {
            // Its files are still gone through, so that the patch of what is left out has them.
            self.skip(folder.clone(), "it is a nested repository");
        }
        // A folder that is being written to may list a name twice.
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        if !is_ignored && let Some(text) = self.scan.new_rules.load(self.root, start, &folder, &entries) {
            self.ignores_now.get_or_insert_with(|| start.ignores.clone()).replace(&folder, text);
        }
        let is_newly_ignored = self
            .ignores_now
            .as_ref()
            .is_some_and(|now| folder.ancestors().any(|step| now.names_folder(&step)));
        for entry in entries.into_iter().filter(|entry| entry.name() != b".git") {
            let is_folder = entry.stat.kind().is_dir();
            if let Some((path, before)) = start.files.get_key_value(&entry.path).filter(|_| !is_folder) {
                if *before != entry.stat {
                    self.touch(&entry);
                }
                self.seen.push(path);
                continue;
            }
            let is_ignored = is_ignored || start.ignores.names(&entry.path, is_folder);
            if is_folder && start.folders.contains(&entry.path) {
                walk.enter(Folder { path: entry.path, is_ignored });
            } else if is_ignored {
                continue;
            } else if is_newly_ignored
                || self.ignores_now.as_ref().is_some_and(|now| now.names(&entry.path, is_folder))
            {
                self.name_newly_ignored(&folder, entry, walk);
            } else if self.new_entries >= MAX_NEW_ENTRIES || self.new_bytes > MAX_NEW_BYTES {
                let why =
                    format!("new files past {MAX_NEW_ENTRIES} or {} GiB are left out", MAX_NEW_BYTES >> 30);
                self.skip(folder.child(b"*"), why);
            } else if self.new_path_bytes > MAX_NEW_PATH_BYTES {
                self.skip(
                    folder.child(b"*"),
                    format!("new files past {} MiB of names are left out", MAX_NEW_PATH_BYTES >> 20),
                );
            } else {
                self.new_entries += 1;
                self.new_path_bytes += entry.path.as_bytes().len();
                if is_folder && !is_git_name(entry.name()) {
                    walk.enter(Folder { path: entry.path, is_ignored: false })
                } else {
                    self.touch(&entry)
                }
            }
        }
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
            FileType::RegularFile if entry.stat.size > MAX_FILE_BYTES => self.skip(path, too_large()),
            FileType::RegularFile | FileType::Symlink => {
                self.new_bytes += entry.stat.size;
                self.scan.touched.insert(path, entry.stat);
            }
            _ => self.skip(path, "it is a socket, FIFO or device"),
        }
    }

    fn skip(&mut self, path: RepoPath, why: impl Into<String>) {
        self.scan.skipped.insert(path, why.into());
    }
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
