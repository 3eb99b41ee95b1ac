//! Known agents. Each is launched with its own shell and edit tools off, so that every action passes
//! the gate. Their hooks fail open, which is why the tools are turned off rather than gated.

mod claude;
mod codex;
mod jern;
mod opencode;

use std::path::{Path, PathBuf};

use jern_policy::Policy;
use jern_sandbox::View;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::operator::find_program;
use crate::variables::Variables;

/// An hour and a bit: longer than any tool takes.
const TOOL_TIMEOUT_S: u64 = 3700;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Preset {
    Claude,
    Codex,
    Opencode,
    Jern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provider {
    Anthropic,
    OpenAi,
}

/// What a preset has to go on.
pub(crate) struct Brief<'a> {
    pub(crate) run_id: &'a str,
    pub(crate) task: &'a str,
    /// Random.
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

/// An agent's last word: its summary, or why it gave up.
pub(crate) type Summary = Option<Result<String, String>>;

impl Preset {
    pub(crate) fn name(self) -> &'static str {
        ["claude", "codex", "opencode", "jern"][self as usize]
    }

    /// Finds the program, and shows it in `view` with the packages that it was installed among.
    pub(crate) fn find(self, view: &mut View) -> Result<PathBuf, String> {
        let install = [claude::INSTALL, codex::INSTALL, opencode::INSTALL, jern::INSTALL][self as usize];
        let program = find_program(self.name()).and_then(|program| program.canonicalize().ok());
        let program = program.ok_or_else(|| format!("`{}` is not on PATH; {install}", self.name()))?;
        let packages = program.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        // A self-contained build keeps its libraries beside it, in a folder of its name.
        let own_folder = program.parent().filter(|folder| folder.ends_with(self.name()));
        view.show(packages.or(own_folder).unwrap_or(&program));
        Ok(program)
    }

    /// The provider that it talks to: its own, else the model's, else the one whose key the operator has.
    pub(crate) fn provider(self, model: Option<&str>) -> Provider {
        let has_key = |provider: Provider| std::env::var_os(provider.key_variable()).is_some();
        match (self, model) {
            (Self::Claude, _) => Provider::Anthropic,
            (Self::Codex, _) => Provider::OpenAi,
            (_, Some(model)) if ["anthropic/", "claude"].iter().any(|start| model.starts_with(start)) => {
                Provider::Anthropic
            }
            (_, Some(model))
                if ["openai/", "gpt", "o1", "o3", "o4"].iter().any(|start| model.starts_with(start)) =>
            {
                Provider::OpenAi
            }
            _ if has_key(Provider::OpenAi) && !has_key(Provider::Anthropic) => Provider::OpenAi,
            _ => Provider::Anthropic,
        }
    }

    pub(crate) fn launch(self, brief: &Brief) -> Result<Launch, String> {
        match self {
            Self::Claude => Ok(claude::launch(brief)),
            Self::Codex => Ok(codex::launch(brief)),
            Self::Opencode => Ok(opencode::launch(brief)),
            Self::Jern => jern::launch(brief),
        }
    }

    /// Reads the end of what the agent printed.
    pub(crate) fn summary(self, output: &str) -> Summary {
        let mut events = output.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        match self {
            Self::Claude => events.find_map(|event| claude::summary(&event)),
            Self::Codex => events.find_map(|event| codex::summary(&event)),
            Self::Opencode => events.find_map(|event| opencode::summary(&event)),
            Self::Jern => Some(Ok(output.trim().rsplit("\n\n").next()?.to_owned())),
        }
    }
}

impl Provider {
    fn name(self) -> &'static str {
        ["anthropic", "openai"][self as usize]
    }

    pub(crate) fn url(self) -> &'static str {
        ["https://api.anthropic.com", "https://api.openai.com"][self as usize]
    }

    pub(crate) fn key_variable(self) -> &'static str {
        ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"][self as usize]
    }
}

impl Brief<'_> {
    fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    /// The first of these instruction files that the repository has, as the agent sees it.
    fn instructions(&self, names: &[&str]) -> Option<String> {
        names
            .iter()
            .find(|name| self.tree.join(name).is_file())
            .map(|name| format!("{}/{name}", jern_sandbox::WORKSPACE))
    }

    /// A folder within the home for its settings. Setup could not know this name, and so has put nothing there.
    fn settings_folder(&self) -> String {
        format!("{}/{}", jern_sandbox::HOME, self.settings_name)
    }

    /// As `provider/model`.
    fn qualified_model(&self) -> Option<String> {
        self.model.map(|model| format!("{}/{model}", self.provider.name()))
    }
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(str::to_owned).collect()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
