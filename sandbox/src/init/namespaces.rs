//! Entering the namespaces, and becoming pid 1 of them.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::process::{Pid, WaitOptions, getegid, geteuid, getppid, setsid, waitpid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::Layer::{self, Namespaces};
use crate::error::Step;
use crate::wire::Setup;
use crate::{Error, HOST_NAME};

/// If the whole machine runs out of memory, the kernel is to look inside first.
const OOM_SCORE: &str = "500";

/// Returns in a new process, which is pid 1. The calling process stays outside as its keeper.
pub(super) fn enter(setup: &Setup, control: &UnixStream) -> Result<(), Error> {
    let keeper = Keeper::new(setup);
    // Away from the operator's terminal and its signals.
    setsid().step(Namespaces, "start a session")?;
    // This fails only where the score is higher already, and may not be lowered.
    let _ = fs::write("/proc/self/oom_score_adj", OOM_SCORE);

    if setup.plan.identity.is_rootless() {
        enter_user_namespace(setup.plan.identity.id())?;
    }
    own_mounts()?;
    unshare(UnshareFlags::NEWPID, "pid")?;
    unshare(UnshareFlags::NEWNET, "network")?;
    unshare(UnshareFlags::NEWIPC, "ipc")?;
    unshare(UnshareFlags::NEWUTS, "uts")?;
    rustix::system::sethostname(HOST_NAME.as_bytes()).step(Namespaces, "set the host name")?;

    // SAFETY: this process has one thread, so the child inherits no lock that another thread holds.
    match unsafe { libc::fork() } {
        ..0 => return Err(Error::new(Namespaces, "fork pid 1", std::io::Error::last_os_error())),
        0 => {}
        child => keeper.keep(child, control),
    }
    rustix::thread::set_name(c"init").step(Namespaces, "name pid 1")?;
    for entrance in &setup.cgroups {
        fs::write(entrance, "0").step(Layer::Control, format_args!("join {}", entrance.display()))?;
    }
    Ok(())
}

/// Gives the calling thread, and all that it starts, a copy of the mounts.
pub(super) fn own_mounts() -> Result<(), Error> {
    unshare(UnshareFlags::NEWNS, "mount")
}

fn enter_user_namespace(inside: u32) -> Result<(), Error> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(UnshareFlags::NEWUSER, "user")?;
    fs::write("/proc/self/setgroups", "deny").step(Namespaces, "fix the user namespace's groups")?;
    fs::write("/proc/self/uid_map", format!("{inside} {user} 1")).step(Namespaces, "map the user id")?;
    fs::write("/proc/self/gid_map", format!("{inside} {group} 1")).step(Namespaces, "map the group id")
}

fn unshare(namespace: UnshareFlags, name: &str) -> Result<(), Error> {
    // SAFETY: only `FILES` is unsound, by stranding other threads' descriptors. It is never passed.
    unsafe { unshare_unsafe(namespace) }.step(Namespaces, format_args!("make a {name} namespace"))
}

/// Init's parent, outside the pid namespace.
struct Keeper {
    runner: Option<Pid>,
    /// The folder that holds each cgroup, opened while the machine's files are in sight, and its name there.
    cgroups: Vec<(File, OsString)>,
}

impl Keeper {
    fn new(setup: &Setup) -> Self {
        let locate = |entrance: &PathBuf| {
            let cgroup = entrance.parent()?;
            Some((File::open(cgroup.parent()?).ok()?, cgroup.file_name()?.to_owned()))
        };
        Self { runner: getppid(), cgroups: setup.cgroups.iter().filter_map(locate).collect() }
    }

    /// Reaps pid 1 whatever becomes of the runner, and removes the cgroups if the runner has died.
    fn keep(self, init: libc::pid_t, control: &UnixStream) -> ! {
        // SAFETY: this function never returns, so the socket's owner neither uses nor closes it again.
        unsafe { rustix::io::close(control.as_raw_fd()) };
        let reaped = rustix::io::retry_on_intr(|| waitpid(Pid::from_raw(init), WaitOptions::empty()));
        for (folder, name) in self.cgroups.iter().filter(|_| getppid() != self.runner) {
            // What this misses, the next run removes.
            let _ = crate::cgroup::remove_orphan(folder, name);
        }
        std::process::exit(i32::from(reaped.is_err()))
    }
}
