//! `edit_file`, `write_file` and `apply_patch`, which differ only in how they say what a file is to hold.

use tokio::sync::OwnedMutexGuard;

use super::*;
use crate::{Event, PlannedEdit, Rewrite, Unresolved};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct EditFile {
    path: String,
    /// Exactly as in the file, with enough around it to occur only once.
    old_string: String,
    new_string: String,
    /// Whether to replace every occurrence, however many there are.
    replace_all: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WriteFile {
    path: String,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ApplyPatch {
    path: String,
    /// Hunks that each begin with an @@ line.
    patch: String,
}

/// An edit that policy allows.
pub(super) struct Allowed {
    /// The one that it changes, or both ends of a move.
    pub(super) paths: Vec<RepoPath>,
    pub(super) edit: PlannedEdit,
    pub(super) reply: String,
    /// Keeps other edits out until this one is written.
    pub(super) _turn: OwnedMutexGuard<()>,
}

pub(super) fn tools() -> Vec<Tool> {
    let tools = [
        Tool::judged(
            "edit_file",
            "Replace the one occurrence of old_string in a file, or all of them.",
            |context, edit: EditFile| {
                let rewrite = Rewrite::Replace { old: edit.old_string, new: edit.new_string };
                judge(context, edit.path, rewrite, edit.replace_all == Some(true))
            },
            write,
        ),
        Tool::judged(
            "write_file",
            "Write a whole file, making its folders if need be.",
            |context, WriteFile { path, content }| judge(context, path, Rewrite::Whole(content), false),
            write,
        ),
        Tool::judged(
            "apply_patch",
            "Apply a unified diff to one file. It can also create or delete the file.",
            |context, ApplyPatch { path, patch }| judge(context, path, Rewrite::Patch(patch), false),
            write,
        ),
    ];
    tools.map(|tool| Tool { foresee, ..tool.that(Effect::Changes) }).into()
}

async fn judge(
    context: Arc<Context>,
    path: String,
    rewrite: Rewrite,
    takes_all: bool,
) -> Result<Allowed, Obstacle> {
    let turn = context.editing.clone().lock_owned().await;
    let path = match &rewrite {
        Rewrite::Patch(patch) => context.machine.resolve_patched(&path, patch)?,
        _ => context.machine.resolve(&path)?,
    };
    context.policy.path(&path)?;
    let (edit, places) = match rewrite {
        Rewrite::Replace { old, new } if takes_all => {
            context.machine.plan_replace_all(path.clone(), old, new).await.map_err(Obstacle::Unfit)?
        }
        rewrite => (context.machine.plan_edit(path.clone(), rewrite).await.map_err(Obstacle::Unfit)?, 1),
    };
    check_totals(&context, &path, &edit)?;
    let mut reply = format!("Changed {path}: +{} −{}", edit.added, edit.removed);
    if places > 1 {
        reply += &format!(", in {places} places");
    }
    Ok(Allowed { paths: vec![path], edit, reply, _turn: turn })
}

/// Once a command has gone over a limit, an edit that makes the change no larger is still allowed.
pub(super) fn check_totals(context: &Context, path: &RepoPath, edit: &PlannedEdit) -> Result<(), Denial> {
    if let Some((before, after)) = edit.totals
        && (after.files > before.files || after.lines > before.lines)
        && let Err(denial) = context.policy.totals(after)
    {
        let message = format!("this edit to {path} was not made: {denial}");
        return Err(Denial { message, ..denial });
    }
    Ok(())
}

pub(super) async fn write(
    context: Arc<Context>,
    Allowed { paths, edit, mut reply, _turn }: Allowed,
) -> Answer {
    let PlannedEdit { added, removed, apply, .. } = edit;
    // Not a task of its own: the attempt must not end between the write and its record.
    tokio::task::block_in_place(apply)?;
    for path in &paths {
        (context.report)(Event::EditApplied { path: path.to_string(), lines_changed: added + removed });
    }
    if paths.last().is_some_and(|path| context.machine.is_ignored(path)) {
        reply += "\nNote: git ignores this file, so it is no part of the change, and will not be saved.";
    }
    Ok(reply)
}

fn foresee(context: &Context, input: &Value) -> Result<(), Denial> {
    let Some(path) = input["path"].as_str() else { return Ok(()) };
    let resolved = match input["patch"].as_str() {
        Some(patch) => context.machine.resolve_patched(path, patch),
        None => context.machine.resolve(path),
    };
    match resolved {
        Ok(path) => context.policy.path(&path).map(drop),
        Err(Unresolved::Forbidden(why) | Unresolved::Broken(why)) => Err(Denial::by_runner(why)),
    }
}
