//! uv.

use std::collections::BTreeSet;

use crate::environment::files::Folder;
use crate::environment::manager::{Family, Manager};
use crate::environment::python::{self, Manifest};
use crate::environment::recipe::{Place, Recipe, frozen};
use crate::environment::shell::quote;
use crate::environment::want::Want;
use crate::fault::Fault;
use crate::variables;

pub(super) struct Uv;

impl Manager for Uv {
    fn name(&self) -> &'static str {
        "uv"
    }

    fn family(&self) -> &'static Family {
        &python::FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        let has_settings = folder.mentions("pyproject.toml", &["[tool.uv.workspace", "[tool.uv.sources"]);
        let lock = folder.first_of(&["uv.lock"]).filter(|_| folder.has("pyproject.toml"));
        lock.or_else(|| has_settings.then(|| "pyproject.toml".to_owned()))
    }

    fn recipe(&self, place: &Place) -> Result<Recipe, Fault> {
        let folder = &place.folder;
        let manifest = Manifest::read(folder)?;
        let mut chosen = String::new();
        for extra in manifest.extras() {
            chosen += &format!(" --extra {}", quote(&extra));
        }
        for group in manifest.groups(&["dependency-groups"]) {
            chosen += &format!(" --group {}", quote(&group));
        }
        // A lock names its indexes, and under others it looks out of date.
        let lock = if folder.has("uv.lock") {
            let locked = folder.data("uv.lock")?;
            let packages = locked["package"].as_array().into_iter().flatten();
            let indexes: BTreeSet<_> =
                packages.filter_map(|package| package["source"]["registry"].as_str()).collect();
            let indexes = quote(&Vec::from_iter(indexes).join(" ")).into_owned();
            let check =
                format!("UV_INDEX={indexes} uv lock --check --offline 2>/dev/null || uv lock --check");
            frozen(&check, folder, "uv.lock", "uv lock")
        } else {
            "uv lock".to_owned()
        };
        // `uv sync` would download from the addresses in the lock, past the machine's mirror. An export
        // has the same versions and hashes.
        let steps = vec![
            lock,
            format!("uv export --quiet --frozen --all-packages{chosen} --output-file /tmp/locked.txt"),
            "uv pip install --no-deps --requirements /tmp/locked.txt".to_owned(),
        ];
        let mut recipe = python::recipe(place, &manifest, steps)?;
        let version = manifest.pyproject["tool"]["uv"]["required-version"].as_str();
        recipe.wants.push(Want::manager("uv", version, &folder.shown("pyproject.toml")));
        // So `uv run` uses what setup made, and asks no registry.
        recipe.variables.extend(variables::of([("UV_NO_SYNC", "1"), ("UV_PYTHON_DOWNLOADS", "never")]));
        recipe.variables.insert("UV_PROJECT_ENVIRONMENT".to_owned(), python::environment_of(place));
        Ok(recipe)
    }

    fn commands(&self) -> &'static [&'static str] {
        &["python3", "python", "pytest", "uv run"]
    }
}
