//! Putting what the library crates report into the trace, and on the operator's screen.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use jern_browser::{Counts, Entry};
use jern_evidence::{Call, Detail, Event, Folder, Phase, Redactor, ToolResult, Topic, Trace};
use jern_policy::Denial;
use serde_json::Value;

use crate::console::Console;
use crate::lock;

/// The attempt's evidence folder, its trace, and the console.
pub(crate) struct Recorder {
    pub(crate) folder: Folder,
    pub(crate) trace: Trace,
    pub(crate) console: Arc<Console>,
    pub(crate) redactor: Arc<Redactor>,
    browser_log: Mutex<Option<File>>,
    notes: Mutex<Vec<String>>,
}

impl Recorder {
    pub(crate) fn new(
        folder: Folder,
        trace: Trace,
        console: Arc<Console>,
        redactor: Arc<Redactor>,
    ) -> Arc<Self> {
        Arc::new(Self { folder, trace, console, redactor, browser_log: None.into(), notes: Mutex::default() })
    }

    pub(crate) fn record(&self, event: Event) -> bool {
        self.trace.record(&event)
    }

    /// Tells the operator and the receipt, and the agent if it has yet to start. `text` is one sentence.
    pub(crate) fn note(&self, about: Topic, text: String) {
        self.console.warn(&text);
        lock(&self.notes).push(self.redactor.text(&text).to_string());
        self.trace.record_detail(&Detail::Note { about, text });
    }

    /// The notes so far.
    pub(crate) fn notes(&self) -> Vec<String> {
        lock(&self.notes).clone()
    }

    pub(crate) fn phase(&self, name: Phase, text: &str) {
        self.record(Event::Phase { name });
        self.console.phase(text);
    }

    pub(crate) fn tool(&self, event: jern_mcp::Event) -> bool {
        use jern_mcp::Event as Tool;
        self.record(match event {
            Tool::Call { id, tool, input } => {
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
                Event::PolicyDecision { id, call, decision, by, remedy }
            }
            Tool::EditApplied { path, lines_changed } => Event::EditApplied { path, lines_changed },
            Tool::Result { id, reply } => Event::ToolResult {
                id,
                result: ToolResult { content: reply.text.clone(), is_error: reply.is_error },
            },
        })
    }

    pub(crate) fn network(&self, phase: Phase, event: jern_proxy::Event) {
        use jern_proxy::Event as Network;
        self.record(match event {
            Network::Contact { id, host, port, via } => {
                Event::NetworkContact { phase, id, host, port, via: via.as_str().to_owned() }
            }
            Network::Closed { id, sent, received } => Event::NetworkClosed { phase, id, sent, received },
            Network::Refused { host, count, first } => {
                let (via, denial) = first.unzip();
                denial.iter().for_each(|denial| self.console.refusal(&denial.message));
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

    fn log_browser(&self, phase: Phase, entry: &Entry) -> io::Result<()> {
        let mut line = serde_json::to_value(entry)?;
        line["phase"] = serde_json::to_value(phase)?;
        self.redactor.json(&mut line);
        let mut log = lock(&self.browser_log);
        let file = log
            .take()
            .map_or_else(|| self.folder.create(Folder::BROWSER_LOG), Ok)
            .map_err(io::Error::other)?;
        log.insert(file).write_all(format!("{line}\n").as_bytes())
    }
}

pub(crate) fn remedy(denial: &Denial) -> Option<Value> {
    serde_json::to_value(denial.remedy.as_ref()?).ok()
}

/// One browser's share of the evidence.
pub(crate) struct BrowserEvidence {
    recorder: Arc<Recorder>,
    phase: Phase,
    /// Keeps its screenshots' names apart from another browser's.
    prefix: String,
    recorded: Mutex<Counts>,
}

impl BrowserEvidence {
    pub(crate) fn new(recorder: Arc<Recorder>, phase: Phase, prefix: String) -> Self {
        Self { recorder, phase, prefix, recorded: Mutex::default() }
    }

    fn file(&self, name: &str) -> String {
        format!("{}/{}{}", Folder::SCREENSHOTS, self.prefix, self.recorder.redactor.text(name))
    }
}

impl jern_browser::Evidence for BrowserEvidence {
    fn log(&self, entry: &Entry) {
        let (recorder, phase, mut entry) = (&self.recorder, self.phase, entry.clone());
        match &mut entry {
            Entry::Page { url, host } => {
                _ = recorder.record(Event::BrowserPage { phase, url: url.clone(), host: host.clone() })
            }
            Entry::Summary { screenshots, .. } => {
                screenshots
                    .iter_mut()
                    .filter_map(|shot| shot.file.as_mut())
                    .for_each(|file| *file = self.file(file));
            }
            Entry::Screenshot { file, url, title } => {
                *file = self.file(file);
                recorder.record(Event::BrowserScreenshot {
                    phase,
                    file: file.clone(),
                    url: url.clone(),
                    title: title.clone(),
                });
            }
            _ => {}
        }
        if let Err(cause) = recorder.log_browser(phase, &entry) {
            recorder.console.warn(&format!("the browser log cannot be written: {cause}"));
        }
    }

    fn count(&self, now: Counts) {
        let before = std::mem::replace(&mut *lock(&self.recorded), now);
        self.recorder.record(Event::BrowserCounts {
            phase: self.phase,
            pages: now.pages - before.pages,
            console_errors: now.console_errors - before.console_errors,
            failed_requests: now.failed_requests - before.failed_requests,
        });
    }

    fn keep(&self, file: &str, jpeg: &[u8]) -> io::Result<()> {
        self.recorder.folder.create(&self.file(file)).map_err(io::Error::other)?.write_all(jpeg)
    }
}
