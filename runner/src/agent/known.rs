//! A preset's program on this machine: finding it, setting it up, and reading how it ended.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jern_evidence::{Event, Folder, Phase};
use jern_proxy::Reach;
use jern_sandbox::{Command, View};

use super::conversation::Conversation;
use super::guidance;
use crate::confine::shell::{self, Job};
use crate::confine::{Confiner, Purpose};
use crate::fault::Fault;
use crate::operator::find_program;
use crate::presets::{Brief, Definition, Mode, Provider, Summary};
use crate::record::console;
use crate::support::random_hex;
use crate::tools::{Session, Tools};
use crate::variables::{self, Variables};

const EXPORT_TIME: Duration = Duration::from_secs(20);
/// So much of the end of its output is searched for its summary.
const SUMMARY_SEARCH_BYTES: u64 = 1 << 20;

pub(crate) struct Known {
    pub(super) preset: &'static dyn Definition,
    provider: Provider,
    program: PathBuf,
}

/// What a preset is told.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub(crate) task: &'a str,
    /// Why a check failed, in a round of repair.
    pub(crate) feedback: Option<&'a str>,
    pub(crate) conversation: Option<&'a Conversation>,
}

/// One launch of it.
pub(crate) struct Launched<'a> {
    known: &'a Known,
    pub(super) argv: Vec<String>,
    pub(super) variables: Variables,
    pub(super) mode: Mode,
    settings_name: String,
}

impl Known {
    /// Finds the program, and shows it in `view` with the packages that it was installed among.
    pub(super) fn find(
        preset: &'static dyn Definition,
        provider: Provider,
        view: &mut View,
    ) -> Result<Self, Fault> {
        let name = preset.name();
        let Some(program) = find_program(name).and_then(|program| program.canonicalize().ok()) else {
            return Err(Fault::bad(format!("`{name}` is not on PATH; {}", preset.install())));
        };
        let packages = program.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        // A self-contained build keeps its libraries beside it, in a folder of its name.
        let own_folder = program.parent().filter(|folder| folder.ends_with(name));
        view.show(packages.or(own_folder).unwrap_or(&program));
        Ok(Self { preset, provider, program })
    }

    /// Writes its settings and its conversation into a new folder of `home`.
    pub(super) fn configure(
        &self,
        confiner: &Confiner,
        tools: &Tools,
        home: &Path,
        message: Message,
    ) -> Result<Launched<'_>, Fault> {
        let plan = &confiner.plan;
        let settings_name = format!(".settings-{}", random_hex()?);
        let own = message.conversation.filter(|conversation| conversation.agent == self.preset.name());
        let resumed = own.zip(self.preset.memory());
        if let Some((conversation, memory)) = &resumed {
            conversation.restore(confiner, memory, home, &settings_name)?;
        }
        let task = match message.feedback {
            None => message.task.to_owned(),
            Some(feedback) if resumed.is_some() => feedback.to_owned(),
            Some(feedback) => format!("{}\n\n{feedback}", message.task),
        };
        let mode = match plan.agent.is_interactive {
            true => Mode::Interactive,
            false if console::is_watched() => Mode::Watched,
            false => Mode::Unattended,
        };
        let launch = self.preset.launch(&Brief {
            run_id: &plan.run_id,
            task: &task,
            mode,
            resumes: resumed.is_some(),
            settings_name: &settings_name,
            model: plan.agent.model.as_deref(),
            provider: self.provider,
            token_cap: plan.limits.tokens,
            policy: &tools.policy,
            guidance: &guidance::gather(&tools.tree),
            variables: &tools.variables,
        });
        for (name, content) in launch.files {
            confiner.put(home, &name, content)?;
        }
        let mut variables = tools.variables.clone();
        variables.extend(launch.variables);
        // The repository's dependencies must not supply the `node` that it runs on. A runtime's own tools need them.
        if !self.preset.is_runtime()
            && let Some(path) = confiner.variables.get("PATH")
        {
            variables.insert("PATH".to_owned(), path.clone());
        }
        let start = match launch.prelude {
            Some(prelude) => self.in_shell(&format!("{prelude} && exec \"$0\" \"$@\"")),
            None => vec![self.program.display().to_string()],
        };
        Ok(Launched { known: self, argv: [start, launch.arguments].concat(), variables, mode, settings_name })
    }

    /// A shell command in which `$0` is the program.
    fn in_shell(&self, script: &str) -> Vec<String> {
        ["/bin/sh", "-c", script, &self.program.to_string_lossy()].map(str::to_owned).into()
    }
}

