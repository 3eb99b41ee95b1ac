//! The `runs` commands.

mod apply;
mod list;

use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use jern_evidence::Receipt;

use super::flags::Format;
use crate::fault::Fault;
use crate::record::console;
use crate::runs::{self, Run};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the runs of this machine, newest first
    List(Format),
    /// Show a run's receipt
    Show {
        #[command(flatten)]
        run: Name,
        #[command(flatten)]
        format: Format,
    },
    /// Print a run's change, as a patch
    Diff(Name),
    /// Put a run's change into your folder, beside your own edits. Exits 1 on a clash, and then changes nothing
    Apply {
        #[command(flatten)]
        run: Name,
        /// The folder [default: the current one if it has the run's commit, else the one that the run was on]
        repo: Option<PathBuf>,
    },
    /// Remove old runs. A folder that --out named stays, and is only taken off the list
    Prune {
        /// Remove those started at least this long ago; 0 removes all that have ended
        #[arg(long, value_name = "DAYS")]
        older_than: u32,
    },
}

#[derive(clap::Args)]
pub(super) struct Name {
    /// A run's id, the start of one, `last`, or an evidence folder
    run: String,
}

pub(super) fn run(command: Command) -> Result<ExitCode, Fault> {
    match command {
        Command::List(format) => list::list(format)?,
        Command::Show { run, format } => {
            let receipt = Receipt::derive(&runs::find(&run.run)?.folder)?;
            console::print(&if format.json {
                receipt.to_json()
            } else {
                receipt.to_terminal(console::width())
            });
        }
        Command::Diff(name) => diff(&runs::find(&name.run)?)?,
        Command::Apply { run, repo } => apply::apply(&runs::find(&run.run)?, repo)?,
        Command::Prune { older_than } => list::prune(older_than)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Byte for byte, unless it goes to a terminal.
fn diff(run: &Run) -> Result<(), Fault> {
    let Some(patch) = run.patch()? else { return Ok(()) };
    let mut patch = BufReader::new(std::fs::File::open(patch)?);
    if !io::stdout().is_terminal() {
        // A reader that has left, as `head` does, is no error.
        let _ = io::copy(&mut patch, &mut io::stdout());
        return Ok(());
    }
    for line in patch.split(b'\n') {
        console::print(&(console::harmless(&String::from_utf8_lossy(&line?)).replace('\r', "") + "\n"));
    }
    Ok(())
}
