//! The `evidence` commands that work on a store.

use std::path::{Path, PathBuf};

use jern_evidence::{Folder, Identities, Parcel, Receipt, plural};
use jern_store::{Location, Store, Stored};
use serde_json::{Value, json};

use super::folder::{read_key, verify};
use crate::fault::{Fault, require, require_folder};
use crate::plan::connector;
use crate::record::console;
use crate::spec::{Spec, is_run_id};
use crate::upload::{audit, data_keys, store};

#[derive(clap::Args)]
pub(in crate::cli) struct StoreUrl {
    /// file:///FOLDER or s3://BUCKET/PREFIX
    store: String,
}

impl StoreUrl {
    pub(super) fn open(&self) -> Result<Store, Fault> {
        let location = Location::parse(&self.store).map_err(Fault::bad)?;
        if let Some(folder) = location.folder() {
            require_folder(folder)?;
        }
        Ok(location.open()?)
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(in crate::cli) enum AuditFormat {
    Jsonl,
    Csv,
}

pub(super) async fn export_audit(store: &Store, format: AuditFormat) -> Result<String, Fault> {
    let records = audit::read(store).await?;
    Ok(match format {
        AuditFormat::Jsonl => records.iter().map(|record| format!("{record}\n")).collect(),
        AuditFormat::Csv => audit::to_csv(&records),
    })
}

pub(super) async fn list(store: &Store, identity: Option<&Path>, as_json: bool) -> Result<String, Fault> {
    let identities = identity.map(|file| read_key(file, Identities::parse)).transpose()?;
    let mut runs = Vec::new();
    let mut text = String::new();
    for (run_id, objects) in store::by_run(store.list("").await?) {
        let mut outcome = None;
        if let Some(identities) = &identities {
            let receipt = store::open(store, &run_id, Parcel::Receipt, identities).await.ok().flatten();
            let receipt = receipt
                .and_then(|plain| serde_json::from_reader::<_, Receipt>(std::io::BufReader::new(plain)).ok());
            outcome = Some(receipt.map_or("unreadable", |receipt| receipt.outcome.as_str()));
        }
        let uploaded = jiff::Timestamp::from_second(written(&objects)).unwrap_or_default();
        let bytes: u64 = objects.iter().map(|object| object.bytes).sum();
        text += &format!(
            "{run_id}  {uploaded}  {:>8} KB  {}\n",
            bytes.div_ceil(1000),
            outcome.unwrap_or_default()
        );
        runs.push(
            json!({"run_id": run_id, "uploaded": uploaded.to_string(), "bytes": bytes, "outcome": outcome}),
        );
    }
    Ok(if as_json { format!("{:#}\n", Value::from(runs)) } else { text })
}

/// What `evidence fetch` decrypts with.
#[derive(clap::Args)]
pub(in crate::cli) struct Keys {
    /// An age identity file [default: the key management service that the run was stored with]
    #[arg(long, short, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// Reach that service with this spec's `evidence.kms.token` and `network`
    #[arg(long, value_name = "FILE", conflicts_with = "identity")]
    spec: Option<PathBuf>,
}

impl Keys {
    async fn open(&self, store: &Store, run_id: &str) -> Result<Identities, Fault> {
        if let Some(file) = &self.identity {
            return read_key(file, Identities::parse);
        }
        let spec = Spec::load(self.spec.as_deref())?;
        let token = spec.evidence.kms.and_then(|kms| kms.token);
        data_keys::unwrap_all(store, run_id, token.as_ref(), &connector(&spec.network)?).await
    }
}

pub(super) async fn fetch(store: &Store, run_id: &str, keys: &Keys, out: &Path) -> Result<String, Fault> {
    require(is_run_id(run_id), format!("{run_id:?} is not a run's id; `evidence list` shows them"))?;
    Folder::at(out).check_vacant().map_err(Fault::bad)?;
    let identities = keys.open(store, run_id).await?;
    let folder = Folder::make(out).map_err(Fault::bad)?;
    store::fetch(store, run_id, &identities, &folder).await.inspect_err(|_| folder.release())?;
    let receipt = folder.verify()?.receipt;
    if receipt.run_id != run_id {
        return Err(Fault::broken(format!(
            "what is stored as {run_id} is the evidence of {}",
            receipt.run_id
        )));
    }
    folder.write(Folder::RECEIPT_MARKDOWN, receipt.to_markdown())?;
    folder.write_report(&receipt)?;
    Ok(format!("Fetched into {}.\n{}", folder.path().display(), verify(&folder, None, &Default::default())?))
}

pub(super) async fn purge(store: &Store, days: u32, is_dry_run: bool) -> Result<String, Fault> {
    // Also the runs of which only old versions are left.
    let mut runs = store::by_run([store.list("").await?, store.list_old_versions("").await?].concat());
    runs.retain(|_, objects| {
        written(objects) <= jiff::Timestamp::now().as_second() - i64::from(days) * 86_400
    });
    let mut gone = Vec::new();
    let mut remaining = Vec::new();
    for run_id in runs.keys() {
        let removed = if is_dry_run { Ok(()) } else { store::purge(store, run_id).await? };
        match removed {
            Ok(()) => gone.push(format!("{run_id}\n")),
            Err(why) => remaining.push(format!("{run_id} is not purged: {why}")),
        }
    }
    let verb = if is_dry_run { "Would remove" } else { "Removed" };
    let text = format!("{}{verb} {}.\n", gone.concat(), plural(gone.len() as u64, "run"));
    let Some(last) = remaining.pop() else { return Ok(text) };
    console::print(&text);
    for why in &remaining {
        console::complain(why);
    }
    Err(Fault::Broken(last))
}

fn written(objects: &[Stored]) -> i64 {
    objects.iter().map(|object| object.modified_unix_s).max().unwrap_or(0)
}
