//! The `env` commands.

mod check;
mod show;

use std::path::PathBuf;
use std::process::ExitCode;

pub(super) use self::show::inspect;
use super::flags::Format;
use crate::fault::Fault;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show each environment, with its tools and its revision on this machine
    List(Format),
    /// Run a repository's setup and its tests, with no agent. Exits 1 if either fails, or there are no tests
    Check(Box<check::Flags>),
    /// Show a repository's projects, tools and tests, and the environment that suits them
    Recommend {
        /// The repository's folder
        #[arg(default_value = ".")]
        repo: PathBuf,
        #[command(flatten)]
        format: Format,
    },
}

pub(super) async fn run(command: Command) -> Result<ExitCode, Fault> {
    match command {
        Command::List(format) => show::list(format).await?,
        Command::Recommend { repo, format } => show::recommend(&repo, format).await?,
        Command::Check(flags) => return check::run(*flags).await,
    }
    Ok(ExitCode::SUCCESS)
}
