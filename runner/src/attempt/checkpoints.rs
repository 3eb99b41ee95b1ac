//! Saving the change: now and then while the agent works, and for good once it is sealed.

use std::convert::Infallible;
use std::fs::File;
use std::sync::{Arc, Mutex};

use jern_evidence::{Detail, Event, FileChange, Folder, LeftOut, Topic};
use jern_policy::Policy;
use jern_worktree::{Checkpoint, WorkTree};
use rustix::fs::FallocateFlags;

use super::ending::Ending;
use super::other_work::save_other_work;
use super::patches::{Patches, Saved};
use crate::confine::Confiner;
use crate::fault::Fault;
use crate::publish::Publisher;
use crate::record::{Recorder, remedy};
use crate::support::{blocking, lock};
use crate::tools::Toolkit;

/// The trace names this many left-out paths. `left-out.patch` has them all.
const MAX_NAMED: usize = 5000;
const MAX_EXPLAINED: usize = 5;
/// So much of the evidence folder's disk is held back while the agent works, or a quarter of what is free.
const RESERVE_BYTES: u64 = 8 << 20;

pub(super) struct Checkpoints<'a> {
    confiner: &'a Confiner,
    publisher: Option<&'a Publisher>,
    tree: Arc<WorkTree>,
    policy: Arc<Policy>,
    /// Locked while one is taken, so that an earlier one never overwrites a later.
    latest: Arc<Mutex<Option<Taken>>>,
    /// Freed at the end, so that the change and the receipt fit on a disk that the trace has filled.
    reserve: Mutex<Option<File>>,
}

/// A checkpoint, and what came of writing its patches.
#[derive(Clone)]
struct Taken {
    measured: Checkpoint,
    saved: Result<Saved, String>,
}

impl Taken {
    /// What the receipt speaks of, and what is pushed.
    fn checkpoint(&self) -> &Checkpoint {
        self.saved.as_ref().map_or(&self.measured, |saved| &saved.checkpoint)
    }

    fn is_saved_whole(&self) -> bool {
        self.saved.as_ref().is_ok_and(|saved| saved.kept_lacks.is_none() && saved.left_out_lacks.is_none())
    }
}

impl<'a> Checkpoints<'a> {
    pub(super) fn new(kit: &'a Toolkit, tree: Arc<WorkTree>, publisher: Option<&'a Publisher>) -> Self {
        Self {
            confiner: &kit.confiner,
            publisher,
            tree,
            policy: kit.policy.clone(),
            latest: Arc::default(),
            reserve: Mutex::default(),
        }
    }

    /// Pushing has a loop of its own, so that a remote which hangs holds up no patch.
    pub(super) async fn keep_saving(&self) -> Infallible {
        let Confiner { plan, recorder, .. } = self.confiner;
        let warn = |why: Fault| {
            recorder.console.warn(&format!("a checkpoint failed, and the next will try again: {why}"))
        };
        let (newest, mut to_push) = tokio::sync::watch::channel(None);
        let save = async {
            loop {
                tokio::time::sleep(plan.limits.checkpoint).await;
                match self.take().await {
                    Ok(taken) => {
                        newest.send_replace(Some(taken.checkpoint().clone()));
                        if let Err(why) = taken.saved {
                            warn(Fault::Unsaved(why));
                        }
                    }
                    Err(why) => warn(why),
                }
            }
        };
        let push = async {
            let Some(publisher) = self.publisher else { return };
            while to_push.changed().await.is_ok() {
                let Some(checkpoint) = to_push.borrow_and_update().clone() else { continue };
                if let Err(why) = publisher.push(&checkpoint).await {
                    warn(why);
                }
            }
        };
        tokio::join!(save, push).0
    }

    /// The last checkpoint, of a tree that nothing can write to any more. A patch that cannot be written is a
    /// fault, but keeps the change neither from being verified nor from being pushed.
    pub(super) async fn freeze(&self, ending: &mut Ending) -> Option<Checkpoint> {
        let Confiner { scratch, recorder, .. } = self.confiner;
        self.tree.seal();
        lock(&self.reserve).take();
        let mut taken = self.take().await;
        if let (Ok(first), Some(publisher)) = (&taken, self.publisher)
            && publisher.withhold_refused_lfs(first.checkpoint()).await
        {
            taken = self.take().await;
        }
        let keep_tree = |why: &str| {
            scratch.keep();
            format!(
                "the change could not be saved, and is still in {}: {why}",
                self.tree.lasting_path().display()
            )
        };
        let taken = ending.note(taken.map_err(|why| Fault::Broken(keep_tree(&why.to_string()))))?;
        let frozen = taken.checkpoint().clone();
        self.record_other_work(&frozen);
        match taken.saved {
            Ok(Saved { kept_lacks, left_out_lacks, .. }) => {
                scratch.remove_rescue_note();
                ending.extend(kept_lacks.map(Fault::Unsaved));
                if let Some(note) = left_out_lacks {
                    recorder.note(Topic::Repository, note);
                }
            }
            Err(why) => ending.extend([Fault::Unsaved(keep_tree(&why))]),
        }
        if let Some(note) = frozen.change.newly_ignored_note() {
            recorder.note(Topic::Repository, note);
        }
        self.explain_left_out(&frozen);
        Some(frozen)
    }

