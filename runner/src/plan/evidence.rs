//! Where the evidence goes, beside its folder.

use jern_evidence::Recipients;
use jern_store::{Aws, Location};

use crate::fault::{Fault, require};
use crate::kms::Kms;
use crate::spec::{Credential, Destination, ServiceUrl};

pub(crate) struct Upload {
    pub(crate) to: Receiver,
    /// For `delivery.json`, from which a failed upload is repeated.
    pub(crate) as_written: Destination,
}

pub(crate) enum Receiver {
    Plane { url: ServiceUrl, token: Option<Credential> },
    Store { location: Location, readers: Readers },
}

/// Who can decrypt what is stored.
pub(crate) enum Readers {
    Recipients(Recipients),
    /// Whoever may use the service's key, and the holders of these age keys, if any.
    Service(Kms, Vec<String>),
}

impl Readers {
    fn new(evidence: &Destination) -> Result<Self, Fault> {
        let keys = &evidence.recipients;
        let recipients =
            Recipients::parse(keys).map_err(|fault| Fault::bad(fault).about("evidence.recipients"));
        let Some(kms) = &evidence.kms else { return Ok(Self::Recipients(recipients?)) };
        if !keys.is_empty() {
            recipients?;
        }
        let service =
            Kms::new(&kms.url, kms.token.as_ref()).map_err(|fault| fault.about("evidence.kms.url"))?;
        Ok(Self::Service(service, keys.clone()))
    }
}

impl Upload {
    pub(crate) fn new(evidence: &Destination) -> Result<Option<Self>, Fault> {
        let Destination { url, token, recipients, kms, .. } = evidence;
        let Some(url) = url else {
            require(
                token.is_none() && recipients.is_empty() && kms.is_none(),
                "evidence.url: it is missing",
            )?;
            return Ok(None);
        };
        let to = if url.starts_with("http") {
            require(
                recipients.is_empty(),
                "evidence.recipients: only a store is encrypted, and the control plane would get the evidence plain",
            )?;
            require(
                kms.is_none(),
                "evidence.kms: only a store is encrypted, and the control plane would get the evidence plain",
            )?;
            Receiver::Plane { url: ServiceUrl::parse("evidence.url", url)?, token: token.clone() }
        } else {
            let location = Location::parse(url).map_err(|fault| Fault::bad(fault).about("evidence.url"))?;
            let readers = Readers::new(evidence)?;
            if location.folder().is_none() {
                Aws::from_env().map_err(|fault| Fault::bad(fault).about("evidence.url"))?;
            }
            Receiver::Store { location, readers }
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
