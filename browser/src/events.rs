//! What the browser says of itself, folded into the state of the one page and into the journal.

use std::collections::{HashMap, HashSet};
use std::time::{Instant, SystemTime};

use chromiumoxide_cdp::cdp::browser_protocol::{network, target};
use chromiumoxide_cdp::cdp::js_protocol::runtime;
use serde_json::{Value, json};
use url::{Position, Url};

use crate::certificate::is_own_server;
use crate::devtools::{BROWSER, Deprecated, DevTools, Event};
use crate::failure::explain_failure;
use crate::journal::{Journal, LONGEST_TEXT};
use crate::{Answer, Detail, Entry, Screen, dialog, line};

pub(crate) const ASKED_FOR_FILES: &str =
    "the page asked for a file; browser_type with files, and no selector, gives it one";
const MAX_NOTES: usize = 8;
const MAX_REQUESTS: usize = 2000;

/// How far the page's latest navigation has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Idle,
    /// Asked for, which may come to nothing.
    Requested,
    Fetching,
    Parsing,
    /// The document is there, and images or frames are not.
    Finishing,
}

#[derive(Debug, Default)]
pub(crate) struct Page {
    pub(crate) session: String,
    /// Also the id of its main frame.
    pub(crate) target: String,
    pub(crate) url: String,
    pub(crate) title: Option<String>,
    pub(crate) phase: Phase,
    pub(crate) phase_began: Option<Instant>,
    /// The status of the latest document's response, and whether the proxy wrote it.
    pub(crate) status: u64,
    pub(crate) is_from_proxy: bool,
    pub(crate) failure: Option<String>,
    /// For each frame whose document has been given our functions, the id of the object that has them.
    pub(crate) helpers: HashMap<String, String>,
    /// It is a new window for a web address, and no document has arrived yet.
    pub(crate) awaits_document: bool,
    /// The latest request for files, until it is answered.
    pub(crate) chooser: Option<Chooser>,
    /// Why the page can no longer be used.
    pub(crate) lost: Option<String>,
    /// The address of each request in flight, unless it has been counted as failed already.
    pub(crate) requests: HashMap<String, Option<String>>,
    /// There were too many to remember, so one that is not known may be among them.
    pub(crate) has_forgotten: bool,
    /// Those of them that the current action started, and whose answer may change the page. Also the frames that
    /// it has set loading.
    pub(crate) awaited: HashSet<String>,
}

/// A file input that has asked for files.
#[derive(Debug)]
pub(crate) struct Chooser {
    pub(crate) frame: String,
    /// Its id as a node.
    pub(crate) input: i64,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) page: Page,
    /// The windows behind the one page, which go on running. The last is its opener.
    pub(crate) openers: Vec<Page>,
    pub(crate) screen: Screen,
    /// When the latest action began, and how its dialogs are answered.
    pub(crate) action_began: Option<SystemTime>,
    pub(crate) answer: Answer,
    /// Why the latest request since then that met a bad certificate did not load.
    pub(crate) refused_certificate: Option<String>,
    /// The address that a new window is about to open.
    pub(crate) popup: Option<String>,
    /// What happened that the next reply should mention.
    pub(crate) notes: Vec<String>,
    pub(crate) has_ended: bool,
}

impl Page {
    pub(crate) fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.phase_began = Some(Instant::now());
    }

    pub(crate) fn lose(&mut self, why: &str) {
        self.lost.get_or_insert_with(|| format!("{why}; browser_open opens a new one"));
    }
}

