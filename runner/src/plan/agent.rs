//! Which agent runs, and how it reaches a model.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::gateway::GatewayPlan;
use crate::fault::{Fault, require};
use crate::presets::{Definition, Provider};
use crate::spec::{Forward, McpServer, Spec};
use crate::variables::Variables;

pub(crate) struct AgentPlan {
    pub(crate) program: Program,
    /// The only model that may be called, as its provider knows it.
    pub(crate) model: Option<String>,
    pub(crate) gateway: Option<GatewayPlan>,
    pub(crate) variables: Variables,
    /// Files and folders of the machine that the agent may read.
    pub(crate) read_only: Vec<PathBuf>,
    pub(crate) servers: BTreeMap<String, McpServer>,
    /// Whether the operator uses a preset's own terminal interface.
    pub(crate) is_interactive: bool,
    pub(crate) forward: Vec<Forward>,
}

pub(crate) enum Program {
    Command { argv: Vec<String>, wants_terminal: bool },
    Preset(&'static dyn Definition, Provider),
    Script(PathBuf),
}

impl AgentPlan {
    pub(super) fn new(spec: &Spec) -> Result<Self, Fault> {
        let program = Program::new(spec)?;
        require(
            !spec.agent.interactive || matches!(program, Program::Preset(preset, _) if !preset.is_runtime()),
            "--interactive needs --agent claude, codex or opencode; a command gets a terminal with --tty",
        )?;
        require(
            spec.limits.repairs == 0 || !spec.agent.interactive && !matches!(program, Program::Script(_)),
            "limits.repairs: a failed check can go back only to a command, or to a preset that is not interactive",
        )?;
        for path in &spec.agent.read_only {
            require(path.exists(), format!("agent.read_only: {} does not exist", path.display()))?;
        }
        let mut model = spec.agent.model.as_deref();
        // Some presets are told `provider/model`.
        if let (Program::Preset(..), Some(("anthropic" | "openai", bare))) =
            (&program, model.and_then(|model| model.split_once('/')))
        {
            model = Some(bare);
        }
        let provider = match program {
            Program::Preset(_, provider) => Some(provider),
            Program::Command { .. } | Program::Script(_) => None,
        };
        Ok(Self {
            model: model.map(str::to_owned),
            gateway: GatewayPlan::new(spec, provider)?,
            variables: spec.agent.env.clone(),
            is_interactive: spec.agent.interactive,
            forward: spec.agent.forward.clone(),
            read_only: spec.agent.read_only.clone(),
            servers: spec.agent.mcp_servers.clone(),
            program,
        })
    }

    /// Whether it is the `jern` runtime, which keeps its own tools, and its own files in `.jern/`.
    pub(crate) fn is_runtime(&self) -> bool {
        matches!(self.program, Program::Preset(preset, _) if preset.is_runtime())
    }

    /// Whether it can run commands other than through the tools. In its own interface, the operator can.
    pub(crate) fn is_ungated(&self) -> bool {
        matches!(self.program, Program::Command { .. }) || self.is_runtime() || self.is_interactive
    }

    /// As the trace and the receipt call it.
    pub(crate) fn kind(&self) -> &'static str {
        match self.program {
            Program::Command { .. } => "command",
            Program::Preset(preset, _) => preset.name(),
            Program::Script(_) => "script",
        }
    }
}

impl Program {
    fn new(spec: &Spec) -> Result<Self, Fault> {
        let agent = &spec.agent;
        match (&agent.command, agent.preset, &agent.script) {
            (Some(argv), None, None) => {
                require(
                    argv.first().is_some_and(|program| !program.is_empty()),
                    "agent.command: it names no program",
                )?;
                Ok(Self::Command { argv: argv.clone(), wants_terminal: agent.tty })
            }
            (None, Some(preset), None) => {
                let has_task = spec.task.as_ref().is_some_and(|task| !task.trim().is_empty());
                require(has_task || agent.interactive, "task: a preset needs one; give --task")?;
                let preset = preset.definition();
                Ok(Self::Preset(
                    preset,
                    preset.provider().unwrap_or_else(|| Provider::of(agent.model.as_deref())),
                ))
            }
            (None, None, Some(file)) => Ok(Self::Script(file.clone())),
            (None, None, None) => Err(Fault::bad(
                "there is no agent to run; give --agent NAME, --script FILE or `-- COMMAND`, or `agent` in a spec",
            )),
            _ => Err(Fault::bad("agent: give only one of command, preset and script")),
        }
    }
}
