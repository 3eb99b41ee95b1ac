//! `shell` and `run_tests`, which each run one command.

use std::time::Duration;

use super::*;
use crate::reply::head_and_tail;
use crate::{CommandEnd, Ran};

const SHELL_TIME: Duration = Duration::from_secs(120);
const TEST_TIME: Duration = Duration::from_secs(600);
const LONGEST_SHELL_TIME: Duration = Duration::from_secs(3600);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Shell {
    command: String,
    /// Seconds until the command, and all that it started, is ended. The default is 120.
    timeout_s: Option<f64>,
}

pub(super) fn tools() -> Vec<Tool> {
    let description = "Run a command in the work tree, with no input. Returns its output and exit status as soon as it exits; \
                       a server that it started in the background keeps running.";
    vec![
        Tool { granted_by_command: true, subject: "command", ..Tool::new("shell", description, shell) },
        Tool::new("run_tests", "Run the repository's test command.", run_tests),
    ]
}

async fn shell(context: Arc<Context>, Shell { command, timeout_s }: Shell) -> Answer {
    let seconds = timeout_s.unwrap_or(SHELL_TIME.as_secs_f64()).min(LONGEST_SHELL_TIME.as_secs_f64());
    let limit = Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero());
    let line = context.policy.shell_line(&command).map_err(|denial| format!("refused: {denial}"))?;
    run(&context, &line, limit.ok_or("timeout_s must be above 0")?).await
}

async fn run_tests(context: Arc<Context>, _: Nothing) -> Answer {
    let command = context.machine.test_command();
    let command = command.as_deref().or(context.policy.test_command());
    run(&context, command.ok_or("the policy names no test_command, and no tests were found")?, TEST_TIME)
        .await
}

async fn run(context: &Context, command: &str, limit: Duration) -> Answer {
    let Ran { output, ending } = context.machine.run(command, limit).await?;
    let output = head_and_tail(&output, ROOM);
    let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
    let ending = match ending {
        CommandEnd::Status(status) => format!("exit status {status}"),
        CommandEnd::Killed(how) => format!("the command {how}"),
        CommandEnd::TimedOut => format!(
            "timed out after {} s; the command and all that it started were ended",
            limit.as_secs_f64()
        ),
    };
    Ok(format!("{output}{gap}[{ending}]") + &context.radius_warning().await)
}
