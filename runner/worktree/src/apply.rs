//! Applying a run's patch to the operator's folder, beside their own edits. Their index is never touched.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use tempfile::TempDir;

use crate::Error;
use crate::error::Step;
use crate::git::{Call, Git, quoted, records, to_records};
use crate::repository::Repository;

const APPLY: [&str; 2] = ["apply", "--whitespace=nowarn"];

/// What became of a patch.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Applied {
    /// The folder now has it.
    Now,
    /// The folder had it already.
    Already,
    /// The folder's own content at these paths is in the way, and nothing was changed.
    Clashes(Vec<String>),
}

/// Whether `folder` is in a repository that has `commit`.
pub fn has_commit(folder: &Path, commit: &str) -> bool {
    Call::new(&["cat-file", "-e", "--end-of-options", &format!("{commit}^{{commit}}")])
        .in_folder(folder)
        .run()
        .is_ok()
}

/// Applies all of `patch` to the repository around `folder`, or nothing. If the folder has one of the `superseded`
/// patches, this takes its place. All paths have to be absolute.
pub fn apply(folder: &Path, patch: &Path, superseded: &[PathBuf]) -> Result<Applied, Error> {
    let repository = Repository::around(folder)?;
    let top = repository.as_ref().map_or(folder, |repository| &repository.top);
    let draft = Draft::new(top, repository.as_ref())?;
    let Err(refusal) = draft.call(&APPLY).arg(patch).run() else { return Ok(Applied::Now) };

    let paths = draft.paths_of(patch, superseded)?;
    let before = draft.take_in(&paths)?;
    let in_draft = |flag: &str, patch: &Path| draft.call(&APPLY).arg("--cached").arg(flag).arg(patch).run();
    if in_draft("--reverse", patch).is_ok() {
        return Ok(Applied::Already);
    }
    for earlier in superseded {
        if in_draft("--reverse", earlier).is_ok() {
            break;
        }
    }
    if let Err(failure) = in_draft("--3way", patch) {
        return draft.clashes(&paths, failure).map(Applied::Clashes);
    }
    let after = draft.call(&["write-tree"]).text()?;
    if after == before {
        return Ok(Applied::Already);
    }
    let merged = draft.call(&["diff-tree", "-p", "--binary", &before, &after]).bytes()?;
    match draft.call(&APPLY).input(merged).run() {
        Ok(()) => Ok(Applied::Now),
        Err(_) => draft.clashes(&paths, refusal).map(Applied::Clashes),
    }
}

/// An index and objects of our own, over the operator's files and under their configuration.
struct Draft<'a> {
    top: &'a Path,
    repository: Option<&'a Repository>,
    folder: TempDir,
}

impl<'a> Draft<'a> {
    fn new(top: &'a Path, repository: Option<&'a Repository>) -> Result<Self, Error> {
        const STEP: &str = "make a temporary git directory";
        let folder = tempfile::tempdir().step(STEP)?;
        Git::lay_out(folder.path(), "sha1", "ref: refs/heads/main", "").step(STEP)?;
        Ok(Self { top, repository, folder })
    }

    fn call(&self, arguments: &[&str]) -> Call {
        let own = self.folder.path();
        let call = Call::new(arguments).in_folder(self.top).index(&own.join("index")).env("LC_ALL", "C");
        let call = call.setting("core.splitIndex", "false").setting("core.sparseCheckout", "false");
        match self.repository {
            None => call.env("GIT_DIR", own).env("GIT_WORK_TREE", self.top),
            Some(repository) => call
                .env("GIT_OBJECT_DIRECTORY", own.join("objects"))
                .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted(&repository.common_dir.join("objects"))),
        }
    }

    /// Each path that one of the patches reads or writes.
    fn paths_of(&self, patch: &Path, superseded: &[PathBuf]) -> Result<Vec<Vec<u8>>, Error> {
        let mut paths = Vec::new();
        for patch in superseded.iter().map(PathBuf::as_path).chain([patch]) {
            // The reverse names a renamed file's old path.
            for direction in ["--no-reverse", "--reverse"] {
                let listing = self.call(&["apply", "--numstat", "-z", direction]).arg(patch).bytes()?;
                paths.extend(
                    records(&listing).filter_map(|record| record.splitn_str(3, "\t").nth(2)).map(Vec::from),
                );
            }
        }
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// Fills the index with what the operator has at `paths`. Returns its tree.
    fn take_in(&self, paths: &[Vec<u8>]) -> Result<String, Error> {
        let is_file = |path: &&[u8]| {
            fs::symlink_metadata(self.top.join(path.to_path_lossy())).is_ok_and(|about| !about.is_dir())
        };
        let present = to_records(paths.iter().map(Vec::as_slice).filter(is_file));
        self.call(&["update-index", "--add", "-z", "--stdin"]).input(present).run()?;
        self.call(&["write-tree"]).text()
    }

    /// The paths that are unmerged, or that git's `failure` names. Without any, that failure stands.
    fn clashes(&self, paths: &[Vec<u8>], failure: Error) -> Result<Vec<String>, Error> {
        let Error::Git { message, .. } = &failure else { return Err(failure) };
        let unmerged = self.call(&["ls-files", "--unmerged", "-z"]).bytes()?;
        let is_unmerged =
            |path: &[u8]| records(&unmerged).any(|record| record.splitn_str(2, "\t").nth(1) == Some(path));
        let is_named = |path: &str| message.lines().any(|line| line.starts_with(&format!("error: {path}: ")));
        let clashing = paths.iter().filter(|path| is_unmerged(path) || is_named(&path.to_str_lossy()));
        let clashing: Vec<_> = clashing.map(|path| path.to_str_lossy().into_owned()).collect();
        if clashing.is_empty() { Err(failure) } else { Ok(clashing) }
    }
}
