//! Mounts of the caller's own, which nobody else sees and which go when it does.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::OnceLock;
use std::{fs, io};

use rustix::fs::{CWD, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use rustix::mount::{
    MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount_change, move_mount, open_tree,
};
use rustix::process::{Pid, WaitOptions, getegid, geteuid, waitpid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use crate::init::set_mount_attributes;

/// Holds the namespace that was left. If that ended, `/proc/self/exe` would lose the path of the mount that it is on.
static ENTERED: OnceLock<Result<OwnedFd, Errno>> = OnceLock::new();

/// Moves this process into a mount namespace of its own, if it may. Call this before any thread is started.
/// What the machine mounts later still arrives.
pub fn enter_own_mounts() {
    ENTERED.get_or_init(|| {
        let left = rustix::fs::open("/proc/self/ns/mnt", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        // SAFETY: only `FILES` is unsound, by stranding other threads' descriptors. It is not passed.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS) }?;
        mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC).map(|()| left)
    });
}

/// Shows our own files as another user's, without changing them.
#[derive(Debug)]
pub struct OwnerMap {
    namespace: OwnedFd,
}

impl OwnerMap {
    /// Fails unless [`enter_own_mounts`] succeeded.
    pub fn new((user, group): (Uid, Gid)) -> io::Result<Self> {
        ENTERED.get().ok_or(Errno::PERM)?.as_ref().map_err(|cause| *cause)?;
        let flags = libc::CLONE_NEWUSER | libc::SIGCHLD;
        // SAFETY: this is a fork. The child only exits, so it takes no lock that another thread held.
        let child = match unsafe { libc::syscall(libc::SYS_clone, flags, 0, 0, 0, 0) } {
            ..0 => return Err(io::Error::last_os_error()),
            // SAFETY: `_exit` runs no handler, and does not return.
            0 => unsafe { libc::_exit(0) },
            child => child,
        };
        // A process keeps its user namespace until it is reaped.
        let open = || {
            fs::write(
                format!("/proc/{child}/uid_map"),
                format!("{} {} 1", geteuid().as_raw(), user.as_raw()),
            )?;
            fs::write(
                format!("/proc/{child}/gid_map"),
                format!("{} {} 1", getegid().as_raw(), group.as_raw()),
            )?;
            fs::File::open(format!("/proc/{child}/ns/user"))
        };
        let namespace = open();
        rustix::io::retry_on_intr(|| waitpid(Pid::from_raw(child as i32), WaitOptions::empty()))?;
        Ok(Self { namespace: namespace?.into() })
    }

    /// Mounts `folder` on `at`, read-only and with the other owner.
    pub fn show(&self, folder: &Path, at: &Path) -> io::Result<()> {
        let tree = open_tree(CWD, folder, OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
        let change = libc::mount_attr {
            attr_set: libc::MOUNT_ATTR_IDMAP | libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID,
            attr_clr: 0,
            propagation: 0,
            userns_fd: self.namespace.as_raw_fd() as u64,
        };
        set_mount_attributes(&tree, &change, 0)?;
        Ok(move_mount(&tree, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
    }
}
