//! Where the evidence goes, beside its folder.

use jern_evidence::Recipients;
use jern_store::Location;

use crate::fault::{Fault, require};
use crate::spec::{Credential, Destination, ServiceUrl};

pub(crate) struct Upload {
    pub(crate) to: Receiver,
    /// For `delivery.json`, from which a failed upload is repeated.
    pub(crate) as_written: Destination,
}

pub(crate) enum Receiver {
    Plane { url: ServiceUrl, token: Option<Credential> },
    Store { location: Location, recipients: Recipients },
}

impl Upload {
    pub(crate) fn new(evidence: &Destination) -> Result<Option<Self>, Fault> {
        let Destination { url, token, recipients, .. } = evidence;
        let Some(url) = url else {
            require(token.is_none() && recipients.is_empty(), "evidence.url: it is missing")?;
            return Ok(None);
        };
        let to = if url.starts_with("http") {
            require(
                recipients.is_empty(),
                "evidence.recipients: only a store is encrypted, and the control plane would get the evidence plain",
            )?;
            Receiver::Plane { url: ServiceUrl::parse("evidence.url", url)?, token: token.clone() }
        } else {
            Receiver::Store {
                location: Location::parse(url).map_err(|fault| Fault::bad(fault).about("evidence.url"))?,
                recipients: Recipients::parse(recipients)
                    .map_err(|fault| Fault::bad(fault).about("evidence.recipients"))?,
            }
        };
        Ok(Some(Self { to, as_written: evidence.clone() }))
    }

    pub(super) fn store(&self) -> Option<&Location> {
        match &self.to {
            Receiver::Store { location, .. } => Some(location),
            Receiver::Plane { .. } => None,
        }
    }
}
