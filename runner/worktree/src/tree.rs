//! Making the work tree, and finding one's way in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jern_policy::RepoPath;
use rustix::fs::{Gid, Uid};

use crate::change::Memory;
use crate::copy::Copier;
use crate::error::Step;
use crate::git::{Git, listed_path, records, to_records};
use crate::history::{History, Repository};
use crate::resolve::resolve;
use crate::root::Root;
use crate::start::Start;
use crate::{Cancel, Checkpoint, Error, FileError, Remote, Withheld};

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

/// An earlier attempt's branch, to start from in place of the origin's commit.
#[derive(Debug)]
pub struct Continued {
    pub remote: Remote,
    pub branch: String,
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

    fn make_root(&self) -> Result<Root, Error> {
        let root = fs::create_dir_all(self.files()).and_then(|()| Root::open(&self.files(), self.owner));
        root.and_then(|root| root.give_all(&RepoPath::default()).map(|()| root)).step("make the work tree")
    }

    fn origins_policy(&self) -> PathBuf {
        self.folder.join("policy")
    }

    fn git(&self) -> Git {
        Git { dir: self.folder.join("git") }
    }

    pub(crate) fn start_file(&self) -> PathBuf {
        self.folder.join("start")
    }
}

#[derive(Debug)]
pub struct WorkTree {
    pub(crate) place: Place,
    pub(crate) root: Root,
    pub(crate) git: Git,
    pub(crate) start: Start,
    /// Set this before the tree is shared.
    pub withheld: Withheld,
    /// Also lets only one thread at a time use the staging folder.
    pub(crate) memory: Mutex<Memory>,
}

impl WorkTree {
    pub fn create(place: Place, origin: &Origin, continued: Option<&Continued>) -> Result<Self, Error> {
        let root = place.make_root()?;
        let (git, cancel) = (place.git(), &place.cancel);
        let start_from =
            |history| check_out(&place, &root, continue_from(&place, history, continued)?, None, &git);
        let start = match origin {
            Origin::Folder { path, withheld } => copy_folder(&place, &root, &real(path)?, withheld)?,
            Origin::Commit { path, reference } => {
                let path = real(path)?;
                let repository = Repository::around(&path)?.filter(|repository| repository.top == path);
                let repository =
                    repository.ok_or_else(|| Error::NotARepository(path.display().to_string()))?;
                start_from(History::from_repository(&git, &repository, Some(reference), cancel)?)?
            }
            Origin::Remote { remote, reference } => {
                start_from(History::from_remote(&git, remote, reference.as_deref(), cancel)?)?
            }
        };
        start.save(&place.start_file()).step("record the starting point")?;
        Ok(Self { place, root, git, start, withheld: Withheld::default(), memory: Mutex::default() })
    }

    /// Opens the tree of a run that died, so that its change can be saved.
    pub fn reopen(place: Place) -> Result<Self, Error> {
        let root = Root::open(&place.files(), place.owner).step("open the work tree")?;
        let start = Start::load(&place.start_file()).step("read the starting point")?;
        Ok(Self {
            git: place.git(),
            place,
            root,
            start,
            withheld: Withheld::default(),
            memory: Mutex::default(),
        })
    }

    /// The copy itself: the one folder here that the agent may be given.
    pub fn path(&self) -> PathBuf {
        self.place.files()
    }

    /// The folder to read the repository's policy from: the origin's, never a continued branch's.
    pub fn policy_root(&self) -> PathBuf {
        if self.is_continued() { self.place.origins_policy() } else { self.path() }
    }

    pub fn is_continued(&self) -> bool {
        self.place.origins_policy().exists()
    }

    /// Ignores new files that match these `.gitignore` lines too.
    pub fn ignore(&mut self, patterns: &str) {
        self.start.ignores.add_outer(RepoPath::default(), patterns.into());
    }

    /// The commit that the tree started from.
    pub fn commit(&self) -> Option<&str> {
        self.start.history.commit.as_deref()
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
        resolve(&self.root, self.place.seen_at, path)
    }

    /// A new tree in `folder` that holds the starting point and what `checkpoint` may publish, and nothing else.
    pub fn copy_of(&self, checkpoint: &Checkpoint, folder: PathBuf) -> Result<Self, Error> {
        let place = Place { folder, ..self.place.clone() };
        let root = place.make_root()?;
        let (git, history) = (place.git(), History::borrowed(&place.git(), &self.git, &self.start.history)?);
        let start = check_out(&place, &root, history, Some(&checkpoint.change.kept_tree), &self.git)?;
        // Git holds no empty folder.
        for folder in &self.start.empty {
            let _ = root.make_folder(folder);
        }
        Ok(Self { place, root, git, start, withheld: Withheld::default(), memory: Mutex::default() })
    }

