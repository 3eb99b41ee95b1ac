//! A repository's projects, as this machine can serve them.

use std::collections::BTreeSet;
use std::path::Path;

use super::catalog::{Language, Named};
use super::files::Files;
use super::products;
use super::shell::within;
use super::survey::{self, Project};
use super::toolchains::{Getting, Toolchains, Versions};
use crate::fault::Fault;

pub(crate) struct Inspection {
    pub(crate) projects: Vec<Project>,
    pub(crate) toolchains: Toolchains,
    /// What will not be as the repository asks.
    pub(crate) notes: Vec<String>,
    files: Files,
}

impl Inspection {
    /// Finds the projects of these languages, or of any.
    pub(crate) async fn of(
        root: &Path,
        languages: Option<&[Language]>,
        getting: Getting,
    ) -> Result<Self, Fault> {
        let files = tokio::task::block_in_place(|| Files::of(root))?;
        Ok(Self::of_files(files, languages, getting).await)
    }

    pub(super) async fn of_files(files: Files, languages: Option<&[Language]>, getting: Getting) -> Self {
        let (mut projects, too_many) = tokio::task::block_in_place(|| survey::projects(&files));
        projects.retain(|project| languages.is_none_or(|languages| languages.contains(&project.language())));

        let toolchains = Toolchains::choose(&files, &projects, getting).await;
        let of_projects = projects.iter().flat_map(|project| project.recipe.notes.clone());
        Self { notes: too_many.into_iter().chain(of_projects).collect(), files, projects, toolchains }
    }

    /// The environment that suits the projects, and why.
    pub(crate) fn recommendation(&self) -> (&'static Named, String) {
        let languages: BTreeSet<_> = self.projects.iter().map(Project::language).collect();
        let markers =
            self.projects.iter().map(|project| project.marker.as_str()).collect::<Vec<_>>().join(", ");
        let reason = match languages.len() {
            0 => "nothing in the repository names a toolchain".to_owned(),
            1 => format!("the repository has {markers}"),
            _ => format!("the repository has several toolchains: {markers}"),
        };
        (Named::suiting(languages), reason)
    }

    /// The programs that the projects' setup runs.
    pub(crate) fn needs(&self) -> impl Iterator<Item = &'static str> {
        self.projects.iter().flat_map(|project| project.recipe.needs.clone())
    }

    /// Leaves out, with a note, each project that needs a program which the machine lacks. Returns that
    /// program if the root needs it, and no other project is left.
    pub(crate) fn leave_out_unservable(&mut self, versions: &Versions) -> Option<&'static str> {
        let toolchains = &self.toolchains;
        let lacking = |project: &Project| {
            project
                .recipe
                .needs
                .iter()
                .copied()
                .find(|program| !versions.has(program) && !toolchains.supplies(program))
        };
        let mut at_root = None;
        for project in std::mem::take(&mut self.projects) {
            let Some(program) = lacking(&project) else {
                self.projects.push(project);
                continue;
            };
            self.notes.push(format!(
                "{} is neither set up nor tested, since it needs `{program}`, which is not on PATH or does not run",
                project.described()
            ));
            at_root = at_root.or((project.path == ".").then_some(program));
        }
        at_root.filter(|_| self.projects.is_empty())
    }

    /// One command that runs the tests of every project, from the root.
    pub(crate) fn test_command(&self) -> Option<String> {
        let commands: Vec<_> = self
            .projects
            .iter()
            .filter_map(|project| Some(within(&project.path, &self.test_of(project)?)))
            .collect();
        if !commands.is_empty() {
            return Some(commands.join(" && "));
        }
        let makefile = self.files.root().text("Makefile").unwrap_or_default();
        makefile.lines().any(|line| line.starts_with("test:")).then(|| "make test".to_owned())
    }

    /// The files that hold code, from the root.
    pub(crate) fn source_files(&self) -> impl Iterator<Item = &str> {
        let is_other_code = |file: &str| {
            [".java", ".kt", ".cs", ".fs", ".rb", ".php"].iter().any(|ending| file.ends_with(ending))
        };
        self.files.root().files().filter(move |file| products::is_source(file) || is_other_code(file))
    }

    /// The commands that install and build one project, from the root.
    pub(crate) fn setup_of(&self, project: &Project) -> String {
        let recipe = &project.recipe;
        within(&project.path, &[&recipe.install[..], &recipe.link, &recipe.compile].concat().join(" && "))
    }

    /// The command that runs a project's tests, from its own folder.
    pub(crate) fn test_of(&self, project: &Project) -> Option<String> {
        let test = project.recipe.test.as_ref()?;
        // A virtual environment brings its own Python.
        let has_own_tools = !project.is_first && project.language() != Language::Python;
        Some(match self.toolchains.folder_of(&project.path).filter(|_| has_own_tools) {
            Some(folder) => format!("PATH={folder}:$PATH && {test}"),
            None => test.clone(),
        })
    }
}