impl State {
    pub(crate) fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(crate) fn apply(&mut self, event: &Event, devtools: &DevTools, journal: &mut Journal) {
        let Event { session, method, params } = event;
        if let Some(entry) = console_entry(method, params) {
            return journal.record(entry);
        }
        match method.as_str() {
            "Target.attachedToTarget" if params["targetInfo"]["type"] == "page" => {
                self.adopt(params, devtools, journal)
            }
            // A worker reports its requests, its own script's among them, on a session of its own.
            "Target.attachedToTarget" => {
                let worker = text(&params["sessionId"]);
                devtools.send(&worker, network::EnableParams::default());
                devtools.send(&worker, runtime::RunIfWaitingForDebuggerParams {});
            }
            _ if method.starts_with("Network.") => {
                self.page_of(session).follow_request(method, params, journal)
            }
            "Target.detachedFromTarget" => self.forget(&text(&params["sessionId"]), devtools, journal),
            "Page.javascriptDialogOpening" => self.answer_dialog(event, devtools, journal),
            "Security.certificateError" => self.judge_certificate(params, devtools, journal),
            "Browser.downloadWillBegin" => {
                self.note(format!("{} is a download, and downloads are refused", text(&params["url"])));
                self.popup = None;
            }
            _ if self.page_of(session).session != *session => {}
            "Inspector.targetCrashed" => {
                self.page_of(session).lose("the page crashed, or its renderer was killed")
            }
            "Page.windowOpen" => self.popup = Some(text(&params["url"])),
            "Page.fileChooserOpened" => match params["backendNodeId"].as_i64() {
                Some(input) => {
                    self.page_of(session).chooser = Some(Chooser { frame: text(&params["frameId"]), input });
                    self.note(ASKED_FOR_FILES.to_owned());
                }
                None => self.note("the page opened a file picker that is no file input's".to_owned()),
            },
            _ => self.page_of(session).follow_navigation(method, params, journal),
        }
    }

    /// Lets a request go on despite its server's certificate only if that server is inside the sandbox.
    fn judge_certificate(&mut self, params: &Value, devtools: &DevTools, journal: &mut Journal) {
        let url = params["requestURL"].as_str().unwrap_or_default();
        let accepted = Url::parse(url).is_ok_and(|url| is_own_server(&url));
        let action = if accepted { "continue" } else { "cancel" };
        let verdict = json!({"eventId": params["eventId"], "action": action});
        devtools.send(BROWSER, Deprecated("Security.handleCertificateError", verdict));
        let url = short(url);
        let why = format!("net::{}", text(&params["errorType"]));
        journal.record_detail(Detail::Certificate { url: url.clone(), why: why.clone(), accepted });
        if accepted {
            return;
        }
        // Chromium reports the request only as cancelled, which is no failure.
        let refusal = explain_failure(&url, &why, 0);
        journal.record(Entry::RequestFailed { url, why });
        if self.refused_certificate.replace(refusal.clone()).is_none() {
            self.note(refusal);
        }
    }

    fn answer_dialog(&mut self, event: &Event, devtools: &DevTools, journal: &mut Journal) {
        let (command, text) = dialog::answer(&event.params, &self.answer);
        if !command.accept && event.params["type"] == "beforeunload" {
            self.page_of(&event.session).enter(Phase::Idle);
        }
        devtools.send(&event.session, command);
        journal.record(Entry::Dialog { text: text.clone() });
        self.note(text);
    }
}

impl Page {
    fn follow_navigation(&mut self, method: &str, params: &Value, journal: &mut Journal) {
        let is_main = params["frameId"] == self.target || params["frame"]["id"] == self.target;
        match method {
            "Page.domContentEventFired" if self.phase == Phase::Parsing => self.enter(Phase::Finishing),
            _ if !is_main => self.follow_frame(method, params, journal),
            "Page.frameRequestedNavigation" if params["disposition"] == "currentTab" => {
                self.enter(Phase::Requested)
            }
            "Page.frameStartedLoading" | "Page.frameStartedNavigating" => self.enter(Phase::Fetching),
            "Page.frameStoppedLoading" if self.phase != Phase::Requested => self.enter(Phase::Idle),
            "Page.navigatedWithinDocument" if self.phase == Phase::Requested => self.enter(Phase::Idle),
            "Page.frameNavigated" => {
                let frame = &params["frame"];
                // A page of ours counts as open only once it has left its first, blank document.
                if self.url.is_empty() && frame["url"] == "about:blank" {
                    return;
                }
                let is_error_page = frame["unreachableUrl"].is_string();
                self.url = text(if is_error_page { &frame["unreachableUrl"] } else { &frame["url"] });
                self.title = None;
                self.helpers.clear();
                self.chooser = None;
                self.awaits_document &= self.url == "about:blank";
                self.failure = is_error_page
                    .then(|| self.failure.take().unwrap_or_else(|| "net::ERR_FAILED".to_owned()));
                self.awaited.clear();
                self.enter(Phase::Parsing);
                match Url::parse(frame["url"].as_str().unwrap_or_default()) {
                    _ if is_error_page || self.url.starts_with("about:blank") => {}
                    Ok(url) if matches!(url.scheme(), "http" | "https") => {
                        if !self.is_from_proxy {
                            let host = url[Position::BeforeHost..Position::AfterPort].to_owned();
                            journal.record(Entry::Page { url: self.url.clone(), host });
                        }
                    }
                    _ => {
                        let why = format!(
                            "the page went to {}, and only http and https are allowed",
                            line(&self.url, 100)
                        );
                        self.lose(&why);
                    }
                }
            }
            _ => {}
        }
    }

