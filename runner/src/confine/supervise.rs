//! Watching over work in a sandbox, and sealing that sandbox however the work ends.

use std::time::Duration;

use super::confinement::Confinement;
use crate::fault::Fault;

/// A confinement, with all else that has to end when it does.
pub(crate) trait Confined {
    fn confinement(&self) -> &Confinement;

    /// Ends every process and connection, and returns what was wrong.
    async fn seal(&self) -> Vec<Fault>;
}

/// Why work was ended from outside.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Stop {
    #[error("{0}")]
    Signal(&'static str),
    /// What cannot be recorded must not happen.
    #[error("{0}")]
    TraceFailed(String),
    #[error("the disk was running out of space")]
    DiskFull,
    #[error("it timed out after {} s", .0.as_secs())]
    OutOfTime(Duration),
}

/// How supervised work ended. Its sandbox is sealed.
pub(crate) struct Supervised<T> {
    pub(crate) result: Result<T, Stop>,
    /// What the seal found wrong.
    pub(crate) faults: Vec<Fault>,
}

/// Does `work` until it ends, or a signal, the trace, the disk or the clock ends it. Then seals.
/// With no `limit`, each step of the work has to have one of its own.
pub(crate) async fn supervise<T>(
    confined: &impl Confined,
    limit: Option<Duration>,
    work: impl Future<Output = T>,
) -> Supervised<T> {
    let Confinement { sandbox, signals, recorder, .. } = confined.confinement();
    let clock = async {
        tokio::time::sleep(limit?).await;
        limit
    };
    let result = tokio::select! {
        biased;
        signal = signals.first() => Err(Stop::Signal(signal)),
        why = recorder.trace.failed() => Err(Stop::TraceFailed(why)),
        () = sandbox.disk_exhausted() => Err(Stop::DiskFull),
        done = work => Ok(done),
        Some(limit) = clock => Err(Stop::OutOfTime(limit)),
    };
    let faults = confined.seal().await;
    tracing::debug!(stop = ?result.as_ref().err(), ?faults, "a sandbox is sealed");
    Supervised { result, faults }
}

impl Confined for Confinement {
    fn confinement(&self) -> &Confinement {
        self
    }

    async fn seal(&self) -> Vec<Fault> {
        self.end().await.err().into_iter().chain(self.egress_fault()).collect()
    }
}
