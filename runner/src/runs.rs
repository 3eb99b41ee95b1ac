//! The runs that this user has made on this machine, and finding one by a short name.

use std::cmp::Reverse;
use std::fs::{self, TryLockError};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use jern_evidence::{Folder, Outcome, Receipt};
use serde::Deserialize;

use crate::fault::{Fault, require};
use crate::operator::own_folder;

/// Holds a folder for each run without `--out`.
const RUNS: &str = "runs";
/// Holds a link to the folder of each run with `--out`.
const ELSEWHERE: &str = "elsewhere";
const MAX_RUNS: usize = 100_000;
/// How many earlier messages of a session may have been applied already.
const MAX_EARLIER: usize = 100;
const MAX_FIRST_LINE_BYTES: u64 = 8 << 20;

pub(crate) struct Run {
    pub(crate) folder: Folder,
    pub(crate) start: Start,
    /// What leads to it, if it lies where `--out` said.
    link: Option<PathBuf>,
}

/// From the first line of its trace.
#[derive(Deserialize)]
pub(crate) struct Start {
    pub(crate) run_id: String,
    /// In RFC 3339.
    pub(crate) ts: String,
    pub(crate) task: Option<String>,
    pub(crate) model: Option<String>,
    /// An absolute path, or a URL.
    pub(crate) repository: String,
    pub(crate) commit: Option<String>,
}

/// Where attempts without `--out` go.
pub(crate) fn folder() -> Result<PathBuf, Fault> {
    Ok(state_folder().map_err(|why| Fault::bad(format!("{why}; give --out")))?.join(RUNS))
}

fn state_folder() -> Result<PathBuf, Fault> {
    own_folder("XDG_STATE_HOME", ".local/state")
}

/// Makes a run that lies elsewhere known. Without a home to write in, it is still found by its path.
pub(crate) fn remember(run_id: &str, out: &Path) {
    let Ok(state) = state_folder() else { return };
    if !state.join(RUNS).join(run_id).exists()
        && let Ok(links) = Folder::make(&state.join(ELSEWHERE))
    {
        let _ = fs::remove_file(links.file(run_id));
        let _ = std::os::unix::fs::symlink(out, links.file(run_id));
    }
}

/// Newest first. A link to a folder that has gone, or that now holds another run, is removed.
pub(crate) fn all() -> Result<Vec<Run>, Fault> {
    let state = state_folder()?;
    let entries = |name| fs::read_dir(state.join(name)).into_iter().flatten().flatten().take(MAX_RUNS);
    let mut runs: Vec<_> = entries(RUNS)
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .filter_map(|entry| Run::open(&entry.path()).ok())
        .collect();
    for link in entries(ELSEWHERE) {
        match Run::open(&link.path()) {
            Ok(run) if link.file_name() == *run.start.run_id => {
                runs.push(Run { link: Some(link.path()), ..run })
            }
            _ => _ = fs::remove_file(link.path()),
        }
    }
    runs.sort_by_cached_key(|run| Reverse(run.start.ts.clone()));
    Ok(runs)
}

/// `name` is `last`, an evidence folder, or the start of a run's id.
pub(crate) fn find(name: &str) -> Result<Run, Fault> {
    if name != "last" && Path::new(name).join(Folder::TRACE).exists() {
        return Run::open(name.as_ref());
    }
    let mut runs = all()?;
    if name == "last" {
        runs.truncate(1);
    } else {
        let prefix = format!("run_{}", name.strip_prefix("run_").unwrap_or(name));
        runs.retain(|run| !name.is_empty() && run.start.run_id.starts_with(&prefix));
    }
    match runs.len() {
        1 => Ok(runs.remove(0)),
        0 => Err(Fault::bad(format!(
            "there is no run or evidence folder {name:?}; `jern-runner runs list` shows the runs"
        ))),
        count => Err(Fault::bad(format!("the ids of {count} runs begin with {name:?}; give more of the id"))),
    }
}

/// The patches of the session's earlier runs that are still on this machine, newest first.
pub(crate) fn earlier_patches(receipt: &Receipt) -> Vec<PathBuf> {
    let previous = |receipt: &Receipt| {
        let run = find(&receipt.session()?.previous.as_ref()?.run_id).ok()?;
        Some((run.receipt().ok()?, run.patch().ok()?))
    };
    let chain = std::iter::successors(previous(receipt), |(receipt, _)| previous(receipt));
    chain.take(MAX_EARLIER).filter_map(|(_, patch)| patch).collect()
}

/// As much of an id as a person needs to type.
pub(crate) fn short(run_id: &str) -> &str {
    run_id.get(.."run_".len() + 8).unwrap_or(run_id)
}

impl Run {
    fn open(path: &Path) -> Result<Self, Fault> {
        let folder = Folder::at(path.canonicalize()?);
        let mut line = Vec::new();
        BufReader::new(folder.open_file(Folder::TRACE)?.take(MAX_FIRST_LINE_BYTES))
            .read_until(b'\n', &mut line)?;
        let start = serde_json::from_slice(&line)
            .map_err(|fault| Fault::bad(fault).about(folder.file(Folder::TRACE).display()))?;
        Ok(Self { folder, start, link: None })
    }

    /// A live runner holds a lock on its trace.
    pub(crate) fn is_running(&self) -> bool {
        let trace = self.folder.open_file(Folder::TRACE);
        trace.is_ok_and(|trace| matches!(trace.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Its receipt, once all the evidence has been checked against that. A run that was killed has only a trace.
    pub(crate) fn receipt(&self) -> Result<Receipt, Fault> {
        require(!self.is_running(), format!("{} is still running", self.start.run_id))?;
        let receipt = Receipt::derive(&self.folder)?;
        if receipt.outcome == Outcome::Abandoned && !self.folder.file(Folder::RECEIPT).exists() {
            return Ok(receipt);
        }
        Ok(self.folder.verify()?.receipt)
    }

    /// The file of its change, unless it has none.
    pub(crate) fn patch(&self) -> Result<Option<PathBuf>, Fault> {
        let file = self.folder.file(Folder::PATCH);
        let has_change = file.exists() && self.folder.open_file(Folder::PATCH)?.metadata()?.len() > 0;
        Ok(has_change.then_some(file))
    }

    /// Whether it lies where `--out` said, in a folder that is the operator's.
    pub(crate) fn is_elsewhere(&self) -> bool {
        self.link.is_some()
    }

    /// Of a run that lies elsewhere, only the link goes.
    pub(crate) fn remove(&self) -> Result<(), Fault> {
        let removed =
            self.link.as_ref().map_or_else(|| fs::remove_dir_all(self.folder.path()), fs::remove_file);
        removed.map_err(|cause| Fault::broken(cause).about(format!("cannot remove {}", self.start.run_id)))
    }
}
