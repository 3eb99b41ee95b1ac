//! Finding the projects of a repository. It only reads files.

use super::catalog::Language;
use super::files::{Files, Folder, is_aside};
use super::manager::Manager;
use super::managers;
use super::python;
use super::recipe::{Place, Recipe};

const MAX_DEPTH: usize = 3;
const MAX_FOLDERS: usize = 2000;
const MAX_PROJECTS: usize = 20;
/// A manifest in a folder of one of these names serves the tests or the build of the project around it.
const SUPPORTING: [&str; 12] = [
    "test",
    "tests",
    "__tests__",
    "spec",
    "e2e",
    "integration",
    "requirements",
    "scripts",
    "ci",
    "build",
    "dist",
    "target",
];

/// One folder that one package manager installs.
pub(crate) struct Project {
    /// From the repository's root, which is `.`.
    pub(crate) path: String,
    pub(super) manager: &'static dyn Manager,
    /// The file that shows the manager, from the repository's root.
    pub(super) marker: String,
    /// Whether it is the first of its language.
    pub(super) is_first: bool,
    /// Whether it lies within another project. An attempt goes on without such a one if it has to.
    pub(super) is_optional: bool,
    pub(super) recipe: Recipe,
    /// Why it has no recipe: one of its files cannot be read.
    pub(crate) fault: Option<String>,
}

impl Project {
    pub(super) fn language(&self) -> Language {
        self.manager.family().language
    }

    pub(crate) fn manager_name(&self) -> &'static str {
        self.manager.name()
    }

    /// The commands that an agent needs in order to work on it.
    pub(crate) fn commands(&self) -> &'static [&'static str] {
        self.manager.commands()
    }

    /// As in "the npm project in web".
    pub(super) fn described(&self) -> String {
        let place = if self.path == "." { "at the root".to_owned() } else { format!("in {}", self.path) };
        format!("the {} project {place}", self.manager.name())
    }
}

/// A folder with a manifest.
struct Candidate<'a> {
    folder: Folder<'a>,
    manager: &'static dyn Manager,
    marker: String,
}

impl Candidate<'_> {
    fn language(&self) -> Language {
        self.manager.family().language
    }
}

/// The projects, outermost first, and a note if there are too many.
pub(super) fn projects(files: &Files) -> (Vec<Project>, Option<String>) {
    let root = files.root();
    let mut candidates = candidates(&root);
    let note = (candidates.len() > MAX_PROJECTS).then(|| {
        format!(
            "the repository has {} projects, and only the first {MAX_PROJECTS} are used",
            candidates.len()
        )
    });
    candidates.truncate(MAX_PROJECTS);

    let mut projects = describe(&candidates);
    if let Some(loose) = loose_python(&root, &candidates, &projects) {
        candidates.insert(0, loose);
        projects = describe(&candidates);
    }
    (projects, note)
}

fn candidates<'a>(root: &Folder<'a>) -> Vec<Candidate<'a>> {
    let is_plausible = |path: &&str| {
        let is_supporting = path.split('/').any(|name| SUPPORTING.contains(&name) || name.starts_with('.'));
        path.split('/').count() <= MAX_DEPTH && !is_aside(path) && !is_supporting
    };
    // A project's requirements may all be one folder down.
    let holders =
        root.files().filter_map(|file| Some(file.rsplit_once('/')?.0.trim_end_matches("/requirements")));
    let mut paths: Vec<_> = holders.filter(is_plausible).collect();
    paths.sort_by_key(|path| (path.matches('/').count(), *path));
    paths.dedup();

    let mut found: Vec<Candidate> = Vec::new();
    for folder in [""].into_iter().chain(paths).take(MAX_FOLDERS).map(|path| root.child(path)) {
        let mut claimed = Vec::new();
        for manager in managers::ALL {
            let language = manager.family().language;
            if claimed.contains(&language) {
                continue;
            }
            let Some(marker) = manager.marker(&folder) else { continue };
            claimed.push(language);
            let covers = |outer: &Candidate| {
                outer.language() == language
                    && outer.folder.way_to(&folder).is_some()
                    && (outer.manager.family().covers)(&outer.folder, &folder)
            };
            if !found.iter().any(covers) {
                found.push(Candidate { folder: folder.clone(), manager, marker });
            }
        }
    }
    found
}

/// Python code at the root that has no manifest, and is no mere helper of another project's.
fn loose_python<'a>(
    root: &Folder<'a>,
    candidates: &[Candidate],
    projects: &[Project],
) -> Option<Candidate<'a>> {
    let python: Vec<_> = candidates.iter().filter(|other| other.language() == Language::Python).collect();
    if python.iter().any(|other| other.folder.is_root()) {
        return None;
    }
    let nested: Vec<_> = python.iter().map(|other| other.folder.path().to_owned()).collect();
    let others_have_tests = projects.iter().any(|project| project.recipe.test.is_some());
    let counts = |file: &&str| !others_have_tests || !file.contains('/') || file.starts_with("tests/");
    let test = python::test_files(root, &nested).into_iter().find(counts).map(str::to_owned);
    let settings = root.first_of(&["pyproject.toml"]).filter(|_| candidates.is_empty());
    Some(Candidate { folder: root.clone(), manager: managers::PIP, marker: settings.or(test)? })
}

fn describe(candidates: &[Candidate]) -> Vec<Project> {
    let mut projects: Vec<Project> = Vec::new();
    for Candidate { folder, manager, marker } in candidates {
        let language = manager.family().language;
        let alike = candidates.iter().filter(|other| other.language() == language);
        let others = alike.map(|other| other.folder.clone()).filter(|other| other.path() != folder.path());
        let others: Vec<_> = others.collect();
        let place = Place {
            folder: folder.clone(),
            is_first: projects.iter().all(|earlier| earlier.language() != language),
            nested: others.iter().filter_map(|other| folder.way_to(other)).map(str::to_owned).collect(),
            others,
        };
        let (recipe, fault) = match manager.recipe(&place) {
            Ok(recipe) => (recipe, None),
            Err(fault) => (Recipe::default(), Some(fault.to_string())),
        };
        let is_within = |outer: &Project| {
            outer.path != folder.path()
                && !outer.recipe.install.is_empty()
                && (outer.path == "." || folder.path().starts_with(&format!("{}/", outer.path)))
        };
        projects.push(Project {
            path: folder.path().to_owned(),
            manager: *manager,
            marker: folder.shown(marker),
            is_first: place.is_first,
            is_optional: projects.iter().any(is_within),
            recipe,
            fault,
        });
    }
    projects
}
