//! Sending an attempt's evidence off the machine, which is about to be destroyed.

pub(crate) mod audit;
mod plane;
pub(crate) mod store;

use std::fs::File;
use std::time::Duration;

use jern_evidence::{Folder, Parcel, Receipt, Recipients, Redactor};
use jern_proxy::Connector;
use jern_store::Location;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::{Credential, check_service_url};

/// The pauses between tries. What keeps being refused is given up within seconds.
const PAUSES_MS: [u64; 4] = [200, 400, 800, 1600];
/// A try may take this long, and a second more for each `SLOWEST_RATE` bytes.
const TRY_TIME: Duration = Duration::from_secs(10);
const SLOWEST_RATE: u64 = 256 << 10;
const MAX_STALLS: usize = 2;

/// The spec's `evidence`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Destination {
    /// `file:///...` or `s3://...` for a store; `https://...` for Jern's control plane.
    pub(crate) url: Option<String>,
    /// The run's token, for the control plane.
    pub(crate) token: Option<Credential>,
    /// The age public keys that a store's evidence is encrypted to.
    pub(crate) recipients: Vec<String>,
    /// An Ed25519 private key in PEM.
    pub(crate) signing_key: Option<Credential>,
}

enum Kind<'a> {
    Plane(&'a str),
    Store(Location, Recipients),
}

/// How an upload went that delivered all that matters.
#[derive(Debug, Default)]
pub(crate) struct Uploaded {
    /// Why the browser's archive did not arrive, if it did not.
    pub(crate) browser_error: Option<String>,
}

/// Why one try failed.
enum Miss {
    Passing(String),
    Lasting(String),
}

impl Destination {
    pub(crate) fn check(&self) -> Result<(), String> {
        self.kind().map(drop)
    }

    fn kind(&self) -> Result<Option<Kind<'_>>, String> {
        match self.url.as_deref() {
            None if self.token.is_some() || !self.recipients.is_empty() => Err("evidence.url: it is missing".to_owned()),
            None => Ok(None),
            Some(url) if url.starts_with("http") && !self.recipients.is_empty() => {
                Err("evidence.recipients: only a store is encrypted, and the control plane would get the evidence plain".to_owned())
            }
            Some(url) if url.starts_with("http") => check_service_url("evidence.url", url).map(|()| Some(Kind::Plane(url))),
            Some(url) => {
                let location = Location::parse(url).map_err(|fault| format!("evidence.url: {fault}"))?;
                Ok(Some(Kind::Store(location, Recipients::parse(&self.recipients).map_err(|fault| format!("evidence.recipients: {fault}"))?)))
            }
        }
    }

    /// This is safe to repeat.
    pub(crate) async fn upload(
        &self,
        folder: &Folder,
        receipt: &Receipt,
        connector: &Connector,
        redactor: &Redactor,
    ) -> Result<Uploaded, String> {
        match self.kind()?.ok_or("there is nowhere to upload to; give --spec with an `evidence`")? {
            Kind::Plane(url) => {
                plane::Plane { url, token: self.token.as_ref(), connector, redactor }
                    .upload(folder, receipt)
                    .await
            }
            Kind::Store(location, recipients) => store::upload(&location, &recipients, folder, receipt).await,
        }
    }
}

/// Packs and sends each parcel that has anything in it. Only the browser's may fail without failing all.
async fn send_parcels(
    folder: &Folder,
    recipients: Option<&Recipients>,
    send: impl AsyncFn(Parcel, File) -> Result<(), Miss>,
) -> Result<Uploaded, String> {
    let mut uploaded = Uploaded::default();
    for parcel in
        Parcel::ALL.into_iter().filter(|parcel| !parcel.is_optional() || !parcel.contents(folder).is_empty())
    {
        let sent = async {
            let pack = |file: File| {
                recipients.map_or_else(
                    || parcel.pack(folder, &file),
                    |recipients| recipients.encrypt(&file, |encrypted| parcel.pack(folder, encrypted)),
                )?;
                Ok((file.metadata()?.len(), file))
            };
            let packed = tokio::task::block_in_place(|| tempfile::tempfile_in(folder.path()).and_then(pack));
            let (bytes, file) = packed.map_err(|cause| cause.to_string())?;
            // Opened anew for each try, so that one which was given up cannot move the next one's place in it.
            let reopen = || {
                File::open(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file)))
                    .map_err(|cause| Miss::Lasting(cause.to_string()))
            };
            persist(bytes, async || send(parcel, reopen()?).await).await
        };
        match sent.await.map_err(|why| format!("{}: {why}", parcel.name())) {
            Err(why) if parcel == Parcel::Browser => uploaded.browser_error = Some(why),
            sent => sent?,
        }
    }
    Ok(uploaded)
}

/// Tries to send `bytes` until it works, is refused for good, or has been tried enough.
async fn persist<T>(bytes: u64, attempt: impl AsyncFn() -> Result<T, Miss>) -> Result<T, String> {
    let (limit, mut pauses, mut stalls) =
        (TRY_TIME + Duration::from_secs(bytes / SLOWEST_RATE), PAUSES_MS.into_iter(), 0);
    loop {
        let why = match tokio::time::timeout(limit, attempt()).await {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(Miss::Lasting(why))) => return Err(why),
            Ok(Err(Miss::Passing(why))) => why,
            Err(_) => {
                stalls += 1;
                format!("there was no answer within {} s", limit.as_secs())
            }
        };
        let pause = pauses.next().filter(|_| stalls <= MAX_STALLS).ok_or(why)?;
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
}
