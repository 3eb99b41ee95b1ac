//! Joining the projects' steps into the commands that a sandbox runs.

use super::catalog::Language;
use super::inspection::Inspection;
use super::recipe::Recipe;
use super::shell::quote;
use super::survey::Project;

/// Within the home, each with its content. No cache entry may hold anything in that folder.
pub(crate) const HELPERS: [(&str, &str); 2] = [
    (".config/jern-runner/setup.sh", include_str!("helpers/setup.sh")),
    (".config/jern-runner/local_packages.py", include_str!("helpers/local_packages.py")),
];
/// Within the home: a line for each thing that setup had to do without.
pub(crate) const WARNINGS: &str = ".local/share/jern-runner/warnings";

pub(super) const READ_HELPERS: &str = ". ~/.config/jern-runner/setup.sh";

/// Gets the tools, and installs each project's dependencies. It is empty if there is nothing to do.
pub(super) fn install(inspection: &Inspection) -> String {
    let mut lines = preparation(inspection);
    for project in inspection.projects.iter().filter(|project| !project.recipe.install.is_empty()) {
        let steps = in_project(inspection, project, &project.recipe.install);
        let on_failure = if project.is_optional {
            format!("warn {}", quote(&format!("{} could not be set up", project.described())))
        } else {
            "{ put_back; exit 1; }".to_owned()
        };
        let install = format!("{steps} || {on_failure}; put_back");
        lines.push(if project.recipe.installs_into_home {
            format!("note_files; {install}; remove_new_files")
        } else {
            install
        });
    }
    with_helpers(lines)
}

/// The operator's own command, after getting the tools that the repository pins.
pub(super) fn around_own(inspection: &Inspection, command: &str) -> String {
    let mut lines = preparation(inspection);
    let has_python = inspection.projects.iter().any(|project| project.language() == Language::Python);
    if lines.is_empty() && !has_python {
        return command.to_owned();
    }
    lines.push(format!("(\n{command}\n) || exit"));
    lines.push("stock_build_tools".to_owned());
    with_helpers(lines)
}

/// The `steps` of each of `projects`. It is empty if they have none.
pub(super) fn build<'a>(
    inspection: &Inspection,
    projects: impl IntoIterator<Item = &'a Project>,
    steps: fn(&Recipe) -> Vec<String>,
) -> String {
    let mut lines = Vec::new();
    for project in projects {
        let steps = steps(&project.recipe);
        if !steps.is_empty() {
            // What no test loads need not build.
            let is_needed = !project.is_optional || project.recipe.test.is_some();
            lines.push(format!(
                "{} || {}",
                in_project(inspection, project, &steps),
                if is_needed { "exit" } else { "true" }
            ));
        }
    }
    with_helpers(lines)
}

/// Tools are got with the machine's own programs, and only then come first on `PATH`.
fn preparation(inspection: &Inspection) -> Vec<String> {
    let mut lines = inspection.toolchains.steps();
    let folders = inspection.toolchains.path();
    if !folders.is_empty() {
        lines.push(format!("PATH={}:$PATH", folders.join(":")));
    }
    lines
}

fn in_project(inspection: &Inspection, project: &Project, steps: &[String]) -> String {
    let mut all = vec![format!("cd {}", quote(&format!("./{}", project.path)))];
    all.extend(inspection.toolchains.folder_of(&project.path).map(|folder| format!("PATH={folder}:$PATH")));
    all.extend(
        project.recipe.variables.iter().map(|(name, value)| format!("export {name}={}", quote(value))),
    );
    all.extend_from_slice(steps);
    format!("({})", all.join(" && "))
}

fn with_helpers(lines: Vec<String>) -> String {
    if lines.iter().all(|line| line.starts_with("PATH=")) {
        return String::new();
    }
    format!("{READ_HELPERS}\n{}", lines.join("\n"))
}
