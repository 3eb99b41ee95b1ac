//! An attempt with no agent, whose change is that of an earlier one.

use std::sync::Arc;
use std::time::Instant;

use super::ending::Ending;
use super::finish::{finish, record_published_tree};
use super::patches::Patches;
use super::prepare::{Start, prepare};
use super::set_up::set_up;
use super::verify::{Verified, verify};
use super::{Finished, checkpoints, deliver};
use crate::fault::{Fault, require};
use crate::plan::Plan;
use crate::record::console::Console;

/// An earlier attempt's change.
pub(crate) struct Recorded {
    pub(crate) patch: Vec<u8>,
    /// The git trees of its starting point, and of what it published.
    pub(crate) trees: [String; 2],
}

/// Sets up, and runs the checks and their proof. Nothing runs unless both trees are the recorded ones.
pub(super) async fn conduct(
    plan: Arc<Plan>,
    console: Arc<Console>,
    recorded: Recorded,
) -> Result<Finished, Fault> {
    let began = Instant::now();
    let Start { kit, mut tree, starting_point, .. } = prepare(plan, console).await?;
    let confiner = kit.confiner.clone();
    let [start, published] = recorded.trees;
    let patched = tokio::task::block_in_place(|| {
        require(starting_point.tree == start, "the repository lacks the attempt's starting point")?;
        let patched =
            tree.patched(recorded.patch).map_err(|cause| Fault::bad(cause).about("changes.patch"))?;
        let is_same = tree.published_tree(&starting_point, &patched)? == published;
        require(is_same, "changes.patch does not give the tree that was checked").map(|()| patched)
    });
    let frozen = patched.inspect_err(|_| confiner.recorder.folder.release())?;

    let mut ending = Ending::default();
    let patches = Patches { tree: &tree, checkpoint: &frozen, folder: &confiner.recorder.folder };
    ending.note(tokio::task::block_in_place(|| patches.save(false)).map_err(Fault::broken));
    confiner.recorder.record(checkpoints::event(&frozen));
    record_published_tree(&confiner.recorder, &tree, &starting_point, &frozen);
    if let Some(prepared) = ending.note(set_up(&kit, &mut tree).await)
        && let Verified::Done(faults) = verify(&kit, &prepared, &Arc::new(tree), &frozen, 0, false).await
    {
        ending.extend(faults);
    }
    let receipt = finish(&confiner, ending, Some(&frozen), began, None)?;
    let is_delivered = deliver(&confiner, None, &receipt).await;
    Ok(Finished { receipt, is_delivered, _confiner: confiner })
}
