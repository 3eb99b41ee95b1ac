//! A process to start in a sandbox, and one that is running there.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;

use crate::wire::{Role, Spawn, Status};

/// A program and all that it inherits. It starts in the workspace, with no input.
#[derive(Debug)]
pub struct Command {
    pub(crate) spawn: Spawn,
    pub(crate) output: Option<OwnedFd>,
    pub(crate) channels: Option<[OwnedFd; 2]>,
}

impl Command {
    /// A program and its arguments, with no variables and no output.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self {
            spawn: Spawn { argv, env: Vec::new(), role: Role::Job, on_terminal: false, folder: None },
            output: None,
            channels: None,
        }
    }

    /// Adds environment variables.
    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.spawn.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Where standard output and standard error both go.
    pub fn output(mut self, output: OwnedFd) -> Self {
        self.output = Some(output);
        self
    }

    /// Runs on a terminal from [`crate::Sandbox::terminal`].
    pub fn terminal(mut self, terminal: OwnedFd) -> Self {
        self.spawn.on_terminal = true;
        self.output(terminal)
    }

    /// Descriptors 3 and 4.
    pub fn channels(mut self, channels: [OwnedFd; 2]) -> Self {
        self.channels = Some(channels);
        self
    }

    /// Makes this the process that the sandbox exists for. Its parent is init, which nothing inside
    /// can kill, and what it leaves behind is ended by sealing.
    pub fn main(mut self) -> Self {
        self.spawn.role = Role::Main;
        self
    }

    /// Starts in this folder, as it is seen inside.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.spawn.folder = Some(folder.into());
        self
    }

    /// Counts as running until all that it started has ended too, so that [`Process::end`] can end what it
    /// left behind.
    pub fn lasting(mut self) -> Self {
        self.spawn.role = Role::Lasting;
        self
    }

    /// Runs in a mount namespace and a Landlock domain of its own, in [`crate::APART_HOME`]. The others
    /// cannot open its files, memory or descriptors, nor it theirs.
    pub fn apart(mut self) -> Self {
        self.spawn.role = Role::Apart;
        self
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// It exited with this status.
    Status(i32),
    /// It was killed by this signal.
    Signal(i32),
}

impl Exit {
    /// Status 0.
    pub const SUCCESS: Self = Self::Status(0);
    /// Killed by `SIGKILL`.
    pub const KILLED: Self = Self::Signal(libc::SIGKILL);
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Status(status) => write!(f, "exited with status {status}"),
            Self::Signal(number) => match nix::sys::signal::Signal::try_from(number) {
                Ok(name) => write!(f, "was killed by {name}"),
                Err(_) => write!(f, "was killed by signal {number}"),
            },
        }
    }
}

/// A confined process. Dropping this while it runs ends it, with all that it started.
#[derive(Debug)]
pub struct Process {
    statuses: Lines<BufReader<UnixStream>>,
    exit: Option<Exit>,
}

impl Process {
    pub(crate) async fn started(socket: UnixStream) -> io::Result<Self> {
        let mut process = Self { statuses: BufReader::new(socket).lines(), exit: None };
        match process.next_status().await? {
            Status::NotStarted { errno } => Err(io::Error::from_raw_os_error(errno)),
            Status::Started | Status::Ended(_) => Ok(process),
        }
    }

    /// Waits for the process itself. What it left running goes on. This is safe to cancel.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        loop {
            if let Some(exit) = self.exit {
                return Ok(exit);
            }
            if let Status::Ended(exit) = self.next_status().await? {
                self.exit = Some(exit);
            }
        }
    }

    /// Ends the process and all its descendants, daemonised or not, and no other.
    pub async fn end(&mut self) -> io::Result<Exit> {
        // This fails only if init has closed its end, which `wait` then explains.
        let _ = self.statuses.get_mut().shutdown().await;
        self.wait().await
    }

    async fn next_status(&mut self) -> io::Result<Status> {
        let line =
            self.statuses.next_line().await?.ok_or_else(|| io::Error::other("the sandbox has ended"))?;
        Ok(serde_json::from_str(&line)?)
    }
}
