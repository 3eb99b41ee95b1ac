//! `jern-runner run`. A flag only sets a field of the spec, and wins over the file.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use jern_evidence::Receipt;

use super::flags::{Output, PolicyFlags};
use crate::fault::{Fault, exit_code, require};
use crate::plan::Plan;
use crate::presets::Preset;
use crate::record::console::{self, LogFormat};
use crate::spec::{Forward, Required, Size, Spec};
use crate::support::read_bounded;
use crate::{attempt, runs};

const AFTER_HELP: &str = "\
Examples:
  Let Claude Code work on the current folder, under its baseline:
    jern-runner run --agent claude --task 'Fix the failing test'
  Send it a second message, and take the result home:
    jern-runner run --continue last --repairs 2 --task 'Add a test for it'
    jern-runner runs apply last
  Look around in the sandbox that an agent would get:
    jern-runner run --profile open -- bash
  Run what a scheduler wrote, and print the receipt as JSON:
    jern-runner run --spec spec.json --out evidence --json

Exit status: 0 success or unchanged; 1 failure; 2 bad input, nothing ran; \
3 this machine cannot confine; 124 timed out; 130 interrupted.";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub(super) struct Flags {
    /// A folder or a git URL [default: the current folder]
    repo: Option<String>,
    /// The spec, as JSON; - reads it from standard input
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    /// What the agent is to do
    #[arg(long, allow_hyphen_values = true)]
    task: Option<String>,
    /// Read the task from this file; - reads it from standard input
    #[arg(long, value_name = "FILE", conflicts_with = "task")]
    task_file: Option<PathBuf>,
    /// Go on from this run's work and conversation: an id, the start of one, `last`, or an evidence folder
    #[arg(long = "continue", value_name = "RUN")]
    previous: Option<String>,
    /// Send a check that fails back to the agent, up to this many times [default: 0]
    #[arg(long, value_name = "N")]
    repairs: Option<u32>,
    /// Use the known agent's own terminal interface
    #[arg(long, conflicts_with = "json")]
    interactive: bool,
    /// Let 127.0.0.1:LOCAL on this machine lead to the agent's PORT [default LOCAL: the same number]
    #[arg(long, value_name = "PORT[:LOCAL]")]
    forward: Vec<Forward>,
    /// The branch, tag or commit to start from, in place of the folder as it is
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<String>,
    /// A known agent, launched with its own tools off
    #[arg(long, conflicts_with_all = ["command", "script"])]
    agent: Option<Preset>,
    /// The only model that the agent may call [default: the agent's own choice]
    #[arg(long)]
    model: Option<String>,
    /// The token cap [default: 2000000]
    #[arg(long, value_name = "COUNT")]
    tokens: Option<NonZeroU64>,
    /// Replay these tool calls (JSON Lines), in place of an agent
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    script: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlags,
    /// The environment [default: what `env recommend` says]
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
    /// Install no dependencies first
    #[arg(long)]
    no_setup: bool,
    /// Do not run the inferred tests on the change. A test_command of the policy's still runs
    #[arg(long)]
    no_verify: bool,
    /// Run the checks only on the change, and give no verdict
    #[arg(long, conflicts_with = "require")]
    no_proof: bool,
    /// Fail unless the verdict is at least this
    #[arg(long, value_name = "VERDICT")]
    require: Option<Required>,
    /// The machine's size, which sets the default bounds [default: the real machine's]
    #[arg(long)]
    machine: Option<Size>,
    /// How long the agent may take: seconds, or as in 90s, 45m, 2h [default: 45m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    time_limit: Option<NonZeroU64>,
    /// Give COMMAND a terminal, as a shell gets without asking
    #[arg(long)]
    tty: bool,
    /// The agent, as a program and its arguments
    #[arg(last = true)]
    command: Vec<String>,
}

