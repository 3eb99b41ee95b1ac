//! An attempt's environment: its tools, its revision, and what its setup is to run and reach.

mod catalog;
mod inquiry;
mod registries;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;

pub(crate) use self::catalog::Catalog;
use self::catalog::Toolchain;
pub(crate) use self::inquiry::Answer;
use self::inquiry::Inquiry;
use crate::operator::{ask, is_program};
use crate::spec;

pub(crate) struct Environment {
    pub(crate) name: String,
    /// Absent where no setup runs and the spec asks for no environment, since it costs a run of each tool.
    pub(crate) revision: Option<String>,
    /// Or why there is none.
    pub(crate) setup: Result<Setup, &'static str>,
}

pub(crate) struct Setup {
    pub(crate) command: String,
    pub(crate) inquiry: Inquiry,
    pub(crate) lockfiles: Vec<String>,
    /// The declared tools by real path, each with its name.
    pub(crate) tools: Vec<(String, PathBuf)>,
}

impl Environment {
    /// The error is the operator's to mend.
    pub(crate) async fn choose(
        catalog: &Catalog,
        spec: &spec::Environment,
        root: &Path,
    ) -> Result<Self, String> {
        let name = spec.name.clone().unwrap_or_else(|| catalog.recommend(root).0);
        let toolchains = catalog.toolchains_of(&name)?;
        let steps: Vec<_> = toolchains
            .iter()
            .filter_map(|toolchain| Some((*toolchain, toolchain.step_for(root)?.0)))
            .collect();
        let commands =
            steps.iter().flat_map(|(toolchain, step)| [Some(&step.run), toolchain.then.as_ref()]).flatten();
        let command = spec.setup.clone().unwrap_or_else(|| {
            commands.map(|command| format!("({command})")).collect::<Vec<_>>().join(" && ")
        });
        let mut environment = Self {
            name,
            revision: None,
            setup: Err(if spec.setup.is_some() {
                "it was switched off"
            } else {
                "there is nothing to install"
            }),
        };
        if command.is_empty() && spec.name.is_none() && spec.revision.is_none() && spec.image.is_none() {
            return Ok(environment);
        }

        let ((versions, revision), tools) =
            tokio::join!(revision(catalog, &toolchains, spec), locate(catalog, &toolchains));
        let name = &environment.name;
        if let Some(pinned) = spec.revision.as_ref().filter(|pinned| **pinned != revision) {
            return Err(format!(
                "environment.revision is {pinned}, and on this machine {name} has revision {revision}"
            ));
        }
        environment.revision = Some(revision);
        if command.is_empty() {
            return Ok(environment);
        }
        let is_default = spec.setup.is_none();
        let is_needed = |tool: &String| match is_default {
            true => steps.iter().any(|(_, step)| step.needs.contains(tool)),
            false => {
                command.split(['&', ';', '|', '\n']).any(|part| part.split_whitespace().next() == Some(tool))
            }
        };
        if let Some((tool, _)) = versions.iter().find(|(tool, version)| version.is_none() && is_needed(tool))
        {
            return Err(format!(
                "the setup of the {name} environment needs `{tool}`, which is not on PATH or does not run; install it, or pass --no-setup"
            ));
        }
        let used = if is_default {
            steps.iter().map(|(toolchain, _)| *toolchain).collect()
        } else {
            toolchains.clone()
        };
        let lockfiles = toolchains
            .iter()
            .flat_map(|toolchain| &toolchain.lockfiles)
            .chain(&spec.lockfiles)
            .cloned()
            .collect();
        environment.setup = Ok(Setup { command, inquiry: Inquiry::new(&used, spec)?, lockfiles, tools });
        Ok(environment)
    }
}

/// Each declared tool's version, and a revision that moves with those and with all that defines the environment.
pub(crate) async fn revision(
    catalog: &Catalog,
    toolchains: &[&Toolchain],
    spec: &spec::Environment,
) -> (BTreeMap<String, Option<String>>, String) {
    let mut probes = tokio::task::JoinSet::new();
    for (name, tool) in tools_of(toolchains)
        .into_iter()
        .filter_map(|name| Some((name.clone(), catalog.tools.get(name)?.clone())))
    {
        // The first line with a digit: later ones describe the machine, which is no part of the tool.
        probes.spawn(async move {
            (
                name,
                ask(&tool.version).await.and_then(|text| {
                    text.lines().find(|line| line.contains(char::is_numeric)).map(str::to_owned)
                }),
            )
        });
    }
    let versions: BTreeMap<_, _> = probes.join_all().await.into_iter().collect();
    let own_setup = spec.setup.as_ref().filter(|command| !command.is_empty());
    let definition = json!([toolchains, versions, spec.image, own_setup, spec.setup_hosts, spec.lockfiles]);
    (versions, jern_evidence::sha256(definition.to_string())[..16].to_owned())
}

fn tools_of<'a>(toolchains: &[&'a Toolchain]) -> BTreeSet<&'a String> {
    toolchains.iter().flat_map(|toolchain| &toolchain.tools).collect()
}

/// Every copy of each tool on `PATH`, since a command may name any of them. The one that runs comes first.
async fn locate(catalog: &Catalog, toolchains: &[&Toolchain]) -> Vec<(String, PathBuf)> {
    let (folders, mut found) = (std::env::var_os("PATH").unwrap_or_default(), Vec::new());
    for name in tools_of(toolchains) {
        let mut paths: Vec<_> = std::env::split_paths(&folders)
            .map(|folder| folder.join(name))
            .filter(|path| is_program(path))
            .collect();
        if let Some(argv) = catalog.tools.get(name).and_then(|tool| tool.locate.as_ref()) {
            paths.splice(..0, ask(argv).await.map(PathBuf::from));
        }
        found.extend(paths.iter().filter_map(|path| Some((name.clone(), path.canonicalize().ok()?))));
    }
    found
}
