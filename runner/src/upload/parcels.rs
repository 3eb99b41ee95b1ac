//! Packing the evidence's parcels, and trying each until it arrives.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jern_evidence::{Folder, Parcel, Recipients};

use crate::fault::Fault;

/// Five tries in all. What keeps being refused is given up within seconds.
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(4);
/// A try may take this long, and a second more for each `SLOWEST_RATE` bytes.
const TRY_TIME: Duration = Duration::from_secs(10);
const SLOWEST_RATE: u64 = 256 << 10;
const MAX_STALLS: usize = 2;

/// How an upload went that delivered all that matters.
#[derive(Debug, Default)]
pub(crate) struct Uploaded {
    /// Why the browser's archive did not arrive, if it did not.
    pub(crate) browser_error: Option<String>,
}

/// Why one try failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum Miss {
    #[error("{0}")]
    Passing(String),
    #[error("{0}")]
    Lasting(String),
    #[error("there was no answer within {} s", .0.as_secs())]
    Stalled(Duration),
}

impl Miss {
    pub(super) fn passing(why: impl ToString) -> Self {
        Self::Passing(why.to_string())
    }

    pub(super) fn lasting(why: impl ToString) -> Self {
        Self::Lasting(why.to_string())
    }
}

/// Packs and sends each parcel that has anything in it. Only the browser's may fail without failing all.
pub(super) async fn send_parcels(
    folder: &Folder,
    recipients: Option<&Recipients>,
    send: impl AsyncFn(Parcel, File) -> Result<(), Miss>,
) -> Result<Uploaded, Fault> {
    let mut uploaded = Uploaded::default();
    for parcel in Parcel::ALL {
        if parcel.is_optional() && parcel.contents(folder).is_empty() {
            continue;
        }
        let sent = async {
            let file = tokio::task::block_in_place(|| pack(parcel, folder, recipients))?;
            // Opened anew for each try, so that one which was given up cannot move the next one's place in it.
            let reopen = || File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).map_err(Miss::lasting);
            persist(file.metadata()?.len(), async || send(parcel, reopen()?).await).await
        };
        match sent.await.map_err(|fault| fault.about(parcel.name())) {
            Err(fault) if parcel == Parcel::Browser => uploaded.browser_error = Some(fault.to_string()),
            sent => sent?,
        }
    }
    Ok(uploaded)
}

fn pack(parcel: Parcel, folder: &Folder, recipients: Option<&Recipients>) -> std::io::Result<File> {
    let file = tempfile::tempfile_in(folder.path())?;
    match recipients {
        Some(recipients) => recipients.encrypt(&file, |encrypted| parcel.pack(folder, encrypted))?,
        None => parcel.pack(folder, &file)?,
    }
    Ok(file)
}

/// Tries to send `bytes` until it works, is refused for good, or has been tried enough.
pub(super) async fn persist<T>(bytes: u64, attempt: impl AsyncFn() -> Result<T, Miss>) -> Result<T, Fault> {
    let limit = TRY_TIME + Duration::from_secs(bytes / SLOWEST_RATE);
    let in_time =
        || async { tokio::time::timeout(limit, attempt()).await.unwrap_or(Err(Miss::Stalled(limit))) };
    let mut stalls = 0;
    let is_worth_another = |miss: &Miss| {
        tracing::debug!(%miss, "an upload missed");
        stalls += usize::from(matches!(miss, Miss::Stalled(_)));
        stalls <= MAX_STALLS && !matches!(miss, Miss::Lasting(_))
    };
    in_time.retry(PAUSES).when(is_worth_another).await.map_err(Fault::broken)
}
