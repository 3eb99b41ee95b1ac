//! Init: pid 1 of a sandbox. It builds the confinement, gives up its privileges, and starts processes.
//!
//! Until the file system is built it has one thread, so it may fork freely. Each thread gives up its own privileges.

mod check;
mod landlock;
mod launch;
mod mounts;
mod namespaces;
mod network;
mod privileges;
mod seccomp;
mod serve;

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{Mode, OFlags};
use rustix::process::{PidfdFlags, getpid, pidfd_open};

use self::landlock::Domain;
use self::launch::{Launchers, Starting};
pub(crate) use self::mounts::set_mount_attributes;
use crate::error::Step;
use crate::wire::{self, Ready, Setup};
use crate::{Error, Layer};

/// The `argv[0]` that asks this program to be init.
pub(crate) const NAME: &str = "sandbox-init";

/// Call this first in `main`, before any thread is started. It returns unless this process is init.
pub fn become_init_if_asked() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        std::process::exit(i32::from(run().is_err()));
    }
}

fn run() -> std::io::Result<()> {
    let _reserved = launch::close_inherited_descriptors()?;
    let control = UnixStream::from(rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stdin(), 0)?);
    rustix::stdio::dup2_stdin(rustix::stdio::stdout())?;
    let Some((setup, _)) = wire::receive::<Setup>(&control)? else { return Ok(()) };
    match build(&setup, &control) {
        Ok((ready, fds, launchers)) => {
            wire::send(&control, &Ok::<_, Error>(ready), &fds.iter().map(AsFd::as_fd).collect::<Vec<_>>())?;
            drop(fds);
            serve::serve(&control, &launchers)
        }
        Err(error) => wire::send(&control, &Err::<Ready, _>(error), &[]),
    }
}

fn build(setup: &Setup, control: &UnixStream) -> Result<(Ready, Vec<OwnedFd>, Launchers), Error> {
    let plan = &setup.plan;
    let outside = check::Namespaces::current();

    namespaces::enter(setup, control)?;
    network::allow_low_ports();
    mounts::build(setup)?;
    serve::prepare()?;
    let apart = Starting::thread(setup, confine_apart)?;
    let sockets = network::build(&plan.sockets)?;
    privileges::drop_all(setup)?;
    seccomp::apply()?;
    let namespaces = check::all(&outside)?;
    let shared = Starting::thread(setup, |setup| enter(Domain::Shared, setup))?;
    let (apart, _) = apart.wait()?;
    let (shared, landlock_abi) = shared.wait()?;
    let launchers = Launchers { shared, apart };

    let own = pidfd_open(getpid(), PidfdFlags::empty()).step(Layer::Control, "open init's pidfd")?;
    let root = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        .step(Layer::Control, "open the root")?;
    Ok((Ready { namespaces, landlock_abi }, [own, root].into_iter().chain(sockets).collect(), launchers))
}

/// Confines the thread that starts what runs apart. It begins with init's privileges, which its mounts need.
fn confine_apart(setup: &Setup) -> Result<Option<u32>, Error> {
    namespaces::own_mounts()?;
    mounts::set_apart(&setup.plan)?;
    privileges::drop_all(setup)?;
    seccomp::apply()?;
    check::apart()?;
    enter(Domain::Apart, setup)
}

/// Puts the calling thread into `domain`. Returns the Landlock ABI in force.
fn enter(domain: Domain, setup: &Setup) -> Result<Option<u32>, Error> {
    let abi = landlock::enter(domain, &setup.plan)?;
    // Only Landlock keeps a debugger from a process that is apart, and such a process needs no debugger.
    if abi.is_none() || matches!(domain, Domain::Apart) {
        seccomp::deny_tracing()?;
    }
    Ok(abi)
}
