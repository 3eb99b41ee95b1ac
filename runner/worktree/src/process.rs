//! Waiting for a git process, and ending it so that it leaves no lock and no child behind.

use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open, test_kill_process_group};

use crate::Error;
use crate::error::Step;

const CANCEL_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// How long git and its children get to remove their locks before they are killed.
const CLEANUP_TIME: Duration = Duration::from_secs(1);
const CLEANUP_CHECK: Duration = Duration::from_millis(5);

/// Stops long work from another thread.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<State>);

#[derive(Debug, Default)]
struct State {
    is_cancelled: AtomicBool,
    /// Held for reading by each git command while it runs.
    running: RwLock<()>,
}

impl Cancel {
    /// Stops the work that was given this, or any clone of it.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Like [`Self::cancel`], and returns once its git commands have ended. That takes about a second at most.
    pub fn cancel_and_wait(&self) {
        self.cancel();
        drop(self.0.running.write());
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::Relaxed)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Leave to run one command. [`Self::cancel_and_wait`] waits until it is dropped.
    pub(crate) fn admit(&self) -> Result<RwLockReadGuard<'_, ()>, Error> {
        let running = self.0.running.read().unwrap_or_else(PoisonError::into_inner);
        self.check().map(|()| running)
    }
}

/// Waits for `child`, which leads a process group. Returns `None` if it had to be ended at `limit`.
pub(crate) fn finish(
    child: &mut Child,
    limit: Duration,
    cancel: &Cancel,
) -> Result<Option<ExitStatus>, Error> {
    let status = wait(child, limit, cancel);
    if !matches!(status, Ok(Some(_))) {
        end_group(child);
    }
    status
}

fn wait(child: &mut Child, limit: Duration, cancel: &Cancel) -> Result<Option<ExitStatus>, Error> {
    let exited = pidfd_open(Pid::from_child(child), PidfdFlags::empty()).step("watch git")?;
    let began = Instant::now();
    loop {
        let status = child.try_wait().step("wait for git")?;
        if status.is_some() || began.elapsed() > limit {
            return Ok(status);
        }
        cancel.check()?;
        // A signal only ends this wait early.
        let _ = poll(&mut [PollFd::new(&exited, PollFlags::IN)], Some(&CANCEL_CHECK));
    }
}

/// SIGTERM comes first, since git then removes its locks. The group also holds the `receive-pack` of a
/// remote on this machine, whose lock on a branch would refuse every later push.
fn end_group(child: &mut Child) {
    let group = Pid::from_child(child);
    let _ = kill_process_group(group, Signal::TERM);
    let began = Instant::now();
    while began.elapsed() < CLEANUP_TIME {
        if child.try_wait().is_ok_and(|status| status.is_some()) && test_kill_process_group(group).is_err() {
            return;
        }
        thread::sleep(CLEANUP_CHECK);
    }
    let _ = kill_process_group(group, Signal::KILL);
    let _ = child.wait();
}
