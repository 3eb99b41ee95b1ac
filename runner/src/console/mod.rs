//! Standard error: progress, and the agent's output. A reader that stalls never holds up an attempt's end.

mod format;

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jern_evidence::{Redactor, clip, terminal_text};
use tokio::sync::{mpsc, oneshot};

use self::format::{AgentOutput, Kind};
pub(crate) use self::format::{LogFormat, name_run};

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
    /// Set while the agent has the terminal to itself.
    pub(crate) is_lent: AtomicBool,
}

impl Console {
    pub(crate) fn new(redactor: Arc<Redactor>) -> std::io::Result<Self> {
        let (queue, messages) = mpsc::channel(MAX_QUEUED);
        std::thread::Builder::new().spawn(move || write_all(messages))?;
        Ok(Self { queue, redactor, is_lent: false.into() })
    }

    /// The start of a phase.
    pub(crate) fn phase(&self, text: &str) {
        self.line(Kind::Phase, text, usize::MAX);
    }

    /// One step within a phase.
    pub(crate) fn step(&self, text: &str) {
        self.line(Kind::Step, text, LONGEST_LINE);
    }

    pub(crate) fn refusal(&self, text: &str) {
        self.line(Kind::Refusal, text, LONGEST_LINE);
    }

    pub(crate) fn warn(&self, text: &str) {
        self.line(Kind::Warning, text, usize::MAX);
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

    fn line(&self, kind: Kind, text: &str, longest: usize) {
        if !self.is_lent.load(Ordering::Relaxed) {
            let text = terminal_text(&clip(&self.redactor.text(text), longest));
            // Progress that finds the queue full is dropped. The trace has it all.
            let _ = self.queue.try_send(Message::Line(format::line(kind, &text)));
        }
    }
}

fn write_all(mut messages: mpsc::Receiver<Message>) {
    let mut agent = AgentOutput::default();
    while let Some(message) = messages.blocking_recv() {
        let (bytes, done) = match message {
            Message::Line(line) => (format!("{}{line}", agent.make_way()).into_bytes(), None),
            Message::Raw(bytes) => (agent.push(bytes), None),
            Message::Flush(done) => (agent.end_line().into_bytes(), Some(done)),
        };
        // With standard error closed, the attempt is still worth finishing.
        let _ = std::io::stderr().write_all(&bytes);
        done.map(|done| done.send(()));
    }
}

/// Prints an error, which may quote anything and span lines.
pub(crate) fn complain(message: &str) {
    let lines: Vec<_> = message.lines().map(terminal_text).collect();
    let _ = std::io::stderr().write_all(format::line(Kind::Error, &lines.join("\n  ")).as_bytes());
}

/// Prints a warning of a command that runs no attempt.
pub(crate) fn warn(message: &str) {
    let _ = std::io::stderr().write_all(format::line(Kind::Warning, &terminal_text(message)).as_bytes());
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
