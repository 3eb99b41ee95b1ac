//! The agent: a command, a known program, or a script that stands in for one.

mod log;
mod presets;
mod terminal;

use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use jern_evidence::Folder;
use jern_mcp::Gate;
use jern_sandbox::{Command, Exit, Sandbox, View};

pub(crate) use self::log::AgentLog;
use self::presets::Summary;
pub(crate) use self::presets::{Brief, Launch, Preset};
use crate::failure::Failure;
use crate::script::{self, Step};
use crate::spec;

/// The end of its output is searched for an agent's summary.
const SUMMARY_SEARCH_BYTES: u64 = 1 << 20;

pub(crate) enum Agent {
    Command {
        argv: Vec<String>,
        on_terminal: bool,
    },
    Preset {
        preset: Preset,
        program: PathBuf,
    },
    /// Each step with its line number.
    Script(Vec<(usize, Step)>),
}

impl Agent {
    /// Shows a preset's program in `view`.
    pub(crate) fn from_spec(agent: &spec::Agent, view: &mut View) -> Result<Self, Failure> {
        if let Some(file) = &agent.script {
            return script::read(file).map(Self::Script);
        }
        if let Some(preset) = agent.preset {
            return Ok(Self::Preset { preset, program: preset.find(view).map_err(Failure::bad)? });
        }
        let argv = agent.command.clone().unwrap_or_default();
        if agent.tty && !terminal::is_available() {
            return Err(Failure::bad("--tty needs a terminal on standard input and standard error"));
        }
        Ok(Self::Command {
            on_terminal: agent.tty || terminal::is_available() && terminal::is_interactive_shell(&argv),
            argv,
        })
    }

    /// As the trace and the receipt call it.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Command { .. } => "command",
            Self::Preset { preset, .. } => preset.name(),
            Self::Script(_) => "script",
        }
    }

    /// Whether it can run commands other than through the tools.
    pub(crate) fn is_ungated(&self) -> bool {
        matches!(self, Self::Command { .. }) || self.is_jern()
    }

    /// The `jern` runtime keeps its own trace and memory in `.jern/`.
    pub(crate) fn is_jern(&self) -> bool {
        matches!(self, Self::Preset { preset: Preset::Jern, .. })
    }

    /// Runs to the agent's own end. The error is why it failed.
    pub(crate) async fn run(
        &self,
        sandbox: &Sandbox,
        gate: &Arc<Gate>,
        launch: Launch,
        log: &mut AgentLog,
    ) -> Result<(), String> {
        let (argv, on_terminal) = match self {
            Self::Script(steps) => return replay(steps, gate, log).await,
            Self::Command { argv, on_terminal } => (argv.clone(), *on_terminal),
            Self::Preset { program, .. } => {
                ([vec![program.display().to_string()], launch.arguments].concat(), false)
            }
        };
        let command = Command::new(&argv).envs(launch.variables).main();
        let exit = if on_terminal {
            terminal::run(sandbox, command, log).await
        } else {
            log.run(sandbox, command).await
        };
        judge(exit, argv.first().map_or("", String::as_str), sandbox)
    }

    /// A preset's last word, from the end of its finished log.
    pub(crate) fn summary(&self, folder: &Folder) -> Summary {
        let Self::Preset { preset, .. } = self else { return None };
        let (mut log, mut bytes) = (folder.open_file(Folder::AGENT_LOG).ok()?, Vec::new());
        let start = log.metadata().ok()?.len().saturating_sub(SUMMARY_SEARCH_BYTES);
        log.seek(SeekFrom::Start(start)).and_then(|_| log.read_to_end(&mut bytes)).ok()?;
        preset.summary(&String::from_utf8_lossy(&bytes))
    }
}

fn judge(exit: std::io::Result<Exit>, program: &str, sandbox: &Sandbox) -> Result<(), String> {
    match exit {
        Ok(Exit::SUCCESS) => Ok(()),
        Ok(Exit::KILLED) | Err(_) if sandbox.memory_kills() > 0 => {
            Err("the agent was killed at the memory bound (limits.memory_mb)".to_owned())
        }
        Ok(exit) if sandbox.memory_kills() > 0 => Err(format!(
            "the agent {exit}, after a process was killed at the memory bound (limits.memory_mb)"
        )),
        Ok(exit) => Err(format!("the agent {exit}")),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Err(format!(
            "the agent's program {program:?} was not found in the sandbox, which sees the work tree, the system and the folders on PATH; \
             agent.read_only can show it more"
        )),
        Err(cause) => Err(format!("the agent's program {program:?} could not be run: {cause}")),
    }
}

/// The runner makes a script's calls itself, through the same gate as any agent's.
async fn replay(steps: &[(usize, Step)], gate: &Arc<Gate>, log: &mut AgentLog) -> Result<(), String> {
    for (line, step) in steps {
        let reply = gate.call(&step.tool, step.input()).await;
        log.write(format!("> {} {}\n{}\n\n", step.tool, step.input(), reply.text.trim_end()).as_bytes());
        if let Some(why) = step.missed_by(&reply) {
            log.show(format!("{}\n", reply.text).as_bytes()).await;
            return Err(format!("line {line} of the script {why}"));
        }
    }
    Ok(())
}
