//! The four tools that read git. None runs the agent's own git, so none needs a command to be allowed.

use super::*;
use crate::outputs::MAX_BYTES;

const COMMITS_SHOWN: usize = 50;
const MAX_LOG_OFFSET: usize = 10_000;
/// Leaves room, in what is kept of an output, for secrets' replacements and the last remark.
const MAX_DIFF_BYTES: usize = MAX_BYTES / 2;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Diff {
    /// From the work tree's root, which is the default.
    path: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Log {
    /// Only the commits that changed this file or folder.
    path: Option<String>,
    /// How many commits to pass over.
    offset: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Blame {
    path: String,
    /// The first line to show, counted from 1.
    offset: Option<usize>,
    /// How many lines to show.
    limit: Option<usize>,
}

pub(super) fn tools() -> Vec<Tool> {
    let tools = [
        Tool::new("git_status", "List the files that this attempt has changed so far.", status),
        Tool::judged(
            "git_diff",
            "Show all that this attempt has changed so far, new files included.",
            async |context, Diff { path }| resolve(&context, path.as_deref()),
            diff,
        ),
        Tool::judged(
            "git_log",
            "List the commits that this attempt started from, the newest first.",
            async |context, Log { path, offset }| {
                Ok((resolve(&context, path.as_deref())?, offset.unwrap_or(0)))
            },
            log,
        ),
        Tool::judged(
            "git_blame",
            "Show each line of a file with the commit, date and author that last changed it.",
            async |context, arguments: Blame| Ok((resolve(&context, Some(&arguments.path))?, arguments)),
            blame,
        ),
    ];
    tools.map(|tool| tool.that(Effect::Reads)).into()
}

fn resolve(context: &Context, path: Option<&str>) -> Result<RepoPath, Obstacle> {
    Ok(context.machine.resolve(path.unwrap_or("."))?)
}

async fn status(context: Arc<Context>, _: Nothing) -> Answer {
    let (commit, lines) = context.machine.status().await?;
    let start = match commit {
        Some(commit) => format!("The attempt started at the commit {commit}."),
        None => "The attempt started from no commit.".to_owned(),
    };
    let reply = format!("{start}\n{}", or_else(lines.join("\n"), "No changes."));
    Ok(context.shortened(reply) + &context.radius_warning().await)
}

async fn diff(context: Arc<Context>, path: RepoPath) -> Answer {
    let mut diff = context.machine.diff(path, MAX_DIFF_BYTES + 1).await?;
    if diff.len() > MAX_DIFF_BYTES {
        diff.truncate(diff.rfind('\n').unwrap_or(0));
        diff += "\n[cut: the diff is longer; ask for one path]";
    }
    Ok(context.shortened(or_else(diff, "No changes.")) + &context.radius_warning().await)
}

async fn log(context: Arc<Context>, (path, offset): (RepoPath, usize)) -> Answer {
    if offset > MAX_LOG_OFFSET {
        return Err(format!("the offset can be {MAX_LOG_OFFSET} at most; give a path to look further back"));
    }
    let next = offset + COMMITS_SHOWN;
    let mut commits = context.machine.log(path, next + 1).await?;
    if let Some(last) = commits.get_mut(next) {
        *last = format!("[cut: there are older commits; call git_log again with offset {next} to go on]");
    }
    Ok(or_else(commits.get(offset..).unwrap_or_default().join("\n"), "No commits."))
}

async fn blame(context: Arc<Context>, (path, Blame { offset, limit, .. }): (RepoPath, Blame)) -> Answer {
    let blamed = context.machine.blame(path).await?;
    let lines = blamed.split_inclusive('\n').skip(offset.unwrap_or(1).saturating_sub(1));
    Ok(or_else(lines.take(limit.unwrap_or(usize::MAX)).collect(), "No lines."))
}
