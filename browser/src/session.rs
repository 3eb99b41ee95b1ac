//! One running browser: commands to its page, and waiting on what it says.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use chromiumoxide_cdp::cdp::browser_protocol::browser::{
    SetDownloadBehaviorBehavior, SetDownloadBehaviorParams,
};
use chromiumoxide_cdp::cdp::browser_protocol::page::{
    CrashParams, CreateIsolatedWorldParams, StopLoadingParams,
};
use chromiumoxide_cdp::cdp::browser_protocol::target::CreateTargetParams;
use chromiumoxide_cdp::cdp::js_protocol::runtime::{
    CallFunctionOnParams, EvaluateParams, ExecutionContextId,
};
use chromiumoxide_types::Command;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::devtools::{BROWSER, DevTools, ENDED};
use crate::events::{State, auto_attach, exception};
use crate::journal::Journal;
use crate::{Channel, Reply, lock};

/// Evaluates to the functions that [`Session::helper`] calls.
const HELPERS: &str = concat!(
    "(() => { 'use strict';\n",
    include_str!("page/dom.js"),
    include_str!("page/selectors.js"),
    include_str!("page/read.js"),
    include_str!("page/act.js"),
    "\nreturn { read, isShown, aim, fill, selectAll, render }; })()"
);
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
            self.state().page.lost.clone().map_or(result, Err)
        }
    }

    /// Calls a function of the `page` folder in an isolated world, where the page's scripts cannot
    /// have replaced anything. A helper refuses by returning `{refusal}`.
    pub(crate) async fn helper(&self, name: &str, arguments: Value) -> Reply<Value> {
        let call = async |helpers: String| {
            let function = format!("function () {{ return this.{name}(...{arguments}); }}");
            result_of(self.call(call_on(&helpers, &function)).await?, "/result/value")
        };
        let known = self.state().page.helpers.clone();
        let first_try = match known {
            Some(helpers) => Some(call(helpers).await),
            None => None,
        };
        let is_gone = |error: &String| GONE.iter().any(|sign| error.contains(sign));
        let value = match first_try {
            Some(result) if !result.as_ref().is_err_and(is_gone) => result?,
            _ => call(self.load_helpers().await?).await?,
        };
        match value["refusal"].as_str() {
            Some(refusal) => Err(refusal.to_owned()),
            None => Ok(value),
        }
    }

    /// Loads the helpers, and returns their object's id. A context's id would not do: another document may reuse it.
    async fn load_helpers(&self) -> Reply<String> {
        let mut world = CreateIsolatedWorldParams::new(self.state().page.target.clone());
        world.world_name = Some("jern".to_owned());
        let context = self.call(world).await?["executionContextId"].as_i64().ok_or(NAVIGATED)?;
        let mut load = EvaluateParams::new(HELPERS);
        load.context_id = Some(ExecutionContextId::new(context));
        let answer = self.call(load).await?;
        let id = result_of(answer, "/result/objectId")?.as_str().ok_or(NAVIGATED)?.to_owned();
        Ok(self.state().page.helpers.insert(id).clone())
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

    /// Puts a blank page in the place of the one page.
    pub(crate) async fn replace_page(&self) -> Reply<()> {
        self.state().popup = None;
        let made = self.devtools.call(BROWSER, CreateTargetParams::new("about:blank")).await?;
        self.until(|state| made["targetId"] == state.page.target).await?;
        self.state().close_displaced(0, &self.devtools);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.pump.abort();
    }
}

const NAVIGATED: &str = "the page navigated meanwhile";

/// What a call says that was not made, because its document had been replaced.
const GONE: [&str; 2] = ["Cannot find context", "Could not find object"];

/// Calls `function` with a remote object as `this`, and awaits its value.
pub(crate) fn call_on(object: &str, function: &str) -> CallFunctionOnParams {
    CallFunctionOnParams {
        object_id: Some(object.to_owned().into()),
        return_by_value: Some(true),
        await_promise: Some(true),
        ..CallFunctionOnParams::new(function)
    }
}

fn result_of(mut answer: Value, part: &str) -> Reply<Value> {
    if let Some(details) = answer.get("exceptionDetails") {
        return Err(format!("the page could not be examined: {}", exception(details)));
    }
    Ok(answer.pointer_mut(part).ok_or(NAVIGATED)?.take())
}

/// Whether a command failed only because its document was replaced.
pub(crate) fn is_overtaken(error: &str) -> bool {
    [NAVIGATED, "context was destroyed", "target navigated", "No frame", "Not attached", "was collected"]
        .iter()
        .chain(&GONE)
        .any(|sign| error.contains(sign))
}
