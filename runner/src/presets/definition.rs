//! What a preset's file says of its agent, and what it has to go on.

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

    /// Where it keeps its conversation. Without one, each launch begins anew.
    fn memory(&self) -> Option<Memory> {
        None
    }

    /// What it says to the operator in one event of its output, if anything.
    fn says(&self, _event: &Value) -> Option<String> {
        None
    }

    /// Its last word, from the end of what it printed.
    fn summary(&self, output: &str) -> Option<Summary>;
}

/// What a preset has to go on.
pub(crate) struct Brief<'a> {
    pub(crate) run_id: &'a str,
    /// It may be empty in its own interface.
    pub(crate) task: &'a str,
    pub(crate) mode: Mode,
    /// Whether its earlier conversation is in its settings folder.
    pub(crate) resumes: bool,
    /// A random name for the folder of its settings.
    pub(crate) settings_name: &'a str,
    /// As the provider knows it.
    pub(crate) model: Option<&'a str>,
    pub(crate) provider: Provider,
    pub(crate) token_cap: u64,
    pub(crate) policy: &'a Policy,
    pub(crate) guidance: &'a Guidance,
    /// The agent's own, with the gateway's and the MCP server's among them.
    pub(crate) variables: &'a Variables,
}

/// Who reads its output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Unattended,
    /// The operator is shown what it says, as it comes.
    Watched,
    /// The operator uses its own terminal interface.
    Interactive,
}

/// What the repository tells agents.
#[derive(Default)]
pub(crate) struct Guidance {
    /// The text of `AGENTS.md` and of `CLAUDE.md` at the root.
    pub(crate) agents: Option<String>,
    pub(crate) claude: Option<String>,
    /// The instruction files of subfolders, and the list of skills, as one text.
    pub(crate) nested: String,
}

/// The text files in which an agent keeps its conversation.
pub(crate) struct Memory {
    /// Within its settings folder.
    pub(crate) folder: &'static str,
    pub(crate) extension: &'static str,
    /// A shell command that writes them, for an agent that keeps none itself. `$0` is its program.
    pub(crate) export: Option<&'static str>,
}

/// How to start it.
#[derive(Default)]
pub(crate) struct Launch {
    /// A shell command to run first. `$0` is its program.
    pub(crate) prelude: Option<&'static str>,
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

    /// The task as the last argument, if there is one.
    pub(super) fn last_argument(&self) -> Vec<String> {
        if self.task.is_empty() { Vec::new() } else { vec!["--".to_owned(), self.task.to_owned()] }
    }

    /// A file in its settings folder, for [`Launch::files`].
    pub(super) fn setting(&self, name: &str, content: impl ToString) -> (String, String) {
        (format!("{}/{name}", self.settings_name), content.to_string())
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
