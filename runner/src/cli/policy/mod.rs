//! The `policy` commands.

mod explain;
mod init;
mod suggest;

use std::path::PathBuf;
use std::process::ExitCode;

use self::explain::{Question, Subject};
use crate::fault::Fault;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the effective policy, and where each rule came from
    Show(Subject),
    /// Answer for one command, path, tool or host. Exits 1 if it is denied
    Check {
        #[command(flatten)]
        subject: Subject,
        #[command(flatten)]
        question: Question,
    },
    /// Write a baseline that suits the repository
    Init {
        /// The repository's folder
        #[arg(default_value = ".")]
        repo: PathBuf,
    },
    /// Show, as a diff, the smallest baseline change that would allow what an attempt was refused
    Suggest {
        /// The attempt's evidence folder
        out: PathBuf,
    },
}

pub(super) async fn run(command: Command) -> Result<ExitCode, Fault> {
    match command {
        Command::Show(subject) => explain::show(subject).await,
        Command::Check { subject, question } => explain::check(subject, question).await,
        Command::Init { repo } => init::run(&repo).await,
        Command::Suggest { out } => suggest::run(&out),
    }
}
