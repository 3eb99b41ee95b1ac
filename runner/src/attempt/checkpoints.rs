//! Saving the change: now and then while the agent works, and for good once it is sealed.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use jern_evidence::{Event, FileChange, Folder, LeftOut, RedactedStream, Topic};
use jern_policy::Policy;
use jern_worktree::{Checkpoint, WorkTree};

use crate::confine::Confiner;
use crate::fault::Fault;
use crate::publish::Publisher;
use crate::record::{Recorder, redactor, remedy};
use crate::support::{blocking, lock};
use crate::tools::Toolkit;

/// The trace names this many left-out paths. `left-out.patch` has them all.
const MAX_NAMED: usize = 5000;
const MAX_EXPLAINED: usize = 5;

pub(super) struct Checkpoints<'a> {
    confiner: &'a Confiner,
    publisher: Option<&'a Publisher>,
    tree: Arc<WorkTree>,
    policy: Arc<Policy>,
    /// Locked while one is taken, so that an earlier one never overwrites a later.
    latest: Arc<Mutex<Option<Checkpoint>>>,
}

impl<'a> Checkpoints<'a> {
    pub(super) fn new(kit: &'a Toolkit, tree: Arc<WorkTree>, publisher: Option<&'a Publisher>) -> Self {
        Self { confiner: &kit.confiner, publisher, tree, policy: kit.policy.clone(), latest: Arc::default() }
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
                    Ok(checkpoint) => _ = newest.send_replace(Some(checkpoint)),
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

    /// The last checkpoint, of a tree that nothing can write to any more.
    pub(super) async fn freeze(&self) -> Result<Checkpoint, Fault> {
        let Confiner { scratch, recorder, .. } = self.confiner;
        let mut taken = self.take().await;
        if let (Ok(checkpoint), Some(publisher)) = (&taken, self.publisher)
            && publisher.withhold_refused_lfs(checkpoint).await
        {
            taken = self.take().await;
        }
        let frozen = taken.map_err(|why| {
            scratch.keep();
            why.about(format!(
                "the change could not be saved, and is still in {}",
                self.tree.path().display()
            ))
        })?;
        scratch.remove_rescue_note();
        if let Some(note) = frozen.change.newly_ignored_note() {
            recorder.note(Topic::Repository, note);
        }
        self.explain_left_out(&frozen);
        Ok(frozen)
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

    async fn take(&self) -> Result<Checkpoint, Fault> {
        let tree = self.tree.clone();
        let policy = self.policy.clone();
        let recorder = self.confiner.recorder.clone();
        let latest = self.latest.clone();
        blocking(move || {
            let mut latest = lock(&latest);
            let checkpoint = tree.checkpoint(&policy)?;
            if latest.as_ref().is_none_or(|latest| !latest.same_as(&checkpoint)) {
                tracing::debug!(files = checkpoint.change.files.len(), "a checkpoint is saved");
                write_patches(&tree, &checkpoint, &recorder.folder)?;
                recorder.record(event(&checkpoint));
            }
            Ok(latest.insert(checkpoint).clone())
        })
        .await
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

pub(super) fn write_patches(tree: &WorkTree, checkpoint: &Checkpoint, folder: &Folder) -> Result<(), Fault> {
    folder.replace(Folder::PATCH, |file| tree.write_patch(checkpoint, file).map_err(Fault::from))?;
    if checkpoint.has_left_out_patch() {
        return folder.replace(Folder::LEFT_OUT_PATCH, |file| {
            // This patch is where a file that holds a secret goes.
            let mut plain = tree.left_out_patch(checkpoint)?;
            Ok(RedactedStream::new(redactor().clone()).copy(&mut plain, &mut &*file)?)
        });
    }
    // It is there only if an earlier checkpoint left something out.
    let _ = std::fs::remove_file(folder.file(Folder::LEFT_OUT_PATCH));
    Ok(())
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
