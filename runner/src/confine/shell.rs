//! Running one command in a sandbox, and keeping the head and the tail of what it prints.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jern_evidence::RedactedStream;
use jern_mcp::{CommandEnd, Ran, Sink};
use jern_sandbox::{Command, Exit, Process, Sandbox};
use tokio::net::unix::pipe;
use tokio::time::timeout;

use crate::record::redactor;
use crate::support::lock;
use crate::variables::Variables;

const KEPT_BYTES: usize = 16_000;
const CHUNK_BYTES: usize = 16 << 10;
const MEMORY_KILL: &str = "\n[a process was killed at the sandbox's memory bound]";
const ENDING_TIME: Duration = Duration::from_secs(5);
/// Each pipe that a background process still holds costs the runner a descriptor.
static OPEN_PIPES: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(1024);

/// A shell command. Models write bash, so that is preferred.
pub(crate) fn command(text: &str, variables: &Variables) -> Command {
    let shell = if std::path::Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    Command::new([shell, "-c", text]).envs(variables)
}

/// Gets all that a command prints, uncut and not yet redacted.
pub(crate) type Tap = Box<dyn FnMut(&[u8]) + Send>;

/// A process whose output is being read. Dropping it ends the process's tree, if it is still running.
pub(crate) struct Job {
    pub(crate) process: Process,
    pub(crate) output: Output,
}

impl Job {
    pub(crate) async fn start(sandbox: &Sandbox, command: Command) -> io::Result<Self> {
        Self::start_watched(sandbox, command, None, Box::new(|_| {})).await
    }

    /// `copy` gets all of its output too, with the secrets replaced.
    pub(crate) async fn start_copying(sandbox: &Sandbox, command: Command, copy: Sink) -> io::Result<Self> {
        Self::start_watched(sandbox, command, None, copy).await
    }

    async fn start_watched(
        sandbox: &Sandbox,
        command: Command,
        tap: Option<Tap>,
        copy: Sink,
    ) -> io::Result<Self> {
        let slot = OPEN_PIPES
            .try_acquire()
            .map_err(|_| io::Error::other("too many earlier commands are still running; end some first"))?;
        let (pipe, writer) = sandbox.pipe()?;
        let process = sandbox.spawn(command.output(writer)).await?;
        let kept = Kept {
            stream: RedactedStream::new(redactor().clone()),
            head: Vec::new(),
            tail: VecDeque::new(),
            dropped: 0,
            tap,
            copy,
        };
        let output = Output(Arc::new((pipe, kept.into())));
        // This outlives the command: a server that it left behind would block on a full pipe, or die of a closed one.
        let reader = output.clone();
        tokio::spawn(async move {
            let (pipe, kept) = &*reader.0;
            while pipe.readable().await.is_ok() {
                match lock(kept).read(|buffer| pipe.try_read(buffer)) {
                    Ok(0) => break,
                    Err(error) if error.kind() != io::ErrorKind::WouldBlock => break,
                    _ => {}
                }
                tokio::task::coop::consume_budget().await;
            }
            drop(slot);
        });
        Ok(Self { process, output })
    }

    /// Waits for the command itself, and not for its pipe to close.
    pub(crate) async fn finish(self, sandbox: &Sandbox, limit: Duration) -> io::Result<Ran> {
        self.finish_before(sandbox, tokio::time::sleep(limit)).await
    }

    /// The same, and it counts as timed out when `deadline` resolves.
    pub(crate) async fn finish_before(mut self, sandbox: &Sandbox, deadline: impl Future) -> io::Result<Ran> {
        let kills = sandbox.memory_kills();
        let exit = tokio::select! {
            biased;
            exit = self.process.wait() => Some(exit?),
            _ = deadline => None,
        };
        let ending = match exit {
            Some(Exit::Status(status)) => CommandEnd::Status(status),
            Some(killed) => CommandEnd::Killed(killed.to_string()),
            None => timeout(ENDING_TIME, self.process.end()).await?.map(|_| CommandEnd::TimedOut)?,
        };
        let mut output = self.output.text();
        if sandbox.memory_kills() > kills {
            self.output.add(MEMORY_KILL);
            output += MEMORY_KILL;
        }
        Ok(Ran { output, ending })
    }
}

