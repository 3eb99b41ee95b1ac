//! Being a container's pid 1, which inherits every orphan and gets no signal that it has no handler for.
//!
//! A program that waits for its own children cannot also wait for any child. So pid 1 forks, and stays
//! behind with no other job than to reap, and to pass signals on.

use std::io;

use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, wait};

const PASSED_ON: [Signal; 6] =
    [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2];

/// Call this in `main`, before any thread is started. In pid 1, it returns in a child.
pub fn step_aside_if_pid_one() -> io::Result<()> {
    if std::process::id() != 1 {
        return Ok(());
    }
    let heard: SigSet = PASSED_ON.into_iter().chain([Signal::SIGCHLD]).collect();
    let before = heard.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let signals = SignalFd::with_flags(&heard, SfdFlags::SFD_CLOEXEC)?;
    // SAFETY: this process has one thread, so the child inherits no lock that another thread holds.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        0 => Ok(before.thread_set_mask()?),
        child => std::process::exit(supervise(Pid::from_raw(child), &signals)?),
    }
}

/// Returns the status that a shell would give for `child`.
fn supervise(child: Pid, signals: &SignalFd) -> io::Result<i32> {
    loop {
        while let Some((pid, status)) = wait(WaitOptions::NOHANG)? {
            if pid.as_raw_pid() == child.as_raw() {
                let killed = status.terminating_signal().map(|signal| 128 + signal);
                return Ok(status.exit_status().or(killed).unwrap_or(1));
            }
        }
        let Some(heard) = signals.read_signal()? else { continue };
        match Signal::try_from(heard.ssi_signo.cast_signed())? {
            Signal::SIGCHLD => {}
            // The terminal has told the child too, and a second signal would abandon its delivery.
            Signal::SIGINT | Signal::SIGQUIT if heard.ssi_code == libc::SI_KERNEL => {}
            signal => kill(child, signal)?,
        }
    }
}

/// Whether pid 1 is this process's parent, and has stepped aside for it.
pub(crate) fn has_stepped_aside() -> bool {
    let program = |pid| std::fs::read_link(format!("/proc/{pid}/exe")).ok();
    std::os::unix::process::parent_id() == 1 && program("1").is_some_and(|its| Some(its) == program("self"))
}
