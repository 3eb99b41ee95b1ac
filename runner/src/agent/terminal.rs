//! An agent on a terminal. It gets a pseudo-terminal of the sandbox's own, and never the operator's.

use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;

use jern_sandbox::{Command, Exit, Sandbox};
use rustix::fs::OFlags;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};

use super::log::AgentLog;
use crate::record::console::Console;

const SHELLS: [&str; 6] = ["bash", "sh", "dash", "zsh", "fish", "ksh"];

pub(super) fn is_available() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// A shell with nothing to run. Any other command keeps Ctrl-C for the runner.
pub(super) fn is_interactive_shell(argv: &[String]) -> bool {
    let Some((program, arguments)) = argv.split_first() else { return false };
    SHELLS.contains(&program.rsplit('/').next().unwrap_or(program))
        && arguments.iter().all(|argument| argument.starts_with('-'))
}

pub(super) async fn run(sandbox: &Sandbox, command: Command, log: &mut AgentLog) -> io::Result<Exit> {
    let (relay, terminal) = sandbox.terminal()?;
    rustix::fs::fcntl_setfl(&relay, OFlags::NONBLOCK)?;
    let resize = |relay: &OwnedFd| tcgetwinsize(io::stdin()).and_then(|size| tcsetwinsize(relay, size));
    resize(&relay)?;
    let mut resized = signal(SignalKind::window_change())?;
    let mut output = pipe::Receiver::from_owned_fd_unchecked(relay.try_clone()?)?;
    let mut input = pipe::Sender::from_owned_fd_unchecked(relay.try_clone()?)?;
    log.source = Some(relay.try_clone()?);
    log.is_raw = true;

    let console = log.recorder.console.clone();
    // First, so that no status line follows the flush.
    console.is_lent.store(true, Ordering::Relaxed);
    console.flush().await;
    let _lent = Lent::take(&console).inspect_err(|_| console.is_lent.store(false, Ordering::Relaxed))?;
    let kind = std::env::var("TERM").unwrap_or_else(|_| "xterm".to_owned());
    let mut process = sandbox.spawn(command.envs([("TERM", kind)]).terminal(terminal)).await?;
    let show = async {
        let mut chunk = vec![0; 8192];
        while let Ok(length @ 1..) = output.read(&mut chunk).await {
            log.take(&chunk[..length]).await;
        }
    };
    let type_in = async {
        let _ = tokio::io::copy(&mut tokio::io::stdin(), &mut input).await;
        input.flush().await
    };
    let follow_size = async { while resized.recv().await.is_some() && resize(&relay).is_ok() {} };
    let carry = async {
        let _ = tokio::join!(show, type_in, follow_size);
        std::future::pending().await
    };
    tokio::select! {
        exit = process.wait() => exit,
        never = carry => never,
    }
}

/// The operator's terminal in raw mode. Dropping this gives it back as it was.
struct Lent<'a> {
    before: Termios,
    console: &'a Console,
}

impl<'a> Lent<'a> {
    fn take(console: &'a Console) -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { before, console })
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        // What is still unread is dropped: it may be the terminal's answer to a query of the agent's.
        let _ = tcsetattr(io::stdin(), OptionalActions::Flush, &self.before);
        self.console.is_lent.store(false, Ordering::Relaxed);
    }
}
