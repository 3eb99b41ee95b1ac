//! `session_status`.

use super::*;
use crate::Standing;

pub(super) fn tools() -> Vec<Tool> {
    let description =
        "See what is left of this attempt's time, tokens, files and lines, and which jobs are running.";
    vec![Tool::new("session_status", description, run).that(Effect::Reads)]
}

async fn run(context: Arc<Context>, _: Nothing) -> Answer {
    let Standing { time, tokens, change } = context.machine.standing().await?;
    let of_change = |used: u64, limit: Option<u64>| match limit {
        Some(limit) => format!("{} left of {limit}; {used} changed", limit.saturating_sub(used)),
        None => format!("no limit; {used} changed"),
    };
    let time = match time {
        Some((left, limit)) => format!("{} s left of {} s", left.as_secs(), limit.as_secs()),
        None => "no limit".to_owned(),
    };
    let tokens = match tokens {
        Some((left, cap)) => format!("{left} left of {cap}"),
        None => "not metered".to_owned(),
    };
    let lines = [
        format!("Time: {time}"),
        format!("Tokens: {tokens}"),
        format!("Files: {}", of_change(change.files, context.policy.max_files())),
        format!("Lines: {}", of_change(change.lines, context.policy.max_lines())),
        format!("Jobs running: {}", or_else(context.outputs.running_jobs().join(", "), "none")),
    ];
    Ok(lines.join("\n") + &context.radius_warning().await)
}
