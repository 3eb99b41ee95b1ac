//! Reading the agent's own git directory as data, once its sandbox is sealed.
//!
//! Git never runs there, since it would obey that directory's configuration, hooks, alternates and links.
//! Refs are read as text, and only plain files with the names of objects are taken out.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use bstr::ByteSlice;
use jern_policy::RepoPath;
use rustix::fs::{AtFlags, CWD};
use rustix::io::Errno;

use crate::Error;
use crate::error::Step;
use crate::git::Git;
use crate::root::{Entry, Root, by_descriptor};
use crate::walk::{Folder, Walk};

/// Of `packed-refs`, and of a log.
const MAX_LIST_BYTES: u64 = 32 << 20;
const MAX_REF_BYTES: u64 = 4096;
const MAX_LOOSE_REFS: usize = 10_000;
const MAX_OBJECT_FILES: usize = 200_000;
/// Where a rebase or a merge that is under way keeps the edits that it stashed.
const AUTOSTASHES: [&str; 3] = ["rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"];

/// A commit that the agent's git holds on to.
pub(crate) struct Tip {
    /// As in "the branch try".
    pub(crate) name: String,
    pub(crate) commit: String,
    pub(crate) is_stash: bool,
}

pub(crate) struct Refs {
    /// The commit that is checked out.
    pub(crate) head: Option<String>,
    pub(crate) tips: Vec<Tip>,
}

pub(crate) struct AgentsGit<'a> {
    pub(crate) root: &'a Root,
    /// The length of an object's name.
    pub(crate) digits: usize,
}

