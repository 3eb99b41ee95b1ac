//! Putting what the library crates report into the trace, and on the operator's screen.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use jern_evidence::{Call, Detail, Event, Folder, Held, Phase, ToolResult, Topic, Trace};
use jern_policy::Denial;
use serde_json::Value;

use super::console::{Console, redactor};
use crate::support::lock;

/// The attempt's evidence folder, its trace, and the console.
pub(crate) struct Recorder {
    pub(crate) folder: Folder,
    pub(crate) trace: Trace,
    pub(crate) console: Arc<Console>,
    browser_log: Mutex<Option<File>>,
    notes: Mutex<Vec<String>>,
    has_started_a_sandbox: AtomicBool,
    last_call: AtomicU64,
}

impl Recorder {
    pub(crate) fn new(folder: Folder, trace: Trace, console: Arc<Console>) -> Arc<Self> {
        Arc::new(Self {
            folder,
            trace,
            console,
            browser_log: Mutex::default(),
            notes: Mutex::default(),
            has_started_a_sandbox: false.into(),
            last_call: 0.into(),
        })
    }

    /// Returns whether the trace took the event.
    pub(crate) fn record(&self, event: Event) -> bool {
        self.trace.record(&event)
    }

    /// Tells the operator and the receipt, and the agent if it has yet to start. `text` is one sentence.
    pub(crate) fn note(&self, about: Topic, text: String) {
        let redacted = redactor().text(&text).into_owned();
        // Each round may find the same.
        if lock(&self.notes).contains(&redacted) {
            return;
        }
        self.console.warn(&text);
        lock(&self.notes).push(redacted);
        self.trace.record_detail(&Detail::Note { about, text });
    }

    /// The notes so far.
    pub(crate) fn notes(&self) -> Vec<String> {
        lock(&self.notes).clone()
    }

    pub(crate) fn phase(&self, name: Phase, text: &str) {
        tracing::debug!(?name, "a phase begins");
        self.record(Event::Phase { name });
        self.console.now(&format!("{name:?}"));
        self.console.phase(text);
    }

    pub(crate) fn sandbox_started(&self, phase: Phase, held: Held) {
        self.has_started_a_sandbox.store(true, Ordering::Relaxed);
        self.record(Event::SandboxStarted { phase, held });
    }

    /// Once anything has run, there is evidence to keep, whatever goes wrong.
    pub(crate) fn has_anything_run(&self) -> bool {
        self.has_started_a_sandbox.load(Ordering::Relaxed)
    }

    /// The number of the last tool call so far.
    pub(crate) fn last_call(&self) -> u64 {
        self.last_call.load(Ordering::Relaxed)
    }

    /// Each round numbers its calls anew, and the trace counts on from `earlier_calls`.
    pub(crate) fn tool(&self, event: jern_mcp::Event, earlier_calls: u64) -> bool {
        use jern_mcp::Event as Tool;
        self.record(match event {
            Tool::Call { id, tool, input } => {
                let id = earlier_calls + id;
                self.last_call.fetch_max(id, Ordering::Relaxed);
                Event::ToolCall { id, call: Call { name: tool.to_owned(), input: input.clone() } }
            }
            Tool::Decision { id, call, decision } => {
                self.console.step(call.trim_start_matches("mcp__jern__"));
                let (decision, by, remedy) = match decision {
                    Ok(grant) => ("allow".to_owned(), grant.by.clone(), None),
                    Err(denial) => {
                        self.console.refusal(&denial.message);
                        (denial.message.clone(), denial.by.clone(), remedy(denial))
                    }
                };
                Event::PolicyDecision { id: earlier_calls + id, call, decision, by, remedy }
            }
            Tool::EditApplied { path, lines_changed } => Event::EditApplied { path, lines_changed },
            Tool::Result { id, reply } => Event::ToolResult {
                id: earlier_calls + id,
                result: ToolResult { content: reply.text.clone(), is_error: reply.is_error },
            },
        })
    }

    pub(crate) fn network(&self, phase: Phase, event: jern_proxy::Event) {
        use jern_proxy::Event as Network;
        tracing::trace!(?phase, ?event, "the proxy reports");
        self.record(match event {
            Network::Contact { id, host, port, via } => {
                Event::NetworkContact { phase, id, host, port, via: via.as_str().to_owned() }
            }
            Network::Closed { id, sent, received } => Event::NetworkClosed { phase, id, sent, received },
            Network::Refused { host, count, first } => {
                let (via, denial) = first.unzip();
                if let Some(denial) = &denial {
                    self.console.refusal(&denial.message);
                }
                let remedy = denial.as_ref().and_then(remedy);
                let (why, by) = denial.map(|denial| (denial.message, denial.by)).unzip();
                Event::NetworkRefused {
                    phase,
                    host,
                    count,
                    via: via.map(|via| via.as_str().to_owned()),
                    why,
                    by,
                    remedy,
                }
            }
            Network::Failed { host, count, why } => Event::NetworkFailed { phase, host, count, why },
            Network::EgressExceeded { limit_bytes } => Event::EgressExceeded { phase, limit_bytes },
        });
    }

    /// Adds a line to the browser's log, which is made at its first.
    pub(super) fn log_browser(&self, phase: Phase, entry: &impl serde::Serialize) -> io::Result<()> {
        let mut line = serde_json::to_value(redactor().redacted(entry))?;
        line["phase"] = serde_json::to_value(phase)?;
        let mut log = lock(&self.browser_log);
        let file = match log.take() {
            Some(file) => file,
            None => self.folder.create(Folder::BROWSER_LOG).map_err(io::Error::other)?,
        };
        log.insert(file).write_all(format!("{line}\n").as_bytes())
    }
}

/// What change of policy would allow what `denial` refused, as the trace has it.
pub(crate) fn remedy(denial: &Denial) -> Option<Value> {
    serde_json::to_value(denial.remedy.as_ref()?).ok()
}
