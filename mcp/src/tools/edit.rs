//! `edit_file`, `write_file` and `apply_patch`, which differ only in how they say what a file is to hold.

use serde::de::DeserializeOwned;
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

/// An edit that policy allows, with the lock that keeps others out until it is written.
type Allowed = (RepoPath, PlannedEdit, OwnedMutexGuard<()>);

pub(super) fn tools() -> Vec<Tool> {
    vec![
        tool("edit_file", "Replace the one occurrence of old_string in a file.", |edit: EditFile| {
            (edit.path, Rewrite::Replace { old: edit.old_string, new: edit.new_string })
        }),
        tool("write_file", "Write a whole file, making its folders if need be.", |write: WriteFile| {
            (write.path, Rewrite::Whole(write.content))
        }),
        tool(
            "apply_patch",
            "Apply a unified diff to one file. It can also create or delete the file.",
            |ApplyPatch { path, patch }| (path, Rewrite::Patch(patch)),
        ),
    ]
}

fn tool<A>(name: &'static str, description: &'static str, edit: fn(A) -> (String, Rewrite)) -> Tool
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
{
    let judge = move |context, arguments| judge(context, edit(arguments));
    Tool { foresee, ..Tool::judged(name, description, judge, run) }
}

async fn judge(context: Arc<Context>, (path, rewrite): (String, Rewrite)) -> Result<Allowed, Obstacle> {
    let turn = context.editing.clone().lock_owned().await;
    let path = match &rewrite {
        Rewrite::Patch(patch) => context.machine.resolve_patched(&path, patch)?,
        _ => context.machine.resolve(&path)?,
    };
    context.policy.path(&path)?;
    let edit = context.machine.plan_edit(path.clone(), rewrite).await.map_err(Obstacle::Unfit)?;
    // Once a command has gone over a limit, an edit that makes the change no larger is still allowed.
    if let Some((before, after)) = edit.totals
        && (after.files > before.files || after.lines > before.lines)
        && let Err(denial) = context.policy.totals(after)
    {
        let message = format!("this edit to {path} was not made: {denial}");
        return Err(Denial { message, ..denial }.into());
    }
    Ok((path, edit, turn))
}

async fn run(context: Arc<Context>, (path, edit, _turn): Allowed) -> Answer {
    let PlannedEdit { added, removed, apply, .. } = edit;
    // Not a task of its own: the attempt must not end between the write and its record.
    tokio::task::block_in_place(apply)?;
    (context.report)(Event::EditApplied { path: path.to_string(), lines_changed: added + removed });
    let mut reply = format!("Changed {path}: +{added} −{removed}");
    if context.machine.is_ignored(&path) {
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
