//! The operator's signals. The first ends the work; a second abandons its delivery.

use std::sync::OnceLock;

use jern_worktree::Cancel;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Duration, Instant};

use crate::fault::Fault;

/// What this process has received, from when it handles signals.
static RECEIVED: OnceLock<watch::Sender<Received>> = OnceLock::new();

/// Whether a signal no longer ends the process by itself.
pub(crate) fn are_handled() -> bool {
    RECEIVED.get().is_some()
}

pub(crate) fn has_any_come() -> bool {
    RECEIVED.get().is_some_and(|received| received.borrow().first.is_some())
}

#[derive(Clone, Copy, Default)]
struct Received {
    /// The first signal's name, and when it came.
    first: Option<(&'static str, Instant)>,
    has_second: bool,
}

#[derive(Clone)]
pub(crate) struct Signals {
    received: watch::Sender<Received>,
    grace: Duration,
    /// For blocking work that the first signal should cut short.
    pub(crate) cancel: Cancel,
}

impl Signals {
    /// After the first signal, delivery has `grace`.
    pub(crate) fn listen(grace: Duration) -> std::io::Result<Self> {
        let signals = Self { received: watch::Sender::default(), grace, cancel: Cancel::default() };
        RECEIVED.get_or_init(|| signals.received.clone());
        let mut kinds = vec![(SignalKind::terminate(), "SIGTERM"), (SignalKind::interrupt(), "SIGINT")];
        // Under `nohup`, a closed terminal is not meant to stop anything.
        if !is_ignored(SignalKind::hangup()) {
            kinds.push((SignalKind::hangup(), "SIGHUP"));
        }
        for (kind, name) in kinds {
            let mut stream = signal(kind)?;
            let signals = signals.clone();
            tokio::spawn(async move {
                while stream.recv().await.is_some() {
                    signals.received.send_modify(|received| {
                        received.has_second = received.first.is_some();
                        received.first.get_or_insert((name, Instant::now()));
                    });
                    signals.cancel.cancel();
                }
            });
        }
        // Handled, this makes a write past a file size limit fail, rather than end the runner.
        let _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
        Ok(signals)
    }

    /// The first signal's name, if one has come.
    pub(crate) fn received(&self) -> Option<&'static str> {
        self.received.borrow().first.map(|(name, _)| name)
    }

    /// Waits for the first signal.
    pub(crate) async fn first(&self) -> &'static str {
        let _ = self.received.subscribe().wait_for(|received| received.first.is_some()).await;
        self.received().unwrap_or_default()
    }

    /// Does `work`, unless a second signal comes, or the grace after the first runs out.
    pub(crate) async fn within_grace<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        self.within_share_of_grace(1.0, work).await
    }

    /// The same, but `work` gets only `share` of the grace that is left, so that it cannot starve the steps after it.
    pub(crate) async fn within_share_of_grace<T>(
        &self,
        share: f64,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        tokio::select! {
            biased;
            why = self.out_of_patience(share) => Err(Fault::broken(why)),
            result = work => result,
        }
    }

    async fn out_of_patience(&self, share: f64) -> &'static str {
        self.first().await;
        let since = self.received.borrow().first.map_or_else(Instant::now, |(_, at)| at);
        let left = self.grace.saturating_sub(since.elapsed());
        let time = Duration::try_from_secs_f64(left.as_secs_f64() * share).unwrap_or(left);
        let mut received = self.received.subscribe();
        let second = received.wait_for(|received| received.has_second);
        match tokio::time::timeout(time, second).await {
            Ok(_) => "a second signal abandoned it",
            Err(_) if share < 1.0 => "its share of limits.grace_s ran out",
            Err(_) => "limits.grace_s ran out",
        }
    }
}

fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}
