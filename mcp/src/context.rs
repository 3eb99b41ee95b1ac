//! What every tool is given to work with, and what it reports.

use std::sync::Arc;

use jern_policy::{Decision, Policy};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::reply::head;
use crate::{Machine, Reply};

/// A step of a call. Each call gives a `Call`, a `Decision` and a `Result`, in that order, under one id.
#[derive(Debug)]
pub enum Event<'a> {
    /// A call has arrived.
    Call {
        /// The call's number, from 1.
        id: u64,
        /// The name as the caller gave it, which need not be a tool's.
        tool: &'a str,
        /// The arguments, not yet checked.
        input: &'a Value,
    },
    /// Policy has judged it.
    Decision {
        /// The call's number.
        id: u64,
        /// The tool's name in policy, with the command, path or address that it concerns.
        call: String,
        /// The grant or the denial.
        decision: &'a Decision,
    },
    /// A tool has written a file.
    EditApplied {
        /// From the work tree's root.
        path: String,
        /// Added plus removed.
        lines_changed: u64,
    },
    /// The call has ended.
    Result {
        /// The call's number.
        id: u64,
        /// What the caller gets.
        reply: &'a Reply,
    },
}

pub(crate) struct Context {
    pub(crate) policy: Arc<Policy>,
    pub(crate) machine: Arc<dyn Machine>,
    pub(crate) report: Box<dyn Fn(Event) -> bool + Send + Sync>,
    /// Held from an edit's plan to its write, so that two cannot each fit a limit that only one does.
    pub(crate) editing: Arc<Mutex<()>>,
}

impl Context {
    /// The lines to add to a reply if the tree is outside the blast radius, or else nothing.
    pub(crate) async fn radius_warning(&self) -> String {
        let ways = self.machine.outside_radius().await;
        if ways.is_empty() {
            return String::new();
        }
        let list: String = ways.iter().map(|way| format!("\n- {way}")).collect();
        let list = head(&list, 2000);
        format!(
            "\nWarning: the tree is outside the blast radius. Undo this, or it will not be published:{list}"
        )
    }
}
