//! Starting a confined process.
//!
//! A Landlock domain belongs to a thread and passes to its children, and entering the same rules
//! twice makes two domains. So init keeps one thread in each domain, and starts processes from there.
//! The thread for what runs apart has a mount namespace of its own too.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::{io, thread};

use nix::sys::signal::SigSet;
use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, getpid, ioctl_tiocsctty, set_child_subreaper, setsid, wait};

use crate::error::Step;
use crate::wire::{Role, Setup, Spawn};
use crate::{APART_HOME, Error, Layer, WORKSPACE};

/// The descriptors on which a process finds its channels.
const CHANNELS: [RawFd; 2] = [3, 4];

pub(super) struct Launchers {
    pub(super) shared: Launcher,
    pub(super) apart: Launcher,
}

/// A confined thread that starts processes.
pub(super) struct Launcher {
    commands: SyncSender<Command>,
    results: Receiver<io::Result<u32>>,
}

/// A launcher that may not be confined yet.
pub(super) struct Starting {
    launcher: Launcher,
    confined: Receiver<Result<Option<u32>, Error>>,
}

impl Launchers {
    /// Starts a process. For all but the main one, the id returned is its shepherd's.
    pub(super) fn launch(&self, spawn: &Spawn, output: OwnedFd, channels: &[OwnedFd]) -> io::Result<Pid> {
        let (launcher, folder) =
            if spawn.role == Role::Apart { (&self.apart, APART_HOME) } else { (&self.shared, WORKSPACE) };
        let folder = spawn.folder.as_deref().unwrap_or(folder.as_ref());
        let (program, arguments) = spawn.argv.split_first().ok_or(Errno::INVAL)?;
        let input = if spawn.on_terminal { output.try_clone()? } else { File::open("/dev/null")?.into() };
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(spawn.env.iter().cloned()).current_dir(folder);
        command.stdin(input).stdout(output.try_clone()?).stderr(output);

        let (role, on_terminal) = (spawn.role, spawn.on_terminal);
        let channels: Vec<_> = channels.iter().map(AsRawFd::as_raw_fd).collect();
        // SAFETY: `prepare` neither allocates nor locks, and `channels` stay open until the result is in.
        unsafe { command.pre_exec(move || prepare(role, on_terminal, &channels)) };
        launcher.commands.send(command).map_err(io::Error::other)?;
        let pid = launcher.results.recv().map_err(io::Error::other)??;
        Ok(Pid::from_raw(pid.cast_signed()).ok_or(Errno::SRCH)?)
    }
}

impl Starting {
    /// Starts a thread that calls `confine` on itself, which returns the Landlock ABI in force.
    pub(super) fn thread(
        setup: &Setup,
        confine: fn(&Setup) -> Result<Option<u32>, Error>,
    ) -> Result<Self, Error> {
        let (commands, queue) = sync_channel::<Command>(1);
        let (report, results) = sync_channel(1);
        let (announce, confined) = sync_channel(1);
        let setup = setup.clone();
        let serve = move || {
            let _ = announce.send(confine(&setup));
            for mut command in queue {
                let _ = report.send(command.spawn().map(|child| child.id()));
            }
        };
        thread::Builder::new().spawn(serve).step(Layer::Control, "start a thread in init")?;
        Ok(Self { launcher: Launcher { commands, results }, confined })
    }

    /// Waits until the thread is confined. Returns it with its Landlock ABI.
    pub(super) fn wait(self) -> Result<(Launcher, Option<u32>), Error> {
        let abi = self.confined.recv().step(Layer::Control, "hear from a thread in init")??;
        Ok((self.launcher, abi))
    }
}

/// Runs between fork and exec.
fn prepare(role: Role, on_terminal: bool, channels: &[RawFd]) -> io::Result<()> {
    if role != Role::Main {
        leave_a_shepherd(role)?;
    }
    setsid()?;
    if on_terminal {
        ioctl_tiocsctty(rustix::stdio::stdin())?;
    }
    for (channel, target) in channels.iter().zip(CHANNELS) {
        // SAFETY: the target is one of the placeholders, which nothing in this process reads or closes.
        if unsafe { libc::dup2(*channel, target) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    reset_signals()
}

/// Forks, and returns in the child. The parent stays as its shepherd, which adopts whatever the child
/// daemonises, so that one command's tree can be told from another's. It ends as the child does:
/// at once, or for a lasting role when it has nothing left to wait for.
fn leave_a_shepherd(role: Role) -> io::Result<()> {
    SigSet::all().thread_set_mask()?;
    set_child_subreaper(Some(getpid()))?;
    // SAFETY: this process is itself fresh from a fork, so it has one thread.
    let child = match unsafe { libc::fork() } {
        ..0 => return Err(io::Error::last_os_error()),
        0 => return Ok(()),
        child => child,
    };
    // SAFETY: from here this process only waits and exits, so no owner of a descriptor runs again.
    unsafe { close_from(0) };
    let mut status = None;
    while status.is_none() || role == Role::Lasting {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, ended))) if pid.as_raw_pid() == child => status = status.or(Some(ended)),
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => break,
        }
    }
    if let Some(signal) = status.and_then(|status| status.terminating_signal()) {
        reset_signals()?;
        // SAFETY: with no handler left, the signal ends this process and runs none of its code.
        unsafe { libc::kill(getpid().as_raw_pid(), signal) };
    }
    // SAFETY: unlike `exit`, this runs none of the handlers or destructors that were copied from init.
    unsafe { libc::_exit(status.and_then(|status| status.exit_status()).unwrap_or(1)) }
}

/// Signals that are ignored or blocked stay so across exec, as after `nohup`.
fn reset_signals() -> io::Result<()> {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: the default action installs no handler. The kernel refuses the signals that have no other.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

/// Closes whatever the operator's shell left open. Returns placeholders for the channels' numbers,
/// so that nothing which matters is ever opened there and overwritten.
pub(super) fn close_inherited_descriptors() -> io::Result<[OwnedFd; 2]> {
    // SAFETY: `main` has only just begun, so nothing in this process owns a descriptor above 2.
    unsafe { close_from(3) };
    Ok([eventfd(0, EventfdFlags::CLOEXEC)?, eventfd(0, EventfdFlags::CLOEXEC)?])
}

/// Closes every descriptor from `first` up.
///
/// # Safety
/// No owner of such a descriptor may use or close it afterwards.
unsafe fn close_from(first: u32) {
    // SAFETY: the caller's promise.
    unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) };
}
