//! Setup's writes are no part of the change. The starting point moves past them.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use bstr::ByteSlice;
use jern_policy::RepoPath;

use crate::error::Step;
use crate::git::{listed_path, records, to_records};
use crate::layers::Spared;
use crate::read::MAX_TEXT_BYTES;
use crate::root::Root;
use crate::start::BySetup;
use crate::walk::{Folder, Walk};
use crate::{Error, FileChange, WorkTree};

/// The content of tracked files that setup changed is kept up to this much in all.
const MAX_KEPT_BYTES: u64 = 64 << 20;
/// Up to so many files are asked for by name, which spares git the rest of the tree.
const MAX_NAMED: usize = 100;
const COPY_TIME: &str = "30m";

impl WorkTree {
    /// Call once setup has been sealed, and before the agent starts.
    pub fn absorb_setup(&mut self) -> Result<(), Error> {
        self.absorb();
        self.start.save(&self.place.start_file()).step("record the starting point")?;
        self.restack(|stack| {
            stack.mark_recorded();
            Ok(())
        })
    }

    pub(crate) fn absorb(&mut self) {
        let start = &mut self.start;
        let mut spared = Spared::of(&self.root);
        let mut seen = HashSet::new();
        let (mut walk, mut room) = (Walk::new(&self.root), MAX_KEPT_BYTES);
        while let Some((Folder { path: folder, is_ignored }, entries)) = walk.next() {
            // What cannot be listed now is named by the first scan.
            let entries = entries.unwrap_or_default();
            if start.folders.insert(folder.clone()) {
                // Such as the one with which a virtual environment ignores itself.
                start.ignores.load(&self.root, &folder, &entries);
            }
            for entry in entries.into_iter().filter(|entry| entry.name() != b".git") {
                let is_folder = entry.stat.kind().is_dir();
                let is_ignored = is_ignored || start.ignores.names(&entry.path, is_folder);
                if is_folder {
                    let is_old = start.folders.contains(&entry.path);
                    let is_entered = if is_old { !spared.spare(&entry.path) } else { !is_ignored };
                    if is_entered {
                        walk.enter(Folder { path: entry.path, is_ignored });
                    }
                    continue;
                }
                match start.files.get(&entry.path).copied() {
                    None if is_ignored => continue,
                    None => _ = start.by_setup.insert(entry.path.clone(), BySetup::Made),
                    Some(stat) if stat == entry.stat => {}
                    Some(stat) => {
                        let flipped_mode = (stat.permissions() ^ entry.stat.permissions()) & 0o100 != 0;
                        let content = self.root.read(&entry.path, room.min(MAX_TEXT_BYTES)).ok();
                        room -= content.as_ref().map_or(0, |bytes| bytes.len() as u64);
                        start.by_setup.insert(entry.path.clone(), BySetup::Changed { content, flipped_mode });
                    }
                }
                seen.insert(entry.path.clone());
                start.files.insert(entry.path, entry.stat);
            }
        }
        for (removed, _) in start.files.extract_if(|path, _| !spared.covers(path) && !seen.contains(path)) {
            start.by_setup.insert(removed, BySetup::Changed { content: None, flipped_mode: false });
        }
    }

    /// The names and git objects of the starting files that `picks` chooses.
    pub fn fingerprint(&self, picks: impl Fn(&RepoPath) -> bool) -> Result<Vec<u8>, Error> {
        let mut chosen = HashSet::new();
        for (path, stat) in self.start.files.iter().filter(|(path, _)| picks(path)) {
            chosen.insert(path.clone());
            // A chosen link stands for what it leads to.
            if stat.kind().is_symlink() {
                chosen.extend(self.resolve(&path.to_string()).ok());
            }
        }
        if chosen.is_empty() {
            return Ok(Vec::new());
        }
        let named = chosen.iter().filter(|_| chosen.len() <= MAX_NAMED);
        let list = self.git.call(&["ls-tree", "-r", "-z", &self.start.tree, "--"]);
        let listing = named.fold(list, |list, path| list.arg(path.as_path())).bytes()?;
        let is_chosen = |record: &&[u8]| listed_path(record).is_some_and(|path| chosen.contains(&path));
        Ok(to_records(records(&listing).filter(is_chosen)))
    }

    /// The agent's edit of a file that setup had changed too, as an edit of the original.
    pub(crate) fn without_setup(&self, path: &RepoPath, after_setup: &[u8], now: &[u8]) -> Option<Vec<u8>> {
        diffy::merge_bytes(after_setup, &self.original(path, after_setup)?, now).ok()
    }

    /// A file's content before setup, with the line endings of `like` where git stores it with plain ones.
    fn original(&self, path: &RepoPath, like: &[u8]) -> Option<Vec<u8>> {
        let name = [self.start.tree.as_bytes(), b":", path.as_bytes()].concat();
        let original = self.git.call(&["cat-file", "blob"]).arg(OsStr::from_bytes(&name)).bytes().ok()?;
        Some(if like.contains_str("\r\n") && !original.contains(&b'\r') {
            original.replace("\n", "\r\n")
        } else {
            original
        })
    }

    /// Changes each of `files` in `root` as setup changed its original.
    pub(crate) fn redo_setup(&self, root: &Root, files: &[FileChange]) -> Result<(), Error> {
        for FileChange { path, .. } in files {
            if let Some(BySetup::Changed { content: Some(after_setup), .. }) = self.start.by_setup.get(path)
                && let Some((original, published)) =
                    self.original(path, after_setup).zip(root.read(path, MAX_TEXT_BYTES).ok())
                && let Ok(merged) = diffy::merge_bytes(&original, after_setup, &published)
            {
                root.replace(path, &merged).step(format_args!("write {path}"))?;
            }
        }
        Ok(())
    }
}

/// Copies a folder that no sandbox has, exactly: modes, owners, times and links.
pub fn copy_sealed(from: &Path, to: &Path) -> Result<(), Error> {
    let output = Command::new("/usr/bin/timeout")
        .args(["--foreground", "--verbose", COPY_TIME, "/bin/cp"])
        .args(["--archive", "--reflink=auto", "--no-target-directory"])
        .args([from, to])
        .output();
    let output = output.step("start cp")?;
    let message = || {
        std::io::Error::other(
            String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default().to_owned(),
        )
    };
    output.status.success().then_some(()).ok_or_else(message).step("copy what setup made")
}
