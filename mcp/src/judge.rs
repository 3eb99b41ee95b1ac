//! Putting a call to policy. Judging changes nothing, so `policy_check` can use it too.

use std::time::Duration;

use jern_policy::{Decision, Denial, Grant, Host, RepoPath, Service};
use serde_json::{Value, json};
use tokio::sync::OwnedMutexGuard;

use crate::catalogue::{Call, PolicyCheck, Shell, Tool};
use crate::{Gate, GitHubRead, PlannedEdit, Rewrite, Unresolved};

const SHELL_TIME: Duration = Duration::from_secs(120);
const TEST_TIME: Duration = Duration::from_secs(600);
const LONGEST_SHELL_TIME: Duration = Duration::from_secs(3600);

pub(crate) struct Verdict {
    pub(crate) decision: Decision,
    /// What is to be done, or why it cannot be although policy has nothing against it.
    pub(crate) action: Result<Action, String>,
}

/// What a call comes to, with its paths resolved.
pub(crate) enum Action {
    Read { path: RepoPath, offset: Option<usize>, limit: Option<usize> },
    List(RepoPath),
    Grep { pattern: String, path: RepoPath },
    Diff(RepoPath),
    Edit { path: RepoPath, edit: PlannedEdit, _turn: OwnedMutexGuard<()> },
    Run { command: String, limit: Duration },
    Check(PolicyCheck),
    Browse(jern_browser::Operation),
    Fetch(String),
    Start(Service),
    GitHub(GitHubRead),
    Ask(String),
}

enum Obstacle {
    Denied(Denial),
    Unfit(String),
}

impl From<Denial> for Obstacle {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}

impl From<String> for Obstacle {
    fn from(why: String) -> Self {
        Self::Unfit(why)
    }
}

impl From<Unresolved> for Obstacle {
    fn from(unresolved: Unresolved) -> Self {
        match unresolved {
            Unresolved::Forbidden(why) => Self::Denied(Denial::by_runner(why)),
            Unresolved::Broken(why) => Self::Unfit(why),
        }
    }
}

impl Gate {
    pub(crate) async fn judge(&self, tool: &str, input: &Value) -> Verdict {
        let denied = |denial| Verdict { decision: Err(denial), action: Err(String::new()) };
        let (tool, grant) = match self.grant(tool, input) {
            Ok(granted) => granted,
            Err(denial) => return denied(denial),
        };
        let action = match tool.parse(input) {
            Ok(call) => self.examine(call).await,
            Err(why) => Err(why.into()),
        };
        match action {
            Ok(action) => Verdict { decision: Ok(grant), action: Ok(action) },
            Err(Obstacle::Unfit(why)) => Verdict { decision: Ok(grant), action: Err(why) },
            Err(Obstacle::Denied(denial)) => denied(denial),
        }
    }

    fn grant(&self, tool: &str, input: &Value) -> Result<(&'static Tool, Grant), Denial> {
        let tool = Tool::named(tool).map_err(Denial::by_runner)?;
        // Without a command that is a string, the call fails to parse, and runs nothing.
        let command = input["command"].as_str().filter(|_| tool.name == "shell");
        Ok((
            tool,
            command.map_or_else(|| self.policy.tool(tool.name), |command| self.policy.command(command))?,
        ))
    }

