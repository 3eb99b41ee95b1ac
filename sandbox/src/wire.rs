//! The messages between the runner and init: length-prefixed JSON, with descriptors attached.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Exit, Plan};

const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// The kernel's limit for one message.
const MAX_DESCRIPTORS: usize = 253;

/// The runner's first message. Init answers with `Result<Ready, Error>`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) plan: Plan,
    /// This program's file.
    pub(crate) executable: PathBuf,
    /// The files through which init joins its cgroups.
    pub(crate) cgroups: Vec<PathBuf>,
    /// Whether `RLIMIT_NPROC` has to bound processes, for want of a cgroup.
    pub(crate) needs_rlimit: bool,
}

/// Comes with init's pidfd, the sandbox's root folder, and then the plan's sockets.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ready {
    pub(crate) namespaces: Vec<String>,
    pub(crate) landlock_abi: Option<u32>,
}

/// What the runner asks of init once it is ready.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Spawn(Spawn),
    /// Comes with a unix socket, on which init answers with a new TCP socket.
    TcpSocket {
        is_ipv6: bool,
    },
}

/// Comes with the process's [`Status`] socket, its output, and then its channels.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Spawn {
    pub(crate) argv: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) role: Role,
    /// Whether the output is a terminal, to be the input and the controlling terminal as well.
    pub(crate) on_terminal: bool,
    /// Where it starts, if not where its role does.
    pub(crate) folder: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Role {
    Main,
    Job,
    /// A job whose shepherd stays until all that it adopted has ended.
    Lasting,
    Apart,
}

/// One line each, on a process's own socket. The runner shuts that socket to have the process ended.
#[derive(Serialize, Deserialize)]
pub(crate) enum Status {
    Started,
    NotStarted { errno: i32 },
    Ended(Exit),
}

/// Init's last message, once the runner has shut the control socket and no other process is left.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Farewell {
    pub(crate) cpu_ms: u64,
    pub(crate) largest_process_bytes: u64,
}

pub(crate) fn send(mut socket: &UnixStream, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    if body.len() > MAX_MESSAGE_BYTES || !fds.is_empty() && !rights.push(SendAncillaryMessage::ScmRights(fds))
    {
        return Err(rustix::io::Errno::TOOBIG.into());
    }
    let length = body.len().to_ne_bytes();
    let sent = rustix::io::retry_on_intr(|| {
        sendmsg(socket, &[IoSlice::new(&length)], &mut rights, SendFlags::NOSIGNAL)
    })?;
    socket.write_all(&length[sent..])?;
    socket.write_all(&body)
}

/// Returns `None` once the other side has shut its end.
pub(crate) fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let mut length = 0_usize.to_ne_bytes();
    let received = rustix::io::retry_on_intr(|| {
        recvmsg(socket, &mut [IoSliceMut::new(&mut length)], &mut rights, RecvFlags::CMSG_CLOEXEC)
    })?;
    if received.bytes == 0 {
        return Ok(None);
    }
    let mut fds = Vec::new();
    for message in rights.drain() {
        if let RecvAncillaryMessage::ScmRights(more) = message {
            fds.extend(more);
        }
    }
    socket.read_exact(&mut length[received.bytes..])?;
    let mut body = vec![0; usize::from_ne_bytes(length).min(MAX_MESSAGE_BYTES)];
    socket.read_exact(&mut body)?;
    Ok(Some((serde_json::from_slice(&body)?, fds)))
}
