//! How a line of standard error is written: for a person, or as JSON for a collector.

use std::io::IsTerminal;
use std::sync::OnceLock;

use serde_json::json;

/// An agent's line that is longer than this is logged in pieces.
const LONGEST_RECORD: usize = 8 << 10;

static FORMAT: OnceLock<LogFormat> = OnceLock::new();
static RUN_ID: OnceLock<String> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    /// Makes this the format of the whole process.
    pub(crate) fn adopt(self) {
        FORMAT.get_or_init(|| self);
    }

    pub(crate) fn is_json() -> bool {
        FORMAT.get() == Some(&Self::Json)
    }
}

/// Has every later record name this run.
pub(crate) fn name_run(run_id: &str) {
    RUN_ID.get_or_init(|| run_id.to_owned());
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Phase,
    Step,
    Advice,
    Refusal,
    Warning,
    Error,
    Diagnostic,
}

/// One whole line of the runner's own. `text` is safe for a terminal already.
pub(super) fn line(kind: Kind, text: &str) -> String {
    let (level, style, indent, label) = match kind {
        Kind::Phase => ("info", "1", "==> ", ""),
        Kind::Step => ("info", "2", "    ", ""),
        Kind::Advice => ("info", "0", "    ", ""),
        Kind::Refusal => ("warning", "31", "    ", "refused: "),
        Kind::Warning => ("warning", "33", "warning: ", ""),
        Kind::Error => ("error", "0", "jern-runner: ", ""),
        Kind::Diagnostic => ("debug", "2", "", ""),
    };
    if LogFormat::is_json() {
        record(level, "runner", &format!("{label}{text}"))
    } else if std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none() {
        format!("\x1b[{style}m{indent}{label}{text}\x1b[0m\n")
    } else {
        format!("{indent}{label}{text}\n")
    }
}

fn record(level: &str, source: &str, message: &str) -> String {
    let time = format!("{:.3}", jiff::Timestamp::now());
    let record =
        json!({"time": time, "level": level, "run_id": RUN_ID.get(), "source": source, "message": message});
    format!("{record}\n")
}

/// The agent's output, which comes in pieces that need not end with its lines.
#[derive(Default)]
pub(super) struct AgentOutput {
    /// As JSON, the line that has no record yet.
    open_line: String,
    pub(super) is_mid_line: bool,
}

impl AgentOutput {
    /// What to write for this piece.
    pub(super) fn push(&mut self, piece: Vec<u8>) -> Vec<u8> {
        if !LogFormat::is_json() {
            self.is_mid_line = piece.last().map_or(self.is_mid_line, |last| *last != b'\n');
            return piece;
        }
        let mut records = Vec::new();
        for character in String::from_utf8_lossy(&piece).chars() {
            if character != '\n' {
                self.open_line.push(character);
            }
            if character == '\n' || self.open_line.len() >= LONGEST_RECORD {
                records.extend(self.end_line().bytes());
            }
        }
        records
    }

    /// What to write before a line of the runner's.
    pub(super) fn make_way(&mut self) -> &'static str {
        if std::mem::take(&mut self.is_mid_line) { "\n" } else { "" }
    }

    /// What to write so that nothing is held back, and no line is left open.
    pub(super) fn end_line(&mut self) -> String {
        match std::mem::take(&mut self.open_line) {
            line if line.is_empty() => self.make_way().to_owned(),
            line => record("info", "agent", &line),
        }
    }
}
