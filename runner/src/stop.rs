//! The operator's signals. The first ends the work; a second abandons its delivery.

use jern_worktree::Cancel;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Duration, Instant};

#[derive(Clone)]
pub(crate) struct Signals {
    received: watch::Sender<Vec<(&'static str, Instant)>>,
    /// For blocking work that the first signal should cut short.
    pub(crate) cancel: Cancel,
}

impl Signals {
    pub(crate) fn listen() -> std::io::Result<Self> {
        let signals = Self { received: watch::Sender::default(), cancel: Cancel::default() };
        // Under `nohup`, a closed terminal is not meant to stop anything.
        let hang_up = (!is_ignored(SignalKind::hangup())).then_some((SignalKind::hangup(), "SIGHUP"));
        for (kind, name) in [(SignalKind::terminate(), "SIGTERM"), (SignalKind::interrupt(), "SIGINT")]
            .into_iter()
            .chain(hang_up)
        {
            let (mut stream, signals) = (signal(kind)?, signals.clone());
            tokio::spawn(async move {
                while stream.recv().await.is_some() {
                    signals.cancel.cancel();
                    signals.received.send_if_modified(|names| {
                        (names.len() < 2).then(|| names.push((name, Instant::now()))).is_some()
                    });
                }
            });
        }
        // Handled, this makes a write past a file size limit fail, rather than end the runner.
        let _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
        Ok(signals)
    }

    /// The first signal's name, if one has come.
    pub(crate) fn received(&self) -> Option<&'static str> {
        self.received.borrow().first().map(|(name, _)| *name)
    }

    /// Resolves, with the reason, at a second signal, or once `grace` has passed since the first.
    pub(crate) async fn out_of_patience(&self, grace: Duration) -> &'static str {
        self.first().await;
        let (mut received, first) = (
            self.received.subscribe(),
            self.received.borrow().first().map_or_else(Instant::now, |(_, at)| *at),
        );
        match tokio::time::timeout_at(first + grace, received.wait_for(|names| names.len() > 1))
            .await
            .map(drop)
        {
            Ok(()) => "a second signal abandoned it",
            Err(_) => "limits.grace_s ran out",
        }
    }

    pub(crate) async fn first(&self) -> &'static str {
        let _ = self.received.subscribe().wait_for(|names| !names.is_empty()).await;
        self.received().unwrap_or_default()
    }
}

fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}
