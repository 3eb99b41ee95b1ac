//! The record of one attempt's browsing. It outlives any one browser, and its counts are exact however
//! much of a flood it has to drop.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::mem::{Discriminant, discriminant};

use serde::Serialize;

use crate::{Reply, line};

const MAX_LOGGED_MESSAGES: u64 = 2000;
/// Errors have an allowance of their own, so that chatter cannot crowd them out.
const MAX_LOGGED_ERRORS: u64 = 2000;
const MAX_LOGGED_PAGES: u64 = 2000;
const MAX_LOGGED_DETAILS: u64 = 2000;
const MAX_WAITING: usize = 100;
pub(crate) const LONGEST_TEXT: usize = 1000;
const MAX_SCREENSHOTS: usize = 20;

/// One line of the browser log.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Entry {
    /// A page was loaded.
    Page {
        /// Its address.
        url: String,
        /// Its host, with any port.
        host: String,
    },
    /// The page has a new title.
    Title {
        /// The page's address.
        url: String,
        /// Its title.
        title: String,
    },
    /// A console message.
    Console {
        /// As in `log` or `error`.
        level: String,
        /// The message.
        text: String,
    },
    /// An uncaught exception.
    Exception {
        /// Its description.
        text: String,
    },
    /// A request did not complete.
    RequestFailed {
        /// What was requested.
        url: String,
        /// Chromium's name for the failure.
        why: String,
    },
    /// A request was answered with a status of 400 or more.
    ErrorResponse {
        /// What was requested.
        url: String,
        /// The HTTP status.
        status: u64,
    },
    /// A dialog opened, and was answered.
    Dialog {
        /// What it said, and how it was answered.
        text: String,
    },
    /// A screenshot was kept.
    Screenshot {
        /// The picture's name.
        file: String,
        /// The page's address.
        url: String,
        /// The page's title.
        title: String,
    },
    /// The last line of one browser's log.
    Summary {
        /// The pages that were logged.
        pages: Vec<Visit>,
        /// The pictures that were kept.
        screenshots: Vec<Visit>,
        /// As in [`Counts`].
        console_errors: u64,
        /// As in [`Counts`].
        failed_requests: u64,
    },
    /// How many entries the bounds kept out of the log.
    Dropped {
        /// That number.
        count: u64,
    },
}

/// A line of the browser log that [`Entry`] has no variant for.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Detail {
    /// The agent asked for the mouse or the keyboard to be used. What it typed is not here.
    Action {
        /// `click`, `double`, `right`, `hover`, `drag`, `type` or `press`.
        action: &'static str,
        /// The selector, or the key.
        subject: String,
        /// The selector that a drag ends at.
        #[serde(skip_serializing_if = "Option::is_none")]
        to: Option<String>,
    },
    /// A file was offered to a page.
    Upload {
        /// The page's address.
        url: String,
        /// The file's path in the work tree.
        path: String,
        /// Its size.
        bytes: usize,
    },
    /// Pages are shown on another screen from now on.
    Screen {
        /// In pixels.
        width: u32,
        /// In pixels.
        height: u32,
        /// Whether the colour scheme is dark.
        dark: bool,
    },
    /// A frame loaded a document.
    Frame {
        /// Its address.
        url: String,
    },
    /// A page opened a new window.
    WindowOpened {
        /// The address that it asked for.
        url: String,
    },
    /// A window closed, and its opener is the one page again.
    WindowClosed {
        /// The window's last address.
        url: String,
    },
    /// A server's certificate could not be verified.
    Certificate {
        /// What was requested.
        url: String,
        /// Chromium's name for the fault.
        why: String,
        /// Whether the request went on, as it does for a server inside the sandbox.
        accepted: bool,
    },
}

/// Exact totals, which include what the log had to drop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Page loads.
    pub pages: u64,
    /// Console errors and uncaught exceptions.
    pub console_errors: u64,
    /// Requests that failed, or had an error for an answer.
    pub failed_requests: u64,
}

/// A page, and in a list of screenshots the file that shows it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Visit {
    /// The screenshot's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The page's address.
    pub url: String,
    /// The page's title.
    pub title: String,
}

/// Where the record goes.
pub trait Evidence: Send + Sync {
    /// Appends one line to the browser log.
    fn log(&self, entry: &Entry);
    /// Appends one more kind of line. The default drops it.
    fn log_detail(&self, _detail: &Detail) {}
    /// The totals so far, whenever an operation has moved them.
    fn count(&self, counts: Counts);
    /// Stores a JPEG. `file` has only letters, digits, `-`, `_` and its extension.
    fn keep(&self, file: &str, jpeg: &[u8]) -> std::io::Result<()>;
}

pub(crate) struct Journal {
    evidence: Box<dyn Evidence>,
    counts: Counts,
    reported: Counts,
    messages: u64,
    /// How many details there have been of each kind.
    details: HashMap<Discriminant<Detail>, u64>,
    dropped: u64,
    pages: Vec<Visit>,
    screenshots: Vec<Visit>,
    /// What `browser_console` has yet to show, newest last, and how much more there was.
    waiting: VecDeque<Entry>,
    overflow: u64,
    errors_waiting: u64,
}

impl Journal {
    pub(crate) fn new(evidence: Box<dyn Evidence>) -> Self {
        Self {
            evidence,
            counts: Counts::default(),
            reported: Counts::default(),
            messages: 0,
            details: HashMap::new(),
            dropped: 0,
            pages: Vec::new(),
            screenshots: Vec::new(),
            waiting: VecDeque::new(),
            overflow: 0,
            errors_waiting: 0,
        }
    }