    fn follow_frame(&mut self, method: &str, params: &Value, journal: &mut Journal) {
        let frame = text(params.pointer("/frame/id").unwrap_or(&params["frameId"]));
        match method {
            "Page.frameRequestedNavigation" if params["disposition"] != "currentTab" => {}
            "Page.frameRequestedNavigation" | "Page.frameStartedLoading" => _ = self.awaited.insert(frame),
            "Page.frameStoppedLoading" | "Page.navigatedWithinDocument" => _ = self.awaited.remove(&frame),
            "Page.frameDetached" => {
                self.awaited.remove(&frame);
                self.helpers.remove(&frame);
            }
            "Page.frameNavigated" => {
                self.helpers.remove(&frame);
                let url = text(&params["frame"]["url"]);
                if url.starts_with("http") {
                    journal.record_detail(Detail::Frame { url });
                }
            }
            _ => {}
        }
    }

    fn follow_request(&mut self, method: &str, params: &Value, journal: &mut Journal) {
        let (id, kind) = (text(&params["requestId"]), params["type"].as_str().unwrap_or_default());
        let is_document = kind == "Document" && params["frameId"] == self.target;
        // Full Chromium asks for this by itself.
        let is_own = |url: &str| kind == "Other" && url.ends_with("/favicon.ico");
        match method {
            "Network.requestWillBeSent" | "Network.webSocketCreated" => {
                if self.requests.len() >= MAX_REQUESTS {
                    self.requests.retain(|_, url| url.is_none());
                    if self.requests.len() > MAX_REQUESTS / 2 {
                        self.requests.clear();
                    }
                    self.awaited.clear();
                    self.has_forgotten = true;
                }
                if matches!(kind, "Document" | "Fetch" | "XHR" | "Script" | "Stylesheet") {
                    self.awaited.insert(id.clone());
                }
                if is_document {
                    self.status = 0;
                    self.is_from_proxy = false;
                }
                self.requests
                    .insert(id, Some(text(params.pointer("/request/url").unwrap_or(&params["url"]))));
            }
            "Network.responseReceived" => {
                let response = &params["response"];
                let (url, status) = (text(&response["url"]), response["status"].as_u64().unwrap_or(0));
                if is_document {
                    self.status = status;
                    self.is_from_proxy = status >= 400
                        && response["headers"]["Proxy-Status"]
                            .as_str()
                            .is_some_and(|by| by.starts_with("jern-runner"));
                }
                if response["mimeType"] == "text/event-stream" {
                    self.awaited.remove(&id);
                }
                if status >= 400 {
                    // So that it is not counted again if its body is then dropped.
                    self.requests.insert(id.clone(), None);
                    self.awaited.remove(&id);
                    if !is_own(&url) {
                        journal.record(Entry::ErrorResponse { url, status });
                    }
                }
            }
            "Network.loadingFinished"
            | "Network.loadingFailed"
            | "Network.webSocketClosed"
            | "Network.webSocketFrameError" => {
                self.awaited.remove(&id);
                let why = params
                    .get("errorText")
                    .or(params.get("errorMessage"))
                    .filter(|_| params["canceled"] != true)
                    .map(text);
                if kind == "Document" && self.phase == Phase::Fetching {
                    self.failure = why.clone().or(self.failure.take());
                }
                let forgotten = || self.has_forgotten.then(|| "(one of very many)".to_owned());
                let url = self.requests.remove(&id).unwrap_or_else(forgotten);
                if let Some((url, why)) = url.filter(|url| !is_own(url)).zip(why) {
                    let why = if why.is_empty() { text(&params["blockedReason"]) } else { why };
                    journal.record(Entry::RequestFailed { url, why });
                }
            }
            _ => {}
        }
    }
}

