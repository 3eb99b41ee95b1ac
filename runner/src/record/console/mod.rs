//! Standard error: progress, and the agent's output. A reader that stalls never holds up an attempt's end.

mod format;
mod outlet;
mod status;

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use jern_evidence::{Redactor, clip, terminal_text};
use tokio::sync::{mpsc, oneshot};

use self::format::{AgentOutput, Kind};
pub(crate) use self::format::{LogFormat, name_run};
use self::outlet::Outlet;
use self::status::Footer;
pub(crate) use self::status::{Gauge, Status};
use crate::support::lock;

const MAX_QUEUED: usize = 256;
const FLUSH_TIME: Duration = Duration::from_secs(2);
const STATUS_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_LINE: usize = 400;
/// So many of its last lines are shown of a command that failed.
const LAST_LINES: usize = 15;

static REDACTOR: LazyLock<Arc<Redactor>> = LazyLock::new(Arc::default);
static IS_WATCHED: AtomicBool = AtomicBool::new(false);
static OF_THE_ATTEMPT: OnceLock<Arc<Console>> = OnceLock::new();

/// Knows every secret that this process has read. All that the runner writes goes through it.
pub(crate) fn redactor() -> &'static Arc<Redactor> {
    &REDACTOR
}

/// If a person is at a terminal, they get a status line, and a preset's words in place of its JSON.
pub(crate) fn watch_if_possible() {
    IS_WATCHED.store(std::io::stderr().is_terminal() && !LogFormat::is_json(), Ordering::Relaxed);
}

pub(crate) fn is_watched() -> bool {
    IS_WATCHED.load(Ordering::Relaxed)
}

enum Message {
    Status(String),
    Line(String),
    Raw(Vec<u8>),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Console {
    queue: mpsc::Sender<Message>,
    /// Set while the agent has the terminal to itself.
    pub(crate) is_lent: AtomicBool,
    pub(crate) status: Mutex<Status>,
}

impl Console {
    pub(crate) fn start() -> std::io::Result<Arc<Self>> {
        let (queue, messages) = mpsc::channel(MAX_QUEUED);
        std::thread::Builder::new().spawn(move || write_all(messages))?;
        Ok(OF_THE_ATTEMPT
            .get_or_init(|| Self { queue, is_lent: false.into(), status: Mutex::default() }.into())
            .clone())
    }

    /// Keeps the status line fresh while `work` goes on, if there is anybody to see it.
    pub(crate) async fn showing_status<T>(&self, work: impl Future<Output = T>) -> T {
        let refresh = async {
            while is_watched() {
                tokio::time::sleep(STATUS_PAUSE).await;
                if !self.is_lent.load(Ordering::Relaxed) {
                    let line = lock(&self.status).line(Instant::now());
                    let _ = self.queue.try_send(Message::Status(terminal_text(&redactor().text(&line))));
                }
            }
            std::future::pending().await
        };
        tokio::select! {
            done = work => done,
            never = refresh => never,
        }
    }

    /// Names on the status line what the attempt does from now on.
    pub(crate) fn now(&self, phase: &str) {
        let mut status = lock(&self.status);
        status.phase = phase.to_owned();
        status.phase_began = Some(Instant::now());
        status.progress.clear();
        status.time_limit = None;
    }

    /// How far a long step has come. On a terminal, each takes the place of the last.
    pub(crate) fn progress(&self, text: &str) {
        if is_watched() {
            lock(&self.status).progress = anstream::adapter::strip_str(&clip(text, LONGEST_LINE)).to_string();
        } else {
            self.step(text);
        }
    }

    /// The start of a phase.
    pub(crate) fn phase(&self, text: &str) {
        self.line(Kind::Phase, text, usize::MAX);
    }

    /// One step within a phase.
    pub(crate) fn step(&self, text: &str) {
        self.line(Kind::Step, text, LONGEST_LINE);
    }

    /// The end of what a failed command printed.
    pub(crate) fn end_of(&self, output: &str) {
        let output = anstream::adapter::strip_str(output).to_string();
        for line in output.lines().skip(output.lines().count().saturating_sub(LAST_LINES)) {
            self.step(line);
        }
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
            let text = terminal_text(&clip(&redactor().text(text), longest));
            // Progress that finds the queue full is dropped. The trace has it all.
            let _ = self.queue.try_send(Message::Line(format::line(kind, &text)));
        }
    }
}

fn write_all(mut messages: mpsc::Receiver<Message>) {
    let mut agent = AgentOutput::default();
    let mut footer = Footer::default();
    while let Some(message) = messages.blocking_recv() {
        let (bytes, done) = match message {
            // It would overwrite a line that is not finished.
            Message::Status(_) if agent.is_mid_line => continue,
            Message::Status(line) => {
                footer.show(line);
                continue;
            }
            Message::Line(line) => (format!("{}{line}", agent.make_way()).into_bytes(), None),
            Message::Raw(bytes) => (agent.push(bytes), None),
            Message::Flush(done) => (agent.end_line().into_bytes(), Some(done)),
        };
        if agent.is_mid_line || done.is_some() {
            footer.hide();
        }
        // With standard error closed, the attempt is still worth finishing.
        footer.above(|| _ = std::io::stderr().write_all(&bytes));
        if let Some(done) = done {
            let _ = done.send(());
        }
    }
}

/// Prints an error, which may quote anything and span lines.
pub(crate) fn complain(message: &str) {
    let lines: Vec<_> = redactor().text(message).lines().map(terminal_text).collect();
    write_now(Kind::Error, &lines.join("\n  "));
}

/// Prints a warning of a command that runs no attempt.
pub(crate) fn warn(message: &str) {
    write_now(Kind::Warning, &terminal_text(&redactor().text(message)));
}

/// Prints commands that the operator may want next, each with what it is for.
pub(crate) fn advise(steps: &[(&str, String)]) {
    write_now(Kind::Phase, "What next");
    for (purpose, command) in steps {
        write_now(Kind::Advice, &format!("{purpose:17}{command}"));
    }
}

/// Prints a diagnostic. During an attempt it takes its turn with the progress lines.
pub(super) fn diagnose(message: &str) {
    match OF_THE_ATTEMPT.get() {
        Some(console) => console.line(Kind::Diagnostic, message, usize::MAX),
        None => write_now(Kind::Diagnostic, &terminal_text(&redactor().text(message))),
    }
}

fn write_now(kind: Kind, text: &str) {
    Outlet::Errors.write(&format::line(kind, text));
}

/// Prints a command's result.
pub(crate) fn print(text: &str) {
    Outlet::Output.write(text);
}

/// `diff`, safe for a terminal, with the white space that a patch needs in order to apply.
pub(crate) fn harmless(diff: &str) -> String {
    const KEPT: [char; 3] = ['\t', '\r', '\n'];
    let mut text = String::new();
    for piece in diff.split_inclusive(KEPT) {
        let words = piece.trim_end_matches(KEPT);
        text += &terminal_text(words);
        text += &piece[words.len()..];
    }
    text
}

/// The width of standard output, if it is a terminal.
pub(crate) fn width() -> Option<usize> {
    rustix::termios::tcgetwinsize(std::io::stdout())
        .ok()
        .map(|size| size.ws_col.into())
        .filter(|width| *width > 0)
}
