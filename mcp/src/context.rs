//! What every tool is given to work with, and what it reports.

use std::sync::{Arc, OnceLock};

use jern_policy::{Decision, Policy};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::outputs::Outputs;
use crate::reply::{ROOM, first_lines, head, with_line};
use crate::{Machine, OtherServer, Reply};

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
    pub(crate) others: OnceLock<Vec<Arc<OtherServer>>>,
    pub(crate) report: Box<dyn Fn(Event) -> bool + Send + Sync>,
    /// Held from an edit's plan to its write, so that two cannot each fit a limit that only one does.
    pub(crate) editing: Arc<Mutex<()>>,
    pub(crate) outputs: Outputs,
    /// Cancelled when the gate closes. That ends the jobs.
    pub(crate) closing: CancellationToken,
}

impl Context {
    /// `text`, or as much as leaves room for remarks, with the way to read the rest.
    pub(crate) fn shortened(&self, text: String) -> String {
        if head(&text, ROOM).len() == text.len() {
            return text;
        }
        let text = self.machine.redacted(&text);
        let mut shown = first_lines(&text, ROOM);
        // A long line is cut within, since leaving it all out could leave the reply with nothing.
        if shown.len() < ROOM / 2 {
            shown = head(&text, ROOM);
        }
        if shown.len() == text.len() {
            return text;
        }
        let id = self.outputs.keep(&text);
        let more = text.len() - shown.len();
        let onward = read_on(&id, shown.len());
        with_line(shown, &format!("[cut: {more} more bytes; {onward} to go on]\nOutput: {id}"))
    }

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

/// The call that reads an output from `offset`.
pub(crate) fn read_on(id: &str, offset: usize) -> String {
    format!("call read_output with id {id} and offset {offset}")
}
