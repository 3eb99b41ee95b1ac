//! Making the work tree, and finding one's way in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jern_policy::RepoPath;
use rustix::fs::{Gid, Uid};

use crate::change::Memory;
use crate::error::Step;
use crate::fill::{check_out, copy_commit, copy_folder};
use crate::git::Git;
use crate::history::History;
use crate::ignore::Ignores;
use crate::layers::{Layers, Stack, from_folder, take_history};
use crate::layout::Layout;
use crate::repository::Repository;
use crate::resolve::resolve;
use crate::root::Root;
use crate::sources::Sources;
use crate::start::Start;
use crate::{Cancel, Checkpoint, Committer, Error, FileError, Remote, Withheld};

/// Where a work tree comes from.
#[derive(Debug)]
pub enum Origin {
    /// A folder as it is on disk, less what git ignores and the `private` paths.
    Folder {
        /// The folder.
        path: PathBuf,
        /// Files and folders that are never copied.
        private: Vec<PathBuf>,
    },
    /// One commit of a local repository.
    Commit {
        /// The repository's root.
        path: PathBuf,
        /// A branch, tag or commit.
        reference: String,
    },
    /// One commit of a remote; without a reference, its default branch.
    Remote {
        /// The repository.
        remote: Remote,
        /// A branch, tag or commit.
        reference: Option<String>,
    },
}

/// An earlier attempt's branch, to start from in place of the origin's commit.
#[derive(Debug)]
pub struct Continued {
    /// The remote that has it.
    pub remote: Remote,
    /// Its name there.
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
    /// Stops the making of the copy.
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

    pub(crate) fn origins_policy(&self) -> PathBuf {
        self.folder.join("policy")
    }

    pub(crate) fn git(&self) -> Git {
        Git::at(self.folder.join("git"))
    }

    pub(crate) fn start_file(&self) -> PathBuf {
        self.folder.join("start")
    }

    fn layout_file(&self) -> PathBuf {
        self.folder.join("layout")
    }
}

/// The private copy of a repository, with the starting point that its change is measured against.
#[derive(Debug)]
pub struct WorkTree {
    pub(crate) place: Place,
    pub(crate) root: Root,
    pub(crate) stack: Stack,
    pub(crate) git: Git,
    pub(crate) start: Start,
    /// Set this before the tree is shared.
    pub withheld: Withheld,
    pub(crate) committer: Committer,
    /// The rules that the runner added to the repository's own.
    pub(crate) leftovers: Ignores,
    /// Also lets only one thread at a time use the staging folder.
    pub(crate) memory: Mutex<Memory>,
    /// What keeps the content of LFS files from the remote, if anything does.
    pub(crate) lfs_obstacle: Mutex<Option<String>>,
}

impl WorkTree {
    /// Makes the tree at `place`, from `origin` or from the branch that is `continued`.
    pub fn create(place: Place, origin: &Origin, continued: Option<&Continued>) -> Result<Self, Error> {
        Self::create_on(Layers::none(place.owner).into(), place, origin, continued, None)
    }

    /// Like [`Self::create`], for a change that will be pushed to `remote`. That is also asked for what the
    /// origin lacks: submodules, Git LFS content, and the rest of a partial clone.
    pub fn create_to_publish(
        place: Place,
        origin: &Origin,
        continued: Option<&Continued>,
        remote: &Remote,
    ) -> Result<Self, Error> {
        Self::create_on(Layers::none(place.owner).into(), place, origin, continued, Some(remote))
    }

    /// Either of those, with `layers` in place of copies where the repository is worth them.
    pub fn create_on(
        layers: Arc<Layers>,
        place: Place,
        origin: &Origin,
        continued: Option<&Continued>,
        publish_to: Option<&Remote>,
    ) -> Result<Self, Error> {
        let other_remote = publish_to.or(continued.map(|continued| &continued.remote));
        let mut tree = Self::make(layers, place, origin, continued, other_remote)?;
        if let Some(remote) = publish_to {
            tree.withhold_lfs_unless_possible(remote);
            if matches!(origin, Origin::Remote { remote: source, .. } if source.url == remote.url) {
                // It all came from there.
                tree.start.layout.lfs.starting.clear();
            }
        }
        Ok(tree)
    }

