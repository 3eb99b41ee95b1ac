//! An evidence store: one folder a run, written once. All in it is encrypted but a small claim.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jern_evidence::{Folder, Identities, Parcel, Receipt, Recipients};
use jern_proxy::Connector;
use jern_store::{Location, Store, Stored};
use serde_json::{Value, json};

use super::audit::{self, Action};
use super::data_keys;
use super::parcels::{Miss, Uploaded, parcels_of, persist, send_parcels};
use crate::confine::Scratch;
use crate::fault::Fault;
use crate::plan::Readers;
use crate::spec::is_run_id;

/// Whoever writes this first owns the run's folder. It names the receipt, so that a repeat is known as one.
const CLAIM: &str = "claim.json";
const VERSION: u32 = 1;
/// For a store whose listing lags behind a removal.
const REMOVAL_PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(4);

impl From<jern_store::Error> for Miss {
    fn from(error: jern_store::Error) -> Self {
        match &error {
            jern_store::Error::Io(cause) if cause.kind() == std::io::ErrorKind::ResourceBusy => {
                Self::Passing(error.to_string())
            }
            // The store's client has done its own retrying.
            _ => Self::lasting(error),
        }
    }
}

fn object(run_id: &str, parcel: Parcel) -> String {
    format!("{run_id}/{}.age", parcel.name())
}

pub(super) async fn upload(
    location: &Location,
    readers: &Readers,
    folder: &Folder,
    receipt: &Receipt,
    connector: &Connector,
) -> Result<Uploaded, Fault> {
    let store = location.open()?;
    let run_id = &receipt.run_id;
    let stored = persist(0, async || Ok(store.list(run_id).await?)).await?;
    let is_stored = |parcel| stored.iter().any(|stored| stored.name == object(run_id, parcel));
    let send = async |parcel, file: File| {
        if is_stored(parcel) { Ok(()) } else { Ok(store.put(&object(run_id, parcel), file).await?) }
    };
    let uploaded = match readers {
        _ if parcels_of(folder).all(is_stored) => {
            claim(&store, receipt).await?;
            Uploaded::default()
        }
        Readers::Recipients(recipients) => {
            claim(&store, receipt).await?;
            send_parcels(folder, Some(recipients), send).await.judge()?
        }
        Readers::Service(kms, others) => {
            // First, so that the store gets nothing while the service is out of reach.
            let (key, wrapped) = kms.new_data_key(run_id, connector).await?;
            let recipients = Recipients::with_data_key(&key, others).map_err(Fault::broken)?;
            claim(&store, receipt).await?;
            persist(0, async || Ok(data_keys::save(&store, run_id, &wrapped).await?)).await?;
            send_parcels(folder, Some(&recipients), send).await.judge()?
        }
    };
    persist(0, async || {
        audit::record(&store, Action::Upload, run_id, Some(receipt)).await.map_err(Miss::lasting)
    })
    .await?;
    Ok(uploaded)
}

/// Fails if the run's folder is another attempt's.
async fn claim(store: &Store, receipt: &Receipt) -> Result<(), Fault> {
    let run_id = &receipt.run_id;
    let name = format!("{run_id}/{CLAIM}");
    let claim = json!({"schema_version": VERSION, "receipt_digest": receipt.digest()}).to_string();
    persist(0, async || {
        if store.create(&name, claim.clone().into()).await? || store.read(&name).await? == claim.as_bytes() {
            return Ok(());
        }
        Err(Miss::Lasting(format!(
            "the store already holds another attempt as {run_id}, and a run is written once"
        )))
    })
    .await
}

/// Each run's objects, by its id.
pub(crate) fn by_run(objects: Vec<Stored>) -> BTreeMap<String, Vec<Stored>> {
    let mut runs: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for stored in objects {
        if let Some((run_id, _)) = stored.name.split_once('/').filter(|(run_id, _)| is_run_id(run_id)) {
            runs.entry(run_id.to_owned()).or_default().push(stored);
        }
    }
    runs
}

/// Removes a run with its old versions. The audit log has it as purged only once nothing of it is left.
///
/// The inner error says what remains. The outer is the log's, without which no other run may be removed.
pub(crate) async fn purge(store: &Store, run_id: &str) -> Result<Result<(), Fault>, Fault> {
    audit::record(store, Action::RemovalStarted, run_id, None).await?;
    let removed = remove(store, run_id).await;
    match &removed {
        Ok(()) => audit::record(store, Action::Purge, run_id, None).await?,
        Err(why) => {
            audit::record(store, Action::RemovalFailed { why: &why.to_string() }, run_id, None).await?
        }
    }
    Ok(removed)
}

/// Goes on until the store itself lists nothing of the run.
async fn remove(store: &Store, run_id: &str) -> Result<(), Fault> {
    let remove_all = || async {
        for object in store.list(run_id).await? {
            store.remove(&object.name).await?;
        }
        if store.list(run_id).await?.is_empty() {
            return Ok(store.remove_versions(run_id).await?);
        }
        Err(Miss::Passing(format!("the store still lists {run_id} after its removal")))
    };
    remove_all
        .retry(REMOVAL_PAUSES)
        .when(|miss| matches!(miss, Miss::Passing(_)))
        .await
        .map_err(Fault::broken)
}

/// One parcel, decrypted as it is read, if the store has it.
pub(crate) async fn open(
    store: &Store,
    run_id: &str,
    parcel: Parcel,
    identities: &Identities,
) -> Result<Option<impl std::io::Read + use<>>, Fault> {
    let spool = tempfile::tempfile_in(Scratch::base())?;
    let encrypted = store.get(&object(run_id, parcel), spool).await?;
    encrypted
        .map(|encrypted| identities.decrypt(encrypted))
        .transpose()
        .map_err(|why| Fault::broken(format!("{} cannot be decrypted: {why}", object(run_id, parcel))))
}

pub(crate) async fn fetch(
    store: &Store,
    run_id: &str,
    identities: &Identities,
    into: &Folder,
) -> Result<(), Fault> {
    let claim = store
        .read(&format!("{run_id}/{CLAIM}"))
        .await
        .map_err(|why| Fault::broken(format!("the store has no run {run_id}: {why}")))?;
    let claim: Value = serde_json::from_slice(&claim).unwrap_or_default();
    if claim["schema_version"] != VERSION {
        return Err(Fault::broken(format!(
            "{run_id} is stored in format {}, and this runner reads {VERSION}",
            claim["schema_version"]
        )));
    }
    for parcel in Parcel::ALL {
        match open(store, run_id, parcel, identities).await? {
            Some(plain) => parcel
                .unpack(plain, into)
                .map_err(|why| Fault::broken(format!("{}: {why}", parcel.name())))?,
            None if parcel == Parcel::Browser => into.write(Folder::NO_BROWSER_ARCHIVE, "")?,
            None if parcel.is_optional() => {}
            None => return Err(Fault::broken(format!("{} was never delivered", object(run_id, parcel)))),
        }
        // As soon as the key has proved right. A fetch that cannot be logged does not go on.
        if parcel == Parcel::ALL[0] {
            audit::record(store, Action::Fetch, run_id, None).await?;
        }
    }
    Ok(())
}
