//! What a preset's file says of its agent, and what it has to go on.

use std::path::Path;

use jern_policy::Policy;
use serde_json::Value;

use super::provider::Provider;
use crate::fault::Fault;
use crate::variables::Variables;

/// An hour and a bit: longer than any tool takes.
pub(super) const TOOL_TIMEOUT_S: u64 = 3700;

/// One known agent.
pub(crate) trait Definition: Sync {
    /// Its program's name, and its name in a spec.
    fn name(&self) -> &'static str;

    /// How to get it, as the end of a sentence.
    fn install(&self) -> &'static str;

    /// The one provider that it can talk to. `None` if the model decides.
    fn provider(&self) -> Option<Provider> {
        None
    }

    /// Whether it keeps tools of its own, and its own trace and memory in the work tree's `.jern/`.
    fn is_runtime(&self) -> bool {
        false
    }

    /// Refuses a policy that it could not be run under.
    fn check(&self, _policy: &Policy) -> Result<(), Fault> {
        Ok(())
    }

    fn launch(&self, brief: &Brief) -> Launch;

    /// Its last word, from the end of what it printed.
    fn summary(&self, output: &str) -> Option<Summary>;
}

/// What a preset has to go on.
pub(crate) struct Brief<'a> {
    pub(crate) run_id: &'a str,
    pub(crate) task: &'a str,
    /// A random name for the folder of its settings.
    pub(crate) settings_name: &'a str,
    /// As the provider knows it.
    pub(crate) model: Option<&'a str>,
    pub(crate) provider: Provider,
    pub(crate) token_cap: u64,
    pub(crate) policy: &'a Policy,
    /// The work tree, before the agent has had it.
    pub(crate) tree: &'a Path,
    /// The agent's own, with the gateway's and the MCP server's among them.
    pub(crate) variables: &'a Variables,
}

/// How to start it.
#[derive(Default)]
pub(crate) struct Launch {
    pub(crate) arguments: Vec<String>,
    pub(crate) variables: Variables,
    /// Within its home, each with its content.
    pub(crate) files: Vec<(String, String)>,
}

/// An agent's last word.
pub(crate) enum Summary {
    Done(String),
    GaveUp(String),
}

impl Brief<'_> {
    pub(super) fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    /// The first of these instruction files that the repository has, as the agent sees it.
    pub(super) fn instructions(&self, names: &[&str]) -> Option<String> {
        names
            .iter()
            .find(|name| self.tree.join(name).is_file())
            .map(|name| format!("{}/{name}", jern_sandbox::WORKSPACE))
    }

    /// A folder within the home for its settings. Setup could not know this name, and so has put nothing there.
    pub(super) fn settings_folder(&self) -> String {
        format!("{}/{}", jern_sandbox::HOME, self.settings_name)
    }

    /// As `provider/model`.
    pub(super) fn qualified_model(&self) -> Option<String> {
        self.model.map(|model| format!("{}/{model}", self.provider.name()))
    }
}

pub(super) fn words(text: &str) -> Vec<String> {
    text.split(' ').map(str::to_owned).collect()
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The lines of `output` that are JSON, from the last to the first.
pub(super) fn events_from_last(output: &str) -> impl Iterator<Item = Value> {
    output.lines().rev().filter_map(|line| serde_json::from_str(line).ok())
}
