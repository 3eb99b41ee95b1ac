//! The operator's other MCP servers. The tool `add` of `notes` is listed as `notes__add`, is judged as
//! `mcp__notes__add`, and passes the same gate as any of ours.

mod link;
mod server;

use std::sync::Arc;

use futures_util::FutureExt;
use jern_policy::{Decision, Policy};
use serde_json::Value;

pub use self::server::OtherServer;
use crate::context::Context;
use crate::tools::Verdict;

const SEPARATOR: &str = "__";
const LONGEST_SERVER_NAME: usize = 32;

/// Checks that `name` can be a server's. Its tools' names must tell which part is the server's.
pub fn check_server_name(name: &str) -> Result<(), String> {
    let is_distinct = !name.contains(SEPARATOR) && !name.ends_with('_') && !["jern", "mcp"].contains(&name);
    if is_distinct && name.len() <= LONGEST_SERVER_NAME && is_plain(name, "-_") {
        return Ok(());
    }
    Err(format!(
        "{name:?} cannot name a server: use up to {LONGEST_SERVER_NAME} letters, digits, `-` and single `_` between \
         them, and neither \"jern\" nor \"mcp\""
    ))
}

/// The server and the tool that `name` means, if it has the form of another server's tool.
pub fn split_other_tool(name: &str) -> Option<(&str, &str)> {
    // A client puts our own name before what we list.
    let name = name.strip_prefix("mcp__jern__").or(name.strip_prefix("mcp__")).unwrap_or(name);
    name.split_once(SEPARATOR).filter(|(server, _)| check_server_name(server).is_ok())
}

/// The name by which policy judges a tool, whichever server has it.
pub fn name_in_policy(name: &str) -> String {
    match split_other_tool(name) {
        Some((server, tool)) => format!("mcp__{server}{SEPARATOR}{tool}"),
        None => jern_policy::policy_name(name),
    }
}

fn grant(policy: &Policy, name: &str) -> Decision {
    policy.tool(&name_in_policy(name))
}

fn is_plain(name: &str, marks: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

/// The tools that policy grants.
pub(crate) fn listed(context: &Context) -> impl Iterator<Item = &rmcp::model::Tool> {
    let tools = context.others.get().into_iter().flatten().flat_map(|server| server.tools());
    tools.filter(|tool| grant(&context.policy, &tool.name).is_ok())
}

/// Puts a call to policy. `None` unless it is to one of these servers.
pub(crate) fn judge(context: &Arc<Context>, name: &str, input: &Value) -> Option<Verdict> {
    const LONGEST_NAME: usize = 200;
    let (server, tool) = split_other_tool(name).filter(|_| name.len() <= LONGEST_NAME)?;
    let server = context.others.get()?.iter().find(|known| known.name == server)?.clone();
    let grant = match grant(&context.policy, name) {
        Ok(grant) => grant,
        Err(denial) => return Some(Verdict::denied(denial)),
    };
    let context = context.clone();
    let tool = tool.to_owned();
    let input = input.clone();
    let work = async move {
        let text = server.call(&tool, input).await?;
        // It can write to the work tree, as a command can.
        Ok(text + &context.radius_warning().await)
    };
    Some(Verdict { decision: Ok(grant), work: Ok(work.boxed()) })
}
