//! Saving the change: now and then while the agent works, and for good once it is sealed.

use std::convert::Infallible;
use std::sync::Arc;

use jern_evidence::{Event, FileChange, Folder, LeftOut, RedactedStream, Redactor};
use jern_worktree::{Checkpoint, WorkTree};

use super::Attempt;
use super::ending::Ending;
use crate::failure::Failure;
use crate::{blocking, lock};

/// The trace names this many left-out paths. `left-out.patch` has them all.
const MAX_NAMED: usize = 5000;
const MAX_EXPLAINED: usize = 5;

impl Attempt {
    async fn take_checkpoint(&self) -> Result<Checkpoint, Failure> {
        let (tree, policy, recorder, latest) =
            (self.tree.clone(), self.policy.clone(), self.recorder.clone(), self.latest_checkpoint.clone());
        blocking(move || {
            let mut latest = lock(&latest);
            let checkpoint = tree.checkpoint(&policy)?;
            if latest.as_ref().is_none_or(|latest| !latest.same_as(&checkpoint)) {
                write_patches(&tree, &checkpoint, &recorder.folder, &recorder.redactor)?;
                recorder.record(event(&checkpoint));
            }
            Ok(latest.insert(checkpoint).clone())
        })
        .await
    }

    /// Pushing has a loop of its own, so that a remote which hangs holds up no patch.
    pub(super) async fn keep_checkpointing(&self) -> Infallible {
        let (newest, mut to_push) = tokio::sync::watch::channel(None);
        let warn = |why: &str| {
            self.recorder.console.warn(&format!("a checkpoint failed, and the next will try again: {why}"))
        };
        let save = async {
            loop {
                tokio::time::sleep(self.spec.limits.checkpoint()).await;
                match self.take_checkpoint().await {
                    Ok(checkpoint) => _ = newest.send_replace(Some(checkpoint)),
                    Err(why) => warn(&why.to_string()),
                }
            }
        };
        let push = async {
            while to_push.changed().await.is_ok() {
                let Some(checkpoint) = to_push.borrow_and_update().clone() else { continue };
                self.push(&checkpoint).await.unwrap_or_else(|why| warn(&why));
            }
        };
        tokio::join!(save, push).0
    }

    /// The last checkpoint, of a tree that nothing can write to any more.
    pub(super) async fn freeze(&self, ending: &mut Ending) -> Option<Checkpoint> {
        let mut taken = self.take_checkpoint().await;
        if let Ok(checkpoint) = &taken
            && self.withhold_refused_lfs(checkpoint).await
        {
            taken = self.take_checkpoint().await;
        }
        match taken {
            Ok(checkpoint) => {
                self.withdraw_note();
                if let Some(note) = checkpoint.change.newly_ignored_note() {
                    self.note_of_repository(note);
                }
                self.explain_left_out(&checkpoint);
                if let Some(denial) = &checkpoint.exceeded {
                    let (why, by) = (denial.message.clone(), denial.by.clone());
                    self.recorder.record(Event::LimitExceeded {
                        why: why.clone(),
                        by,
                        remedy: crate::record::remedy(denial),
                    });
                    ending.fail(why);
                }
                Some(checkpoint)
            }
            Err(why) => {
                self.site.scratch.keep();
                ending.abort(format!(
                    "the change could not be saved, and is still in {}: {why}",
                    self.tree.path().display()
                ));
                None
            }
        }
    }

    /// The receipt's table only names them, and an `unchanged` that comes of this would puzzle.
    fn explain_left_out(&self, checkpoint: &Checkpoint) {
        let (console, left_out) = (&self.recorder.console, &checkpoint.change.left_out);
        for file in left_out.iter().take(MAX_EXPLAINED) {
            console.warn(&file.to_string());
        }
        if checkpoint.has_left_out_patch() {
            let out = self.recorder.folder.path().display();
            console.step(&format!(
                "left-out.patch has that work; `jern-runner policy suggest {out}` shows what would allow it"
            ));
        }
    }
}

pub(super) fn write_patches(
    tree: &WorkTree,
    checkpoint: &Checkpoint,
    folder: &Folder,
    redactor: &Arc<Redactor>,
) -> Result<(), Failure> {
    folder.replace(Folder::PATCH, |file| tree.write_patch(checkpoint, file).map_err(Failure::from))?;
    if checkpoint.has_left_out_patch() {
        return folder.replace(Folder::LEFT_OUT_PATCH, |file| {
            // This patch is where a file that holds a secret goes.
            let mut plain = tree.left_out_patch(checkpoint)?;
            Ok(RedactedStream::new(redactor.clone()).copy(&mut plain, &mut &*file)?)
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