impl Launched<'_> {
    /// The preset whose events are to be shown as words.
    pub(super) fn speaker(&self) -> Option<&'static dyn Definition> {
        Some(self.known.preset).filter(|_| self.mode == Mode::Watched)
    }

    /// Its conversation so far. Its sandbox has to be sealed.
    pub(crate) async fn conversation(
        &self,
        confiner: &Confiner,
        tree: &Path,
        home: &Path,
    ) -> Result<Option<Conversation>, Fault> {
        let preset = self.known.preset;
        let Some(memory) = preset.memory() else { return Ok(None) };
        if let Some(export) = memory.export {
            self.export(export, confiner, tree, home).await?;
        }
        Conversation::collect(preset.name(), &memory, home, &self.settings_name)
    }

    /// Runs `script` in a sandbox that reaches no host, and cannot write to the tree.
    async fn export(&self, script: &str, confiner: &Confiner, tree: &Path, home: &Path) -> Result<(), Fault> {
        let purpose = Purpose {
            phase: Phase::Agent,
            workspace: tree.to_owned(),
            home: home.to_owned(),
            read_only: vec![".".into()],
            reach: Reach::Setup(Vec::new()),
            services: Vec::new(),
        };
        let (confinement, _) = confiner.confine(purpose).await?;
        let sandbox = &confinement.sandbox;
        let command = Command::new(self.known.in_shell(script))
            .envs(&self.variables)
            .envs(variables::proxy(confinement.proxy_address));
        // A signal has often come already, and the conversation is then part of the work to save.
        let run = async { Ok(Job::start(sandbox, command).await?.finish(sandbox, EXPORT_TIME).await?) };
        let ran = confiner.signals.within_grace(run).await;
        confinement.end().await?;
        match shell::why_failed(ran?.ending, "it took too long".to_owned()) {
            Some(why) => Err(Fault::Failed(why).about("it could not be exported")),
            None => Ok(()),
        }
    }

    /// Records its summary, from the log after byte `since`. It can fail and still exit 0, so that is judged too.
    pub(crate) fn judge(&self, exit: Result<(), Fault>, session: &Session, since: u64) -> Result<(), Fault> {
        let recorder = &session.tools.recorder;
        let summary =
            end_of_log(&recorder.folder, since).and_then(|output| self.known.preset.summary(&output));
        if let Some(Summary::Done(text) | Summary::GaveUp(text)) = &summary {
            recorder.record(Event::AgentSummary { text: text.clone() });
        }
        let why = match (exit, session.gate.was_reached(), summary) {
            (Ok(()), false, _) => "the agent never reached the jern MCP server".to_owned(),
            (Err(fault), false, _) => format!("{fault}, and never reached the jern MCP server"),
            (Ok(()), true, Some(Summary::GaveUp(_))) => {
                "the agent reported an error, which agent.log has".to_owned()
            }
            (exit, true, _) => return exit,
        };
        Err(Fault::Agent(why))
    }
}

fn end_of_log(folder: &Folder, since: u64) -> Option<String> {
    let mut log = folder.open_file(Folder::AGENT_LOG).ok()?;
    let start = log.metadata().ok()?.len().saturating_sub(SUMMARY_SEARCH_BYTES).max(since);
    log.seek(SeekFrom::Start(start)).ok()?;
    let mut bytes = Vec::new();
    log.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
