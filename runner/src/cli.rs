//! The command line. A flag of `run` only sets a field of the spec, and wins over the file.

use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use jern_policy::Digest;

use crate::agent::Preset;
use crate::console::LogFormat;
use crate::machine_size::Size;

/// Runs one coding agent on one repository, confined, and gives a receipt for what held.
#[derive(Parser)]
#[command(name = "jern-runner", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// With json, each line of standard error is one JSON object, and so is the receipt that --json prints
    #[arg(
        long,
        global = true,
        env = "JERN_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        display_order = 900
    )]
    pub(crate) log_format: LogFormat,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Fix a small bug in a confined browser, with a script in place of a model
    Demo(Output),
    /// Run one attempt
    #[command(after_help = "Exit status: 0 success or unchanged; 1 failure; 2 bad input, nothing ran; \
                            3 this machine cannot confine; 124 timed out; 130 interrupted.")]
    Run(Box<Run>),
    /// Try each layer of confinement on this machine, and say how to mend what fails
    Doctor {
        #[arg(long)]
        json: bool,
    },
    /// Explain, query and write policy
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Verify, read and manage what attempts leave
    #[command(subcommand)]
    Evidence(crate::commands::EvidenceCommand),
    /// Show the environments, and whether a repository is ready for an attempt
    #[command(subcommand)]
    Env(EnvCommand),
    /// Manage the dependency cache
    #[command(subcommand)]
    Cache(CacheCommand),
    /// Print the JSON Schema of a format
    Schema { format: Format },
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    ManPages { folder: PathBuf },
    /// Inside a sandbox: the jern MCP server over stdio
    Mcp,
    /// Inside a sandbox: one tool call. Exits 1 on a refusal
    Call {
        tool: String,
        /// The arguments, as a JSON object; - reads them from standard input
        json: Option<String>,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Spec,
    Baseline,
    Receipt,
}

#[derive(Args)]
pub(crate) struct Output {
    /// Where the evidence goes [default: $XDG_STATE_HOME/jern-runner/runs/<run_id>]
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
    /// Print the receipt as JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct Run {
    /// A folder or a git URL [default: the current folder]
    pub(crate) repo: Option<String>,
    /// The spec, as JSON; - reads it from standard input
    #[arg(long, value_name = "FILE")]
    pub(crate) spec: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) output: Output,
    /// What the agent is to do
    #[arg(long, allow_hyphen_values = true)]
    pub(crate) task: Option<String>,
    /// The branch, tag or commit to start from, in place of the folder as it is
    #[arg(long = "ref", value_name = "REF")]
    pub(crate) reference: Option<String>,
    /// A known agent, launched with its own tools off
    #[arg(long, conflicts_with_all = ["command", "script"])]
    pub(crate) agent: Option<Preset>,
    /// The only model that the agent may call [default: the agent's own choice]
    #[arg(long)]
    pub(crate) model: Option<String>,
    /// The token cap [default: 2000000]
    #[arg(long, value_name = "COUNT")]
    pub(crate) tokens: Option<NonZeroU64>,
    /// Replay these tool calls (JSON Lines), in place of an agent
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    pub(crate) script: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) policy: PolicyFlags,
    /// The environment [default: what `env recommend` says]
    #[arg(long, value_name = "NAME")]
    pub(crate) env: Option<String>,
    /// Install no dependencies first
    #[arg(long)]
    pub(crate) no_setup: bool,
    /// Do not run the inferred tests on the change. A test_command of the policy's still runs
    #[arg(long)]
    pub(crate) no_verify: bool,
    /// The machine's size, which sets the default bounds [default: the real machine's]
    #[arg(long)]
    pub(crate) machine: Option<Size>,
    /// How long the agent may take: seconds, or as in 90s, 45m, 2h [default: 45m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    pub(crate) time_limit: Option<NonZeroU64>,
    /// Give COMMAND a terminal, as a shell gets without asking
    #[arg(long)]
    pub(crate) tty: bool,
    /// The agent, as a program and its arguments
    #[arg(last = true)]
    pub(crate) command: Vec<String>,
}

#[derive(Args)]
pub(crate) struct PolicyFlags {
    /// Pin this baseline, in place of the repository's own
    #[arg(long, value_name = "FILE", conflicts_with = "profile")]
    pub(crate) baseline: Option<PathBuf>,
    /// Pin a profile: `open`, or a file in the baseline's format
    #[arg(long, value_name = "NAME|FILE")]
    pub(crate) profile: Option<PathBuf>,
    /// Add the browser tools to the profile
    #[arg(long)]
    pub(crate) browser: bool,
    /// Accept the grants of a jern.json that has this policy digest or file hash
    #[arg(long, value_name = "DIGEST")]
    pub(crate) trust: Vec<Digest>,
}

#[derive(Subcommand)]
pub(crate) enum PolicyCommand {
    /// Show the effective policy, and where each rule came from
    Show(PolicyOf),
    /// Answer for one command, path, tool or host. Exits 1 if it is denied
    Check {
        #[command(flatten)]
        of: PolicyOf,
        #[command(flatten)]
        question: Question,
    },
    /// Write a baseline that suits the repository
    Init {
        #[arg(default_value = ".")]
        repo: PathBuf,
    },
    /// Show, as a diff, the smallest baseline change that would allow what an attempt was refused
    Suggest {
        /// The attempt's evidence folder
        out: PathBuf,
    },
}

#[derive(Args)]
pub(crate) struct PolicyOf {
    /// A folder or a git URL
    #[arg(default_value = ".")]
    pub(crate) repo: String,
    #[command(flatten)]
    pub(crate) flags: PolicyFlags,
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Question {
    /// May the shell tool run this?
    #[arg(long)]
    pub(crate) command: Option<String>,
    /// May this path be changed?
    #[arg(long)]
    pub(crate) path: Option<String>,
    /// May this tool be called?
    #[arg(long)]
    pub(crate) tool: Option<String>,
    /// May this host be contacted?
    #[arg(long, value_name = "HOST[:PORT]")]
    pub(crate) host: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum EnvCommand {
    /// Show each environment, with its tools and its revision on this machine
    List {
        #[arg(long)]
        json: bool,
    },
    /// Run a repository's setup and its tests, with no agent. Exits 1 if either fails, or there are no tests
    Check(Box<Check>),
    /// Show a repository's projects, tools and tests, and the environment that suits them
    Recommend {
        #[arg(default_value = ".")]
        repo: PathBuf,
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
pub(crate) struct Check {
    /// A folder or a git URL [default: the current folder]
    pub(crate) repo: Option<String>,
    /// A spec, for its repository, policy, environment, cache, network and limits
    #[arg(long, value_name = "FILE")]
    pub(crate) spec: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) output: Output,
}

#[derive(Subcommand)]
pub(crate) enum CacheCommand {
    /// Show the entries
    List(CacheOf),
    /// Remove old entries
    Prune {
        #[command(flatten)]
        of: CacheOf,
        /// Remove those saved at least this long ago; 0 removes all
        #[arg(long, value_name = "DAYS", default_value_t = 30)]
        older_than: u32,
    },
}

#[derive(Args)]
pub(crate) struct CacheOf {
    /// file:///FOLDER or s3://BUCKET/PREFIX [default: the spec's, or the local one]
    #[arg(long)]
    pub(crate) url: Option<String>,
    #[arg(long, value_name = "FILE")]
    pub(crate) spec: Option<PathBuf>,
    #[arg(long)]
    pub(crate) json: bool,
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