    pub(crate) fn record(&mut self, entry: Entry) {
        let is_error = entry.is_console_error();
        let is_failure = matches!(entry, Entry::RequestFailed { .. } | Entry::ErrorResponse { .. });
        self.counts.console_errors += u64::from(is_error);
        self.errors_waiting += u64::from(is_error);
        self.counts.failed_requests += u64::from(is_failure);
        self.counts.pages += u64::from(matches!(entry, Entry::Page { .. }));
        let has_room = match entry {
            Entry::Page { .. } => self.counts.pages <= MAX_LOGGED_PAGES,
            Entry::Title { .. } => true,
            _ if is_error => self.counts.console_errors <= MAX_LOGGED_ERRORS,
            _ if is_failure => self.counts.failed_requests <= MAX_LOGGED_ERRORS,
            _ => {
                self.messages += 1;
                self.messages <= MAX_LOGGED_MESSAGES
            }
        };
        match (&entry, self.pages.last_mut()) {
            (Entry::Page { url, .. }, _) if has_room => {
                self.pages.push(Visit { url: url.clone(), ..Visit::default() })
            }
            (Entry::Title { url, title }, Some(page)) if page.url == *url => page.title.clone_from(title),
            _ => {}
        }
        if has_room {
            self.evidence.log(&entry)
        } else {
            self.dropped += 1
        }

        if is_error || is_failure || matches!(entry, Entry::Console { .. }) {
            if self.waiting.len() == MAX_WAITING {
                let is_chatter =
                    |entry: &Entry| matches!(entry, Entry::Console { .. }) && !entry.is_console_error();
                self.waiting.remove(self.waiting.iter().position(is_chatter).unwrap_or(0));
                self.overflow += 1;
            }
            self.waiting.push_back(entry);
        }
    }

    /// Each kind has its own allowance, so that a page's frames cannot crowd an upload out.
    pub(crate) fn record_detail(&mut self, detail: Detail) {
        let count = self.details.entry(discriminant(&detail)).or_default();
        *count += 1;
        if *count <= MAX_LOGGED_DETAILS { self.evidence.log_detail(&detail) } else { self.dropped += 1 }
    }

    pub(crate) fn errors_waiting(&self) -> u64 {
        self.errors_waiting
    }

    /// The reply of `browser_console`.
    pub(crate) fn take_waiting(&mut self) -> String {
        self.errors_waiting = 0;
        let overflow = std::mem::take(&mut self.overflow);
        let cut = (overflow > 0).then(|| format!("[{overflow} earlier messages are not shown]"));
        let lines: Vec<_> = cut
            .into_iter()
            .chain(self.waiting.drain(..).map(|entry| line(&entry.to_string(), LONGEST_TEXT)))
            .collect();
        if lines.is_empty() { "Nothing new in the console.".to_owned() } else { lines.join("\n") }
    }

    pub(crate) fn may_take_screenshot(&self) -> Reply<()> {
        match self.screenshots.len() {
            ..MAX_SCREENSHOTS => Ok(()),
            _ => Err(format!(
                "this attempt has used all its {MAX_SCREENSHOTS} screenshots; read the page as text instead"
            )),
        }
    }

    /// Returns the name of the file.
    pub(crate) fn keep_screenshot(&mut self, name: &str, jpeg: &[u8], url: String, title: String) -> Reply {
        let words = name
            .trim_end_matches(".jpg")
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty());
        let name = words.collect::<Vec<_>>().join("-");
        let file = format!(
            "{:02}-{}.jpg",
            self.screenshots.len() + 1,
            if name.is_empty() { "screenshot" } else { crate::cut(&name, 50).0 }
        );
        self.evidence.keep(&file, jpeg).map_err(|why| format!("the screenshot could not be kept: {why}"))?;
        self.screenshots.push(Visit { file: Some(file.clone()), url: url.clone(), title: title.clone() });
        self.evidence.log(&Entry::Screenshot { file: file.clone(), url, title });
        Ok(file)
    }

    pub(crate) fn report_counts(&mut self) {
        if self.reported != self.counts {
            self.reported = self.counts;
            self.evidence.count(self.counts);
        }
    }

    pub(crate) fn close(&mut self) {
        self.report_counts();
        if self.dropped > 0 {
            self.evidence.log(&Entry::Dropped { count: std::mem::take(&mut self.dropped) });
        }
        if self.counts != Counts::default() {
            let Counts { console_errors, failed_requests, .. } = self.counts;
            let pages = std::mem::take(&mut self.pages);
            let screenshots = std::mem::take(&mut self.screenshots);
            self.evidence.log(&Entry::Summary { pages, screenshots, console_errors, failed_requests });
        }
    }
}

impl Entry {
    fn is_console_error(&self) -> bool {
        matches!(self, Self::Console { level, .. } if level == "error")
            || matches!(self, Self::Exception { .. })
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Console { level, text } => write!(f, "{level}: {text}"),
            Self::Exception { text } => write!(f, "uncaught exception: {text}"),
            Self::RequestFailed { url, why } => write!(f, "failed request: {why} {url}"),
            Self::ErrorResponse { url, status } => write!(f, "error response: {status} {url}"),
            other => write!(f, "{other:?}"),
        }
    }
}
