//! Clearing what a killed run left on disk, after saving its change.

use std::fs;
use std::path::PathBuf;

use jern_evidence::{Folder, Trace};
use jern_worktree::{Cancel, WorkTree};
use serde::{Deserialize, Serialize};

use super::checkpoints::{event, write_patches};
use crate::confine::Scratch;
use crate::fault::Fault;
use crate::plan::{Plan, PolicyFiles, runs_folder};
use crate::publish::withhold_workflows;
use crate::record::console::Console;

const RESCUED_PATCH: &str = "rescued.patch";
const VERSION: u32 = 1;

/// What a later run needs in order to save this one's change.
#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    version: u32,
    run_id: String,
    out: PathBuf,
    policy: PolicyFiles,
    has_secrets: bool,
    withholds_workflows: bool,
}

impl Note {
    pub(super) fn new(plan: &Plan, out: &Folder, policy: PolicyFiles) -> Self {
        Self {
            version: VERSION,
            run_id: plan.run_id.clone(),
            out: out.path().to_owned(),
            policy,
            has_secrets: !plan.secrets.is_empty(),
            withholds_workflows: plan.withholds_workflows(),
        }
    }

    /// Call just before the agent starts.
    pub(super) fn leave(&self, scratch: &Scratch) -> Result<(), Fault> {
        let json = serde_json::to_vec(self).map_err(Fault::broken)?;
        Ok(Folder::at(scratch.path()).write(Scratch::RESCUE_NOTE, json)?)
    }
}

pub(super) fn clear_dead_runs(console: &Console) {
    for scratch in Scratch::of_dead_runs() {
        scratch.free_reserve();
        jern_sandbox::remove_leftover_cgroups(&scratch.name());
        match save_change(&scratch) {
            Ok(Some(patch)) => console
                .warn(&format!("an earlier run was killed; its change is saved in {}", patch.display())),
            Ok(None) => {}
            Err(why) => {
                scratch.keep();
                console.warn(&format!(
                    "an earlier run was killed, and {} stays, since its change cannot be saved: {why}",
                    scratch.path().display()
                ));
            }
        }
    }
}

/// Returns where the change went, if there was one.
fn save_change(scratch: &Scratch) -> Result<Option<PathBuf>, Fault> {
    let Ok(note) = fs::read(scratch.path().join(Scratch::RESCUE_NOTE)) else { return Ok(None) };
    let note = serde_json::from_slice::<Note>(&note).ok().filter(|note| note.version == VERSION);
    let note = note.ok_or_else(|| Fault::broken("it is another version's"))?;
    let mut tree = WorkTree::reopen(scratch.place(None, Cancel::default()))?;
    if note.withholds_workflows {
        withhold_workflows(&mut tree);
    }
    let checkpoint = tree.checkpoint(&note.policy.pin()?)?;
    if checkpoint.change.files.is_empty() && !checkpoint.has_left_out_patch() {
        return Ok(None);
    }
    // The folder may have been removed since, or given to another attempt.
    let out = Folder::at(&note.out);
    let receipt = jern_evidence::Receipt::derive(&out).ok().filter(|receipt| receipt.run_id == note.run_id);
    // Once there is a receipt, nothing that it pins may change.
    let is_open = receipt.is_some() && !out.file(Folder::RECEIPT).exists();
    // Without the secrets' values, or the last checkpoint within the limits, there is no telling what may be published.
    if is_open && !note.has_secrets && checkpoint.exceeded.is_none() {
        write_patches(&tree, &checkpoint, &out)?;
        Trace::resume(&out)?.record(&event(&checkpoint));
        return Ok(Some(out.file(Folder::PATCH)));
    }
    let out = if receipt.is_some() { out } else { Folder::make(&runs_folder()?.join(&note.run_id))? };
    out.replace(RESCUED_PATCH, |file| tree.write_whole_patch(&checkpoint, file).map_err(Fault::from))?;
    Ok(Some(out.file(RESCUED_PATCH)))
}