pub(super) async fn run(flags: Flags) -> Result<ExitCode, Fault> {
    let mut spec = Spec::load(flags.spec.as_deref())?;
    spec.task = flags.task.or(spec.task);
    if let Some(file) = &flags.task_file {
        require(flags.spec.as_ref() != Some(file), "--task-file and --spec cannot both read one file")?;
        spec.task = Some(read_task(file)?);
    }
    spec.session.previous = flags.previous.or(spec.session.previous);
    spec.limits.repairs = flags.repairs.unwrap_or(spec.limits.repairs);
    spec.agent.interactive = flags.interactive;
    spec.agent.forward = flags.forward;
    spec.repo.source = flags.repo.or(spec.repo.source);
    spec.repo.reference = flags.reference.or(spec.repo.reference);
    spec.environment.name = flags.env.or(spec.environment.name);
    spec.machine = flags.machine.or(spec.machine);
    spec.limits.time_s = flags.time_limit.or(spec.limits.time_s);
    spec.limits.tokens = flags.tokens.or(spec.limits.tokens);
    spec.agent.model = flags.model.or(spec.agent.model);
    spec.agent.tty |= flags.tty;
    if flags.no_setup {
        spec.environment.setup = Some(String::new());
    }
    if flags.no_verify {
        spec.verify = Some(false);
    }
    if flags.no_proof {
        spec.proof.enabled = Some(false);
    }
    if flags.require.is_some() {
        spec.proof.enabled = Some(true);
        spec.proof.require = flags.require;
    }
    if !flags.command.is_empty() || flags.script.is_some() || flags.agent.is_some() {
        spec.agent.command = Some(flags.command).filter(|command| !command.is_empty());
        spec.agent.script = flags.script;
        spec.agent.preset = flags.agent;
    }
    flags.policy.lay_over(&mut spec.policy);

    let plan = Plan::new(spec, flags.output.out).map_err(|fault| match &flags.spec {
        Some(file) => fault.about(file.display()),
        None => fault,
    })?;
    carry_out(plan, flags.output.json).await
}

fn read_task(file: &Path) -> Result<String, Fault> {
    let bytes = read_bounded(if file == "-" { Path::new("/dev/stdin") } else { file })?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    require(
        !is_malformed,
        format!("{}: it is not text in UTF-8 or UTF-16; save it as UTF-8", file.display()),
    )?;
    require(!text.trim().is_empty(), format!("{}: it holds no task", file.display()))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").trim_end().to_owned())
}

/// Runs an attempt, and prints its receipt.
pub(super) async fn carry_out(plan: Plan, as_json: bool) -> Result<ExitCode, Fault> {
    let is_dry_run = plan.publish.is_none();
    if !as_json {
        console::watch_if_possible();
    }
    let finished = attempt::run(plan).await?;
    let receipt = &finished.receipt;
    console::print(&match as_json {
        true if LogFormat::is_json() => serde_json::to_string(receipt).map_err(Fault::broken)? + "\n",
        true => receipt.to_json(),
        false => receipt.to_terminal(console::width()),
    });
    if console::is_watched() {
        console::advise(&next_steps(receipt, is_dry_run));
    }
    let status = exit_code(receipt.outcome);
    Ok(if status == ExitCode::SUCCESS && !finished.is_delivered { ExitCode::FAILURE } else { status })
}

/// Commands, each with what it is for.
fn next_steps(receipt: &Receipt, is_dry_run: bool) -> Vec<(&'static str, String)> {
    let id = runs::short(&receipt.run_id);
    let mut steps = Vec::new();
    if !receipt.files.changed.is_empty() {
        steps.push(("Read the change", format!("jern-runner runs diff {id}")));
        if is_dry_run {
            steps.push(("Take it home", format!("jern-runner runs apply {id}")));
        }
    }
    let message = match receipt.agent.as_str() {
        "command" => "-- COMMAND",
        "script" => "--script FILE",
        _ => "--task '...'",
    };
    steps.push(("Go on from it", format!("jern-runner run --continue {id} {message}")));
    steps
}

fn seconds(text: &str) -> Result<NonZeroU64, String> {
    let units = [('s', 1), ('m', 60), ('h', 3600)];
    let (number, unit) = units
        .iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(*suffix)?, *unit)))
        .unwrap_or((text, 1));
    let seconds = number.parse::<u64>().ok().and_then(|number| NonZeroU64::new(number.checked_mul(unit)?));
    seconds.ok_or_else(|| "write a whole number of seconds from 1, or as in 90s, 45m or 2h".to_owned())
}
