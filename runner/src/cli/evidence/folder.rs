//! The `evidence` commands that work on one attempt's folder.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jern_evidence::{Event, Folder, PublicKey, Receipt, Trace, terminal_text};
use serde_json::Value;

use super::gate::Gate;
use crate::fault::{Fault, require, require_folder};
use crate::plan::{Upload, connector};
use crate::record::console;
use crate::spec::{Destination, Spec, is_run_id};
use crate::support::read_bounded;

#[derive(clap::Args)]
pub(in crate::cli) struct Dir {
    /// An attempt's evidence folder
    dir: PathBuf,
}

impl Dir {
    pub(super) fn open(&self) -> Result<Folder, Fault> {
        require_folder(&self.dir)?;
        Ok(Folder::at(&self.dir))
    }
}

pub(super) fn verify(folder: &Folder, key: Option<&Path>, gate: &Gate) -> Result<String, Fault> {
    let key = key.map(|file| read_key(file, PublicKey::from_pem)).transpose()?;
    let verified = folder.verify()?;
    if let Some(key) = &key {
        key.verify(folder, &verified.receipt)?;
    }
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
    let held = gate.check(folder, receipt)?;
    Ok(format!(
        "{absent}{} verifies, with receipt digest {}.\n{held}{proof}\n",
        terminal_text(&receipt.run_id),
        receipt.digest()
    ))
}

pub(super) async fn upload(folder: &Folder, spec_file: Option<&Path>) -> Result<String, Fault> {
    let spec = Spec::load(spec_file)?;
    let connector = connector(&spec.network)?;
    let destination = if spec_file.is_some() { spec.evidence } else { meant_for(folder)? };
    let plan = Upload::new(&destination)?.ok_or_else(|| Fault::bad("evidence.url: it is missing"))?;
    // A killed run has no receipt yet, and is uploaded as abandoned.
    if !folder.file(Folder::RECEIPT).exists() {
        let trace = Trace::resume(folder)?;
        trace.record(&Event::Evidence { files: folder.hashes()? });
        folder.write(Folder::RECEIPT, Receipt::derive(folder)?.to_json())?;
    }
    let receipt = folder.verify()?.receipt;
    require(is_run_id(&receipt.run_id), "the trace has no valid run_id")?;
    let uploaded =
        crate::upload::upload(&plan.to, folder, &receipt, &connector).await.map_err(Fault::broken)?;
    for warning in uploaded.warnings() {
        console::complain(&warning);
    }
    Ok(format!("Uploaded {}.\n", receipt.run_id))
}

/// It names credentials to read and commands to run, so it counts only in a file that nobody else could have written.
fn meant_for(folder: &Folder) -> Result<Destination, Fault> {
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
    destination
        .ok_or_else(|| Fault::bad("no private delivery.json says where this evidence was to go; give --spec"))
}

pub(super) fn read_key<T>(file: &Path, parse: impl Fn(&str) -> Result<T, &'static str>) -> Result<T, Fault> {
    parse(&String::from_utf8_lossy(&read_bounded(file)?))
        .map_err(|fault| Fault::bad(fault).about(file.display()))
}
