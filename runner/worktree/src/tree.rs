//! Making the work tree, and finding one's way in it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bstr::ByteSlice;
use jern_policy::RepoPath;
use rustix::fs::{Gid, Uid};

use crate::change::Memory;
use crate::copy::Copier;
use crate::error::Step;
use crate::git::{Git, to_records};
use crate::history::{History, Repository};
use crate::root::Root;
use crate::scan::is_git_name;
use crate::start::Start;
use crate::{Cancel, Error, FileError, Remote};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;
const LONGEST_PATH: usize = 4096;

/// Where a work tree comes from.
#[derive(Debug)]
pub enum Origin {
    /// A folder as it is on disk, less what git ignores and the `withheld` paths.
    Folder { path: PathBuf, withheld: Vec<PathBuf> },
    /// One commit of a local repository.
    Commit { path: PathBuf, reference: String },
    /// One commit of a remote; without a reference, its default branch.
    Remote { remote: Remote, reference: Option<String> },
}

/// Where a work tree goes.
#[derive(Clone, Debug)]
pub struct Place {
    /// An empty, private folder for the copy and all that goes with it.
    pub folder: PathBuf,
    /// Where the agent sees the copy. Its absolute paths and links start with this.
    pub seen_at: &'static str,
    /// Who is to own the copy, if not us.
    pub owner: Option<(Uid, Gid)>,
    pub cancel: Cancel,
}

impl Place {
    pub(crate) fn files(&self) -> PathBuf {
        self.folder.join("files")
    }

    fn git(&self) -> Git {
        Git { dir: self.folder.join("git") }
    }

    fn start_file(&self) -> PathBuf {
        self.folder.join("start")
    }
}

#[derive(Debug)]
pub struct WorkTree {
    pub(crate) place: Place,
    pub(crate) root: Root,
    pub(crate) git: Git,
    pub(crate) start: Start,
    /// Also lets only one thread at a time use the staging folder.
    pub(crate) memory: Mutex<Memory>,
}

impl WorkTree {
    pub fn create(place: Place, origin: &Origin) -> Result<Self, Error> {
        fs::create_dir_all(place.files()).step("make the work tree")?;
        let root = Root::open(&place.files(), place.owner).step("open the work tree")?;
        root.give_all(&RepoPath::default()).step("hand over the work tree")?;
        let (git, cancel) = (place.git(), &place.cancel);
        let start = match origin {
            Origin::Folder { path, withheld } => copy_folder(&place, &root, &real(path)?, withheld)?,
            Origin::Commit { path, reference } => {
                let path = real(path)?;
                let repository = Repository::around(&path)?.filter(|repository| repository.top == path);
                let repository =
                    repository.ok_or_else(|| Error::NotARepository(path.display().to_string()))?;
                check_out(
                    &place,
                    &root,
                    History::from_repository(&git, &repository, Some(reference), cancel)?,
                )?
            }
            Origin::Remote { remote, reference } => {
                check_out(&place, &root, History::from_remote(&git, remote, reference.as_deref(), cancel)?)?
            }
        };
        start.save(&place.start_file()).step("record the starting point")?;
        Ok(Self { place, root, git, start, memory: Mutex::default() })
    }

    /// Opens the tree of a run that died, so that its change can be saved.
    pub fn reopen(place: Place) -> Result<Self, Error> {
        let root = Root::open(&place.files(), place.owner).step("open the work tree")?;
        let start = Start::load(&place.start_file()).step("read the starting point")?;
        Ok(Self { git: place.git(), place, root, start, memory: Mutex::default() })
    }

    /// The copy itself: the one folder here that the agent may be given.
    pub fn path(&self) -> PathBuf {
        self.place.files()
    }

    /// The commit that the tree started from.
    pub fn commit(&self) -> Option<&str> {
        self.start.commit.as_deref()
    }

    /// The outermost files and folders of the starting tree that `test` picks.
    pub fn outermost(&self, test: impl Fn(&RepoPath) -> bool) -> Vec<RepoPath> {
        let all = self.start.folders.iter().chain(self.start.files.keys());
        let is_outermost =
            |path: &&RepoPath| test(path) && path.split().is_none_or(|(folder, _)| !test(&folder));
        let mut found: Vec<_> = all.filter(is_outermost).cloned().collect();
        found.sort();
        found
    }

