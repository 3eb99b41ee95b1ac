//! The agent: a command, a known program, or a script that stands in for one.

mod conversation;
mod forward;
pub(crate) mod gateway;
mod guidance;
mod known;
mod log;
mod script;
mod terminal;

use std::io;
use std::path::Path;

use jern_policy::Policy;
use jern_sandbox::{Command, Exit, Sandbox, View};

pub(crate) use self::conversation::Conversation;
pub(crate) use self::forward::Forwards;
use self::known::Known;
pub(crate) use self::known::{Launched, Message};
pub(crate) use self::log::AgentLog;
use self::script::Script;
use crate::confine::Confiner;
use crate::fault::{Fault, require};
use crate::plan::{AgentPlan, Program};
use crate::presets::Mode;
use crate::tools::{Session, Tools};
use crate::variables::Variables;

pub(crate) enum Agent {
    Command { argv: Vec<String>, on_terminal: bool },
    Known(Known),
    Script(Script),
}

/// An agent that has all it needs to start.
pub(crate) enum Ready<'a> {
    Program { argv: Vec<String>, variables: Variables, on_terminal: bool },
    Known(Launched<'a>),
    Script(&'a Script),
}

impl Agent {
    /// Reads a script, or finds a preset's program and shows it in `view`.
    pub(crate) fn find(plan: &AgentPlan, view: &mut View) -> Result<Self, Fault> {
        require(
            !plan.is_interactive || terminal::is_available(),
            "--interactive needs a terminal on standard input and standard error",
        )?;
        match &plan.program {
            Program::Script(file) => Script::read(file, &plan.servers).map(Self::Script),
            Program::Preset(preset, provider) => Known::find(*preset, *provider, view).map(Self::Known),
            Program::Command { argv, wants_terminal } => {
                let has_terminal = terminal::is_available();
                require(
                    has_terminal || !wants_terminal,
                    "--tty needs a terminal on standard input and standard error",
                )?;
                let on_terminal = *wants_terminal || has_terminal && terminal::is_interactive_shell(argv);
                Ok(Self::Command { argv: argv.clone(), on_terminal })
            }
        }
    }

    /// Refuses a policy that it could not be run under.
    pub(crate) fn check(&self, policy: &Policy) -> Result<(), Fault> {
        match self {
            Self::Known(known) => known.preset.check(policy),
            _ => Ok(()),
        }
    }

    /// Writes a preset's settings into `home`.
    pub(crate) fn get_ready(
        &self,
        confiner: &Confiner,
        tools: &Tools,
        home: &Path,
        message: Message,
    ) -> Result<Ready<'_>, Fault> {
        Ok(match self {
            Self::Script(script) => Ready::Script(script),
            Self::Command { argv, on_terminal } => Ready::Program {
                argv: argv.clone(),
                variables: tools.variables.clone(),
                on_terminal: *on_terminal,
            },
            Self::Known(known) => Ready::Known(known.configure(confiner, tools, home, message)?),
        })
    }
}

impl Ready<'_> {
    /// Runs to the agent's own end.
    pub(crate) async fn run(&self, session: &Session, log: &mut AgentLog) -> Result<(), Fault> {
        let (argv, variables, on_terminal) = match self {
            Self::Script(script) => return script.replay(&session.gate, log).await,
            Self::Program { argv, variables, on_terminal } => (argv, variables, *on_terminal),
            Self::Known(launched) => {
                log.speaker = launched.speaker();
                (&launched.argv, &launched.variables, launched.mode == Mode::Interactive)
            }
        };
        let sandbox = &session.tools.confinement.sandbox;
        let command = Command::new(argv).envs(variables).main();
        let exit = if on_terminal {
            terminal::run(sandbox, command, log).await
        } else {
            log.run(sandbox, command).await
        };
        judge_exit(exit, argv.first().map_or("", String::as_str), sandbox)
    }
}

fn judge_exit(exit: io::Result<Exit>, program: &str, sandbox: &Sandbox) -> Result<(), Fault> {
    let met_memory_bound = sandbox.memory_kills() > 0;
    Err(Fault::Agent(match exit {
        Ok(Exit::SUCCESS) => return Ok(()),
        Ok(Exit::KILLED) | Err(_) if met_memory_bound => {
            "the agent was killed at the memory bound (limits.memory_mb)".to_owned()
        }
        Ok(exit) if met_memory_bound => {
            format!("the agent {exit}, after a process was killed at the memory bound (limits.memory_mb)")
        }
        Ok(exit) => format!("the agent {exit}"),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => format!(
            "the agent's program {program:?} was not found in the sandbox, which sees the work tree, the system and the folders on PATH; \
             agent.read_only can show it more"
        ),
        Err(cause) => format!("the agent's program {program:?} could not be run: {cause}"),
    }))
}
