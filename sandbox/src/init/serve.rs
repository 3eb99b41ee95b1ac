//! Init's life once it is confined: start processes, report how they end, and finally end them all.

use std::collections::HashMap;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{fs, thread};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{SigHandler, SigSet, Signal, kill, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::time::TimeValLike;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{Pid, WaitOptions, WaitStatus, wait};

use super::launch::Launchers;
use crate::error::Step;
use crate::wire::{self, Farewell, Request, Spawn, Status};
use crate::{Error, Exit, Layer};

/// How often to sweep a tree that keeps forking. What is left after that waits for the seal.
const MAX_SWEEPS: u32 = 500;
const SWEEP_PAUSE: Duration = Duration::from_millis(2);

struct Running {
    pid: Pid,
    status: UnixStream,
    is_ending: bool,
}

/// Call before any thread starts, so that all of them inherit the mask.
pub(super) fn prepare() -> Result<(), Error> {
    // The kernel drops a signal sent to pid 1 from inside only if pid 1 has no handler for it.
    for handled in [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGCHLD] {
        // SAFETY: the default action installs no handler.
        unsafe { signal(handled, SigHandler::SigDfl) }.step(Layer::Control, "reset init's signals")?;
    }
    SigSet::from(Signal::SIGCHLD).thread_block().step(Layer::Control, "block SIGCHLD")
}

/// Serves until the runner shuts the control socket, or dies.
pub(super) fn serve(control: &UnixStream, launchers: &Launchers) -> io::Result<()> {
    let deaths =
        SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
    let mut running: Vec<Running> = Vec::new();
    loop {
        let watched =
            running.iter().filter(|process| !process.is_ending).map(|process| process.status.as_fd());
        let sources = [control.as_fd(), deaths.as_fd()].into_iter().chain(watched);
        let mut sources: Vec<_> = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        retry_on_intr(|| poll(&mut sources, None))?;
        let ready: Vec<_> = sources.iter().map(|source| !source.revents().is_empty()).collect();

        let watched = running.iter_mut().filter(|process| !process.is_ending);
        for (process, _) in watched.zip(&ready[2..]).filter(|(_, is_dropped)| **is_dropped) {
            process.is_ending = true;
            end_tree(process.pid);
        }
        deaths.read_signal()?;
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            for ended in running.extract_if(.., |process| process.pid == pid) {
                report(&ended.status, &Status::Ended(exit(status)));
            }
        }
        if ready[0] {
            match wire::receive(control)? {
                None => return wire::send(control, &end_all()?, &[]),
                Some((Request::Spawn(spawn), fds)) => running.extend(start(launchers, &spawn, fds)),
                // With no answer, the runner sees its socket close.
                Some((Request::TcpSocket { is_ipv6 }, fds)) => _ = give_tcp_socket(is_ipv6, fds),
            }
        }
    }
}

fn start(launchers: &Launchers, spawn: &Spawn, fds: Vec<OwnedFd>) -> Option<Running> {
    let mut fds = fds.into_iter();
    let (status, output) = (UnixStream::from(fds.next()?), fds.next()?);
    match launchers.launch(spawn, output, fds.as_slice()) {
        Ok(pid) => {
            report(&status, &Status::Started);
            Some(Running { pid, status, is_ending: false })
        }
        Err(error) => {
            report(&status, &Status::NotStarted { errno: error.raw_os_error().unwrap_or(libc::EINVAL) });
            None
        }
    }
}

fn give_tcp_socket(is_ipv6: bool, mut fds: Vec<OwnedFd>) -> io::Result<()> {
    let asker = UnixStream::from(fds.pop().ok_or(Errno::BADF)?);
    let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    wire::send(&asker, &(), &[socket.as_fd()])
}

/// If the runner has stopped listening for this process, there is nobody to tell.
fn report(mut socket: &UnixStream, status: &Status) {
    let _ = serde_json::to_string(status).map(|line| socket.write_all((line + "\n").as_bytes()));
}

fn exit(status: WaitStatus) -> Exit {
    status.terminating_signal().map_or(Exit::Status(status.exit_status().unwrap_or(1)), Exit::Signal)
}

/// Kills `root` and all its descendants.
fn end_tree(root: Pid) {
    let root = root.as_raw_pid();
    // Stopped, a shepherd outlives its child, and so goes on adopting the orphans that we make.
    send(root, Signal::SIGSTOP);
    for _ in 0..MAX_SWEEPS {
        let members = descendants(root);
        members.iter().for_each(|member| send(member.pid, Signal::SIGKILL));
        if members.iter().all(|member| member.is_dead) {
            break;
        }
        thread::sleep(SWEEP_PAUSE);
    }
    send(root, Signal::SIGKILL);
}

struct Member {
    pid: i32,
    is_dead: bool,
}

fn descendants(root: i32) -> Vec<Member> {
    let mut children: HashMap<i32, Vec<Member>> = HashMap::new();
    let read = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        // "pid (name) state parent ...", where the name may hold anything.
        let stat = String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?).into_owned();
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        let is_dead = matches!(fields.next()?, "Z" | "X");
        Some((fields.next()?.parse().ok()?, Member { pid, is_dead }))
    };
    for (parent, member) in fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read) {
        children.entry(parent).or_default().push(member);
    }
    let mut found = children.remove(&root).unwrap_or_default();
    let mut next = 0;
    while let Some(member) = found.get(next) {
        found.extend(children.remove(&member.pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// Kills and reaps every other process. Exiting would kill them too, but would lose their usage.
fn end_all() -> io::Result<Farewell> {
    const EVERYONE: i32 = -1;
    send(EVERYONE, Signal::SIGKILL);
    while matches!(wait(WaitOptions::empty()), Ok(_) | Err(Errno::INTR)) {}
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(Farewell {
        cpu_ms: (usage.user_time() + usage.system_time()).num_milliseconds().unsigned_abs(),
        largest_process_bytes: usage.max_rss().unsigned_abs() << 10,
    })
}

/// A process that has gone already needs no signal.
fn send(pid: i32, signal: Signal) {
    let _ = kill(nix::unistd::Pid::from_raw(pid), signal);
}
