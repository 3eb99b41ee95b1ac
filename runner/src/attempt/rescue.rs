//! Clearing what a killed run left on disk, after saving its change.

use std::fs;
use std::path::PathBuf;

use jern_evidence::{Detail, Folder, Receipt, Topic, Trace};
use jern_worktree::{Cancel, Checkpoint, Patch, WorkTree};
use serde::{Deserialize, Serialize};

use super::checkpoints::event;
use super::other_work::save_other_work;
use super::patches::{Patches, redact};
use crate::confine::Scratch;
use crate::fault::Fault;
use crate::plan::{Plan, PolicyFiles};
use crate::publish::withhold_workflows;
use crate::record::console::Console;

const RESCUED_PATCH: &str = "rescued.patch";
/// Names what the rescued patches lack, or what could not have been published.
const RESCUED_LIST: &str = "rescued.txt";
/// A release that knows only the first would take the empty folder beneath an overlay for a tree that was deleted.
const VERSION: u32 = 2;

/// What a later run needs in order to save this one's change.
#[derive(Serialize, Deserialize)]
pub(super) struct Note {
    version: u32,
    run_id: String,
    out: PathBuf,
    policy: PolicyFiles,
    has_secrets: bool,
    withholds_workflows: bool,
    /// The ignore rules that the runner added to the repository's.
    #[serde(default)]
    leftovers: String,
}

impl Note {
    pub(super) fn new(plan: &Plan, out: &Folder, policy: PolicyFiles, leftovers: String) -> Self {
        Self {
            version: VERSION,
            run_id: plan.run_id.clone(),
            out: out.path().to_owned(),
            policy,
            has_secrets: !plan.secrets.is_empty(),
            withholds_workflows: plan.withholds_workflows(),
            leftovers,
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
            Ok(Some(saved)) => console.warn(&format!("an earlier run was killed; {saved}")),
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

/// Returns a clause that says where the work went, if there was any.
fn save_change(scratch: &Scratch) -> Result<Option<String>, Fault> {
    let Ok(note) = fs::read(scratch.path().join(Scratch::RESCUE_NOTE)) else { return Ok(None) };
    let note =
        serde_json::from_slice::<Note>(&note).ok().filter(|note| (1..=VERSION).contains(&note.version));
    let note = note.ok_or_else(|| Fault::broken("it is another version's"))?;
    let layers = scratch.layers(Err("a rescue makes no layer".to_owned()), None);
    let mut tree = WorkTree::reopen_on(layers, scratch.place(None, Cancel::default()))?;
    if note.withholds_workflows {
        withhold_workflows(&mut tree);
    }
    tree.ignore(&note.leftovers);
    let checkpoint = tree.checkpoint(&note.policy.pin()?)?;
    let rescue = Rescue { tree: &tree, checkpoint: &checkpoint };

    // The folder may have been removed since, or given to another attempt.
    let out = Folder::at(&note.out);
    let is_ours = Receipt::derive(&out).is_ok_and(|receipt| receipt.run_id == note.run_id);
    // Once there is a receipt, nothing that it pins may change.
    let trace = if is_ours && !out.file(Folder::RECEIPT).exists() { Trace::resume(&out).ok() } else { None };
    // Without the secrets' values, or the last checkpoint within the limits, there is no telling what may be published.
    if let Some(trace) = trace.as_ref().filter(|_| !note.has_secrets && checkpoint.exceeded.is_none())
        && let Ok(saved) = rescue.as_checkpoint(&out, trace)
    {
        return Ok(saved);
    }

    let mut folder = out;
    // The evidence folder is shared, so a patch that may hold a secret never goes there.
    let in_place = (is_ours && !note.has_secrets).then(|| rescue.as_one_patch(&folder));
    let has_work = match in_place {
        Some(Ok(has_work)) => has_work,
        _ => {
            folder = Folder::make(&crate::runs::folder()?.join(format!("{}-rescued", note.run_id)))?;
            rescue.as_one_patch(&folder)?
        }
    };
    if !has_work {
        // This removes it only if it is empty.
        let _ = fs::remove_dir(folder.path());
        return Ok(None);
    }
    let warning = if note.has_secrets { ", which is not redacted" } else { "" };
    let saved = format!("its change is saved in {}{warning}", folder.file(RESCUED_PATCH).display());
    if let Some(trace) = trace {
        trace.record_detail(&Detail::Note {
            about: Topic::Repository,
            text: format!("the run was killed; {saved}"),
        });
    }
    Ok(Some(saved))
}

/// The work of a run that died.
struct Rescue<'a> {
    tree: &'a WorkTree,
    checkpoint: &'a Checkpoint,
}

impl Rescue<'_> {
    /// Saves it as the run itself would have. This fails unless all of it fits.
    fn as_checkpoint(&self, out: &Folder, trace: &Trace) -> Result<Option<String>, Fault> {
        let patches = Patches { tree: self.tree, checkpoint: self.checkpoint, folder: out };
        let saved = patches.save(false).map_err(Fault::broken)?;
        trace.record(&event(&saved.checkpoint));
        if let Some(why) = saved.kept_lacks.or(saved.left_out_lacks) {
            return Err(Fault::Unsaved(why));
        }
        let other_work = save_other_work(&patches, "");
        for detail in &other_work {
            trace.record_detail(detail);
        }
        Ok(match trace.failure() {
            Some(why) => return Err(Fault::Broken(why)),
            None if !self.checkpoint.change.files.is_empty() => {
                Some(format!("its change is saved in {}", out.file(Folder::PATCH).display()))
            }
            None if self.has_change() || !other_work.is_empty() => Some(format!(
                "`jern-runner evidence show {}` says what became of its work",
                out.path().display()
            )),
            None => None,
        })
    }

    /// Saves it under names that no receipt pins. Returns whether there was anything to save.
    fn as_one_patch(&self, folder: &Folder) -> Result<bool, Fault> {
        let patches = Patches { tree: self.tree, checkpoint: self.checkpoint, folder };
        let whole = |to: &mut dyn std::io::Write| {
            self.tree.write_redacted(self.checkpoint, Patch::Whole, &redact, to)
        };
        patches.write(RESCUED_PATCH, whole).map_err(Fault::broken)?;
        let mut lines: Vec<_> = self.checkpoint.change.left_out.iter().map(ToString::to_string).collect();
        lines.extend(save_other_work(&patches, "rescued-").iter().flat_map(in_lines));
        if !lines.is_empty() {
            folder.write(RESCUED_LIST, lines.join("\n") + "\n")?;
        } else if !self.has_change() {
            fs::remove_file(folder.file(RESCUED_PATCH))?;
            return Ok(false);
        }
        Ok(true)
    }

    fn has_change(&self) -> bool {
        let change = &self.checkpoint.change;
        !change.files.is_empty() || !change.left_out.is_empty()
    }
}

/// What a receipt would say of `detail`.
fn in_lines(detail: &Detail) -> Vec<String> {
    match detail {
        Detail::Note { text, .. } => vec![text.clone()],
        Detail::OtherWork { set_aside, ignored, leftovers } => {
            let mut lines = Vec::new();
            for work in set_aside {
                let place = work.patch.as_ref().map_or("not saved".to_owned(), |patch| format!("in {patch}"));
                let why = work.why.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
                lines.push(format!("{} is {place}{why}", work.name));
            }
            lines.extend(
                ignored.iter().chain(leftovers).map(|path| format!("{path} is not saved: it is ignored")),
            );
            lines
        }
        _ => Vec::new(),
    }
}
