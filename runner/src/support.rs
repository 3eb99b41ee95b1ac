//! Small things that every layer needs.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::fault::Fault;

/// 32 hex digits that nobody can guess.
pub(crate) fn random_hex() -> Result<String, Fault> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Fault::Broken(format!("cannot get random bytes: {cause}")))?;
    Ok(hex::encode(bytes))
}

/// Runs blocking work on a thread of its own.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// Locks `mutex`, even after another thread's panic: none of ours leaves its data half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first `limit` bytes of a file.
pub(crate) fn read_at_most(file: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads a spec, a policy or a key, and just enough more to tell that it is too large.
pub(crate) fn read_bounded(file: &Path) -> Result<Vec<u8>, Fault> {
    read_at_most(file, jern_policy::json::MAX_BYTES as u64 + 1)
        .map_err(|cause| Fault::bad(format!("cannot read {}: {cause}", file.display())))
}
