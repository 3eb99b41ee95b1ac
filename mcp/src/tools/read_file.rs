//! `read_file`.

use super::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// From the work tree's root.
    path: String,
    /// The first line to show, counted from 1.
    offset: Option<usize>,
    /// How many lines to show.
    limit: Option<usize>,
}

pub(super) fn tools() -> Vec<Tool> {
    vec![Tool::judged("read_file", "Read a text file of the work tree.", judge, run)]
}

async fn judge(context: Arc<Context>, arguments: Arguments) -> Result<(RepoPath, Arguments), Obstacle> {
    Ok((context.machine.resolve(&arguments.path)?, arguments))
}

/// The lines that were asked for, as far as they fit, and how to get the rest.
async fn run(
    context: Arc<Context>,
    (path, Arguments { offset, limit, .. }): (RepoPath, Arguments),
) -> Answer {
    let text = context.machine.read_file(path.clone()).await?;
    let first = offset.unwrap_or(1).max(1);
    let total = text.split_inclusive('\n').count();
    if first > total.max(1) {
        return Err(format!("{path} has only {total} lines"));
    }
    let wanted: String =
        text.split_inclusive('\n').skip(first - 1).take(limit.unwrap_or(usize::MAX)).collect();
    let shown = head(&wanted, ROOM);
    if shown.len() == wanted.len() {
        return Ok(wanted);
    }
    let (shown, how) = match shown.rfind('\n') {
        Some(end) => (&shown[..end], String::new()),
        None => (shown, format!("line {first} is too long to show whole; ")),
    };
    let next = first + shown.split('\n').count();
    let onward =
        if next <= total { format!("; call read_file with offset {next} to go on") } else { String::new() };
    Ok(format!("{shown}\n[cut: {how}{path} has {total} lines{onward}]"))
}
