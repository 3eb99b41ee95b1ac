//! One module for each command.

mod cache;
mod demo;
mod describe;
mod doctor;
mod env_check;
mod environments;
mod evidence;
mod inside;
mod policy;
mod policy_init;
mod policy_suggest;

use std::process::ExitCode;

pub(crate) use self::evidence::EvidenceCommand;
use crate::cli::{CacheCommand, Command, EnvCommand, Output, PolicyCommand};
use crate::console::LogFormat;
use crate::failure::{Failure, exit_code};
use crate::spec::Spec;
use crate::{attempt, console};

pub(crate) async fn dispatch(command: Command) -> Result<ExitCode, Failure> {
    match command {
        Command::Demo(output) => demo::run(output).await,
        Command::Run(flags) => run(Spec::from_flags(&flags)?, flags.output).await,
        Command::Doctor { json } => doctor::run(json).await,
        Command::Policy(PolicyCommand::Show(of)) => policy::show(&of).await,
        Command::Policy(PolicyCommand::Check { of, question }) => policy::check(&of, question).await,
        Command::Policy(PolicyCommand::Init { repo }) => policy_init::run(&repo).await,
        Command::Policy(PolicyCommand::Suggest { out }) => policy_suggest::run(&out),
        Command::Env(EnvCommand::List { json }) => environments::list(json).await,
        Command::Env(EnvCommand::Recommend { repo, json }) => environments::recommend(&repo, json).await,
        Command::Env(EnvCommand::Check(flags)) => env_check::run(*flags).await,
        Command::Cache(CacheCommand::List(of)) => cache::list(&of).await,
        Command::Cache(CacheCommand::Prune { of, older_than }) => cache::prune(&of, older_than).await,
        Command::Evidence(command) => evidence::run(command).await,
        Command::Schema { format } => Ok(describe::schema(format)),
        Command::Completions { shell } => Ok(describe::completions(shell)),
        Command::ManPages { folder } => describe::man_pages(&folder),
        Command::Mcp => inside::mcp().await,
        Command::Call { tool, json } => inside::call(&tool, json).await,
    }
}

async fn run(spec: Spec, output: Output) -> Result<ExitCode, Failure> {
    let finished = attempt::run(spec, output.out).await?;
    let receipt = &finished.receipt;
    console::print(&match output.json {
        true if LogFormat::is_json() => serde_json::to_string(receipt).map_err(Failure::broken)? + "\n",
        true => receipt.to_json(),
        false => receipt.to_terminal(console::width()),
    });
    let status = exit_code(receipt.outcome);
    Ok(if status == ExitCode::SUCCESS && !finished.is_delivered { ExitCode::FAILURE } else { status })
}

fn print(as_json: bool, json: &serde_json::Value, text: &str) -> Result<ExitCode, Failure> {
    console::print(&if as_json { format!("{json:#}\n") } else { text.to_owned() });
    Ok(ExitCode::SUCCESS)
}