    async fn examine(&self, call: Call) -> Result<Action, Obstacle> {
        let resolve = |path: Option<&str>| self.machine.resolve(path.unwrap_or("."));
        Ok(match call {
            Call::ReadFile(read) => {
                Action::Read { path: resolve(Some(&read.path))?, offset: read.offset, limit: read.limit }
            }
            Call::ListDir(path) => Action::List(resolve(path.as_deref())?),
            Call::Grep(grep) => Action::Grep { path: resolve(grep.path.as_deref())?, pattern: grep.pattern },
            Call::GitDiff(path) => Action::Diff(resolve(path.as_deref())?),
            Call::Edit { path, rewrite } => self.examine_edit(&path, rewrite).await?,
            Call::Shell(Shell { command, timeout_s }) => {
                let seconds =
                    timeout_s.unwrap_or(SHELL_TIME.as_secs_f64()).min(LONGEST_SHELL_TIME.as_secs_f64());
                let limit = Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero());
                Action::Run { command, limit: limit.ok_or_else(|| "timeout_s must be above 0".to_owned())? }
            }
            Call::RunTests => {
                let of_policy = || self.policy.test_command().map(str::to_owned);
                let none = || "the policy names no test_command, and no tests were found".to_owned();
                let command = self.machine.test_command().or_else(of_policy).ok_or_else(none)?;
                Action::Run { command, limit: TEST_TIME }
            }
            Call::PolicyCheck(check) => Action::Check(check),
            Call::Browse(operation) => Action::Browse(operation),
            Call::FetchPage(url) => Action::Fetch(url),
            Call::StartService(name) => Action::Start(self.policy.service(&name)?.clone()),
            Call::GitHub(what) => Action::GitHub(what),
            Call::AskHuman(question) => Action::Ask(question),
        })
    }

    async fn examine_edit(&self, path: &str, rewrite: Rewrite) -> Result<Action, Obstacle> {
        let turn = self.editing.clone().lock_owned().await;
        let path = self.machine.resolve(path)?;
        self.policy.path(&path)?;
        let edit = self.machine.plan_edit(path.clone(), rewrite).await?;
        if let Some((before, after)) = edit.totals {
            // Once a command has gone over a limit, the way back must stay open.
            let is_no_worse = after.files <= before.files && after.lines <= before.lines;
            if let Some(denial) = self.policy.totals(after).err().filter(|_| !is_no_worse) {
                return Err(Denial {
                    message: format!("this edit to {path} was not made: {denial}"),
                    ..denial
                }
                .into());
            }
        }
        Ok(Action::Edit { path, edit, _turn: turn })
    }

    /// The reply of `policy_check`.
    pub(crate) async fn check(&self, PolicyCheck { name, input }: PolicyCheck) -> String {
        let input = match input {
            Some(Value::String(text)) => {
                let key = match jern_policy::served_name(&name) {
                    "shell" => "command",
                    "fetch_page" | "browser_open" => "url",
                    "start_service" => "name",
                    _ => "path",
                };
                serde_json::from_str(&text)
                    .ok()
                    .filter(Value::is_object)
                    .unwrap_or_else(|| json!({key: text}))
            }
            other => other.unwrap_or_default(),
        };
        let Verdict { decision, action } = self.judge(&name, &input).await;
        drop(action);
        match decision.and_then(|grant| self.check_subject(&name, &input).map(|()| grant)) {
            Ok(grant) => format!("allowed by {}", grant.by),
            Err(denial) => format!("denied: {denial}"),
        }
    }

    /// What a whole call would be refused for later, or a partial one cannot be judged on.
    fn check_subject(&self, tool: &str, input: &Value) -> Result<(), Denial> {
        match (jern_policy::served_name(tool), input["path"].as_str(), input["url"].as_str()) {
            ("edit_file" | "write_file" | "apply_patch", Some(path), _) => match self.machine.resolve(path) {
                Ok(path) => self.policy.path(&path).map(drop),
                Err(Unresolved::Forbidden(why) | Unresolved::Broken(why)) => Err(Denial::by_runner(why)),
            },
            (tool @ ("fetch_page" | "browser_open"), _, Some(url)) => {
                let url = url::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
                let url =
                    url.ok_or_else(|| Denial::by_runner("only http and https addresses are allowed"))?;
                let name = url.host_str().unwrap_or_default();
                let is_loopback = name == "localhost"
                    || name
                        .trim_matches(['[', ']'])
                        .parse()
                        .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
                if tool == "browser_open" && is_loopback {
                    return Ok(());
                }
                let host: Host =
                    name.parse().map_err(|why| Denial::by_runner(format!("{name} is refused: {why}")))?;
                self.policy.host(&host, url.port_or_known_default().unwrap_or(443)).map(drop)
            }
            _ => Ok(()),
        }
    }
}
