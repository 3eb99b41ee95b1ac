//! Git LFS. The agent, verification and the limits see a file's content, and a commit holds its pointer.
//!
//! No filter ever runs in the runner's git directory. `git-lfs` is used only to download and upload.

mod change;
mod pointer;
mod start;
mod store;
mod transfer;

use std::collections::{BTreeMap, HashSet};

use bstr::ByteSlice;
use jern_policy::RepoPath;
use serde::{Deserialize, Serialize};

pub(crate) use self::start::{fetch_contents, survey_folder};
use self::store::Store;
use crate::Error;
use crate::git::{Git, to_records};
use crate::listing::{Listed, is_named};
use crate::root::Root;

/// An attributes file that is larger is not searched for the filter.
const MAX_ATTRIBUTES_BYTES: usize = 4 << 20;
const ATTRIBUTES_AT_A_TIME: usize = 16;
const ATTRIBUTE: &str = "filter=lfs";

/// What Git LFS means for one starting tree.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct LfsLayout {
    /// Whether the starting tree's attributes name the filter.
    pub(crate) is_used: bool,
    /// Whether `git apply` will see a pointer where it reads an LFS file, as it does wherever the filter is set up.
    patches_start_at_pointers: bool,
    /// The files that are only pointers in the starting tree, each with its blob.
    pointers: BTreeMap<RepoPath, String>,
    /// The objects of the starting commit that the runner has.
    #[serde(skip)]
    pub(crate) starting: Vec<String>,
    /// The server that `.lfsconfig` names.
    #[serde(skip)]
    server: Option<String>,
}

/// Whether an attributes file among `entries` may give a path the LFS filter.
pub(crate) fn is_mentioned(git: &Git, entries: &[Listed]) -> Result<bool, Error> {
    let files = entries.iter().filter(|entry| entry.is_file() && is_named(&entry.path, ".gitattributes"));
    let objects: Vec<_> = files.map(|file| &file.object).collect();
    for some in objects.chunks(ATTRIBUTES_AT_A_TIME) {
        let texts = git.small_blobs(some.iter().copied(), MAX_ATTRIBUTES_BYTES)?;
        if texts.values().any(|text| text.contains_str(ATTRIBUTE)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The same, for one attributes file on disk.
pub(crate) fn is_mentioned_in(root: &Root, file: &RepoPath) -> bool {
    root.read(file, MAX_ATTRIBUTES_BYTES as u64).is_ok_and(|text| text.contains_str(ATTRIBUTE))
}

/// Those of `entries` that the attributes of `tree` put in LFS.
fn tracked(git: &Git, tree: &str, mut entries: Vec<Listed>) -> Result<Vec<Listed>, Error> {
    entries.retain(|entry| entry.is_file() && !is_named(&entry.path, ".gitattributes"));
    if entries.is_empty() {
        return Ok(entries);
    }
    let index = git.index_of(tree)?;
    let check = git.call(&["check-attr", "--cached", "-z", "--stdin", "filter"]).index(&index.file);
    let answer = check.input(to_records(entries.iter().map(|entry| entry.path.as_bytes()))).bytes()?;
    // Each answer is a path, the attribute and its value.
    let fields: Vec<_> = answer.split(|byte| *byte == 0).collect();
    let in_lfs: HashSet<_> =
        fields.chunks_exact(3).filter(|answer| answer[2] == b"lfs").map(|answer| answer[0]).collect();
    entries.retain(|entry| in_lfs.contains(entry.path.as_bytes()));
    Ok(entries)
}
