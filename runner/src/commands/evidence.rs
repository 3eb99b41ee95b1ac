//! The `evidence` commands.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Subcommand, ValueEnum};
use jern_evidence::{Folder, Identities, Parcel, PublicKey, Receipt, Redactor, plural, terminal_text};
use jern_store::{Location, Store, Stored};
use serde_json::{Value, json};

use crate::console;
use crate::failure::Failure;
use crate::spec::{Spec, is_run_id, read_bounded};
use crate::upload::audit::{self, Action};
use crate::upload::{Destination, store};

#[derive(Subcommand)]
pub(crate) enum EvidenceCommand {
    /// Check the trace's chain, the receipt and every hash. Exits 1 naming what was altered
    Verify {
        dir: PathBuf,
        /// Check the signature too, with this Ed25519 public key in PEM
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
    /// Derive the receipt from the trace, even from one that a crash cut off
    Show {
        dir: PathBuf,
        #[arg(long)]
        json: bool,
    },
    /// Write report.html again
    Report { dir: PathBuf },
    /// Send evidence that could not be delivered, to where its run meant it to go
    Upload {
        dir: PathBuf,
        /// Send it to this spec's `evidence` instead
        #[arg(long, value_name = "FILE")]
        spec: Option<PathBuf>,
    },
    /// Show a store's runs
    List {
        /// file:///FOLDER or s3://BUCKET/PREFIX
        store: String,
        /// An age identity file, with which to show each outcome too
        #[arg(long, short, value_name = "FILE")]
        identity: Option<PathBuf>,
        #[arg(long)]
        json: bool,
    },
    /// Decrypt one run from a store, and verify it
    Fetch {
        store: String,
        run_id: String,
        /// An age identity file
        #[arg(long, short, value_name = "FILE")]
        identity: PathBuf,
        /// [default: a folder named after the run]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Remove old runs from a store
    Purge {
        store: String,
        #[arg(long, value_name = "DAYS")]
        older_than: u32,
        /// Only show what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Export a store's audit log
    Audit {
        store: String,
        #[arg(long, default_value = "jsonl")]
        format: Format,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    Jsonl,
    Csv,
}

pub(super) async fn run(command: EvidenceCommand) -> Result<ExitCode, Failure> {
    let text = match command {
        EvidenceCommand::Verify { dir, key } => verify(&folder(&dir)?, key.as_deref())?,
        EvidenceCommand::Show { dir, json } => {
            let receipt = Receipt::derive(&folder(&dir)?)?;
            if json { receipt.to_json() } else { receipt.to_terminal(console::width()) }
        }
        EvidenceCommand::Report { dir } => {
            let folder = folder(&dir)?;
            folder.write_report(&Receipt::derive(&folder)?)?;
            format!("{}\n", folder.file(Folder::REPORT).display())
        }
        EvidenceCommand::Upload { dir, spec } => upload(&folder(&dir)?, spec.as_deref()).await?,
        EvidenceCommand::List { store, identity, json } => {
            list(&open(&store)?, identity.as_deref(), json).await?
        }
        EvidenceCommand::Fetch { store, run_id, identity, out } => {
            fetch(&open(&store)?, &run_id, &identity, &out.unwrap_or_else(|| run_id.clone().into())).await?
        }
        EvidenceCommand::Purge { store, older_than, dry_run } => {
            purge(&open(&store)?, older_than, dry_run).await?
        }
        EvidenceCommand::Audit { store, format } => {
            let records = audit::read(&open(&store)?).await.map_err(Failure::broken)?;
            match format {
                Format::Jsonl => records.iter().map(|record| format!("{record}\n")).collect(),
                Format::Csv => audit::to_csv(&records),
            }
        }
    };
    console::print(&text);
    Ok(ExitCode::SUCCESS)
}

fn verify(folder: &Folder, key: Option<&Path>) -> Result<String, Failure> {
    let key = key.map(|file| parse_file(file, PublicKey::from_pem)).transpose()?;
    let verified = folder.verify()?;
    key.iter().try_for_each(|key| key.verify(folder, &verified.receipt))?;
    let absent: String = verified
        .absent
        .iter()
        .map(|name| format!("absent, since its archive was never delivered: {}\n", terminal_text(name)))
        .collect();
    let proof = match key {
        Some(_) => "The signature is this key's.",
        None => "Without --key this shows consistency only: whoever can write all the files can forge them.",
    };
    let receipt = &verified.receipt;
    Ok(format!(
        "{absent}{} verifies, with receipt digest {}.\n{proof}\n",
        terminal_text(&receipt.run_id),
        receipt.digest()
    ))
}

async fn upload(folder: &Folder, spec: Option<&Path>) -> Result<String, Failure> {
    let spec = spec.map(Spec::from_file).transpose()?;
    let connector = spec
        .as_ref()
        .map(|spec| spec.network.connector())
        .transpose()
        .map_err(Failure::bad)?
        .unwrap_or_default();
    let destination = spec.map_or_else(|| meant_for(folder), |spec| Ok(spec.evidence))?;
    destination.check().map_err(Failure::bad)?;
    // A killed run has no receipt yet, and is uploaded as abandoned.
    if !folder.file(Folder::RECEIPT).exists() {
        let trace = jern_evidence::Trace::resume(folder)?;
        trace.record(&jern_evidence::Event::Evidence { files: folder.hashes()? });
        folder.write(Folder::RECEIPT, Receipt::derive(folder)?.to_json())?;
    }
    let (receipt, redactor) = (folder.verify()?.receipt, Redactor::default());
    if !is_run_id(&receipt.run_id) {
        return Err(Failure::bad("the trace has no valid run_id"));
    }
    let uploaded = destination
        .upload(folder, &receipt, &connector, &redactor)
        .await
        .map_err(|why| Failure::broken(redactor.text(&why)))?;
    uploaded
        .browser_error
        .iter()
        .for_each(|why| console::complain(&format!("the pictures were not delivered: {why}")));
    Ok(format!("Uploaded {}.\n", receipt.run_id))
}

/// It names credentials to read and commands to run, so it counts only in a file that nobody else could have written.
fn meant_for(folder: &Folder) -> Result<Destination, Failure> {
    let is_ours = folder
        .file(Folder::DELIVERY)
        .symlink_metadata()
        .is_ok_and(|file| file.mode() & 0o077 == 0 && file.uid() == rustix::process::geteuid().as_raw());
    let delivery = folder
        .read(Folder::DELIVERY, 1 << 20)
        .ok()
        .filter(|_| is_ours)
        .and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    let destination =
        delivery.and_then(|delivery| jern_policy::json::from_value(&delivery["evidence"]["to"]).ok());
    destination.ok_or_else(|| {
        Failure::bad("no private delivery.json says where this evidence was to go; give --spec")
    })
}

async fn list(store: &Store, identity: Option<&Path>, as_json: bool) -> Result<String, Failure> {
    let identities = identity.map(|file| parse_file(file, Identities::parse)).transpose()?;
    let (mut runs, mut text) = (Vec::new(), String::new());
    for (run_id, objects) in store::runs(store).await.map_err(Failure::broken)? {
        let mut outcome = None;
        if let Some(identities) = &identities {
            let receipt = store::open(store, &run_id, Parcel::Receipt, identities).await.ok().flatten();
            let receipt = receipt
                .and_then(|plain| serde_json::from_reader::<_, Receipt>(std::io::BufReader::new(plain)).ok());
            outcome = Some(receipt.map_or("unreadable", |receipt| receipt.outcome.as_str()));
        }
        let (uploaded, bytes) = (
            jiff::Timestamp::from_second(written(&objects)).unwrap_or_default(),
            objects.iter().map(|object| object.bytes).sum::<u64>(),
        );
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

async fn fetch(store: &Store, run_id: &str, identity: &Path, out: &Path) -> Result<String, Failure> {
    let identities = parse_file(identity, Identities::parse)?;
    if !is_run_id(run_id) {
        return Err(Failure::bad(format!("{run_id:?} is not a run's id; `evidence list` shows them")));
    }
    let folder = Folder::at(out).check_vacant().and_then(|()| Folder::make(out)).map_err(Failure::bad)?;
    store::fetch(store, run_id, &identities, &folder)
        .await
        .map_err(Failure::broken)
        .inspect_err(|_| folder.release())?;
    let receipt = folder.verify()?.receipt;
    if receipt.run_id != run_id {
        return Err(Failure::broken(format!(
            "what is stored as {run_id} is the evidence of {}",
            receipt.run_id
        )));
    }
    folder.write(Folder::RECEIPT_MARKDOWN, receipt.to_markdown())?;
    folder.write_report(&receipt)?;
    Ok(format!("Fetched into {}.\n{}", folder.path().display(), verify(&folder, None)?))
}

async fn purge(store: &Store, days: u32, is_dry_run: bool) -> Result<String, Failure> {
    let mut runs = store::runs(store).await.map_err(Failure::broken)?;
    runs.retain(|_, objects| {
        written(objects) <= jiff::Timestamp::now().as_second() - i64::from(days) * 86_400
    });
    for run_id in runs.keys().filter(|_| !is_dry_run) {
        audit::record(store, Action::Purge, run_id, None).await.map_err(Failure::broken)?;
        store::remove(store, run_id).await.map_err(Failure::broken)?;
    }
    let names: String = runs.keys().map(|run_id| format!("{run_id}\n")).collect();
    Ok(format!(
        "{names}{} {}.\n",
        if is_dry_run { "Would remove" } else { "Removed" },
        plural(runs.len() as u64, "run")
    ))
}

fn written(objects: &[Stored]) -> i64 {
    objects.iter().map(|object| object.modified_unix_s).max().unwrap_or(0)
}

fn folder(dir: &Path) -> Result<Folder, Failure> {
    dir.is_dir()
        .then(|| Folder::at(dir))
        .ok_or_else(|| Failure::bad(format!("{} is not a folder", dir.display())))
}

fn open(url: &str) -> Result<Store, Failure> {
    let location = Location::parse(url).map_err(Failure::bad)?;
    location.folder().map(folder).transpose()?;
    location.open().map_err(Failure::broken)
}

fn parse_file<T>(file: &Path, parse: impl Fn(&str) -> Result<T, &'static str>) -> Result<T, Failure> {
    parse(&String::from_utf8_lossy(&read_bounded(file)?))
        .map_err(|fault| Failure::bad(format!("{}: {fault}", file.display())))
}