/// Runs a shell command to its end, or to `limit`.
pub(crate) async fn run(
    sandbox: &Sandbox,
    text: &str,
    variables: &Variables,
    limit: Duration,
) -> Result<Ran, String> {
    run_tapped(sandbox, text, variables, limit, None).await
}

/// The same, with a tap on its output.
pub(crate) async fn run_tapped(
    sandbox: &Sandbox,
    text: &str,
    variables: &Variables,
    limit: Duration,
    tap: Option<Tap>,
) -> Result<Ran, String> {
    let run = async {
        let job = Job::start_watched(sandbox, command(text, variables), tap, Box::new(|_| {})).await?;
        job.finish(sandbox, limit).await
    };
    run.await.map_err(why_not_run)
}

pub(crate) fn why_not_run(cause: io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::WouldBlock => {
            "the command could not start: the sandbox has reached its bound on processes; end some first"
                .to_owned()
        }
        io::ErrorKind::ArgumentListTooLong => {
            "the command is longer than 128 KiB; write it to a file, and run that".to_owned()
        }
        _ => format!("the command could not be run: {cause}"),
    }
}

/// Why a command that ended so has failed, if it has. `if_timed_out` can name the setting at fault.
pub(crate) fn why_failed(ending: CommandEnd, if_timed_out: String) -> Option<String> {
    match ending {
        CommandEnd::Status(0) => None,
        CommandEnd::Status(status) => Some(format!("it exited with status {status}")),
        CommandEnd::Killed(how) => Some(format!("it {how}")),
        CommandEnd::TimedOut => Some(if_timed_out),
    }
}

/// What a job has printed. Its clones share it.
#[derive(Clone)]
pub(crate) struct Output(Arc<(pipe::Receiver, Mutex<Kept>)>);

impl Output {
    /// All that has been written up to now, less its middle if it is long.
    pub(crate) fn text(&self) -> String {
        let (pipe, kept) = &*self.0;
        let mut kept = lock(kept);
        let mut waiting = rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize;
        while waiting > 0
            && let Ok(length @ 1..) = kept.read(|buffer| Ok(rustix::io::read(pipe, buffer)?))
        {
            waiting = waiting.saturating_sub(length);
        }
        let rest = kept.stream.finish();
        kept.push(&rest);
        let cut = if kept.dropped > 0 {
            format!("\n[cut: {} bytes of output are left out]\n", kept.dropped)
        } else {
            String::new()
        };
        let bytes: Vec<u8> = kept.head.iter().chain(cut.as_bytes()).chain(&kept.tail).copied().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Puts a remark of the runner's after what was printed.
    pub(crate) fn add(&self, remark: &str) {
        lock(&self.0.1).push(remark.as_bytes());
    }

    /// The last few lines, for a message.
    pub(crate) fn last_lines(&self) -> String {
        let text = self.text();
        text[text.ceil_char_boundary(text.len().saturating_sub(1500))..].trim().to_owned()
    }
}

/// Secrets are replaced before the cut, which could otherwise leave half of one.
struct Kept {
    stream: RedactedStream,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
    tap: Option<Tap>,
    copy: Sink,
}

impl Kept {
    fn read(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<usize> {
        let mut buffer = [0; CHUNK_BYTES];
        let length = read(&mut buffer)?;
        if let Some(tap) = &mut self.tap {
            tap(&buffer[..length]);
        }
        let bytes = self.stream.push(&buffer[..length]);
        self.push(&bytes);
        Ok(length)
    }

    fn push(&mut self, bytes: &[u8]) {
        (self.copy)(bytes);
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.dropped += excess;
    }
}
