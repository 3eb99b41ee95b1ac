//! Sending an attempt's evidence off the machine, which is about to be destroyed.

pub(crate) mod audit;
pub(crate) mod data_keys;
mod parcels;
mod plane;
pub(crate) mod store;

use jern_evidence::{Folder, Receipt};
use jern_proxy::Connector;

use self::parcels::Uploaded;
use crate::fault::Fault;
use crate::plan::Receiver;

/// This is safe to repeat.
pub(crate) async fn upload(
    to: &Receiver,
    folder: &Folder,
    receipt: &Receipt,
    connector: &Connector,
) -> Result<Uploaded, Fault> {
    match to {
        Receiver::Plane { url, token } => {
            plane::Plane { url, token: token.as_ref(), connector, run_id: &receipt.run_id }
                .upload(folder, receipt)
                .await
        }
        Receiver::Store { location, readers } => {
            store::upload(location, readers, folder, receipt, connector).await
        }
    }
}
