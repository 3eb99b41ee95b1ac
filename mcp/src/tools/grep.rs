//! `grep`.

use super::*;

const MAX_MATCHES: usize = 300;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    pattern: String,
    /// A file or folder. The default is the whole work tree.
    path: Option<String>,
}

pub(super) fn tools() -> Vec<Tool> {
    let description = "Find the lines that match a regular expression, as path:line:text. Ignored and binary files are skipped.";
    vec![Tool::judged("grep", description, judge, run)]
}

async fn judge(context: Arc<Context>, arguments: Arguments) -> Result<(RepoPath, String), Obstacle> {
    Ok((context.machine.resolve(arguments.path.as_deref().unwrap_or("."))?, arguments.pattern))
}

async fn run(context: Arc<Context>, (path, pattern): (RepoPath, String)) -> Answer {
    let mut lines = context.machine.grep(pattern, path, MAX_MATCHES + 1).await?;
    if let Some(last) = lines.get_mut(MAX_MATCHES) {
        *last = format!("[cut: there are more than {MAX_MATCHES} matches; narrow the pattern or the path]");
    }
    Ok(or_else(lines.join("\n"), "No line matches."))
}
