//! pip, for a Python project that has no lockfile of another manager's.

use jern_sandbox::WORKSPACE;

use crate::environment::files::{Folder, entries, strings};
use crate::environment::manager::{Family, Manager};
use crate::environment::python::{self, Manifest, requirement_files};
use crate::environment::recipe::{Place, Recipe};
use crate::environment::shell::{or_fail, quote, quote_all};
use crate::fault::Fault;

/// How deep one requirements file may include another.
const MAX_INCLUDES: usize = 5;

pub(super) struct Pip;

impl Manager for Pip {
    fn name(&self) -> &'static str {
        "pip"
    }

    fn family(&self) -> &'static Family {
        &python::FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        // A pyproject that only configures tools is no project.
        let declares = |pyproject: serde_json::Value| {
            ["project", "build-system", "dependency-groups"].iter().any(|key| pyproject[key].is_object())
        };
        if folder.data("pyproject.toml").map_or(true, declares) {
            return Some("pyproject.toml".to_owned());
        }
        if folder.mentions("setup.py", &["setup("]) {
            return Some("setup.py".to_owned());
        }
        requirement_files(folder).into_iter().next().or_else(|| folder.first_of(&["Pipfile.lock", "Pipfile"]))
    }

    fn recipe(&self, place: &Place) -> Result<Recipe, Fault> {
        let folder = &place.folder;
        let manifest = Manifest::read(folder)?;
        let install = |arguments: &str, from: &str| {
            or_fail(
                &format!("pip install {arguments}"),
                &format!("cannot install what {} lists", folder.shown(from)),
            )
        };
        let mut steps = Vec::new();
        let siblings = python::needed_siblings(place, &manifest);
        if !siblings.is_empty() {
            let editable = siblings.iter().map(|path| format!("--editable={WORKSPACE}/{path}"));
            let why = format!("cannot install the packages in {}", siblings.join(", "));
            steps.push(or_fail(&format!("pip install {}", quote_all(editable)), &why));
        }
        // Pins come first. What follows leaves a version alone if it will do.
        let mut reads = Vec::new();
        for file in requirement_files(folder).into_iter().chain(manifest.tox_requirement_files()) {
            add_with_includes(folder, &file, MAX_INCLUDES, &mut reads)?;
            steps.push(install(&format!("-r {}", quote(&file)), &file));
        }
        for (file, requirements) in [pipenv_requirements(folder)?].into_iter().chain(manifest.requirements())
        {
            if !requirements.is_empty() {
                steps.push(install(&quote_all(requirements), file));
            }
        }
        if let Some(file) = manifest.computes_its_dependencies() {
            let extras = manifest.extras().join(",");
            let project = if extras.is_empty() { ".".to_owned() } else { format!(".[{extras}]") };
            steps.push(install(&format!("-e {}", quote(&project)), file));
        }
        // One of them may be for another system, or another job.
        for name in manifest.listed_only_in_ci() {
            steps.push(format!("{{ pip install {name} || true; }}"));
        }
        Ok(Recipe { reads, ..python::recipe(place, &manifest, steps)? })
    }

    fn commands(&self) -> &'static [&'static str] {
        &["python3", "python", "pytest"]
    }
}

fn add_with_includes(
    folder: &Folder,
    file: &str,
    depth: usize,
    reads: &mut Vec<String>,
) -> Result<(), Fault> {
    let path = std::path::Path::new(file);
    let shown = folder.shown(file);
    if depth == 0 || reads.contains(&shown) {
        return Ok(());
    }
    reads.push(shown);
    for line in folder.text(file)?.lines() {
        let included = ["--requirement", "--constraint", "-r", "-c"].iter().find_map(|option| {
            line.trim().strip_prefix(option)?.trim_start_matches('=').split_whitespace().next()
        });
        if let Some(included) = included {
            add_with_includes(folder, &path.with_file_name(included).to_string_lossy(), depth - 1, reads)?;
        }
    }
    Ok(())
}

/// What Pipenv would install from a registry, with the file that lists it.
fn pipenv_requirements(folder: &Folder) -> Result<(&'static str, Vec<String>), Fault> {
    let (file, sections) = if folder.has("Pipfile.lock") {
        ("Pipfile.lock", ["default", "develop"])
    } else {
        ("Pipfile", ["packages", "dev-packages"])
    };
    let data = folder.data(file)?;
    let mut requirements = Vec::new();
    for (name, entry) in sections.iter().flat_map(|section| entries(&data[section])) {
        let Some(version) = entry.as_str().or(entry["version"].as_str()) else { continue };
        let extras = strings(&entry["extras"]).collect::<Vec<_>>().join(",");
        let markers = entry["markers"].as_str().map(|markers| format!("; {markers}")).unwrap_or_default();
        requirements.push(format!("{name}[{extras}]{}{markers}", version.trim_start_matches('*')));
    }
    Ok((file, requirements))
}
