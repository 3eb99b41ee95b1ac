//! Packing the evidence's parcels, and trying each until it arrives.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use jern_evidence::{Folder, Parcel, Recipients};
use tokio::task::block_in_place;

use crate::confine::Scratch;
use crate::fault::Fault;

/// Five tries in all. What keeps being refused is given up within seconds.
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(4);
/// A try may take this long, and a second more for each `SLOWEST_RATE` bytes. One that is still sending goes on.
const TRY_TIME: Duration = Duration::from_secs(10);
const SLOWEST_RATE: u64 = 256 << 10;
const MAX_STALLS: usize = 2;

/// How an upload went that delivered all that matters.
#[derive(Debug, Default)]
pub(crate) struct Uploaded {
    /// Why the browser's archive did not arrive, if it did not.
    pub(crate) browser_error: Option<String>,
    /// The parcels that the receiver has no place for, each with its answer.
    pub(crate) not_taken: Vec<String>,
}

impl Uploaded {
    /// A sentence on each parcel that did not arrive.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let pictures = self.browser_error.iter().map(|why| format!("the pictures were not delivered: {why}"));
        pictures.chain(self.not_taken.iter().map(|why| format!("the receiver has no place for {why}")))
    }
}

/// Each parcel that did not arrive, with the reason.
pub(super) struct Missed(Vec<(Parcel, Miss)>);

impl Missed {
    /// Whether `parcel` is missing, and could still arrive if it were sent later.
    pub(super) fn awaits(&self, parcel: Parcel) -> bool {
        self.0.iter().any(|(missed, miss)| *missed == parcel && miss.may_pass())
    }

    /// Fails if any of them matters.
    pub(super) fn judge(self) -> Result<Uploaded, Fault> {
        let mut uploaded = Uploaded::default();
        let mut faults = Vec::new();
        for (parcel, miss) in self.0 {
            let why = format!("{}: {miss}", parcel.name());
            match (parcel, miss) {
                (Parcel::Browser, _) => uploaded.browser_error = Some(why),
                (Parcel::Receipt | Parcel::Changes, Miss::NoPlace(_)) => uploaded.not_taken.push(why),
                _ => faults.push(why),
            }
        }
        if faults.is_empty() { Ok(uploaded) } else { Err(Fault::Broken(faults.join("; "))) }
    }
}

/// Why one try failed.
#[derive(Debug, thiserror::Error)]
pub(super) enum Miss {
    #[error("{0}")]
    Passing(String),
    #[error("{0}")]
    Lasting(String),
    /// The receiver does not know this kind of parcel.
    #[error("{0}")]
    NoPlace(String),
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

    fn may_pass(&self) -> bool {
        matches!(self, Self::Passing(_) | Self::Stalled(_))
    }
}

/// Those that have anything in them, or that evidence must have.
pub(super) fn parcels_of(folder: &Folder) -> impl Iterator<Item = Parcel> {
    Parcel::ALL.into_iter().filter(|parcel| !parcel.is_optional() || !parcel.contents(folder).is_empty())
}

/// Packs and sends each parcel that has anything in it, whatever becomes of the others.
pub(super) async fn send_parcels(
    folder: &Folder,
    recipients: Option<&Recipients>,
    send: impl AsyncFn(Parcel, File) -> Result<(), Miss>,
) -> Missed {
    let mut missed = Vec::new();
    for parcel in parcels_of(folder) {
        let sent = async {
            let pack_in = |place: &Path| pack(parcel, folder, recipients, place);
            // The evidence may have left no room beside it.
            let packed = block_in_place(|| pack_in(folder.path()).or_else(|_| pack_in(&Scratch::base())));
            let file = packed.map_err(Miss::passing)?;
            // Opened anew for each try, so that one which was given up cannot move the next one's place in it.
            let reopen = || File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).map_err(Miss::lasting);
            let bytes = file.metadata().map_err(Miss::lasting)?.len();
            try_often(bytes, async || send(parcel, reopen()?).await).await
        };
        if let Err(miss) = sent.await {
            missed.push((parcel, miss));
        }
    }
    Missed(missed)
}

/// Packs a parcel into a file without a name, on the disk of `place`.
fn pack(
    parcel: Parcel,
    folder: &Folder,
    recipients: Option<&Recipients>,
    place: &Path,
) -> std::io::Result<File> {
    let file = tempfile::tempfile_in(place)?;
    match recipients {
        Some(recipients) => recipients.encrypt(&file, |encrypted| parcel.pack(folder, encrypted))?,
        None => parcel.pack(folder, &file)?,
    }
    Ok(file)
}

/// Tries to send `bytes` until it works, is refused for good, or has been tried enough.
pub(super) async fn persist<T>(bytes: u64, attempt: impl AsyncFn() -> Result<T, Miss>) -> Result<T, Fault> {
    try_often(bytes, attempt).await.map_err(Fault::broken)
}

async fn try_often<T>(bytes: u64, attempt: impl AsyncFn() -> Result<T, Miss>) -> Result<T, Miss> {
    let limit = TRY_TIME + Duration::from_secs(bytes / SLOWEST_RATE);
    let in_time =
        || async { jern_store::while_sending(limit, attempt()).await.unwrap_or(Err(Miss::Stalled(limit))) };
    let mut stalls = 0;
    let is_worth_another = |miss: &Miss| {
        tracing::debug!(%miss, "an upload missed");
        stalls += usize::from(matches!(miss, Miss::Stalled(_)));
        stalls <= MAX_STALLS && miss.may_pass()
    };
    in_time.retry(PAUSES).when(is_worth_another).await
}