    /// A tree at `place`, whose files are there already, with this one's history and ignore rules.
    pub(crate) fn beside(&self, place: Place) -> Result<Self, Error> {
        let (root, git) = (Root::open(&place.files(), place.owner).step("open the work tree")?, place.git());
        let history = History::borrowed(&git, &self.git, &self.start.history)?;
        let start = Start { history, ignores: self.start.ignores.clone(), ..Start::default() };
        Ok(Self { place, root, git, start, withheld: Withheld::default(), memory: Mutex::default() })
    }

    /// Frees the disk of a copy that has served its purpose. What stays goes with the folder around it.
    pub fn discard(&self) {
        let _ = crate::remove_tree(&self.place.folder);
    }
}

fn real(folder: &Path) -> Result<PathBuf, Error> {
    folder.canonicalize().step(format_args!("open {}", folder.display()))
}

fn copy_folder(place: &Place, root: &Root, folder: &Path, withheld: &[PathBuf]) -> Result<Start, Error> {
    let (git, cancel) = (place.git(), &place.cancel);
    let around = Repository::around(folder)?;
    let from = Root::open(folder, None).step(format_args!("open {}", folder.display()))?;
    let take_history = || {
        let history = match around.as_ref().filter(|repository| repository.top == folder) {
            Some(repository) => History::from_repository(&git, repository, None, cancel)?,
            None => History::none(&git)?,
        };
        give_history(place, root, &history, &git).map(|()| history)
    };
    let (history, ignores) = std::thread::scope(|scope| {
        let history = scope.spawn(take_history);
        let ignores = Copier::new(folder, &from, around.as_ref(), withheld, root)
            .and_then(|copier| copier.copy(cancel));
        (history.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), ignores)
    });
    let (history, ignores) = (history?, ignores?);

    let start = Start::record(root).step("list the work tree")?;
    // Under `text=auto`, git leaves a file's CRLF alone only if the index already has it so.
    let has_attributes = start.files.keys().any(|path| path.as_bytes().ends_with(b".gitattributes"));
    if let Some(commit) = history.commit.as_ref().filter(|_| has_attributes) {
        let listing = git.call(&["ls-tree", "-r", "-z", commit]).bytes()?;
        let is_on_disk =
            |record: &&[u8]| listed_path(record).is_some_and(|path| start.files.contains_key(&path));
        git.call(&["update-index", "-z", "--index-info"])
            .input(to_records(records(&listing).filter(is_on_disk)))
            .run()?;
    }
    // In any other order, git moves half of its index for each file.
    let mut files: Vec<_> = start.files.keys().map(RepoPath::as_bytes).collect();
    files.sort_unstable();
    // Nobody else has had the copy yet, so git may read it this once.
    git.call(&["update-index", "--add", "-z", "--stdin"])
        .work_tree(&place.files())
        .input(to_records(files))
        .cancelled_by(cancel)
        .run()?;
    let tree = git.call(&["write-tree"]).text()?;
    Ok(Start { tree, history, ignores, ..start })
}

/// Moves the history on to an earlier attempt's branch, having set the origin's policy files aside.
fn continue_from(place: &Place, history: History, continued: Option<&Continued>) -> Result<History, Error> {
    let Some(Continued { remote, branch }) = continued else { return Ok(history) };
    let (git, aside) = (place.git(), place.origins_policy());
    fs::create_dir(&aside).step("set the policy aside")?;
    if let Some(commit) = &history.commit {
        git.call(&["read-tree", commit]).run()?;
        let files = git.call(&["ls-files", "-z", "--", ".jern", jern_policy::JERN_JSON_PATH]).bytes()?;
        git.call(&["checkout-index", "-z", "--stdin"]).work_tree(&aside).input(files).run()?;
        git.call(&["read-tree", "--empty"]).run()?;
    }
    Ok(history.detached_at(remote.fetch(&git, branch, &place.cancel)?))
}

/// Fills the tree from `tree`, or else from the history's commit. `store` holds the history's objects.
fn check_out(
    place: &Place,
    root: &Root,
    history: History,
    tree: Option<&str>,
    store: &Git,
) -> Result<Start, Error> {
    let git = place.git();
    if let Some(tree) = tree.or(history.commit.as_deref()) {
        git.call(&["read-tree", "--reset", "-u", tree])
            .work_tree(&place.files())
            .cancelled_by(&place.cancel)
            .run()?;
    }
    root.give_all(&RepoPath::default()).step("hand over the work tree")?;
    give_history(place, root, &history, store)?;
    let start = Start::record(root).step("list the work tree")?;
    // Git makes an empty folder for nothing but a submodule.
    Ok(Start { tree: git.call(&["write-tree"]).text()?, history, submodules: start.empty.clone(), ..start })
}

fn give_history(place: &Place, root: &Root, history: &History, store: &Git) -> Result<(), Error> {
    history.copy_for_agent(store, &place.files().join(".git"))?;
    root.give_all(&RepoPath::default().child(b".git")).step("hand over the agent's git directory")
}
