//! The four tools that read the repository's issues, pull requests and checks.

use super::*;
use crate::GitHubRead::{self, CheckLog, Issue, Issues, PullRequest};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Numbered {
    number: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CheckRun {
    /// As read_pull_request lists it.
    id: u64,
}

pub(super) fn tools() -> Vec<Tool> {
    let tools = [
        Tool::new(
            "read_issue",
            "Read an issue of this repository, with its comments.",
            |context, Numbered { number }| read(context, Issue(number)),
        ),
        Tool::new("list_issues", "List this repository's open issues.", |context, Nothing {}| {
            read(context, Issues)
        }),
        Tool::new(
            "read_pull_request",
            "Read a pull request of this repository, with its comments and checks.",
            |context, Numbered { number }| read(context, PullRequest(number)),
        ),
        Tool::new("read_check_log", "Read the end of a check's log.", |context, CheckRun { id }| {
            read(context, CheckLog(id))
        }),
    ];
    tools.map(|tool| tool.that(Effect::ReadsOutside)).into()
}

async fn read(context: Arc<Context>, what: GitHubRead) -> Answer {
    context.machine.read_github(what).await
}
