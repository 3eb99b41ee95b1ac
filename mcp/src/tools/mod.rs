//! The list of tools, and putting a call to policy. Each file here begins with `use super::*`.

use std::sync::{Arc, LazyLock};

use jern_policy::json::closest;
use jern_policy::{Decision, Denial, Remedy, RepoPath};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::context::Context;
use crate::reply::{ROOM, first_lines, head, or_else, with_line};
use crate::tool::{Answer, Effect, Obstacle, Tool, Work};
use crate::{Location, Selection};

/// Declares each module, and lists what its `tools()` returns.
macro_rules! tools {
    ($($file:ident,)*) => {
        $(mod $file;)*
        pub(crate) static TOOLS: LazyLock<Vec<Tool>> =
            LazyLock::new(|| [$($file::tools()),*].into_iter().flatten().collect());
    };
}

// In the order in which an agent is shown them.
tools! {
    read_file,
    list_dir,
    file_tree,
    grep,
    edit,
    move_file,
    shell,
    jobs,
    git,
    policy_check,
    session_status,
    browser,
    fetch_page,
    start_service,
    github,
    ask_human,
}

// The arguments of a tool that takes none. A doc comment here would be shown to the model.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

/// Finds a tool by its own name, or by the one that an MCP client gives it.
fn named(name: &str) -> Result<&'static Tool, String> {
    let name = jern_policy::served_name(name);
    TOOLS.iter().find(|tool| tool.name == name.strip_prefix("mcp__jern__").unwrap_or(name)).ok_or_else(|| {
        let shown: String = name.chars().take(100).collect();
        match closest(name, TOOLS.iter().map(|tool| tool.name)) {
            Some(meant) => format!("there is no tool called {shown:?}; did you mean {meant:?}?"),
            None => format!("there is no tool called {shown:?}; use one of those that the server lists"),
        }
    })
}

/// Checks that a tool exists.
pub fn check_name(tool: &str) -> Result<(), String> {
    named(tool).map(drop)
}

/// Checks, without calling it, that a tool exists and that `input` fits it.
pub fn check_call(tool: &str, input: &Value) -> Result<(), String> {
    named(tool)?.parse(input).map(drop)
}

pub(crate) struct Verdict {
    pub(crate) decision: Decision,
    /// What is to be done, or the reply that says why it is not.
    pub(crate) work: Result<Work, String>,
}

impl Verdict {
    pub(crate) fn denied(denial: Denial) -> Self {
        let reply = match denial.remedy.as_ref().map(instead) {
            Some(instead) => format!("refused: {denial}\n{instead}"),
            None => format!("refused: {denial}"),
        };
        Self { work: Err(reply), decision: Err(denial) }
    }
}

/// What the agent can do about a denial that only a change of policy would lift.
fn instead(remedy: &Remedy) -> String {
    let (Remedy::Add { key, .. } | Remedy::Remove { key, .. } | Remedy::Raise { key, .. }) = remedy;
    let way = match key.as_str() {
        "edits_within" | "protected_paths" => "Make the change in a path that is allowed",
        "max_files_edited" | "max_lines_changed" => {
            "See with session_status what is left, and make a smaller change"
        }
        _ => "Use what the server's instructions list as allowed",
    };
    format!("{way}. If the task cannot be done so, say in your summary what it needs.")
}

/// Puts a call to policy, and changes nothing.
pub(crate) async fn judge(context: &Arc<Context>, name: &str, input: &Value) -> Verdict {
    let granted = crate::subject::check(input).and_then(|()| named(name)).map_err(Denial::by_runner);
    let (grant, tool) = match granted.and_then(|tool| Ok((tool.grant(&context.policy, input)?, tool))) {
        Ok(granted) => granted,
        Err(denial) => return Verdict::denied(denial),
    };
    let work = match tool.parse(input) {
        Ok(call) => call(context.clone()).await,
        Err(why) => Err(Obstacle::Unfit(why)),
    };
    match work {
        Ok(work) => Verdict { decision: Ok(grant), work: Ok(work) },
        Err(Obstacle::Unfit(why)) => Verdict { decision: Ok(grant), work: Err(why) },
        Err(Obstacle::Denied(denial)) => Verdict::denied(denial),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_open_profile_with_the_browser_grants_every_tool() {
        let policy = jern_policy::Sources { browser: true, ..Default::default() }.pin().unwrap();
        for tool in TOOLS.iter() {
            assert!(tool.grant(&policy, &Value::Null).is_ok(), "{} needs `granted_with`", tool.name);
        }
    }

    #[test]
    fn every_tool_refuses_an_unknown_argument() {
        for tool in TOOLS.iter() {
            assert_eq!((tool.schema)()["additionalProperties"], false, "{}", tool.name);
        }
    }

    #[test]
    fn every_name_leads_to_its_own_tool() {
        for tool in TOOLS.iter() {
            assert!(std::ptr::eq(named(tool.name).unwrap(), tool), "{}", tool.name);
        }
    }
}
