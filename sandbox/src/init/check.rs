//! Checks from inside that each layer holds, so that none is claimed on the strength of a call's success.

use std::path::PathBuf;
use std::{fs, io};

use nix::net::if_::InterfaceFlags;

use super::mounts::CANARY;
use crate::error::Step;
use crate::{Error, HOME, Layer, WORKSPACE};

const REQUIRED: [(&str, &str); 5] =
    [("mnt", "mount"), ("pid", "pid"), ("net", "net"), ("ipc", "ipc"), ("uts", "uts")];

/// The identities of this process's namespaces, each with its name.
pub(super) struct Namespaces(Vec<(&'static str, Option<PathBuf>)>);

impl Namespaces {
    pub(super) fn current() -> Self {
        let identify = |(file, name)| (name, fs::read_link(format!("/proc/self/ns/{file}")).ok());
        Self(REQUIRED.into_iter().chain([("user", "user")]).map(identify).collect())
    }
}

/// Returns the names of the namespaces that differ from those `outside`.
pub(super) fn all(outside: &Namespaces) -> Result<Vec<String>, Error> {
    let inside = Namespaces::current();
    let own: Vec<_> =
        inside.0.iter().zip(&outside.0).filter(|(a, b)| a.1.is_some() && a != b).map(|(a, _)| a.0).collect();
    let all_own = REQUIRED.iter().all(|(_, name)| own.contains(name));
    expect(Layer::Namespaces, "the namespaces are the sandbox's own", all_own && std::process::id() == 1)?;

    expect(Layer::Mounts, "the system is read-only", ["/", "/etc", "/proc"].into_iter().all(is_read_only))?;

    let interfaces = nix::ifaddrs::getifaddrs().step(Layer::Network, "list the interfaces")?;
    let mut up = interfaces.filter(|interface| interface.flags.contains(InterfaceFlags::IFF_UP));
    expect(
        Layer::Network,
        "loopback is the only interface",
        up.all(|up| up.flags.contains(InterfaceFlags::IFF_LOOPBACK)),
    )?;

    is_unprivileged()?;
    Ok(own.into_iter().map(str::to_owned).collect())
}

/// Checks the thread that starts what runs apart.
pub(super) fn apart() -> Result<(), Error> {
    let is_closed = [WORKSPACE, HOME, "/tmp", "/dev/shm"].into_iter().all(is_read_only);
    expect(Layer::Mounts, "what runs apart cannot write where the others do", is_closed)?;
    is_unprivileged()
}

fn is_read_only(path: &str) -> bool {
    rustix::fs::statvfs(path).is_ok_and(|fs| fs.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY))
}

/// Checks the calling thread's identity and filter.
fn is_unprivileged() -> Result<(), Error> {
    let status =
        fs::read_to_string("/proc/thread-self/status").step(Layer::Identity, "read init's status")?;
    let values =
        |key| status.lines().filter_map(move |line| line.strip_prefix(key)).flat_map(str::split_whitespace);
    let is_empty = |set| values(set).eq(["0000000000000000"]);
    expect(Layer::Identity, "the user is not root", values("Uid:").filter(|id| *id != "0").count() == 4)?;
    expect(
        Layer::Identity,
        "no capability is left",
        ["CapPrm:", "CapEff:", "CapBnd:", "CapAmb:"].into_iter().all(is_empty),
    )?;
    expect(Layer::Identity, "no_new_privs is set", values("NoNewPrivs:").eq(["1"]))?;

    // SAFETY: there is no process 0 to trace, so the call touches no memory. Unfiltered, it says ESRCH.
    unsafe { libc::syscall(libc::SYS_ptrace, libc::PTRACE_PEEKDATA, 0, 0, 0) };
    expect(
        Layer::Seccomp,
        "seccomp refuses ptrace",
        io::Error::last_os_error().raw_os_error() == Some(libc::EPERM),
    )
}

/// Checks that the calling thread can open the canary before it calls `restrict`, and not after.
pub(super) fn landlock<T>(restrict: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    fs::File::open(CANARY).step(Layer::Landlock, "open the canary before Landlock")?;
    let restricted = restrict()?;
    let refusal = fs::File::open(CANARY).err().map(|error| error.kind());
    expect(Layer::Landlock, "Landlock refuses a file", refusal == Some(io::ErrorKind::PermissionDenied))?;
    Ok(restricted)
}

fn expect(layer: Layer, claim: &str, holds: bool) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::new(layer, format_args!("confirm that {claim}"), "it is not so")) }
}