/// Has each new target of one type wait, paused, until it has been set up.
pub(crate) fn auto_attach(kind: &str) -> target::SetAutoAttachParams {
    let filter = target::TargetFilter::new([target::FilterEntry::builder().r#type(kind).build()]);
    target::SetAutoAttachParams {
        flatten: Some(true),
        filter: Some(filter),
        ..target::SetAutoAttachParams::new(true, true)
    }
}

fn console_entry(method: &str, params: &Value) -> Option<Entry> {
    match method {
        "Runtime.consoleAPICalled" => {
            let level = if params["type"] == "assert" { "error".to_owned() } else { text(&params["type"]) };
            let words: Vec<_> = params["args"].as_array()?.iter().take(20).map(describe).collect();
            Some(Entry::Console { level, text: short(&formatted(&words)) })
        }
        "Runtime.exceptionThrown" => Some(Entry::Exception { text: exception(&params["exceptionDetails"]) }),
        // The browser's own remarks. Those on the network repeat what its events say.
        "Log.entryAdded"
            if params["entry"]["source"] != "network" && params["entry"]["level"] != "verbose" =>
        {
            Some(Entry::Console {
                level: text(&params["entry"]["level"]),
                text: text(&params["entry"]["text"]),
            })
        }
        _ => None,
    }
}

pub(crate) fn exception(details: &Value) -> String {
    details.get("exception").map_or_else(|| text(&details["text"]), describe)
}

/// The arguments of a console call, with the later ones put in for the first one's `%s` and the like.
fn formatted(words: &[String]) -> String {
    let Some((mut format, arguments)) = words.split_first().map(|(first, rest)| (first.as_str(), rest))
    else {
        return String::new();
    };
    let mut arguments = arguments.iter();
    let mut line = String::new();
    while let Some((before, after)) = format.split_once('%') {
        line += before;
        format = after;
        if after.starts_with(['s', 'd', 'i', 'f', 'o', 'O', 'c'])
            && let Some(argument) = arguments.next()
        {
            // `%c` takes a style.
            line += if after.starts_with('c') { "" } else { argument };
            format = &after[1..];
        } else {
            line.push('%');
        }
    }
    arguments.fold(line + format, |line, argument| line + " " + argument)
}

/// A remote object, much as the console would print it.
fn describe(object: &Value) -> String {
    let properties = object["preview"]["properties"].as_array().filter(|_| object["subtype"] != "error");
    let list = |each: fn(&Value) -> String| {
        properties.into_iter().flatten().map(each).collect::<Vec<_>>().join(", ")
    };
    match object.get("value") {
        Some(Value::String(value)) => short(value),
        Some(value) => value.to_string(),
        None if object["subtype"] == "array" && properties.is_some() => {
            format!("[{}]", list(|item| text(&item["value"])))
        }
        None if object["description"] == "Object" && properties.is_some() => {
            format!("{{{}}}", list(|item| format!("{}: {}", text(&item["name"]), text(&item["value"]))))
        }
        None => text(object.get("description").unwrap_or(&object["type"])),
    }
}

/// A string of the page's, bounded.
pub(crate) fn text(value: &Value) -> String {
    short(value.as_str().unwrap_or_default())
}

fn short(text: &str) -> String {
    let (kept, is_cut) = crate::cut(text, LONGEST_TEXT);
    kept.to_owned() + if is_cut { "…" } else { "" }
}