impl AgentsGit<'_> {
    pub(crate) fn refs(&self) -> io::Result<Refs> {
        if self.root.stat(&within("reftable")).is_ok() {
            return Err(io::Error::other("its refs were moved to a reftable"));
        }
        let mut named = self.named_refs()?;
        let head = self.text("HEAD", MAX_REF_BYTES)?;
        let head = match head.trim().strip_prefix("ref: ") {
            Some(branch) => named.get(branch).cloned(),
            None => self.object(&head),
        };

        let mut tips = self.stashes(named.remove("refs/stash"))?;
        tips.extend(named.into_iter().map(|(name, commit)| Tip {
            name: in_words(&name),
            commit,
            is_stash: false,
        }));
        for commit in self.detached_commits()? {
            tips.push(Tip { name: format!("the detached commit {commit:.12}"), commit, is_stash: false });
        }
        Ok(Refs { head, tips })
    }

    /// Gives `git` the objects that `history` lacks. Each pack's index is made anew.
    pub(crate) fn give_objects(&self, git: &Git, history: &Git) -> Result<(), Error> {
        const STEP: &str = "read the agent's commits";
        for entry in self.files_beneath("objects", MAX_OBJECT_FILES).step(STEP)? {
            let path = entry.path.to_string();
            let Some((folder, name)) =
                path.strip_prefix(".git/objects/").and_then(|path| path.split_once('/'))
            else {
                continue;
            };
            let is_loose = folder.len() == 2 && self.object(&format!("{folder}{name}")).is_some();
            let pack = name.strip_prefix("pack-").and_then(|name| self.object(name.strip_suffix(".pack")?));
            let is_pack = folder == "pack" && pack.is_some();
            let place = Path::new("objects").join(folder).join(name);
            if !is_loose && !is_pack || history.dir.join(&place).exists() {
                continue;
            }
            self.take(&entry.path, &git.dir.join(&place)).step(STEP)?;
            if is_pack {
                // A pack that is broken costs only the commits that need it.
                let _ = git.call(&["index-pack", "--threads=1"]).arg(git.dir.join(&place)).run();
            }
        }
        Ok(())
    }

    /// Each ref's object, by its full name.
    fn named_refs(&self) -> io::Result<BTreeMap<String, String>> {
        let mut named = BTreeMap::new();
        for line in self.text("packed-refs", MAX_LIST_BYTES)?.lines() {
            named.extend(
                line.split_once(' ').and_then(|(object, name)| Some((name.to_owned(), self.object(object)?))),
            );
        }
        for entry in self.files_beneath("refs", MAX_LOOSE_REFS)? {
            let name = entry.path.to_string().split_off(".git/".len());
            let text = self.root.read(&entry.path, MAX_REF_BYTES).unwrap_or_default();
            named.extend(self.object(&text.to_str_lossy()).map(|object| (name, object)));
        }
        Ok(named)
    }

    /// The newest first. `refs/stash` names only that one, and its log the others.
    fn stashes(&self, newest: Option<String>) -> io::Result<Vec<Tip>> {
        let log = self.text("logs/refs/stash", MAX_LIST_BYTES)?;
        let logged = log.lines().rev().filter_map(|line| self.object(line.split(' ').nth(1)?));
        let mut commits: Vec<_> = newest.into_iter().chain(logged).collect();
        commits.dedup();
        let mut stashes = Vec::new();
        for (number, commit) in commits.into_iter().enumerate() {
            stashes.push(Tip { name: format!("stash@{{{number}}}"), commit, is_stash: true });
        }
        for file in AUTOSTASHES {
            if let Some(commit) = self.object(&self.text(file, MAX_REF_BYTES)?) {
                stashes.push(Tip { name: "the autostash".to_owned(), commit, is_stash: true });
            }
        }
        Ok(stashes)
    }

    /// The commits on no branch that a checkout left behind, or that another of git's work trees is at.
    fn detached_commits(&self) -> io::Result<Vec<String>> {
        let mut commits = Vec::new();
        for line in self.text("logs/HEAD", MAX_LIST_BYTES)?.lines().rev() {
            let left =
                line.split_once("\tcheckout: moving from ").and_then(|(_, rest)| rest.split(' ').next());
            commits.extend(left.and_then(|left| self.object(left)));
        }
        for entry in
            self.files_beneath("worktrees", MAX_LOOSE_REFS)?.iter().filter(|entry| entry.name() == b"HEAD")
        {
            let text = self.root.read(&entry.path, MAX_REF_BYTES).unwrap_or_default();
            commits.extend(self.object(&text.to_str_lossy()));
        }
        Ok(commits)
    }

    fn object(&self, text: &str) -> Option<String> {
        let text = text.trim_end_matches('\n');
        let is_name =
            text.len() == self.digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        is_name.then(|| text.to_owned())
    }

    /// A file that is absent has no text.
    fn text(&self, name: &str, limit: u64) -> io::Result<String> {
        match self.root.read(&within(name), limit) {
            Ok(bytes) => Ok(bytes.to_str_lossy().into_owned()),
            Err(cause) if is_absent(&cause) => Ok(String::new()),
            Err(cause) => Err(about(name, &cause)),
        }
    }

    /// The plain files at any depth beneath the folder `name`.
    fn files_beneath(&self, name: &str, limit: usize) -> io::Result<Vec<Entry>> {
        let mut walk = Walk::beneath(self.root, Folder { path: within(name), is_ignored: true });
        let mut files = Vec::new();
        let mut count = 0;
        while let Some((_, entries)) = walk.next() {
            let entries = match entries {
                Err(cause) if is_absent(&cause) => continue,
                entries => entries.map_err(|cause| about(name, &cause))?,
            };
            count += entries.len();
            if count > limit {
                return Err(io::Error::other(format!(".git/{name} has more than {limit} entries")));
            }
            for entry in entries {
                if entry.stat.kind().is_dir() {
                    walk.enter(Folder { path: entry.path, is_ignored: true });
                } else if entry.stat.kind().is_file() {
                    files.push(entry);
                }
            }
        }
        Ok(files)
    }

    /// A hard link needs no room on the disk, and nothing writes to the file any more.
    fn take(&self, path: &RepoPath, to: &Path) -> io::Result<()> {
        let (mut file, _) = self.root.file(path)?;
        if let Some(folder) = to.parent() {
            fs::create_dir_all(folder)?;
        }
        if rustix::fs::linkat(CWD, by_descriptor(&file), CWD, to, AtFlags::SYMLINK_FOLLOW).is_err() {
            io::copy(&mut file, &mut File::create_new(to)?)?;
        }
        Ok(())
    }
}

fn within(name: &str) -> RepoPath {
    RepoPath::default().child(b".git").child(name.as_bytes())
}

fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn about(name: &str, cause: &io::Error) -> io::Error {
    if Errno::from_io_error(cause) == Some(Errno::LOOP) {
        return io::Error::other(format!(".git/{name} is a link, or lies beyond one"));
    }
    io::Error::other(format!(".git/{name}: {cause}"))
}

fn in_words(reference: &str) -> String {
    match reference.strip_prefix("refs/").and_then(|name| name.split_once('/')) {
        Some(("heads", branch)) => format!("the branch {branch}"),
        Some(("tags", tag)) => format!("the tag {tag}"),
        _ => format!("the ref {reference}"),
    }
}
