//! PDM.

use crate::environment::files::{Folder, strings};
use crate::environment::manager::{Family, Manager};
use crate::environment::python::{self, Manifest};
use crate::environment::recipe::{Place, Recipe, frozen};
use crate::environment::shell::quote;
use crate::environment::want::Want;
use crate::fault::Fault;
use crate::variables;

pub(super) struct Pdm;

impl Manager for Pdm {
    fn name(&self) -> &'static str {
        "pdm"
    }

    fn family(&self) -> &'static Family {
        &python::FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        folder.first_of(&["pdm.lock"]).filter(|_| folder.has("pyproject.toml"))
    }

    fn recipe(&self, place: &Place) -> Result<Recipe, Fault> {
        let folder = &place.folder;
        let manifest = Manifest::read(folder)?;
        let lock = folder.data("pdm.lock")?;
        // PDM takes every development group unasked, and refuses an extra that was not locked.
        let mut export = "pdm export --output /tmp/locked.txt".to_owned();
        for extra in manifest.extras() {
            if strings(&lock["metadata"]["groups"]).any(|locked| locked == extra) {
                export += &format!(" --group {}", quote(&extra));
            }
        }
        // pip wants a hash for every package or for none, and a folder has none.
        let mut packages = lock["package"].as_array().into_iter().flatten();
        if packages.any(|package| package["files"].as_array().is_none_or(Vec::is_empty)) {
            export += " --without-hashes";
        }
        // PDM's own downloads break with new releases of what it depends on. An export has the same
        // versions and hashes.
        let install = format!("pdm lock --check && {export} && pip install --no-deps -r /tmp/locked.txt");
        let steps = vec![
            "export PDM_CACHE_DIR=/tmp/pdm PDM_LOG_DIR=/tmp/pdm".to_owned(),
            frozen(&install, folder, "pdm.lock", "pdm lock"),
        ];
        let mut recipe = python::recipe(place, &manifest, steps)?;
        recipe.wants.push(Want::manager("pdm", None, &folder.shown("pdm.lock")));
        recipe.variables.extend(variables::of([("PDM_CHECK_UPDATE", "false")]));
        Ok(recipe)
    }

    fn commands(&self) -> &'static [&'static str] {
        &["python3", "python", "pytest", "pdm run"]
    }
}
