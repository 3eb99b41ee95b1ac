//! The one gate: each call is recorded, judged once, and only then carried out.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use jern_policy::{Denial, Policy};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::context::Context;
use crate::outputs::Outputs;
use crate::reply::fits;
use crate::subject::describe;
use crate::tool::Tool;
use crate::tools::{TOOLS, Verdict, judge};
use crate::{Event, Machine, OtherServer, Reply};

const MAX_CALLS_AT_ONCE: usize = 32;
const STOPPED: &str = "the call was stopped: its caller cancelled it or left, or the attempt ended";

/// The way in to the tools of one attempt.
pub struct Gate {
    pub(crate) context: Arc<Context>,
    pub(crate) closing: CancellationToken,
    pub(crate) requests: AtomicU64,
    calls: AtomicU64,
    turns: Semaphore,
    running: TaskTracker,
}

impl Gate {
    /// Makes a gate. `report` returns whether it recorded the event, and an unrecorded call is not carried out.
    pub fn new(
        policy: Arc<Policy>,
        machine: Arc<dyn Machine>,
        report: impl Fn(Event) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        let closing = CancellationToken::new();
        let context = Context {
            policy,
            machine,
            others: OnceLock::new(),
            report: Box::new(report),
            editing: Arc::default(),
            outputs: Outputs::default(),
            closing: closing.clone(),
        };
        Arc::new(Self {
            context: context.into(),
            closing,
            requests: 0.into(),
            calls: 0.into(),
            turns: Semaphore::new(MAX_CALLS_AT_ONCE),
            running: TaskTracker::new(),
        })
    }

    /// Serves the tools of these servers too, where policy grants them. Only the first call has any effect.
    pub fn add_servers(&self, servers: Vec<Arc<OtherServer>>) {
        self.context.others.get_or_init(|| servers);
    }

    /// Makes one call. If the caller goes away, the call is stopped, and still recorded to its end.
    pub async fn call(self: &Arc<Self>, tool: &str, input: Value) -> Reply {
        let stop = self.closing.child_token();
        let _stop_on_drop = stop.clone().drop_guard();
        let gate = self.clone();
        let tool = tool.to_owned();
        let call = self.running.spawn(async move { gate.pass(&tool, &input, &stop).await });
        call.await.unwrap_or_else(|_| Err("the tool failed unexpectedly".to_owned()).into())
    }

    /// Whether any MCP client has come as far as listing or calling tools.
    pub fn was_reached(&self) -> bool {
        self.requests.load(Ordering::Relaxed) > 0
    }

    /// Stops serving, and waits until each call under way has been recorded.
    pub async fn close(&self) {
        self.closing.cancel();
        self.running.close();
        self.running.wait().await;
    }

    /// The tools that policy grants.
    pub(crate) fn listed(&self) -> impl Iterator<Item = &'static Tool> {
        TOOLS.iter().filter(|tool| tool.grant(&self.context.policy, &Value::Null).is_ok())
    }

    async fn judge(&self, tool: &str, input: &Value) -> Verdict {
        match crate::others::judge(&self.context, tool, input) {
            Some(verdict) => verdict,
            None => judge(&self.context, tool, input).await,
        }
    }

    async fn pass(&self, tool: &str, input: &Value, stop: &CancellationToken) -> Reply {
        let id = self.calls.fetch_add(1, Ordering::Relaxed) + 1;
        let report = &self.context.report;
        let mut is_recorded = report(Event::Call { id, tool, input });
        let judging = async { (self.turns.acquire().await, self.judge(tool, input).await) };
        let (_turn, verdict) = stop.run_until_cancelled(judging).await.unzip();
        let Verdict { decision, work } =
            verdict.unwrap_or_else(|| Verdict::denied(Denial::by_runner(STOPPED)));
        is_recorded &= report(Event::Decision { id, call: describe(tool, input), decision: &decision });
        let work = async {
            if !is_recorded {
                return Err("the trace cannot be written, so nothing more is done".to_owned());
            }
            let fitted = |text: String| if fits(&text) { text } else { self.context.shortened(text) };
            work?.await.map(fitted).map_err(fitted)
        };
        let reply =
            Reply::from(stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(STOPPED.to_owned())));
        report(Event::Result { id, reply: &reply });
        reply
    }
}
