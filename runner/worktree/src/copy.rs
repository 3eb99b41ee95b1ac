//! Copying the operator's folder as it is on disk, less what git ignores.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, FileTimes};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jern_policy::RepoPath;
use rustix::fs::FileType;

use crate::error::Step;
use crate::git::{Call, records};
use crate::ignore::Ignores;
use crate::repository::Repository;
use crate::root::{Entry, Root};
use crate::scan::is_git_name;
use crate::walk::{Folder, Walk, in_parallel};
use crate::{Cancel, Error};

const FILES_AT_A_TIME: usize = 1000;
pub(crate) const POLICY_FILES: [&str; 2] = [jern_policy::BASELINE_PATH, jern_policy::JERN_JSON_PATH];

pub(crate) struct Copier<'a> {
    folder: &'a Path,
    from: &'a Root,
    ignores: Ignores,
    /// What is taken even if a rule ignores it, with each folder above.
    kept: BTreeSet<RepoPath>,
    private: HashSet<RepoPath>,
}

impl<'a> Copier<'a> {
    pub(crate) fn new(
        folder: &'a Path,
        from: &'a Root,
        around: Option<&Repository>,
        private: &[PathBuf],
    ) -> Result<Self, Error> {
        let private = private.iter().filter_map(|path| beneath(folder, &path.canonicalize().ok()?)).collect();
        let mut copier = Self { folder, from, ignores: Ignores::default(), kept: BTreeSet::new(), private };
        // Policy applies even where someone keeps it out of git.
        for policy in POLICY_FILES {
            copier.kept.extend(RepoPath::new(policy));
        }
        if let Some(repository) = around {
            copier.keep_tracked(&RepoPath::default())?;
            copier.add_outer_rules(repository);
        }
        Ok(copier)
    }

    /// Returns the ignore rules that were met on the way.
    pub(crate) fn copy(mut self, to: &Root, cancel: &Cancel) -> Result<Ignores, Error> {
        let entries = self.list(cancel)?;
        self.copy_listed(&entries.iter().collect::<Vec<_>>(), to, cancel).map(|()| self.ignores)
    }

    /// The ignore rules that [`Self::list`] met.
    pub(crate) fn into_ignores(self) -> Ignores {
        self.ignores
    }

    /// All that is to be copied. A folder comes before what it holds.
    pub(crate) fn list(&mut self, cancel: &Cancel) -> Result<Vec<Entry>, Error> {
        let (mut walk, mut listed) = (Walk::new(self.from), Vec::new());
        while let Some((Folder { path: folder, is_ignored }, entries)) = walk.next() {
            cancel.check()?;
            let entries = entries.step(format_args!("read {}", self.shown(&folder)))?;
            if !folder.is_root() && entries.iter().any(|entry| entry.name() == b".git") {
                // A submodule's files come along as plain ones. If its git is broken, the rules alone decide.
                let _ = self.keep_tracked(&folder);
            }
            self.ignores.load(self.from, &folder, &entries);
            for entry in entries {
                let is_folder = entry.stat.kind().is_dir();
                let is_ignored = is_ignored || self.ignores.names(&entry.path, is_folder);
                if is_git_name(entry.name())
                    || self.private.contains(&entry.path)
                    || is_ignored && !self.is_kept(&entry.path)
                {
                    continue;
                }
                if is_folder {
                    walk.enter(Folder { path: entry.path.clone(), is_ignored });
                }
                listed.push(entry);
            }
        }
        Ok(listed)
    }

    pub(crate) fn copy_listed(&self, entries: &[&Entry], to: &Root, cancel: &Cancel) -> Result<(), Error> {
        let copy = |entry: &&Entry| {
            self.copy_entry(entry, to).step(format_args!("copy {}", self.shown(&entry.path)))
        };
        entries.chunks(FILES_AT_A_TIME).try_for_each(|some| {
            cancel.check()?;
            in_parallel(some, copy).into_iter().collect()
        })
    }

    fn copy_entry(&self, Entry { path, stat, .. }: &Entry, to: &Root) -> io::Result<()> {
        match stat.kind() {
            FileType::Directory => to.make_folder(path).map(drop),
            FileType::Symlink => to.create_link(path, &self.from.link_target(path)?),
            FileType::RegularFile => {
                let (mut original, _) = self.from.file(path)?;
                let mut copy = to.create(path, stat.permissions() | 0o400)?;
                io::copy(&mut original, &mut copy)?;
                // Build tools go by these times.
                copy.set_times(FileTimes::new().set_modified(original.metadata()?.modified()?))
            }
            // Left behind, it would read as no policy at all.
            _ if POLICY_FILES.iter().any(|name| name.as_bytes() == path.as_bytes()) => {
                Err(io::Error::other("it is not a regular file"))
            }
            _ => Ok(()),
        }
    }

    fn keep_tracked(&mut self, repository: &RepoPath) -> Result<(), Error> {
        let listing =
            Call::new(&["ls-files", "-z"]).in_folder(&self.folder.join(repository.as_path())).bytes()?;
        let mut tracked = records(&listing).map(|name| repository.child(name)).collect();
        self.kept.append(&mut tracked);
        Ok(())
    }

    fn is_kept(&self, path: &RepoPath) -> bool {
        self.kept.contains(path)
            || self.kept.range(path.child(b"")..).next().is_some_and(|next| next.is_within(path))
    }

    /// The `.gitignore` files above the folder, the repository's `info/exclude`, and the operator's own.
    fn add_outer_rules(&mut self, repository: &Repository) {
        let above = self.folder.ancestors().skip(1).take_while(|parent| parent.starts_with(&repository.top));
        let mut files: Vec<_> = above.map(|parent| (parent, parent.join(".gitignore"))).collect();
        files.push((&repository.top, repository.common_dir.join("info/exclude")));
        files.extend(operators_excludes(self.folder).map(|file| (repository.top.as_path(), file)));

        let mut from_top = Ignores::default();
        let mut ours = Ignores::default();
        for (base, file) in files.into_iter().filter(|(_, file)| file.is_file()) {
            if let (Some(way_down), Ok(text)) = (beneath(base, self.folder), fs::read(file)) {
                from_top.add_outer(RepoPath::default(), text.clone());
                ours.add_outer(way_down, text);
            }
        }
        // A folder that its repository ignores whole, as a home's dotfiles do, is no part of it.
        let way_down = beneath(&repository.top, self.folder).unwrap_or_default();
        if !way_down.ancestors().any(|step| from_top.names_folder(&step)) {
            self.ignores = ours;
        }
    }

    fn shown(&self, path: &RepoPath) -> String {
        self.folder.join(path.as_path()).display().to_string()
    }
}

pub(crate) fn beneath(folder: &Path, path: &Path) -> Option<RepoPath> {
    RepoPath::new(path.strip_prefix(folder).ok()?.as_os_str().as_bytes()).ok()
}

fn operators_excludes(folder: &Path) -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let configured = Call::new(&["config", "--path", "core.excludesFile"]).in_folder(folder).text().ok();
    configured.map(|file| folder.join(file)).or_else(|| {
        Some(
            variable("XDG_CONFIG_HOME")
                .or_else(|| Some(variable("HOME")?.join(".config")))?
                .join("git/ignore"),
        )
    })
}
