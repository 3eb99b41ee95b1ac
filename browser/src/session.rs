//! One running browser: commands to its page, and waiting on what it says.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use chromiumoxide_cdp::cdp::browser_protocol::browser::{
    SetDownloadBehaviorBehavior, SetDownloadBehaviorParams,
};
use chromiumoxide_cdp::cdp::browser_protocol::page::{CrashParams, StopLoadingParams};
use chromiumoxide_cdp::cdp::browser_protocol::security;
use chromiumoxide_cdp::cdp::browser_protocol::target::CreateTargetParams;
use chromiumoxide_cdp::cdp::js_protocol::runtime::{CallFunctionOnParams, EvaluateParams};
use chromiumoxide_types::Command;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::devtools::{BROWSER, Deprecated, DevTools, ENDED};
use crate::events::{State, auto_attach, exception};
use crate::journal::{Journal, LONGEST_TEXT};
use crate::{Channel, Detail, Reply, line, lock};

const PROBE_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Session {
    pub(crate) devtools: DevTools,
    shared: Arc<Shared>,
    pump: JoinHandle<()>,
    _process: Box<dyn Send + Sync>,
}

struct Shared {
    state: Mutex<State>,
    journal: Arc<Mutex<Journal>>,
    changed: Notify,
}

impl Session {
    pub(crate) async fn start(channel: Channel, journal: Arc<Mutex<Journal>>) -> Reply<Self> {
        let (devtools, write) = DevTools::new(channel.commands);
        let shared = Arc::new(Shared { state: Mutex::default(), journal, changed: Notify::new() });
        let pump = tokio::spawn({
            let (devtools, shared) = (devtools.clone(), shared.clone());
            async move {
                let read = async {
                    let on_event = |event| {
                        lock(&shared.state).apply(&event, &devtools, &mut lock(&shared.journal));
                        shared.changed.notify_waiters();
                    };
                    devtools.read(channel.messages, on_event).await;
                    lock(&shared.state).has_ended = true;
                    shared.changed.notify_waiters();
                };
                tokio::join!(read, write);
            }
        });
        let session = Self { devtools, shared, pump, _process: channel.process };
        let mut no_downloads = SetDownloadBehaviorParams::new(SetDownloadBehaviorBehavior::Deny);
        no_downloads.events_enabled = Some(true);
        session.devtools.send(BROWSER, no_downloads);
        // The clipboard is this browser's own, and so holds only what its pages put there.
        let clipboard = json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]});
        session.devtools.send(BROWSER, Deprecated("Browser.grantPermissions", clipboard));
        // Each bad certificate is then put to us. A browser that cannot do that refuses them all.
        session.devtools.send(BROWSER, security::EnableParams {});
        let ask = Deprecated("Security.setOverrideCertificateErrors", json!({"override": true}));
        session.devtools.send(BROWSER, ask);
        session.devtools.call(BROWSER, auto_attach("page")).await?;
        session.until(|state| !state.page.session.is_empty()).await?;
        Ok(session)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.shared.state)
    }

    pub(crate) fn journal(&self) -> MutexGuard<'_, Journal> {
        lock(&self.shared.journal)
    }

    /// Waits for a condition, or for the browser's end.
    pub(crate) async fn until(&self, condition: impl Fn(&State) -> bool) -> Reply<()> {
        loop {
            let changed = self.shared.changed.notified();
            match &*self.state() {
                state if state.has_ended => return Err(ENDED.to_owned()),
                state if condition(state) => return Ok(()),
                _ => {}
            }
            changed.await;
        }
    }

    /// Sends a command to the page at once. The wait for its reply ends if that page is lost or displaced.
    pub(crate) fn call(&self, command: impl Command) -> impl Future<Output = Reply<Value>> {
        let session = self.state().page.session.clone();
        let reply = self.devtools.call(&session, command);
        async move {
            let result = tokio::select! {
                biased;
                reply = reply => reply,
                gone = self.until(|state| state.page.lost.is_some() || state.page.session != session) => gone.map(|()| Value::Null),
            };
            let page = &self.state().page;
            match &page.lost {
                Some(why) => Err(why.clone()),
                None if page.session != session => result.or(Ok(Value::Null)),
                None => result,
            }
        }
    }

    /// Sends all the input events, and only then waits: alone, a move would wait for the next frame.
    pub(crate) async fn dispatch(&self, events: impl IntoIterator<Item = impl Command>) -> Reply<()> {
        for reply in events.into_iter().map(|event| self.call(event)).collect::<Vec<_>>() {
            match reply.await {
                Err(error) if !is_overtaken(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) fn record_action(&self, action: &'static str, subject: &str, to: Option<&str>) {
        let subject = line(subject, LONGEST_TEXT);
        let to = to.map(|to| line(to, LONGEST_TEXT));
        self.journal().record_detail(Detail::Action { action, subject, to });
    }

    /// Whether the page's scripts leave it any time to answer. A load that hangs is stopped first.
    pub(crate) async fn is_responsive(&self) -> bool {
        drop(self.call(StopLoadingParams {}));
        matches!(timeout(PROBE_TIME, self.call(EvaluateParams::new("0"))).await, Ok(Ok(_)))
    }

    /// Ends a page that does not answer. Closing it alone would leave its renderer spinning.
    pub(crate) async fn kill_page(&self) {
        let _ = timeout(PROBE_TIME, self.call(CrashParams {})).await;
    }

    /// Whether the one page is a window that another opened, and that other is still there.
    pub(crate) fn has_opener(&self) -> bool {
        let state = self.state();
        !state.has_ended && state.openers.last().is_some_and(|opener| opener.lost.is_none())
    }

    /// Puts a blank page in the place of the one page, and of its openers.
    pub(crate) async fn replace_page(&self) -> Reply<()> {
        self.state().popup = None;
        let made = self.devtools.call(BROWSER, CreateTargetParams::new("about:blank")).await?;
        self.until(|state| made["targetId"] == state.page.target).await
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.pump.abort();
    }
}

pub(crate) const NAVIGATED: &str = "the page navigated meanwhile";

/// What a call says that was not made, because its document had been replaced.
pub(crate) const GONE: [&str; 2] = ["Cannot find context", "Could not find object"];

/// Calls `function` with a remote object as `this`, and awaits its value.
pub(crate) fn call_on(object: &str, function: &str) -> CallFunctionOnParams {
    CallFunctionOnParams {
        object_id: Some(object.to_owned().into()),
        return_by_value: Some(true),
        await_promise: Some(true),
        ..CallFunctionOnParams::new(function)
    }
}

pub(crate) fn result_of(mut answer: Value, part: &str) -> Reply<Value> {
    if let Some(details) = answer.get("exceptionDetails") {
        return Err(format!("the page could not be examined: {}", exception(details)));
    }
    Ok(answer.pointer_mut(part).ok_or(NAVIGATED)?.take())
}

/// Whether a command failed only because its document was replaced.
pub(crate) fn is_overtaken(error: &str) -> bool {
    [
        NAVIGATED,
        "context was destroyed",
        "target navigated",
        "No frame",
        "Target closed",
        "Not attached",
        "was collected",
    ]
    .iter()
    .chain(&GONE)
    .any(|sign| error.contains(sign))
}
