//! A local repository's history as a layer: its packs, and the index of one commit.
//!
//! The agent may read only what today's refs reach. So a layer is used only while they reach all of it, and
//! what is newer is packed beside it.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{FEWEST_BYTES, Layer, Layers, NEARBY_SHARE};
use crate::duplicate::copy_folder;
use crate::error::Step;
use crate::git::Git;
use crate::history::{History, Packing};
use crate::repository::Repository;
use crate::{Cancel, Error};

const PACKS: &str = "files/.git/objects/pack";
const INDEX: &str = "files/.git/index";
const STEP: &str = "share the history";

#[derive(Serialize, Deserialize)]
struct Record {
    tips: BTreeSet<String>,
    /// The commit whose index it has.
    commit: Option<String>,
}

/// A history that the runner's git directory holds.
pub(crate) struct Taken {
    pub(crate) history: History,
    /// Its `files` have the start of the agent's git directory.
    pub(super) layer: Option<Layer>,
}

impl From<History> for Taken {
    fn from(history: History) -> Self {
        Self { history, layer: None }
    }
}

/// Like [`History::from_repository`], from a layer where there is one, and else leaving one.
pub(crate) fn take_history(
    layers: &Layers,
    git: &Git,
    source: &Repository,
    reference: Option<&str>,
    cancel: &Cancel,
) -> Result<Taken, Error> {
    let mut found = None;
    let mut history = History::from_repository_by(git, source, reference, cancel, |packing| {
        let shallow = fs::read(git.dir.join("shallow")).unwrap_or_default();
        let key =
            format!("history {:?} {} {}", source.common_dir, source.object_format, shallow.escape_ascii());
        found = layers.find(&key, |record: Record, _| packing.reaches(&record.tips).then_some(record));
        match &found {
            Some((layer, record)) => add_to(layer, record, packing, git),
            None => {
                packing.pack_beyond(&BTreeSet::new())?;
                found = layers.make(&key, |content| fill(content, packing, git));
                Ok(())
            }
        }
    })?;
    let Some((layer, record)) = found else { return Ok(history.into()) };
    history.shared_index = record.commit;
    Ok(Taken { history, layer: Some(layer) })
}

fn add_to(layer: &Layer, record: &Record, packing: &Packing, git: &Git) -> Result<(), Error> {
    let packs = git.dir.join("objects/pack");
    packing.pack_beyond(&record.tips)?;
    let newer = bytes_in(&packs).step(STEP)?;
    if newer > FEWEST_BYTES + bytes_in(&layer.part(PACKS)).step(STEP)? / NEARBY_SHARE as u64 {
        layer.retire();
    }
    layer.lend(PACKS, &packs).step(STEP)
}

fn fill(content: &Path, packing: &Packing, git: &Git) -> Result<Record, Error> {
    copy_folder(&git.dir.join("objects/pack"), &content.join(PACKS)).step(STEP)?;
    if let Some(commit) = packing.commit {
        git.call(&["read-tree", commit]).index(&content.join(INDEX)).run()?;
    }
    Ok(Record { tips: packing.tips.clone(), commit: packing.commit.map(str::to_owned) })
}

pub(super) fn bytes_in(folder: &Path) -> io::Result<u64> {
    fs::read_dir(folder)?.map(|entry| Ok(fs::metadata(entry?.path())?.len())).sum()
}
