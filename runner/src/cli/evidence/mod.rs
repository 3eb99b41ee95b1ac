//! The `evidence` commands.

mod folder;
mod gate;
mod recorded;
mod replay;
mod store;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;
use jern_evidence::{Folder, Receipt};

use self::folder::Dir;
use self::gate::Gate;
use self::store::{AuditFormat, Keys, StoreUrl};
use crate::fault::Fault;
use crate::record::console;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Check the trace's chain, the receipt and every hash. Exits 1 naming what was altered
    Verify {
        #[command(flatten)]
        dir: Dir,
        /// Check the signature too, with this Ed25519 public key in PEM
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
        #[command(flatten)]
        gate: Gate,
    },
    /// Run the attempt's checks again, confined. Exits 1 naming each result that differs
    Replay(replay::Flags),
    /// Derive the receipt from the trace, even from one that a crash cut off
    Show {
        #[command(flatten)]
        dir: Dir,
        /// Print the receipt as JSON
        #[arg(long)]
        json: bool,
    },
    /// Write report.html again
    Report(Dir),
    /// Send evidence that could not be delivered, to where its run meant it to go
    Upload {
        #[command(flatten)]
        dir: Dir,
        /// Send it to this spec's `evidence` instead
        #[arg(long, value_name = "FILE")]
        spec: Option<PathBuf>,
    },
    /// Show a store's runs
    List {
        #[command(flatten)]
        store: StoreUrl,
        /// An age identity file, with which to show each outcome too
        #[arg(long, short, value_name = "FILE")]
        identity: Option<PathBuf>,
        /// Print JSON, for a program to read
        #[arg(long)]
        json: bool,
    },
    /// Decrypt one run from a store, and verify it
    Fetch {
        #[command(flatten)]
        store: StoreUrl,
        /// As `evidence list` shows it
        run_id: String,
        #[command(flatten)]
        keys: Keys,
        /// Where the evidence goes [default: a folder named after the run]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Remove old runs from a store
    Purge {
        #[command(flatten)]
        store: StoreUrl,
        /// Remove those uploaded at least this long ago; 0 removes all
        #[arg(long, value_name = "DAYS")]
        older_than: u32,
        /// Only show what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Export a store's audit log
    Audit {
        #[command(flatten)]
        store: StoreUrl,
        /// How to write the records
        #[arg(long, default_value = "jsonl")]
        format: AuditFormat,
    },
}

pub(super) async fn run(command: Command) -> Result<ExitCode, Fault> {
    let text = match command {
        Command::Verify { dir, key, gate } => folder::verify(&dir.open()?, key.as_deref(), &gate)?,
        Command::Replay(flags) => return replay::run(flags).await,
        Command::Show { dir, json } => {
            let receipt = Receipt::derive(&dir.open()?)?;
            if json { receipt.to_json() } else { receipt.to_terminal(console::width()) }
        }
        Command::Report(dir) => {
            let folder = dir.open()?;
            folder.write_report(&Receipt::derive(&folder)?)?;
            format!("{}\n", folder.file(Folder::REPORT).display())
        }
        Command::Upload { dir, spec } => folder::upload(&dir.open()?, spec.as_deref()).await?,
        Command::List { store, identity, json } => {
            store::list(&store.open()?, identity.as_deref(), json).await?
        }
        Command::Fetch { store, run_id, keys, out } => {
            let out = out.unwrap_or_else(|| run_id.clone().into());
            store::fetch(&store.open()?, &run_id, &keys, &out).await?
        }
        Command::Purge { store, older_than, dry_run } => {
            store::purge(&store.open()?, older_than, dry_run).await?
        }
        Command::Audit { store, format } => store::export_audit(&store.open()?, format).await?,
    };
    console::print(&text);
    Ok(ExitCode::SUCCESS)
}
