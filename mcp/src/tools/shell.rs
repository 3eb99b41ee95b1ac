//! `shell` and `run_tests`, which each run one command.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::jobs::{self, in_words};
use super::*;
use crate::Execution;
use crate::context::read_on;

const SHELL_TIME: Duration = Duration::from_secs(120);
const TEST_TIME: Duration = Duration::from_secs(600);
const LONGEST_SHELL_TIME: Duration = Duration::from_secs(3600);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Shell {
    command: String,
    /// Seconds until the command, and all that it started, is ended. The default is 120, and none in the background.
    timeout_s: Option<f64>,
    /// Whether to start it as a job and return at once, as for a server or a watcher. See read_output and stop_job.
    background: Option<bool>,
    /// The folder to run it in. The default is the work tree's root.
    cwd: Option<String>,
}

/// A command that policy allows.
struct Command {
    line: String,
    folder: Option<Location>,
    limit: Duration,
    is_job: bool,
}

pub(super) fn tools() -> Vec<Tool> {
    let description = "Run a command in the work tree, with no input. Returns its output and exit status as soon as it exits; \
                       a server that it started keeps running.";
    vec![
        Tool {
            granted_by_command: true,
            subject: "command",
            ..Tool::judged("shell", description, judge, run)
        },
        Tool::new("run_tests", "Run the repository's test command.", run_tests),
    ]
}

async fn judge(context: Arc<Context>, shell: Shell) -> Result<Command, Obstacle> {
    let line = context.policy.shell_line(&shell.command)?.into_owned();
    let is_job = shell.background == Some(true);
    let limit = match shell.timeout_s {
        None if is_job => Duration::MAX,
        None => SHELL_TIME,
        Some(seconds) if seconds > 0.0 => {
            let limit = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
            if is_job { limit } else { limit.min(LONGEST_SHELL_TIME) }
        }
        Some(_) => return Err(Obstacle::Unfit("timeout_s must be above 0".to_owned())),
    };
    let mut folder = None;
    if let Some(cwd) = &shell.cwd {
        let location = context.machine.locate(cwd).await?;
        check_folder(&context, &shell.command, &location)?;
        folder = Some(location);
    }
    Ok(Command { line, folder, limit, is_job })
}

/// An entry of `shell_allow` such as `./check.sh` means the file at the root, which may be protected.
/// In another folder, the same words could run a file that the agent wrote.
fn check_folder(context: &Context, command: &str, folder: &Location) -> Result<(), Denial> {
    let allows_any_command = context.policy.command(";").is_ok();
    if allows_any_command || folder.is_in_tree && folder.path.is_root() {
        return Ok(());
    }
    if !folder.is_in_tree {
        return Err(Denial::by_runner("under shell_allow, cwd has to be a folder of the work tree"));
    }
    let is_file_at_root = |word: &&str| {
        let path = RepoPath::new(word.rsplit('=').next().unwrap_or(word).trim_matches(['"', '\'']));
        path.is_ok_and(|path| !path.is_root() && context.machine.exists(&path))
    };
    let rules = context.policy.rules().into_iter().filter(|rule| rule.key == "shell_allow");
    let mut named = None;
    for entry in rules.flat_map(|rule| rule.entries) {
        if !command.strip_prefix(&entry).is_some_and(|rest| rest.is_empty() || rest.starts_with(' ')) {
            continue;
        }
        // A program with no `/` is looked for on PATH.
        let is_on_path = !entry.split(' ').next().unwrap_or_default().contains('/');
        match entry.split(' ').skip(usize::from(is_on_path)).find(is_file_at_root) {
            Some(word) => named = Some(word.to_owned()),
            None => return Ok(()),
        }
    }
    let named = named.unwrap_or_default();
    Err(Denial::by_runner(format!(
        "shell_allow names {named} at the work tree's root; run this command without cwd"
    )))
}

async fn run_tests(context: Arc<Context>, _: Nothing) -> Answer {
    let line = context.machine.test_command().or(context.policy.test_command().map(str::to_owned));
    let line =
        line.ok_or("the policy names no test_command, and no tests were found; run them with shell")?;
    run(context, Command { line, folder: None, limit: TEST_TIME, is_job: false }).await
}

async fn run(context: Arc<Context>, Command { line, folder, limit, is_job }: Command) -> Answer {
    if is_job {
        return jobs::start(context, line, folder, limit).await;
    }
    let output = context.outputs.open();
    let execution = Execution {
        line,
        folder,
        limit,
        stop: CancellationToken::new(),
        is_job: false,
        output: output.sink(),
    };
    let ending = in_words(&context.machine.execute(execution).await?, limit);
    output.end(&ending);

    let (mut text, left_out, end) = output.ends(ROOM);
    if left_out > 0 {
        let id = output.name();
        let onward = read_on(&id, text.len());
        text += &format!(
            "\n[cut: {left_out} bytes of output are left out; {onward} to read them]\nOutput: {id}\n"
        );
    }
    text += &end;
    Ok(with_line(&text, &format!("[{ending}]")) + &context.radius_warning().await)
}
