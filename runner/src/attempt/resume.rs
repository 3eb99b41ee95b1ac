//! Going on from an earlier run: its starting point, its change and its conversation.

use jern_evidence::{Detail, Topic};
use jern_worktree::{Carried, StartingPoint, WorkTree};

use crate::agent::Conversation;
use crate::fault::Fault;
use crate::plan::{Plan, Previous};
use crate::record::Recorder;
use crate::runs;

/// The commit that the session began at, if `tree` is anything else and that commit was all that it began with.
pub(super) fn first_commit<'a>(plan: &'a Plan, tree: &WorkTree) -> Option<&'a str> {
    let repo = plan.previous.as_ref()?.receipt.repo().filter(|repo| !repo.dirty)?;
    let as_on_disk = plan.source.as_on_disk();
    let has_edits = || as_on_disk.is_some_and(|folder| jern_worktree::is_dirty(folder).unwrap_or(false));
    repo.commit.as_deref().filter(|commit| tree.commit() != Some(commit) || has_edits())
}

/// Checks that the earlier change fits `tree`. What the operator has applied of it is first taken out again.
pub(super) fn fit(previous: &Previous, tree: &mut WorkTree) -> Result<Option<Carried>, Fault> {
    let Some(patch) = &previous.patch else { return Ok(None) };
    if let Ok(carried) = tree.fit(patch) {
        return Ok(Some(carried));
    }
    for applied in [patch.clone()].into_iter().chain(runs::earlier_patches(&previous.receipt)) {
        if tree.rewind(&applied)? {
            break;
        }
    }
    tree.fit(patch).map(Some).map_err(|why| {
        let id = runs::short(&previous.receipt.run_id);
        Fault::bad(format!(
            "session.continue: the change of {id} no longer fits the repository; undo your own edits to those files, \
             or take it home with `jern-runner runs apply {id}` and start anew.\n{why}"
        ))
    })
}

pub(super) fn conversation(previous: &Previous) -> Result<Option<Conversation>, Fault> {
    Conversation::load(&previous.run.folder).map_err(|fault| Fault::bad(fault).about("session.continue"))
}

/// Chains this attempt's receipt to the earlier one.
pub(super) fn record(previous: &Previous, start: &StartingPoint, recorder: &Recorder) {
    let receipt = &previous.receipt;
    let attempt = previous.next_attempt();
    recorder.trace.record_detail(&Detail::Continued {
        attempt,
        run_id: receipt.run_id.clone(),
        receipt_digest: receipt.digest(),
    });
    recorder.console.step(&format!("attempt {attempt} of the session, after {}", receipt.run_id));
    let mut has_moved = false;
    // It was read a moment ago, to check it.
    let _ = previous.run.folder.skim_trace(|line| {
        has_moved |= matches!(line.detail(), Some(Detail::StartingPoint { tree, .. }) if *tree != start.tree);
    });
    if has_moved {
        let note = format!(
            "the repository has changed since {} began, and the session's change is measured from it as it is now",
            receipt.run_id
        );
        recorder.note(Topic::Repository, note);
    }
    if !receipt.files.left_out.is_empty() {
        let note = format!("what {} left out is not carried over, and stays in its evidence", receipt.run_id);
        recorder.note(Topic::Repository, note);
    }
}
