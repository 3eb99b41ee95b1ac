//! What a sandbox is asked to be, and what it turned out to be.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Identity, View};

/// What a sandbox is to be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// Unique on this machine. The sandbox's cgroups take this name.
    pub name: String,
    /// Who its processes run as.
    pub identity: Identity,
    /// The folder that appears as [`crate::WORKSPACE`].
    pub workspace: PathBuf,
    /// Paths in the workspace, relative to it, that are to be read-only.
    pub read_only: Vec<PathBuf>,
    /// The folder that appears as [`crate::HOME`].
    pub home: PathBuf,
    /// What can be read of the machine.
    pub view: View,
    /// The name under which this program appears in [`crate::BIN`].
    pub program: String,
    /// Sockets to bind inside and hand out. The caller makes the TCP ones listen.
    pub sockets: Vec<Endpoint>,
    /// What they may use.
    pub bounds: Bounds,
    /// Whether it may start without Landlock.
    pub landlock: Landlock,
}

/// An address inside the sandbox at which the caller serves.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Endpoint {
    /// A TCP socket.
    Tcp(SocketAddr),
    /// A UDP socket.
    Udp(SocketAddr),
}

/// What a sandbox's processes may use together.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bounds {
    /// Processes and threads at one time.
    pub pids: u64,
    /// Memory at one time.
    pub memory_bytes: u64,
    /// The size of `/tmp`. `/dev/shm` has half as much. Both count as memory.
    pub scratch_bytes: u64,
}

/// Whether a sandbox may start without Landlock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Landlock {
    /// Fail where the kernel has none, or only ABI 1.
    Required,
    /// Go on without it there.
    IfAvailable,
}

/// What was applied. All but the bounds was checked from inside.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Held {
    /// The namespaces that differ from the caller's.
    pub namespaces: Vec<String>,
    /// The user id inside.
    pub uid: u32,
    /// The Landlock ABI in force, if any.
    pub landlock_abi: Option<u32>,
    /// What bounds processes: `cgroup v2`, `cgroup v1` or `rlimit`.
    pub pids_by: String,
    /// What bounds memory: `cgroup v2`, `cgroup v1` or `watchdog`.
    pub memory_by: String,
}
