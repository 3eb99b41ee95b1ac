//! Putting what a browser reports into the evidence.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use jern_browser::{Counts, Detail, Entry};
use jern_evidence::{Event, Folder, Phase};

use super::console::redactor;
use super::recorder::Recorder;
use crate::support::lock;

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

    fn write(&self, line: &impl serde::Serialize) {
        if let Err(cause) = self.recorder.log_browser(self.phase, line) {
            self.recorder.console.warn(&format!("the browser log cannot be written: {cause}"));
        }
    }

    fn file(&self, name: &str) -> String {
        format!("{}/{}{}", Folder::SCREENSHOTS, self.prefix, redactor().text(name))
    }
}

impl jern_browser::Evidence for BrowserEvidence {
    fn log(&self, entry: &Entry) {
        let Self { recorder, phase, .. } = self;
        let mut entry = entry.clone();
        match &mut entry {
            Entry::Page { url, host } => {
                recorder.record(Event::BrowserPage { phase: *phase, url: url.clone(), host: host.clone() });
            }
            Entry::Summary { screenshots, .. } => {
                for file in screenshots.iter_mut().filter_map(|shot| shot.file.as_mut()) {
                    *file = self.file(file);
                }
            }
            Entry::Screenshot { file, url, title } => {
                *file = self.file(file);
                recorder.record(Event::BrowserScreenshot {
                    phase: *phase,
                    file: file.clone(),
                    url: url.clone(),
                    title: title.clone(),
                });
            }
            _ => {}
        }
        self.write(&entry);
    }

    fn log_detail(&self, detail: &Detail) {
        self.write(detail);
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
