//! An attempt's environment: the repository's projects, their tools, and how they are set up, built and tested.
//!
//! `survey` finds the projects, and each file of `managers` gives a `Recipe` for one. `toolchains` chooses the
//! versions. `script` joins the recipes' steps into commands, and [`Environment::choose`] lays the spec over them.

mod build;
pub(crate) mod catalog;
mod files;
mod inspection;
mod installed;
mod manager;
mod managers;
mod node;
pub(crate) mod products;
mod python;
mod recipe;
mod registries;
pub(crate) mod released;
mod script;
mod setup;
mod shell;
mod survey;
mod text;
mod toolchains;
mod want;

use std::path::Path;

use jern_worktree::WorkTree;
use serde_json::json;

pub(crate) use self::build::Build;
use self::catalog::{Language, Named};
pub(crate) use self::inspection::Inspection;
pub(crate) use self::installed::{QUIET, install_warnings};
pub(crate) use self::registries::Answer;
pub(crate) use self::setup::Setup;
use self::text::short_digest;
pub(crate) use self::toolchains::{Getting, Toolchains, Versions};
use crate::fault::Fault;
use crate::spec;
use crate::variables::Variables;

/// Part of every revision. It stays for as long as a pinned spec may be given what the managers do now;
/// the cache's key holds their very commands.
const DEFINITION: u32 = 2;

pub(crate) struct Environment {
    pub(crate) name: &'static str,
    /// Absent where no setup runs and the spec asks for no environment, since it costs a run of each tool.
    pub(crate) revision: Option<String>,
    /// Or why there is none.
    pub(crate) setup: Result<Setup, &'static str>,
    pub(crate) build: Build,
    /// The tests, for a policy that names none.
    pub(crate) test_command: Option<String>,
    pub(crate) toolchains: Toolchains,
    /// For every command after setup.
    pub(crate) variables: Variables,
    /// Folders of the work tree in which setup may put programs.
    pub(crate) program_folders: Vec<String>,
    /// `.gitignore` lines for what a test run leaves behind.
    pub(crate) leftovers: String,
    /// What will not be as the repository asks.
    pub(crate) notes: Vec<String>,
}

impl Environment {
    pub(crate) async fn choose(spec: &spec::Environment, tree: &WorkTree) -> Result<Self, Fault> {
        let root = &tree.path();
        let named = spec.name.as_deref().map(Named::called).transpose()?;
        let getting = match spec.setup.as_deref() {
            None => Getting::All,
            Some(command) if !command.is_empty() && spec.setup_hosts.is_none() => Getting::Pinned,
            Some(_) => Getting::Nothing,
        };
        let files = tokio::task::block_in_place(|| files::Files::of_tree(tree));
        let mut inspection = Inspection::of_files(files, named.map(|named| named.languages), getting).await;
        let (as_released, named) = match named {
            Some(named) => (named, named),
            None => (released::recommendation(root)?, inspection.recommendation().0),
        };
        let is_switched_off = spec.setup.as_deref() == Some("");
        let has_work = match spec.setup {
            None => !script::install(&inspection).is_empty(),
            Some(_) => !is_switched_off,
        };
        let is_asked_for = spec.name.is_some() || spec.revision.is_some() || spec.image.is_some();

        let mut versions = Versions::default();
        let mut current = None;
        if has_work || is_asked_for {
            versions = Versions::of(named.tools().chain(as_released.tools()).chain(inspection.needs())).await;
            current = Some(revision(named, &versions, spec));
        }
        if let Some((pinned, current)) =
            spec.revision.as_ref().zip(current.as_ref()).filter(|(pinned, current)| pinned != current)
        {
            if *pinned != released::revision(as_released, &versions, spec)? {
                return Err(Fault::bad(format!(
                    "environment.revision is {pinned}, and on this machine {} has revision {current}",
                    named.name
                )));
            }
            return Self::as_released(as_released, spec, root, &versions, inspection).await;
        }

        let (setup, build) = match spec.setup.as_deref() {
            None => {
                let setup = Setup::of_projects(named, spec, &mut inspection, &versions).await?;
                (setup, Build::of_projects(&inspection))
            }
            Some("") => (None, Build::Nothing),
            Some(command) => {
                let setup = Setup::own([named, as_released], spec, command, &inspection, &versions).await?;
                (Some(setup), Build::within_setup(&inspection, command))
            }
        };
        Ok(Self::assemble(named, current, spec, setup, build, inspection))
    }

    /// The environment of a spec that pins the first released revision.
    async fn as_released(
        named: &'static Named,
        spec: &spec::Environment,
        root: &Path,
        versions: &Versions,
        mut inspection: Inspection,
    ) -> Result<Self, Fault> {
        let setup = Setup::as_released(named, spec, root, versions).await?;
        // Its cache entries were made with the machine's default tools.
        inspection.toolchains = Toolchains::default();
        inspection.notes.push(
            "environment.revision pins an earlier setup, which honours no version file and does not install or build the \
             project itself, so a test may load another copy of it"
                .to_owned(),
        );
        let build =
            spec.own_setup().map_or(Build::Nothing, |command| Build::within_setup(&inspection, command));
        let environment = Self::assemble(named, spec.revision.clone(), spec, setup, build, inspection);
        Ok(Self { variables: Variables::new(), ..environment })
    }

    fn assemble(
        named: &Named,
        revision: Option<String>,
        spec: &spec::Environment,
        setup: Option<Setup>,
        build: Build,
        inspection: Inspection,
    ) -> Self {
        let main = || inspection.projects.iter().filter(|project| project.is_first);
        let of_node = main().filter(|project| project.language() == Language::Node && project.path != ".");
        let why_none =
            if spec.setup.is_some() { "it was switched off" } else { "there is nothing to install" };
        Self {
            name: named.name,
            revision,
            setup: setup.ok_or(why_none),
            build: spec.build.as_deref().map_or(build, Build::stated),
            test_command: inspection.test_command(),
            variables: main()
                .filter(|_| spec.setup.is_none())
                .flat_map(|project| project.recipe.variables.clone())
                .collect(),
            program_folders: of_node.map(|project| format!("{}/node_modules/.bin", project.path)).collect(),
            leftovers: leftovers(&inspection),
            toolchains: inspection.toolchains,
            notes: inspection.notes,
        }
    }
}

/// It moves with the declared tools' versions, and with all that the spec changes.
pub(crate) fn revision(named: &Named, versions: &Versions, spec: &spec::Environment) -> String {
    let versions = versions.only(named.tools());
    short_digest(&json!([
        DEFINITION,
        named.name,
        versions,
        spec.image,
        spec.own_setup(),
        spec.build,
        spec.setup_hosts,
        spec.lockfiles
    ]))
}

fn leftovers(inspection: &Inspection) -> String {
    let mut lines: Vec<_> = python::LEFTOVERS.map(str::to_owned).into();
    for project in &inspection.projects {
        let folder: String = project.path.chars().flat_map(|letter| ['\\', letter]).collect();
        let folder =
            if project.path == "." { String::new() } else { format!("/{}", folder.replace("\\/", "/")) };
        for line in &project.recipe.leftovers {
            lines.push(if line.starts_with('/') {
                format!("{folder}{line}")
            } else {
                format!("{folder}/**/{line}")
            });
        }
    }
    lines.join("\n")
}