    /// Readies the tree for a round. What it holds already, from an earlier run, is the first checkpoint.
    pub(super) async fn thaw(&self) -> Result<(), Fault> {
        self.tree.unseal();
        *lock(&self.reserve) = reserve_in(&self.confiner.recorder.folder);
        if self.confiner.plan.previous.is_some() {
            self.take().await?;
        }
        Ok(())
    }

    /// Records and returns the fault of a change that has too many files or lines.
    pub(super) fn over_radius(&self, frozen: &Checkpoint) -> Option<Fault> {
        let denial = frozen.exceeded.as_ref()?;
        let why = denial.message.clone();
        self.confiner.recorder.record(Event::LimitExceeded {
            why: why.clone(),
            by: denial.by.clone(),
            remedy: remedy(denial),
        });
        Some(Fault::OverRadius(why))
    }

    async fn take(&self) -> Result<Taken, Fault> {
        let tree = self.tree.clone();
        let policy = self.policy.clone();
        let recorder = self.confiner.recorder.clone();
        let latest = self.latest.clone();
        let is_pushed = self.publisher.is_some();
        blocking(move || {
            let mut latest = lock(&latest);
            let measured = tree.checkpoint(&policy)?;
            if let Some(latest) = latest.as_ref()
                && latest.measured.same_as(&measured)
                && latest.is_saved_whole()
            {
                return Ok(latest.clone());
            }
            tracing::debug!(files = measured.change.files.len(), "a checkpoint is saved");
            let saved =
                Patches { tree: &tree, checkpoint: &measured, folder: &recorder.folder }.save(is_pushed);
            let taken = Taken { saved: saved.map_err(|why| why.to_string()), measured };
            recorder.record(event(taken.checkpoint()));
            Ok(latest.insert(taken).clone())
        })
        .await
    }

    fn record_other_work(&self, frozen: &Checkpoint) {
        let recorder = &self.confiner.recorder;
        let patches = Patches { tree: &self.tree, checkpoint: frozen, folder: &recorder.folder };
        for detail in tokio::task::block_in_place(|| save_other_work(&patches, "")) {
            match detail {
                Detail::Note { about, text } => recorder.note(about, text),
                detail => _ = recorder.trace.record_detail(&detail),
            }
        }
    }

    /// The receipt's table only names them, and an `unchanged` that comes of this would puzzle.
    fn explain_left_out(&self, checkpoint: &Checkpoint) {
        let Recorder { console, folder, .. } = &*self.confiner.recorder;
        for file in checkpoint.change.left_out.iter().take(MAX_EXPLAINED) {
            console.warn(&file.to_string());
        }
        if checkpoint.has_left_out_patch() {
            let out = folder.path().display();
            console.step(&format!(
                "left-out.patch has that work; `jern-runner policy suggest {out}` shows what would allow it"
            ));
        }
    }
}

/// A file without a name, so that a runner which is killed leaves none behind.
fn reserve_in(folder: &Folder) -> Option<File> {
    let file = tempfile::tempfile_in(folder.path()).ok()?;
    let bytes = RESERVE_BYTES.min(jern_worktree::free_bytes(folder.path()) / 4);
    rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, bytes).ok()?;
    Some(file)
}

pub(super) fn event(checkpoint: &Checkpoint) -> Event {
    let change = &checkpoint.change;
    let changed = change.files.iter().map(|file| FileChange {
        path: file.path.to_string(),
        added: file.added,
        removed: file.removed,
        renamed_from: file.renamed_from.as_ref().map(ToString::to_string),
    });
    let named = change
        .left_out
        .iter()
        .take(MAX_NAMED)
        .map(|file| LeftOut { path: file.path.to_string(), why: file.why.clone() });
    let more = change.left_out.len().saturating_sub(MAX_NAMED);
    let rest = (more > 0)
        .then(|| LeftOut { path: format!("({more} more)"), why: "they are too many to name".to_owned() });
    Event::Checkpoint { changed: changed.collect(), left_out: named.chain(rest).collect() }
}
