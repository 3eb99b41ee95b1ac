//! Poetry.

use crate::environment::files::Folder;
use crate::environment::manager::{Family, Manager};
use crate::environment::python::{self, Manifest};
use crate::environment::recipe::{Place, Recipe, frozen};
use crate::environment::shell::{or_fail, quote};
use crate::environment::want::Want;
use crate::fault::Fault;

pub(super) struct Poetry;

impl Manager for Poetry {
    fn name(&self) -> &'static str {
        "poetry"
    }

    fn family(&self) -> &'static Family {
        &python::FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        let has_settings = folder.mentions("pyproject.toml", &["[tool.poetry]", "[tool.poetry."]);
        let lock = folder.first_of(&["poetry.lock"]).filter(|_| folder.has("pyproject.toml"));
        lock.or_else(|| has_settings.then(|| "pyproject.toml".to_owned()))
    }

    fn recipe(&self, place: &Place) -> Result<Recipe, Fault> {
        let folder = &place.folder;
        let manifest = Manifest::read(folder)?;
        let mut install = "poetry install --no-interaction --no-root".to_owned();
        for extra in manifest.extras() {
            install += &format!(" --extras {}", quote(&extra));
        }
        for group in manifest.groups(&["dependency-groups", "tool/poetry/group"]) {
            install += &format!(" --with {}", quote(&group));
        }
        let mut steps = vec!["export POETRY_CACHE_DIR=/tmp/poetry POETRY_KEYRING_ENABLED=false".to_owned()];
        if folder.has("poetry.lock") {
            // A dry run checks the lock alone, where `poetry check` also judges the project's description.
            let check = "poetry install --no-interaction --no-root --dry-run >/dev/null";
            steps.push(frozen(check, folder, "poetry.lock", "poetry lock"));
        }
        steps.push("poetry_use_mirror".to_owned());
        steps.push(or_fail(
            &install,
            &format!("cannot install what {} lists", folder.shown("pyproject.toml")),
        ));

        let mut recipe = python::recipe(place, &manifest, steps)?;
        let version = manifest.pyproject["tool"]["poetry"]["requires-poetry"].as_str();
        recipe.wants.push(Want::manager("poetry", version, &folder.shown("pyproject.toml")));
        Ok(recipe)
    }

    fn commands(&self) -> &'static [&'static str] {
        &["python3", "python", "pytest", "poetry run"]
    }
}
