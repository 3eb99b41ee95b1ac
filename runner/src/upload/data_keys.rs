//! A run's wrapped data keys, which lie in its folder of the store.
//!
//! A run has one, and one more for each upload that had to finish an earlier one. So a machine that uploads never
//! needs the right to unwrap, and never encrypts to a key that it took from the store.

use jern_evidence::{Identities, sha256};
use jern_proxy::Connector;
use jern_store::Store;

use super::audit::{self, Action};
use crate::fault::Fault;
use crate::kms::{Kms, Wrapped};
use crate::spec::Credential;

const PREFIX: &str = "data-key-";
const MAX_KEYS: usize = 100;

pub(super) async fn save(store: &Store, run_id: &str, wrapped: &Wrapped) -> Result<(), jern_store::Error> {
    let name = format!("{run_id}/{PREFIX}{:.16}.json", sha256(&wrapped.ciphertext));
    store.create(&name, serde_json::json!(wrapped).to_string().into()).await.map(drop)
}

/// Has the service unwrap the run's keys. None is used unless the audit log has it.
pub(crate) async fn unwrap_all(
    store: &Store,
    run_id: &str,
    token: Option<&Credential>,
    connector: &Connector,
) -> Result<Identities, Fault> {
    let mut files = store.list(run_id).await?;
    if files.is_empty() {
        return Err(Fault::broken(format!("the store has no run {run_id}")));
    }
    files.retain(|file| file.name.starts_with(&format!("{run_id}/{PREFIX}")));
    if files.is_empty() {
        return Err(Fault::bad(format!("{run_id} is encrypted to recipients alone; give --identity")));
    }
    let mut keys = Vec::new();
    for file in files.iter().take(MAX_KEYS) {
        let about = |fault: Fault| fault.about(format!("{} cannot be unwrapped", file.name));
        let wrapped: Wrapped =
            serde_json::from_slice(&store.read(&file.name).await?).map_err(Fault::broken).map_err(about)?;
        let kms = Kms::new(&wrapped.kms, token).map_err(about)?;
        keys.push(kms.unwrap_key(&wrapped.ciphertext, run_id, connector).await.map_err(about)?);
        audit::record(store, Action::Unwrap { kms: &wrapped.kms }, run_id, None).await?;
    }
    Ok(keys.into_iter().collect())
}