    fn make(
        layers: Arc<Layers>,
        place: Place,
        origin: &Origin,
        continued: Option<&Continued>,
        other_remote: Option<&Remote>,
    ) -> Result<Self, Error> {
        let root = place.make_root()?;
        let mut stack = Stack::new(layers.clone(), place.files());
        let (git, cancel) = (place.git(), &place.cancel);
        let filled = match origin {
            Origin::Folder { path, private } => match real(path)? {
                path if layers.wants_folder(&path) => from_folder(&place, &mut stack, &path, private),
                path => copy_folder(&place, &root, &path, private),
            },
            Origin::Commit { path, reference } => {
                let path = real(path)?;
                let repository = Repository::around(&path)?.filter(|repository| repository.top == path);
                let repository =
                    repository.ok_or_else(|| Error::NotARepository(path.display().to_string()))?;
                let taken = if layers.wants_folder(&path) {
                    take_history(&layers, &git, &repository, Some(reference), cancel)?
                } else {
                    History::from_repository(&git, &repository, Some(reference), cancel)?.into()
                };
                let sources = Sources::new(Some(&repository), other_remote);
                copy_commit(&place, &mut stack, &format!("{path:?}"), taken, continued, &sources)
            }
            Origin::Remote { remote, reference } => {
                let history = History::from_remote(&git, remote, reference.as_deref(), cancel)?;
                let sources = Sources::new(None, [remote].into_iter().chain(other_remote));
                copy_commit(&place, &mut stack, &remote.url, history.into(), continued, &sources)
            }
        };
        // The caller may try again in the same place.
        let mut start = filled.inspect_err(|_| _ = stack.discard())?;
        git.judge_by_content().step("make the runner's git directory")?;
        start.layout.save(&place.layout_file()).step("record the starting point")?;
        start.save(&place.start_file()).step("record the starting point")?;
        Self::of(place, stack, start)
    }

    /// Opens the tree of a run that died, so that its change can be saved.
    pub fn reopen(place: Place) -> Result<Self, Error> {
        Self::reopen_on(Layers::none(place.owner).into(), place)
    }

    /// The same, for one that may have had layers. `layers` are in the folder in which that run had its own.
    pub fn reopen_on(layers: Arc<Layers>, place: Place) -> Result<Self, Error> {
        let stack = Stack::revive(layers, place.files()).step("mount the work tree")?;
        let start = Start::load(&place.start_file()).step("read the starting point")?;
        let layout = Layout::load(&place.layout_file()).step("read the starting point")?;
        Self::of(place, stack, Start { layout, ..start }).inspect(Self::seal)
    }

    pub(crate) fn of(place: Place, stack: Stack, start: Start) -> Result<Self, Error> {
        Ok(Self {
            git: place.git(),
            root: stack.root(place.owner).step("open the work tree")?,
            place,
            stack,
            start,
            withheld: Withheld::default(),
            committer: Committer::default(),
            leftovers: Ignores::default(),
            memory: Mutex::default(),
            lfs_obstacle: Mutex::default(),
        })
    }

    /// Does `work` on the folder and its layers, while nothing of it is open. If that fails the folder may be
    /// empty, so the tree is left unreadable: no file must look deleted.
    pub(crate) fn restack<T>(
        &mut self,
        work: impl FnOnce(&mut Stack) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.root = Root::closed().step("close the work tree")?;
        let done = work(&mut self.stack)?;
        self.root = self.stack.root(self.place.owner).step("open the work tree")?;
        Ok(done)
    }

    /// Adds a folder of a layer, as [`Stack::add`] does. Call this before any sandbox has had the tree.
    pub fn add_layer(&mut self, part: &Path) -> Result<(), Error> {
        self.restack(|stack| stack.add(part))
    }

    /// Where the files that have been written can be found once this process has ended.
    pub fn lasting_path(&self) -> &Path {
        self.stack.lasting_path()
    }

    /// The copy itself: the one folder here that the agent may be given.
    pub fn path(&self) -> PathBuf {
        self.place.files()
    }

    /// The folder to read the repository's policy from: the origin's, never a continued branch's.
    pub fn policy_root(&self) -> PathBuf {
        if self.is_continued() { self.place.origins_policy() } else { self.path() }
    }

    /// Whether the tree started from an earlier attempt's branch.
    pub fn is_continued(&self) -> bool {
        self.place.origins_policy().exists()
    }

    /// Ignores new files that match these `.gitignore` lines too.
    pub fn ignore(&mut self, patterns: &str) {
        self.start.ignores.add_outer(RepoPath::default(), patterns.into());
        self.leftovers.add_outer(RepoPath::default(), patterns.into());
    }

    /// How the tree differs from what its repository would lead one to expect, a sentence each: submodules
    /// that are empty, Git LFS files that are only pointers, a sparse checkout, a partial history.
    pub fn notes(&self) -> &[String] {
        &self.start.layout.notes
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
        let history = History::borrowed(&place.git(), &self.git, &self.start.history)?;
        let start = check_out(&place, &root, history, Some(&checkpoint.change.kept_tree), &self.git)?;
        // Git holds no empty folder.
        for folder in &self.start.empty {
            let _ = root.make_folder(folder);
        }
        let stack = Stack::new(self.stack.layers().clone(), place.files());
        Self::of(place, stack, start)
    }

    /// Frees the disk of a copy that has served its purpose. What stays goes with the folder around it.
    pub fn discard(&self) {
        if self.stack.discard() {
            let _ = crate::remove_tree(&self.place.folder);
        }
    }
}

fn real(folder: &Path) -> Result<PathBuf, Error> {
    folder.canonicalize().step(format_args!("open {}", folder.display()))
}
