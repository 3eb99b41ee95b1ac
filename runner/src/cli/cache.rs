//! `cache list` and `cache prune`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Subcommand};
use jern_evidence::plural;
use jern_store::{Store, Stored};
use serde_json::json;

use super::flags::Format;
use crate::confine::layer_store;
use crate::fault::Fault;
use crate::plan::cache_location;
use crate::spec::Spec;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show the entries
    List(Flags),
    /// Remove old entries
    Prune {
        #[command(flatten)]
        flags: Flags,
        /// Remove those saved at least this long ago; 0 removes all
        #[arg(long, value_name = "DAYS", default_value_t = 30)]
        older_than: u32,
    },
}

#[derive(Args)]
pub(super) struct Flags {
    /// file:///FOLDER or s3://BUCKET/PREFIX [default: the spec's, or the local one]
    #[arg(long)]
    url: Option<String>,
    /// A spec, for its cache.url
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub(super) async fn run(command: Command) -> Result<ExitCode, Fault> {
    match command {
        Command::List(flags) => {
            let layers = layer_store()?.map(|store| store.size());
            report(flags.format, &entries(&open(&flags)?).await?, layers.unwrap_or_default(), "");
        }
        Command::Prune { flags, older_than } => {
            let store = open(&flags)?;
            let mut entries = entries(&store).await?;
            let newest = jiff::Timestamp::now().as_second() - i64::from(older_than) * 86_400;
            entries.retain(|entry| entry.modified_unix_s <= newest);
            for entry in &entries {
                store.remove(&entry.name).await?;
            }
            let unused = Duration::from_secs(u64::from(older_than) * 86_400);
            let pruned = layer_store()?.map(|store| store.prune(unused)).unwrap_or_default();
            report(flags.format, &entries, (pruned.layers, pruned.bytes), "removed: ");
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn open(flags: &Flags) -> Result<Store, Fault> {
    let mut cache = Spec::load(flags.spec.as_deref())?.cache;
    cache.url = flags.url.clone().or(cache.url);
    Ok(cache_location(&cache)?.open()?)
}

/// Only what is an entry by its name, so that a wrong URL costs nobody their files.
async fn entries(store: &Store) -> Result<Vec<Stored>, Fault> {
    let mut entries = store.list(&format!("v{}", jern_cache::VERSION)).await?;
    entries.retain(|entry| {
        let parts = entry.name.strip_suffix(".tar.zst").and_then(|name| name.split_once('/'));
        parts.is_some_and(|(_, key)| key.parse::<jern_policy::Digest>().is_ok())
    });
    Ok(entries)
}

/// `layers` is a count of this machine's, with their bytes.
fn report(format: Format, entries: &[Stored], layers: (u64, u64), verb: &str) {
    let megabytes = |bytes: u64| format!("{:.1} MB", bytes as f64 / 1e6);
    let mut rows = Vec::new();
    let mut lines = Vec::new();
    for Stored { name, bytes, modified_unix_s } in entries {
        let saved = jiff::Timestamp::from_second(*modified_unix_s).unwrap_or_default().to_string();
        lines.push(format!("{saved}  {:>10}  {name}", megabytes(*bytes)));
        rows.push(json!({"name": name, "bytes": bytes, "saved": saved}));
    }
    let total = entries.iter().map(|entry| entry.bytes).sum();
    lines.push(format!("{verb}{}, {}", plural(entries.len() as u64, "archive"), megabytes(total)));
    if let (count @ 1.., bytes) = layers {
        lines.push(format!("{verb}{} on this machine, {}", plural(count, "layer"), megabytes(bytes)));
    }
    format.print(&rows.into(), &lines);
}
