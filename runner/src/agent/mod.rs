//! The agent: a command, or a script that stands in for one.

mod log;
mod terminal;

use std::sync::Arc;

use jern_mcp::Gate;
use jern_sandbox::{Command, Exit, Sandbox};

pub(crate) use self::log::AgentLog;
use crate::failure::Failure;
use crate::script::{self, Step};
use crate::spec;
use crate::variables::Variables;

pub(crate) enum Agent {
    Command {
        argv: Vec<String>,
        on_terminal: bool,
    },
    /// Each step with its line number.
    Script(Vec<(usize, Step)>),
}

impl Agent {
    pub(crate) fn from_spec(agent: &spec::Agent) -> Result<Self, Failure> {
        if let Some(file) = &agent.script {
            return script::read(file).map(Self::Script);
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
            Self::Script(_) => "script",
        }
    }

    /// Whether it can run commands other than through the tools.
    pub(crate) fn is_ungated(&self) -> bool {
        matches!(self, Self::Command { .. })
    }

    /// Runs to the agent's own end. The error is why it failed.
    pub(crate) async fn run(
        &self,
        sandbox: &Sandbox,
        gate: &Arc<Gate>,
        variables: &Variables,
        log: &mut AgentLog,
    ) -> Result<(), String> {
        match self {
            Self::Script(steps) => replay(steps, gate, log).await,
            Self::Command { argv, on_terminal } => {
                let command = Command::new(argv).envs(variables).main();
                let exit = if *on_terminal {
                    terminal::run(sandbox, command, log).await
                } else {
                    log.run(sandbox, command).await
                };
                judge(exit, argv.first().map_or("", String::as_str), sandbox)
            }
        }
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
