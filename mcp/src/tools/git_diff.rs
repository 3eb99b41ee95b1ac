//! `git_diff`.

use super::*;

pub(super) fn tools() -> Vec<Tool> {
    let description = "Show all that this attempt has changed so far, new files included.";
    vec![Tool::judged("git_diff", description, resolve, run)]
}

async fn run(context: Arc<Context>, path: RepoPath) -> Answer {
    let diff = context.machine.diff(path, ROOM + 1).await?;
    let shown = head(&diff, ROOM);
    let cut = if shown.len() < diff.len() { "\n[cut: the diff is longer; ask for one path]" } else { "" };
    Ok(or_else(format!("{shown}{cut}"), "No changes.") + &context.radius_warning().await)
}
