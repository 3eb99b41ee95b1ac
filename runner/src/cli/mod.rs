//! The command line. Each command has a file, with its flags and its help.

mod cache;
mod demo;
mod describe;
mod doctor;
mod env;
mod evidence;
mod flags;
mod inside;
mod policy;
mod run;
mod runs;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::flags::{Format, Output};
use crate::fault::Fault;
use crate::record::console::{self, LogFormat};
use crate::record::diagnostics;

/// Runs one coding agent on one repository, confined, and gives a receipt for what held.
#[derive(Parser)]
#[command(name = "jern-runner", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// With json, each line of standard error is one JSON object, and so is the receipt that --json prints
    #[arg(
        long,
        global = true,
        env = "JERN_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        display_order = 900
    )]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Fix a small bug in a confined browser, with a script in place of a model
    Demo(Output),
    /// Run one attempt
    Run(Box<run::Flags>),
    /// List the runs of this machine, and take the change of one home
    #[command(subcommand)]
    Runs(runs::Command),
    /// Try each layer of confinement on this machine, and say how to mend what fails
    Doctor(Format),
    /// Explain, query and write policy
    #[command(subcommand)]
    Policy(policy::Command),
    /// Verify, read and manage what attempts leave
    #[command(subcommand)]
    Evidence(evidence::Command),
    /// Show the environments, and whether a repository is ready for an attempt
    #[command(subcommand)]
    Env(env::Command),
    /// Manage the dependency cache
    #[command(subcommand)]
    Cache(cache::Command),
    /// Print the JSON Schema of a format
    Schema {
        /// The kind of file
        format: describe::FileKind,
    },
    /// Print a shell's completions
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder
    ManPages {
        /// It is made if it is missing
        folder: PathBuf,
    },
    /// Inside a sandbox: the jern MCP server over stdio
    Mcp,
    /// Inside a sandbox: one tool call. Exits 1 on a refusal
    Call(inside::Call),
}

pub(crate) fn main() -> ExitCode {
    let Cli { command, log_format } = Cli::parse();
    log_format.adopt();
    // Whatever may start an attempt mounts its layers where nobody else sees them.
    if matches!(
        command,
        Command::Demo(_) | Command::Run(_) | Command::Doctor(_) | Command::Evidence(_) | Command::Env(_)
    ) {
        jern_sandbox::enter_own_mounts();
    }
    diagnostics::start();
    let runtime = jern_sandbox::step_aside_if_pid_one()
        .and_then(|()| tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build());
    let runtime = match runtime {
        Ok(runtime) => runtime,
        Err(cause) => return fail(Fault::broken(cause).about("cannot start")),
    };
    // The runtime still hears signals while the fault is printed.
    let status = runtime.block_on(dispatch(command)).unwrap_or_else(fail);
    // A thread that is reading a terminal, or resolving a name, is not worth waiting for.
    runtime.shutdown_background();
    status
}

fn fail(fault: Fault) -> ExitCode {
    console::complain(&fault.to_string());
    fault.exit_code()
}

async fn dispatch(command: Command) -> Result<ExitCode, Fault> {
    match command {
        Command::Demo(output) => demo::run(output).await,
        Command::Run(flags) => run::run(*flags).await,
        Command::Runs(command) => runs::run(command),
        Command::Doctor(format) => doctor::run(format).await,
        Command::Policy(command) => policy::run(command).await,
        Command::Evidence(command) => evidence::run(command).await,
        Command::Env(command) => env::run(command).await,
        Command::Cache(command) => cache::run(command).await,
        Command::Schema { format } => Ok(describe::schema(format)),
        Command::Completions { shell } => Ok(describe::completions(Cli::command(), shell)),
        Command::ManPages { folder } => describe::man_pages(Cli::command(), &folder),
        Command::Mcp => inside::mcp().await,
        Command::Call(call) => inside::call(call).await,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn undescribed(command: &clap::Command) -> Vec<String> {
        let own = command.get_arguments().filter(|argument| argument.get_help().is_none());
        let own = own.map(|argument| format!("{} {}", command.get_name(), argument.get_id()));
        own.chain(command.get_subcommands().flat_map(undescribed)).collect()
    }

    #[test]
    fn every_argument_is_described_in_the_help() {
        assert_eq!(undescribed(&Cli::command()), Vec::<String>::new());
    }
}
