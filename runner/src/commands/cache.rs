//! `cache list` and `cache prune`.

use std::process::ExitCode;

use jern_evidence::plural;
use jern_store::{Store, Stored};
use serde_json::json;

use super::print;
use crate::cli::CacheOf;
use crate::failure::Failure;
use crate::spec::Spec;

pub(super) async fn list(of: &CacheOf) -> Result<ExitCode, Failure> {
    let (_, entries) = entries(of).await?;
    report(of, &entries, "")
}

pub(super) async fn prune(of: &CacheOf, older_than_days: u32) -> Result<ExitCode, Failure> {
    let (store, mut entries) = entries(of).await?;
    entries.retain(|entry| {
        entry.modified_unix_s <= jiff::Timestamp::now().as_second() - i64::from(older_than_days) * 86_400
    });
    for entry in &entries {
        store.remove(&entry.name).await.map_err(Failure::broken)?;
    }
    report(of, &entries, "removed: ")
}

/// Only what is an entry by its name, so that a wrong URL costs nobody their files.
async fn entries(of: &CacheOf) -> Result<(Store, Vec<Stored>), Failure> {
    let mut cache = of.spec.as_deref().map(Spec::from_file).transpose()?.unwrap_or_default().cache;
    cache.url = of.url.clone().or(cache.url);
    let store = cache.location().map_err(Failure::bad)?.open().map_err(Failure::broken)?;
    let mut entries = store.list(&format!("v{}", jern_cache::VERSION)).await.map_err(Failure::broken)?;
    entries.retain(|entry| {
        entry
            .name
            .strip_suffix(".tar.zst")
            .and_then(|name| name.split_once('/'))
            .is_some_and(|(_, key)| key.parse::<jern_policy::Digest>().is_ok())
    });
    Ok((store, entries))
}

fn report(of: &CacheOf, entries: &[Stored], verb: &str) -> Result<ExitCode, Failure> {
    let saved =
        |entry: &Stored| jiff::Timestamp::from_second(entry.modified_unix_s).unwrap_or_default().to_string();
    let megabytes = |bytes: u64| format!("{:.1} MB", bytes as f64 / 1e6);
    let rows: String = entries
        .iter()
        .map(|entry| format!("{}  {:>10}  {}\n", saved(entry), megabytes(entry.bytes), entry.name))
        .collect();
    let total = format!(
        "{verb}{}, {}\n",
        plural(entries.len() as u64, "archive"),
        megabytes(entries.iter().map(|entry| entry.bytes).sum())
    );
    print(
        of.json,
        &entries
            .iter()
            .map(|entry| json!({"name": entry.name, "bytes": entry.bytes, "saved": saved(entry)}))
            .collect(),
        &(rows + &total),
    )
}
