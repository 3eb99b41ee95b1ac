//! The one gate: each call is recorded, judged once, and only then carried out.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jern_policy::{Decision, Denial, Policy};
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::catalogue::{TOOLS, Tool};
use crate::judge::Verdict;
use crate::{Machine, Reply};

const MAX_CALLS_AT_ONCE: usize = 32;
const STOPPED: &str = "the call was stopped: its caller left, or the attempt ended";

/// Each call gives a `Call`, a `Decision` and a `Result`, in that order, under one id.
#[derive(Debug)]
pub enum Event<'a> {
    Call {
        id: u64,
        tool: &'a str,
        input: &'a Value,
    },
    /// `call` is the tool's name in policy, with the command, path or address that it concerns.
    Decision {
        id: u64,
        call: String,
        decision: &'a Decision,
    },
    EditApplied {
        path: String,
        lines_changed: u64,
    },
    Result {
        id: u64,
        reply: &'a Reply,
    },
}

pub struct Gate {
    pub(crate) policy: Arc<Policy>,
    pub(crate) machine: Arc<dyn Machine>,
    pub(crate) report: Box<dyn Fn(Event) -> bool + Send + Sync>,
    /// Held from an edit's plan to its write, so that two cannot each fit a limit that only one does.
    pub(crate) editing: Arc<Mutex<()>>,
    pub(crate) closing: CancellationToken,
    pub(crate) requests: AtomicU64,
    calls: AtomicU64,
    turns: Semaphore,
    running: TaskTracker,
}

impl Gate {
    /// `report` returns whether the event was recorded. What was not is not carried out.
    pub fn new(
        policy: Arc<Policy>,
        machine: Arc<dyn Machine>,
        report: impl Fn(Event) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            policy,
            machine,
            report: Box::new(report),
            editing: Arc::default(),
            closing: CancellationToken::new(),
            requests: 0.into(),
            calls: 0.into(),
            turns: Semaphore::new(MAX_CALLS_AT_ONCE),
            running: TaskTracker::new(),
        })
    }

    /// If the caller goes away, the call is stopped, and still recorded to its end.
    pub async fn call(self: &Arc<Self>, tool: &str, input: Value) -> Reply {
        let stop = self.closing.child_token();
        let _stop_on_drop = stop.clone().drop_guard();
        let (gate, tool) = (self.clone(), tool.to_owned());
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
        TOOLS.iter().filter(|tool| self.policy.tool(tool.name).is_ok())
    }

    async fn pass(&self, tool: &str, input: &Value, stop: &CancellationToken) -> Reply {
        let id = self.calls.fetch_add(1, Ordering::Relaxed) + 1;
        let is_recorded = (self.report)(Event::Call { id, tool, input });
        let judged =
            stop.run_until_cancelled(async { (self.turns.acquire().await, self.judge(tool, input).await) });
        let (_turn, verdict) = judged.await.unzip();
        let Verdict { decision, action } = verdict.unwrap_or_else(|| Verdict {
            decision: Err(Denial::by_runner(STOPPED)),
            action: Err(STOPPED.to_owned()),
        });
        let is_recorded =
            (self.report)(Event::Decision { id, call: describe(tool, input), decision: &decision })
                && is_recorded;
        let work = async {
            if !is_recorded {
                return Err("the trace cannot be written, so nothing more is done".to_owned());
            }
            decision.map_err(|denial| format!("refused: {denial}"))?;
            self.perform(action?).await
        };
        let reply =
            Reply::from(stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(STOPPED.to_owned())));
        (self.report)(Event::Result { id, reply: &reply });
        reply
    }
}

fn describe(tool: &str, input: &Value) -> String {
    let subject = ["command", "path", "url", "selector", "name", "key", "pattern"]
        .iter()
        .find_map(|key| input.get(key)?.as_str());
    let call = [Some(jern_policy::policy_name(tool)), subject.map(str::to_owned)];
    call.into_iter().flatten().collect::<Vec<_>>().join(" ")
}
