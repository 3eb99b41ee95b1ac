//! Partial clones, whose objects are not all on this machine.

use std::path::Path;
use std::{fs, io};

use bstr::ByteSlice;

use crate::git::{Git, quoted};
use crate::repository::Repository;
use crate::sources::Sources;
use crate::{Cancel, Error};

pub(crate) const NOTE: &str = "the source is a partial clone, so the history is partial: git blame, git log -p and \
    other commands that read older or absent files may fail";
pub(crate) const REMEDY: &str = "complete it with `git config --unset remote.origin.partialclonefilter; git fetch \
    --refetch origin`";

pub(crate) fn is_partial_clone(repository: &Repository) -> bool {
    let Ok(packs) = fs::read_dir(repository.common_dir.join("objects/pack")) else { return false };
    packs.flatten().any(|pack| pack.path().extension().is_some_and(|extension| extension == "promisor"))
}

/// Packs what there is in `objects` of the history of `tips`. Returns whether any of it is missing.
pub(crate) fn pack_present(git: &Git, objects: &Path, tips: String, cancel: &Cancel) -> Result<bool, Error> {
    let call = |arguments: &[&str]| {
        git.call(arguments).env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted(objects)).cancelled_by(cancel)
    };
    // Unlike pack-objects, rev-list walks past a missing tree.
    let listed = call(&["rev-list", "--objects", "--no-object-names", "--missing=print", "--stdin"]);
    let listed = listed.input(tips).bytes()?;
    let present: Vec<u8> =
        listed.lines_with_terminator().filter(|line| !line.starts_with(b"?")).flatten().copied().collect();
    let is_partial = present.len() < listed.len();
    call(&["pack-objects", "--quiet", "--window=0"])
        .arg(git.dir.join("objects/pack/pack"))
        .input(present)
        .run()?;
    Ok(is_partial)
}

/// Fetches the files of `commit` that are missing, into the runner's git directory and not the operator's.
pub(crate) fn complete(git: &Git, commit: &str, sources: &Sources, cancel: &Cancel) -> Result<(), Error> {
    let mut missing = missing_from(git, commit)?;
    let mut why = "it has no remote".to_owned();
    for remote in sources.remotes() {
        if missing.is_empty() {
            break;
        }
        let fetch = remote.fetch_into(git, &["--no-write-fetch-head", "--stdin"], &[]);
        // To claim a commit would be to claim its files.
        let fetch = fetch.setting("fetch.negotiationAlgorithm", "noop").input(missing).cancelled_by(cancel);
        if let Err(error) = fetch.run() {
            why = error.gist()?;
        }
        missing = missing_from(git, commit)?;
    }
    if missing.is_empty() {
        return Ok(());
    }
    Err(incomplete(&format!("fetching the rest failed ({why})")))
}

/// The error for a partial clone that cannot be started from.
pub(crate) fn incomplete(why: &str) -> Error {
    let cause = io::Error::other(format!("the source is a partial clone, and {why}; {REMEDY}"));
    Error::Io { step: "check out the starting commit".to_owned(), cause }
}

/// One object a line.
fn missing_from(git: &Git, commit: &str) -> Result<String, Error> {
    let listed =
        git.call(&["rev-list", "--objects", "--quiet", "--no-walk", "--missing=print", commit]).text()?;
    Ok(listed.lines().filter_map(|line| line.strip_prefix('?')).map(|object| format!("{object}\n")).collect())
}