    /// Where the agent's `path` leads, once `..` and links are resolved as they would be in its sandbox.
    pub fn resolve(&self, path: &str) -> Result<RepoPath, FileError> {
        let outside = || FileError::Outside(path.to_owned());
        let mut resolved = RepoPath::default();
        if path.len() > LONGEST_PATH || path.contains('\0') {
            return Err(FileError::unfit(&resolved, "the path is too long, or holds a NUL character"));
        }
        let mut pending = self.segments_of(path.as_bytes(), &mut resolved).ok_or_else(outside)?;
        let mut links = 0;
        while let Some(segment) = pending.pop() {
            if segment == b".." {
                resolved = resolved.split().ok_or_else(outside)?.0;
                continue;
            }
            let next = resolved.child(&segment);
            match self.root.stat(&next) {
                _ if is_git_name(&segment) => return Err(FileError::InGit(path.to_owned())),
                Ok(stat) if stat.kind().is_symlink() && links == MAX_LINKS => {
                    return Err(FileError::unfit(&next, "there are too many links on the way"));
                }
                Ok(stat) if stat.kind().is_symlink() => {
                    links += 1;
                    let target = self.root.link_target(&next).map_err(FileError::io(&next))?;
                    pending.extend(self.segments_of(&target, &mut resolved).ok_or_else(outside)?);
                }
                Err(cause) if cause.kind() != ErrorKind::NotFound => {
                    return Err(FileError::Io { path: next, cause });
                }
                _ => resolved = next,
            }
        }
        Ok(resolved)
    }

    /// A path's segments, last first. An absolute path takes `from` back to the root, or has none.
    fn segments_of(&self, path: &[u8], from: &mut RepoPath) -> Option<Vec<Vec<u8>>> {
        let mut segments = path.split_str("/").filter(|segment| !matches!(*segment, b"" | b"."));
        if path.starts_with(b"/") {
            let mut expected = self.place.seen_at.split('/').filter(|name| !name.is_empty());
            expected.all(|name| segments.next() == Some(name.as_bytes())).then_some(())?;
            *from = RepoPath::default();
        }
        let mut segments: Vec<_> = segments.map(<[u8]>::to_vec).collect();
        segments.reverse();
        Some(segments)
    }
}

fn real(folder: &Path) -> Result<PathBuf, Error> {
    folder.canonicalize().step(format_args!("open {}", folder.display()))
}

fn copy_folder(place: &Place, root: &Root, folder: &Path, withheld: &[PathBuf]) -> Result<Start, Error> {
    let (git, cancel) = (place.git(), &place.cancel);
    let around = Repository::around(folder)?;
    let take_history = || {
        let history = match around.as_ref().filter(|repository| repository.top == folder) {
            Some(repository) => History::from_repository(&git, repository, None, cancel)?,
            None => History::none(&git)?,
        };
        give_history(place, root, &history).map(|()| history)
    };
    let (history, ignores) = std::thread::scope(|scope| {
        let history = scope.spawn(take_history);
        let ignores =
            Copier::new(folder, around.as_ref(), withheld, root).and_then(|copier| copier.copy(cancel));
        (history.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), ignores)
    });
    let (history, ignores) = (history?, ignores?);

    let start = Start::record(root).step("list the work tree")?;
    // Nobody else has had the copy yet, so git may read it this once.
    git.call(&["update-index", "--add", "-z", "--stdin"])
        .work_tree(&place.files())
        .input(to_records(start.files.keys().map(RepoPath::as_bytes)))
        .cancelled_by(cancel)
        .run()?;
    let tree = git.call(&["write-tree"]).text()?;
    Ok(Start { tree, commit: history.commit, submodules: Default::default(), ignores, ..start })
}

fn check_out(place: &Place, root: &Root, history: History) -> Result<Start, Error> {
    let git = place.git();
    if let Some(commit) = &history.commit {
        git.call(&["read-tree", "--reset", "-u", commit])
            .work_tree(&place.files())
            .cancelled_by(&place.cancel)
            .run()?;
    }
    root.give_all(&RepoPath::default()).step("hand over the work tree")?;
    give_history(place, root, &history)?;
    let start = Start::record(root).step("list the work tree")?;
    Ok(Start { tree: git.call(&["write-tree"]).text()?, commit: history.commit, ..start })
}

fn give_history(place: &Place, root: &Root, history: &History) -> Result<(), Error> {
    history.copy_for_agent(&place.git(), &place.files().join(".git"))?;
    root.give_all(&RepoPath::default().child(b".git")).step("hand over the agent's git directory")
}
