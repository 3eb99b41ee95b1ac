//! Filling a new work tree, from a folder or from a commit, and recording its starting point.

use std::fs;
use std::path::{Path, PathBuf};

use jern_policy::RepoPath;

use crate::copy::{Copier, beneath};
use crate::error::Step;
use crate::expand::expand;
use crate::extras::Extras;
use crate::git::{Git, listed_path, records, to_records};
use crate::history::History;
use crate::layers::{Stack, Taken, from_commit};
use crate::listing::is_named;
use crate::repository::Repository;
use crate::root::Root;
use crate::sources::Sources;
use crate::start::Start;
use crate::{Continued, Error, Place, lfs, partial, sparse, submodule};

pub(crate) fn copy_folder(
    place: &Place,
    root: &Root,
    folder: &Path,
    private: &[PathBuf],
) -> Result<Start, Error> {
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
        let ignores =
            Copier::new(folder, &from, around.as_ref(), private).and_then(|copier| copier.copy(root, cancel));
        (history.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), ignores)
    });
    let (history, ignores) = (history?, ignores?);

    let start = Start::record(root).step("list the work tree")?;
    let tree = add_to_index(place, &place.files(), &history, &start, start.files.keys().collect())?;
    let mut start = Start { tree, history, ignores, ..start };
    describe_folder(place, root, folder, around.as_ref(), &mut start).map(|()| start)
}

/// Adds `paths` of the copy in `files` to the runner's index, which lacks them. Returns the index's tree.
pub(crate) fn add_to_index(
    place: &Place,
    files: &Path,
    history: &History,
    start: &Start,
    mut paths: Vec<&RepoPath>,
) -> Result<String, Error> {
    let git = place.git();
    // In any other order, git moves half of its index for each file.
    paths.sort_unstable();
    // Under `text=auto`, git leaves a file's CRLF alone only if the index already has it so.
    if let Some(commit) = history.commit.as_ref().filter(|_| has_attributes(start)) {
        let listing = git.call(&["ls-tree", "-r", "-z", commit]).bytes()?;
        let is_added =
            |record: &&[u8]| listed_path(record).is_some_and(|path| paths.binary_search(&&path).is_ok());
        git.call(&["update-index", "-z", "--index-info"])
            .input(to_records(records(&listing).filter(is_added)))
            .run()?;
    }
    // Nobody else has had the copy yet, so git may read it this once.
    git.call(&["update-index", "--add", "-z", "--stdin"])
        .work_tree(files)
        .input(to_records(paths.iter().map(|path| path.as_bytes())))
        .cancelled_by(&place.cancel)
        .run()?;
    git.call(&["write-tree"]).text()
}

pub(crate) fn has_attributes(start: &Start) -> bool {
    start.files.keys().any(|path| path.as_bytes().ends_with(b".gitattributes"))
}

/// Records in `start` how the operator's `folder` differs from a plain checkout, and tells the agent's git.
pub(crate) fn describe_folder(
    place: &Place,
    root: &Root,
    folder: &Path,
    around: Option<&Repository>,
    start: &mut Start,
) -> Result<(), Error> {
    let git = place.git();
    start.layout.notes.extend(start.history.note(&git).map(str::to_owned));
    if let Some(repository) = around.filter(|repository| repository.top == folder) {
        sparse::carry_over(&git, repository, start)?;
    }
    if let Some(repository) = around {
        start.layout.way_down = beneath(&repository.top, folder).unwrap_or_default();
        submodule::find_empty(folder, start);
    }
    if !start.layout.way_down.is_root() {
        start.layout.notes.push(format!(
            "the folder is {} of a larger repository: the work tree has no history, and the patches name \
             their paths from that repository's root",
            start.layout.way_down
        ));
    }
    let mut attributes = start.files.keys().filter(|path| is_named(path, ".gitattributes"));
    if attributes.any(|file| lfs::is_mentioned_in(root, file)) {
        lfs::survey_folder(&git, folder, around, start)?;
    }
    give_extras(place, root, &git)
}

/// Fills the tree from the history's commit, or from the branch that is `continued`. `source` names the repository.
pub(crate) fn copy_commit(
    place: &Place,
    stack: &mut Stack,
    source: &str,
    mut taken: Taken,
    continued: Option<&Continued>,
    sources: &Sources,
) -> Result<Start, Error> {
    let git = place.git();
    let complete = |history: &History| match &history.commit {
        Some(commit) if history.is_partial => partial::complete(&git, commit, sources, &place.cancel),
        _ => Ok(()),
    };
    complete(&taken.history)?;
    if let Some(continued) = continued {
        taken.history = continue_from(place, taken.history, continued)?;
        complete(&taken.history)?;
    }
    let Some(commit) = taken.history.commit.clone() else {
        let root = stack.root(place.owner).step("open the work tree")?;
        return check_out(place, &root, taken.history, None, &git);
    };
    let (tree, mut layout) = expand(&git, &commit, sources, &place.cancel)?;
    layout.notes.extend(taken.history.note(&git).map(str::to_owned));
    Ok(Start { layout, ..from_commit(place, stack, source, taken, &tree)? })
}

/// Moves the history on to an earlier attempt's branch, having set the origin's policy files aside.
fn continue_from(place: &Place, history: History, continued: &Continued) -> Result<History, Error> {
    let Continued { remote, branch } = continued;
    let (git, aside) = (place.git(), place.origins_policy());
    fs::create_dir(&aside).step("set the policy aside")?;
    if let Some(commit) = &history.commit {
        git.call(&["read-tree", commit]).run()?;
        let files = git.call(&["ls-files", "-z", "--", ".jern", jern_policy::JERN_JSON_PATH]).bytes()?;
        git.call(&["checkout-index", "-z", "--stdin"]).work_tree(&aside).input(files).run()?;
        git.call(&["read-tree", "--empty"]).run()?;
    }
    let commit = remote.fetch(&git, &history, branch, &place.cancel)?;
    Ok(history.detached_at(commit))
}

/// Fills the tree from `tree`, if there is one. `store` holds the history's objects.
pub(crate) fn check_out(
    place: &Place,
    root: &Root,
    history: History,
    tree: Option<&str>,
    store: &Git,
) -> Result<Start, Error> {
    let git = place.git();
    if let Some(tree) = tree {
        git.call(&["read-tree", "--reset", "-u", tree])
            .work_tree(&place.files())
            .cancelled_by(&place.cancel)
            .run()?;
    }
    root.give_all(&RepoPath::default()).step("hand over the work tree")?;
    give_history(place, root, &history, store)?;
    give_extras(place, root, store)?;
    let start = Start::record(root).step("list the work tree")?;
    // Git makes an empty folder for nothing but a submodule.
    Ok(Start { tree: git.call(&["write-tree"]).text()?, history, submodules: start.empty.clone(), ..start })
}

pub(crate) fn give_history(place: &Place, root: &Root, history: &History, store: &Git) -> Result<(), Error> {
    history.copy_for_agent(store, &place.files().join(".git"))?;
    root.give_all(&RepoPath::default().child(b".git")).step("hand over the agent's git directory")
}

pub(crate) fn give_extras(place: &Place, root: &Root, store: &Git) -> Result<(), Error> {
    if Extras::of(store).write_into(&place.files().join(".git"))? {
        root.give_all(&RepoPath::default().child(b".git")).step("hand over the agent's git directory")?;
    }
    Ok(())
}
