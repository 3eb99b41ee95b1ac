//! What the browser says of itself, folded into the state of the one page and into the journal.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use chromiumoxide_cdp::cdp::browser_protocol::{emulation, log, network, page, target};
use chromiumoxide_cdp::cdp::js_protocol::runtime;
use serde_json::Value;
use url::{Position, Url};

use crate::devtools::{BROWSER, DevTools, Event};
use crate::journal::{Journal, LONGEST_TEXT};
use crate::launch::{HEIGHT, WIDTH};
use crate::{Entry, line};

const NEW_WINDOW: &str = "the page opened a new window, which is now the one page";
const MAX_NOTES: usize = 8;
const MAX_REQUESTS: usize = 2000;
/// Pages that a new one has displaced stay this many at most, until the operation ends.
const MAX_DISPLACED: usize = 2;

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
    /// The id of the object that has our functions, once this document has been given them.
    pub(crate) helpers: Option<String>,
    /// Why the page can no longer be used.
    pub(crate) lost: Option<String>,
    /// The address of each request in flight, unless it has been counted as failed already.
    requests: HashMap<String, Option<String>>,
    /// There were too many to remember, so one that is not known may be among them.
    has_forgotten: bool,
    /// Those of them that the current action started, and whose answer may change the page.
    pub(crate) awaited: HashSet<String>,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) page: Page,
    pub(crate) displaced: Vec<String>,
    /// The page that opened the one page, until the action that did so has settled.
    opener: Option<Page>,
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
                self.adopt(params, devtools)
            }
            // A worker reports its requests, its own script's among them, on a session of its own.
            "Target.attachedToTarget" => {
                let worker = text(&params["sessionId"]);
                devtools.send(&worker, network::EnableParams::default());
                devtools.send(&worker, runtime::RunIfWaitingForDebuggerParams {});
            }
            _ if method.starts_with("Network.") => self.follow_request(method, params, journal),
            "Target.detachedFromTarget" if params["sessionId"] == self.page.session => {
                self.lose("the page closed itself")
            }
            "Page.javascriptDialogOpening" => self.answer_dialog(event, devtools, journal),
            "Browser.downloadWillBegin" => {
                self.note(format!("{} is a download, and downloads are refused", text(&params["url"])));
                self.popup = None;
            }
            _ if *session != self.page.session => {}
            "Inspector.targetCrashed" => self.lose("the page crashed, or its renderer was killed"),
            "Page.windowOpen" => self.popup = Some(text(&params["url"])),
            "Page.fileChooserOpened" => {
                self.note("the page asked for a file, and none can be chosen".to_owned())
            }
            _ => self.follow_navigation(method, params, journal),
        }
    }

    fn lose(&mut self, why: &str) {
        self.page.lost.get_or_insert_with(|| format!("{why}; browser_open opens a new one"));
    }

    /// Makes a new page the one page. It waits, paused, until it has been set up.
    fn adopt(&mut self, params: &Value, devtools: &DevTools) {
        let (session, info) = (text(&params["sessionId"]), &params["targetInfo"]);
        devtools.send(&session, page::EnableParams::default());
        devtools.send(&session, runtime::EnableParams {});
        devtools.send(&session, log::EnableParams {});
        let unbuffered =
            network::EnableParams::builder().max_total_buffer_size(0).max_resource_buffer_size(0);
        devtools.send(&session, unbuffered.max_post_data_size(0).build());
        devtools.send(&session, network::SetCacheDisabledParams::new(true));
        devtools.send(&session, page::SetInterceptFileChooserDialogParams::new(true));
        devtools.send(&session, emulation::SetFocusEmulationEnabledParams::new(true));
        devtools.send(&session, emulation::SetDeviceMetricsOverrideParams::new(WIDTH, HEIGHT, 1, false));
        devtools.send(&session, auto_attach("worker"));
        devtools.send(&session, runtime::RunIfWaitingForDebuggerParams {});

        let before = std::mem::replace(
            &mut self.page,
            Page { session, target: text(&info["targetId"]), ..Page::default() },
        );
        if !before.target.is_empty() {
            self.displaced.push(before.target.clone());
        }
        self.close_displaced(MAX_DISPLACED, devtools);
        let popup = self.popup.take();
        if popup.is_some() || info["openerId"].is_string() {
            self.note(NEW_WINDOW.to_owned());
            let is_web = popup.is_some_and(|url| url.starts_with("http"));
            self.opener = is_web.then_some(before);
            self.page.url = "about:blank".to_owned();
            self.page.enter(if is_web { Phase::Fetching } else { Phase::Requested });
        }
    }

    /// Goes back to the opener if its new window never got a document, as after a link to a download.
    pub(crate) fn drop_empty_window(&mut self) {
        let is_empty = self.page.url == "about:blank" && self.page.phase == Phase::Idle;
        if let Some(opener) =
            self.opener.take().filter(|opener| is_empty && self.displaced.contains(&opener.target))
        {
            self.displaced.retain(|target| *target != opener.target);
            self.displaced.push(std::mem::replace(&mut self.page, opener).target);
            self.notes.retain(|note| note != NEW_WINDOW);
        }
    }

    pub(crate) fn close_displaced(&mut self, keep: usize, devtools: &DevTools) {
        for target in self.displaced.drain(..self.displaced.len().saturating_sub(keep)) {
            devtools.send(BROWSER, target::CloseTargetParams::new(target));
        }
    }

    fn answer_dialog(
        &mut self,
        Event { session, params, .. }: &Event,
        devtools: &DevTools,
        journal: &mut Journal,
    ) {
        let default = params["defaultPrompt"].as_str().unwrap_or_default();
        let prompt_text = Some(default.to_owned());
        devtools.send(session, page::HandleJavaScriptDialogParams { accept: true, prompt_text });
        let (kind, message) = (text(&params["type"]), line(&text(&params["message"]), 300));
        let text = match kind.as_str() {
            "beforeunload" => {
                "a beforeunload dialog asked whether to leave the page, and was accepted".to_owned()
            }
            "prompt" => format!(
                "a prompt asked {message:?}, and was accepted with its default, {:?}",
                line(default, 300)
            ),
            _ => format!("a dialog ({kind}) said {message:?}, and was accepted with OK"),
        };
        journal.record(Entry::Dialog { text: text.clone() });
        self.note(text);
    }

    fn follow_navigation(&mut self, method: &str, params: &Value, journal: &mut Journal) {
        let page = &mut self.page;
        let is_main = params["frameId"] == page.target || params["frame"]["id"] == page.target;
        match method {
            "Page.domContentEventFired" if page.phase == Phase::Parsing => page.enter(Phase::Finishing),
            _ if !is_main => {}
            "Page.frameRequestedNavigation" if params["disposition"] == "currentTab" => {
                page.enter(Phase::Requested)
            }
            "Page.frameStartedLoading" | "Page.frameStartedNavigating" => page.enter(Phase::Fetching),
            "Page.frameStoppedLoading" if page.phase != Phase::Requested => page.enter(Phase::Idle),
            "Page.navigatedWithinDocument" if page.phase == Phase::Requested => page.enter(Phase::Idle),
            "Page.frameNavigated" => {
                let frame = &params["frame"];
                // A page of ours counts as open only once it has left its first, blank document.
                if page.url.is_empty() && frame["url"] == "about:blank" {
                    return;
                }
                let is_error_page = frame["unreachableUrl"].is_string();
                page.url = text(if is_error_page { &frame["unreachableUrl"] } else { &frame["url"] });
                page.title = None;
                page.helpers = None;
                page.failure = is_error_page
                    .then(|| page.failure.take().unwrap_or_else(|| "net::ERR_FAILED".to_owned()));
                page.awaited.clear();
                page.enter(Phase::Parsing);
                match Url::parse(frame["url"].as_str().unwrap_or_default()) {
                    _ if is_error_page || page.url.starts_with("about:blank") => {}
                    Ok(url) if matches!(url.scheme(), "http" | "https") => {
                        if !page.is_from_proxy {
                            let host = url[Position::BeforeHost..Position::AfterPort].to_owned();
                            journal.record(Entry::Page { url: page.url.clone(), host });
                        }
                    }
                    _ => {
                        let why = format!(
                            "the page went to {}, and only http and https are allowed",
                            line(&page.url, 100)
                        );
                        self.lose(&why);
                    }
                }
            }
            _ => {}
        }
    }

    fn follow_request(&mut self, method: &str, params: &Value, journal: &mut Journal) {
        let page = &mut self.page;
        let (id, kind) = (text(&params["requestId"]), params["type"].as_str().unwrap_or_default());
        let is_document = kind == "Document" && params["frameId"] == page.target;
        // Full Chromium asks for this by itself.
        let is_own = |url: &str| kind == "Other" && url.ends_with("/favicon.ico");
        match method {
            "Network.requestWillBeSent" | "Network.webSocketCreated" => {
                if page.requests.len() >= MAX_REQUESTS {
                    page.requests.retain(|_, url| url.is_none());
                    if page.requests.len() > MAX_REQUESTS / 2 {
                        page.requests.clear();
                    }
                    page.awaited.clear();
                    page.has_forgotten = true;
                }
                if matches!(kind, "Document" | "Fetch" | "XHR" | "Script" | "Stylesheet") {
                    page.awaited.insert(id.clone());
                }
                if is_document {
                    page.status = 0;
                    page.is_from_proxy = false;
                }
                page.requests
                    .insert(id, Some(text(params.pointer("/request/url").unwrap_or(&params["url"]))));
            }
            "Network.responseReceived" => {
                let response = &params["response"];
                let (url, status) = (text(&response["url"]), response["status"].as_u64().unwrap_or(0));
                if is_document {
                    page.status = status;
                    page.is_from_proxy = status >= 400
                        && response["headers"]["Proxy-Status"]
                            .as_str()
                            .is_some_and(|by| by.starts_with("jern-runner"));
                }
                if response["mimeType"] == "text/event-stream" {
                    page.awaited.remove(&id);
                }
                if status >= 400 {
                    // So that it is not counted again if its body is then dropped.
                    page.requests.insert(id.clone(), None);
                    page.awaited.remove(&id);
                    if !is_own(&url) {
                        journal.record(Entry::ErrorResponse { url, status });
                    }
                }
            }
            "Network.loadingFinished"
            | "Network.loadingFailed"
            | "Network.webSocketClosed"
            | "Network.webSocketFrameError" => {
                page.awaited.remove(&id);
                let why = params
                    .get("errorText")
                    .or(params.get("errorMessage"))
                    .filter(|_| params["canceled"] != true)
                    .map(text);
                if kind == "Document" && page.phase == Phase::Fetching {
                    page.failure = why.clone().or(page.failure.take());
                }
                let forgotten = || page.has_forgotten.then(|| "(one of very many)".to_owned());
                let url = page.requests.remove(&id).unwrap_or_else(forgotten);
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
            Some(Entry::Console { level, text: short(&words.join(" ")) })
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
