//! Closing the trace, and deriving the receipt from it.

use std::time::Instant;

use jern_evidence::{Detail, Event, Folder, Receipt, SigningKey};
use jern_worktree::{Checkpoint, StartingPoint, WorkTree};

use super::ending::Ending;
use crate::confine::Confiner;
use crate::fault::Fault;
use crate::record::Recorder;

/// Ties the change to any commit that holds it, for `evidence verify --commit`. That fails closed without this.
pub(super) fn record_published_tree(
    recorder: &Recorder,
    tree: &WorkTree,
    start: &StartingPoint,
    frozen: &Checkpoint,
) {
    match tokio::task::block_in_place(|| tree.published_tree(start, frozen)) {
        Ok(tree) => _ = recorder.trace.record_detail(&Detail::PublishedTree { tree }),
        Err(cause) => recorder.console.warn(&format!("the evidence cannot be tied to a commit: {cause}")),
    }
}

pub(super) fn finish(
    confiner: &Confiner,
    mut ending: Ending,
    frozen: Option<&Checkpoint>,
    began: Instant,
    signing_key: Option<&SigningKey>,
) -> Result<Receipt, Fault> {
    let Recorder { folder, trace, console, .. } = &*confiner.recorder;
    let hashes =
        folder.hashes().map_err(|cause| Fault::broken(cause).about("the evidence cannot be read back"));
    if let Some(files) = ending.note(hashes) {
        trace.record(&Event::Evidence { files });
    }
    if let Some(why) = trace.failure() {
        // The trace itself may have no room left to say so.
        console.warn(&why);
        ending.extend([Fault::Broken(why)]);
    }
    ending.extend(confiner.signals.received().map(Fault::Interrupted));
    trace.record(&Event::RunFinished {
        status: ending.status().to_owned(),
        outcome: ending.outcome(frozen.is_some_and(|frozen| !frozen.change.files.is_empty())),
        reason: ending.reason(),
        duration_ms: began.elapsed().as_millis() as u64,
    });
    trace.close()?;

    let receipt = Receipt::derive(folder)?;
    folder.write(Folder::RECEIPT, receipt.to_json())?;
    if let Some(key) = signing_key {
        folder.write(Folder::ENVELOPE, key.sign(&receipt))?;
    }
    console.phase(&format!("The evidence is in {}", folder.path().display()));
    Ok(receipt)
}
