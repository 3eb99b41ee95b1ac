//! `move_file` and `delete_file`. Each is judged as an edit to every path that it changes.

use super::edit::{Allowed, check_totals, write};
use super::*;
use crate::{Removal, Unresolved};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MoveFile {
    path: String,
    /// The whole new path. Nothing may be there yet.
    to: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DeleteFile {
    path: String,
    /// Whether a folder may be deleted with all the files in it.
    recursive: Option<bool>,
}

pub(super) fn tools() -> Vec<Tool> {
    let tools = [
        Tool::judged(
            "move_file",
            "Move or rename a file or a folder, making the new folders if need be.",
            |context, MoveFile { path, to }| judge(context, path, Some(to), false),
            write,
        ),
        Tool::judged(
            "delete_file",
            "Delete a file. A link is deleted, and not what it leads to.",
            |context, DeleteFile { path, recursive }| judge(context, path, None, recursive == Some(true)),
            write,
        ),
    ];
    tools.map(|tool| Tool { granted_with: Some("apply_patch"), foresee, ..tool.that(Effect::Changes) }).into()
}

async fn judge(
    context: Arc<Context>,
    path: String,
    to: Option<String>,
    is_recursive: bool,
) -> Result<Allowed, Obstacle> {
    let turn = context.editing.clone().lock_owned().await;
    let path = context.machine.resolve_entry(&path)?;
    let to = to.map(|to| context.machine.resolve_entry(&to)).transpose()?;
    for end in [&path].into_iter().chain(&to) {
        context.policy.unprotected(end)?;
    }
    let removal = Removal { path: path.clone(), to: to.clone(), is_recursive };
    let (edit, changed) = context.machine.plan_removal(removal).await.map_err(Obstacle::Unfit)?;
    for path in &changed {
        context.policy.path(path)?;
    }
    check_totals(&context, &path, &edit)?;
    let reply = match &to {
        Some(to) => format!("Moved {path} to {to}"),
        None => format!("Deleted {path}: +0 −{}", edit.removed),
    };
    Ok(Allowed { paths: [path].into_iter().chain(to).collect(), edit, reply, _turn: turn })
}

/// `judge` has seen to what exists. What does not is taken to be a file.
fn foresee(context: &Context, input: &Value) -> Result<(), Denial> {
    let resolve = |path| match context.machine.resolve_entry(path) {
        Ok(path) => Ok(path),
        Err(Unresolved::Forbidden(why) | Unresolved::Broken(why)) => Err(Denial::by_runner(why)),
    };
    let ends = ["path", "to"].into_iter().filter_map(|key| input[key].as_str());
    let ends = ends.map(resolve).collect::<Result<Vec<_>, _>>()?;
    if ends.len() == 2 && context.machine.exists(&ends[0]) {
        return Ok(());
    }
    ends.iter().try_for_each(|end| context.policy.path(end).map(drop))
}
