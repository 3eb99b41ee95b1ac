//! Standard error: progress, and the agent's output. A reader that stalls never holds up an attempt's end.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jern_evidence::{Redactor, terminal_text};
use tokio::sync::{mpsc, oneshot};

const MAX_QUEUED: usize = 256;
const FLUSH_TIME: Duration = Duration::from_secs(2);
const LONGEST_LINE: usize = 400;

enum Message {
    Line(String),
    Raw(Vec<u8>),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Console {
    queue: mpsc::Sender<Message>,
    redactor: Arc<Redactor>,
    is_styled: bool,
    /// Set while the agent has the terminal to itself.
    pub(crate) is_lent: AtomicBool,
}

impl Console {
    pub(crate) fn new(redactor: Arc<Redactor>) -> std::io::Result<Self> {
        let (queue, messages) = mpsc::channel(MAX_QUEUED);
        std::thread::Builder::new().spawn(move || write_all(messages))?;
        let is_styled = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        Ok(Self { queue, redactor, is_styled, is_lent: false.into() })
    }

    /// The start of a phase.
    pub(crate) fn phase(&self, text: &str) {
        self.line("1", "==> ", text, usize::MAX);
    }

    /// One step within a phase.
    pub(crate) fn step(&self, text: &str) {
        self.line("2", "    ", text, LONGEST_LINE);
    }

    pub(crate) fn refusal(&self, text: &str) {
        self.line("31", "    refused: ", text, LONGEST_LINE);
    }

    pub(crate) fn warn(&self, text: &str) {
        self.line("33", "warning: ", text, usize::MAX);
    }

    /// Passes on bytes that are redacted, and safe for a terminal, already. This waits for room.
    pub(crate) async fn relay(&self, bytes: Vec<u8>) {
        let _ = self.queue.send(Message::Raw(bytes)).await;
    }

    pub(crate) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let flush = async {
            let _ = self.queue.send(Message::Flush(done)).await;
            flushed.await
        };
        let _ = tokio::time::timeout(FLUSH_TIME, flush).await;
    }

    fn line(&self, style: &str, prefix: &str, text: &str, longest: usize) {
        let text = self.redactor.text(text);
        let cut = text.floor_char_boundary(longest);
        let line =
            format!("{prefix}{}{}", terminal_text(&text[..cut]), if cut < text.len() { "…" } else { "" });
        if !self.is_lent.load(Ordering::Relaxed) {
            // Progress that finds the queue full is dropped. The trace has it all.
            let _ = self.queue.try_send(Message::Line(if self.is_styled {
                format!("\x1b[{style}m{line}\x1b[0m")
            } else {
                line
            }));
        }
    }
}

fn write_all(mut messages: mpsc::Receiver<Message>) {
    let mut is_mid_line = false;
    while let Some(message) = messages.blocking_recv() {
        let newline = if is_mid_line { "\n" } else { "" };
        let (bytes, done) = match message {
            Message::Line(line) => (format!("{newline}{line}\n").into_bytes(), None),
            Message::Raw(bytes) => (bytes, None),
            Message::Flush(done) => (newline.into(), Some(done)),
        };
        is_mid_line = bytes.last().map_or(is_mid_line, |last| *last != b'\n');
        // With standard error closed, the attempt is still worth finishing.
        let _ = std::io::stderr().write_all(&bytes);
        done.map(|done| done.send(()));
    }
}

/// Prints an error, which may quote anything and span lines.
pub(crate) fn complain(message: &str) {
    let lines: Vec<_> = message.lines().map(terminal_text).collect();
    let _ = writeln!(std::io::stderr(), "jern-runner: {}", lines.join("\n  "));
}

/// Prints a command's result. A reader that has left, as `head` does, is no error.
pub(crate) fn print(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush());
}

/// The width of standard output, if it is a terminal.
pub(crate) fn width() -> Option<usize> {
    rustix::termios::tcgetwinsize(std::io::stdout())
        .ok()
        .map(|size| size.ws_col.into())
        .filter(|width| *width > 0)
}
