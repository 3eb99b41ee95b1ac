//! A preset's program on this machine: finding it, setting it up, and reading how it ended.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use jern_evidence::{Event, Folder};
use jern_sandbox::View;

use crate::confine::Confiner;
use crate::fault::Fault;
use crate::operator::find_program;
use crate::presets::{Brief, Definition, Provider, Summary};
use crate::support::random_hex;
use crate::tools::{Session, Tools};
use crate::variables::Variables;

/// So much of the end of its output is searched for its summary.
const SUMMARY_SEARCH_BYTES: u64 = 1 << 20;

pub(crate) struct Known {
    pub(super) preset: &'static dyn Definition,
    provider: Provider,
    program: PathBuf,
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

    /// Writes its settings into `home`. Returns its command and its variables.
    pub(super) fn configure(
        &self,
        confiner: &Confiner,
        tools: &Tools,
        home: &Path,
    ) -> Result<(Vec<String>, Variables), Fault> {
        let plan = &confiner.plan;
        let launch = self.preset.launch(&Brief {
            run_id: &plan.run_id,
            task: plan.task.as_deref().unwrap_or_default(),
            settings_name: &format!(".settings-{}", random_hex()?),
            model: plan.agent.model.as_deref(),
            provider: self.provider,
            token_cap: plan.limits.tokens,
            policy: &tools.policy,
            tree: &tools.tree.path(),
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
        Ok(([vec![self.program.display().to_string()], launch.arguments].concat(), variables))
    }

    /// Records its summary. It can fail and still exit 0, so that is judged too.
    pub(super) fn judge(&self, exit: Result<(), Fault>, session: &Session) -> Result<(), Fault> {
        let recorder = &session.tools.recorder;
        let summary = end_of_log(&recorder.folder).and_then(|output| self.preset.summary(&output));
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

fn end_of_log(folder: &Folder) -> Option<String> {
    let mut log = folder.open_file(Folder::AGENT_LOG).ok()?;
    let start = log.metadata().ok()?.len().saturating_sub(SUMMARY_SEARCH_BYTES);
    log.seek(SeekFrom::Start(start)).ok()?;
    let mut bytes = Vec::new();
    log.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
