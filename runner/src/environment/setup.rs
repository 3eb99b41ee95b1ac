//! The command that installs the dependencies, what it may reach, and what its cache entry depends on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde_json::json;

use super::catalog::Named;
use super::inspection::Inspection;
use super::manager::Family;
use super::managers;
use super::registries::Inquiry;
use super::text::short_digest;
use super::toolchains::{Versions, locate};
use super::{released, script};
use crate::fault::Fault;
use crate::spec;

pub(crate) struct Setup {
    pub(crate) command: String,
    pub(crate) inquiry: Inquiry,
    /// The files that decide what is installed.
    pub(crate) lockfiles: GlobSet,
    /// The declared tools by real path, each with its name.
    pub(crate) tools: Vec<(String, PathBuf)>,
    /// A digest of all else that decides it, and that the revision leaves out. The released revision has none.
    pub(crate) variant: Option<String>,
}

impl Setup {
    /// The package managers' own. `None` if there is nothing to install.
    pub(super) async fn of_projects(
        named: &Named,
        spec: &spec::Environment,
        inspection: &mut Inspection,
        versions: &Versions,
    ) -> Result<Option<Self>, Fault> {
        let mut faults = Vec::from_iter(inspection.toolchains.fault.clone());
        for project in &inspection.projects {
            match &project.fault {
                Some(fault) if project.is_optional => {
                    inspection
                        .notes
                        .push(format!("{} is neither set up nor tested, since {fault}", project.described()));
                }
                fault => faults.extend(fault.clone()),
            }
        }
        if let Some(fault) = faults.first() {
            return Err(Fault::bad(format!("{fault}; mend it, or pass --no-setup")));
        }
        if let Some(program) = inspection.leave_out_unservable(versions) {
            return Err(lacking(named, program));
        }
        let command = script::install(inspection);
        if command.is_empty() {
            return Ok(None);
        }
        let installed = inspection.projects.iter().filter(|project| !project.recipe.install.is_empty());
        let families = installed.map(|project| project.manager.family()).collect();
        Self::new(command, families, named.tools().collect(), spec, inspection, versions).await.map(Some)
    }

    /// The operator's command. It may use any manager of these environments.
    pub(super) async fn own(
        environments: [&Named; 2],
        spec: &spec::Environment,
        command: &str,
        inspection: &Inspection,
        versions: &Versions,
    ) -> Result<Self, Fault> {
        let missing =
            missing_from(command, versions).filter(|program| !inspection.toolchains.supplies(program));
        if let Some(program) = missing {
            return Err(lacking(environments[0], program));
        }
        let is_used = |family: &&Family| {
            environments.iter().any(|named| named.languages.contains(&family.language))
                || inspection.projects.iter().any(|project| project.language() == family.language)
        };
        let families = managers::ALL.iter().map(|manager| manager.family()).filter(is_used).collect();
        let tools = environments.iter().flat_map(|named| named.tools()).collect();
        Self::new(script::around_own(inspection, command), families, tools, spec, inspection, versions).await
    }

    async fn new(
        command: String,
        families: Vec<&Family>,
        tools: Vec<&'static str>,
        spec: &spec::Environment,
        inspection: &Inspection,
        versions: &Versions,
    ) -> Result<Self, Fault> {
        let recipes = || inspection.projects.iter().map(|project| &project.recipe);
        let registries =
            families.iter().map(|family| family.registry).chain(inspection.toolchains.registries());
        let hosts = recipes().flat_map(|recipe| &recipe.hosts).map(|host| (*host).to_owned());
        let usual: BTreeSet<_> =
            families.iter().flat_map(|family| family.lockfiles).map(|glob| (*glob).to_owned()).collect();
        let read = recipes().flat_map(|recipe| &recipe.reads).map(|file| globset::escape(file));
        let on_path = locate(tools.into_iter().chain(inspection.needs())).await;
        let variant = json!([script::HELPERS, versions, inspection.toolchains.versions()]);
        Ok(Self {
            command,
            inquiry: Inquiry::new(registries.collect(), hosts.collect(), spec)?,
            lockfiles: glob_set(usual.into_iter().chain(read), spec)?,
            tools: [inspection.toolchains.real_programs(), on_path].concat(),
            variant: Some(short_digest(&variant)),
        })
    }

    /// As the first released revision had it. `None` if there is nothing to install, or setup is switched off.
    pub(super) async fn as_released(
        named: &Named,
        spec: &spec::Environment,
        root: &Path,
        versions: &Versions,
    ) -> Result<Option<Self>, Fault> {
        let all = released::definitions(named)?;
        let steps: Vec<_> = all.iter().filter_map(|definition| definition.setup_for(root)).collect();
        let (command, missing) = match &spec.setup {
            Some(command) => (command.clone(), missing_from(command, versions)),
            None => {
                let commands: Vec<_> = steps.iter().map(|(command, _)| command.as_str()).collect();
                let mut needs = steps.iter().flat_map(|(_, needs)| *needs).map(String::as_str);
                (commands.join(" && "), needs.find(|program| !versions.has(program)))
            }
        };
        if command.is_empty() {
            return Ok(None);
        }
        if let Some(program) = missing {
            return Err(lacking(named, program));
        }
        let used =
            || all.iter().filter(|definition| spec.setup.is_some() || definition.setup_for(root).is_some());
        let registries = used().filter_map(|definition| definition.registry).collect();
        let hosts = used().flat_map(|definition| definition.hosts.clone()).collect();
        Ok(Some(Self {
            command,
            inquiry: Inquiry::new(registries, hosts, spec)?,
            lockfiles: glob_set(all.iter().flat_map(|definition| definition.lockfiles.clone()), spec)?,
            tools: locate(named.tools()).await,
            variant: None,
        }))
    }
}

/// A declared tool that one of the command's parts begins with, and that does not run.
fn missing_from<'a>(command: &'a str, versions: &Versions) -> Option<&'a str> {
    let mut programs = command.split(['&', ';', '|', '\n']).filter_map(|part| part.split_whitespace().next());
    programs.find(|program| versions.0.get(program).is_some_and(Option::is_none))
}

fn lacking(named: &Named, program: &str) -> Fault {
    Fault::bad(format!(
        "the setup of the {} environment needs `{program}`, which is not on PATH or does not run; install it, or pass --no-setup",
        named.name
    ))
}

/// With the spec's own.
fn glob_set(globs: impl Iterator<Item = String>, spec: &spec::Environment) -> Result<GlobSet, Fault> {
    let refused = |fault: globset::Error| Fault::bad(fault).about("environment.lockfiles");
    let mut set = GlobSetBuilder::new();
    for glob in globs.chain(spec.lockfiles.clone()) {
        set.add(
            GlobBuilder::new(&glob)
                .literal_separator(true)
                .backslash_escape(true)
                .build()
                .map_err(refused)?,
        );
    }
    set.build().map_err(refused)
}
