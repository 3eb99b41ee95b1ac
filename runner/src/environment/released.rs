//! The first released definition of each environment. A spec that pins its revision still gets it, with
//! its cache entries, so `released.json` and the way that it is hashed never change.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::catalog::{Language, Named};
use super::registries::Registry;
use super::text::short_digest;
use super::toolchains::Versions;
use crate::fault::Fault;
use crate::spec;

/// One language's part of an environment.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Definition {
    tools: Vec<String>,
    pub(super) registry: Option<Registry>,
    pub(super) hosts: Vec<String>,
    pub(super) lockfiles: Vec<String>,
    /// The first whose file is at the root is run.
    steps: Vec<Step>,
    /// Run after that step.
    then: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    /// Names, or `*.extension`.
    when: Vec<String>,
    needs: Vec<String>,
    run: String,
}

fn all() -> Result<BTreeMap<Language, Definition>, Fault> {
    jern_policy::json::read("released.json", include_bytes!("released.json")).map_err(Fault::broken)
}

pub(crate) fn definitions(named: &Named) -> Result<Vec<Definition>, Fault> {
    let mut all = all()?;
    Ok(named.languages.iter().filter_map(|language| all.remove(language)).collect())
}

/// The environment that a spec without a name had, by the files at the root alone.
pub(super) fn recommendation(root: &Path) -> Result<&'static Named, Fault> {
    let found = all()?.into_iter().filter(|(_, definition)| definition.step_for(root).is_some());
    Ok(Named::suiting(found.map(|(language, _)| language)))
}

pub(crate) fn revision(
    named: &Named,
    versions: &Versions,
    spec: &spec::Environment,
) -> Result<String, Fault> {
    let versions = versions.only(named.tools());
    let parts = json!([
        definitions(named)?,
        versions,
        spec.image,
        spec.own_setup(),
        spec.setup_hosts,
        spec.lockfiles
    ]);
    Ok(short_digest(&parts))
}

impl Definition {
    /// Its part of the default setup, with the programs that this needs.
    pub(super) fn setup_for(&self, root: &Path) -> Option<(String, &[String])> {
        let step = self.step_for(root)?;
        let commands: Vec<_> =
            [&step.run].into_iter().chain(&self.then).map(|command| format!("({command})")).collect();
        Some((commands.join(" && "), &step.needs))
    }

    fn step_for(&self, root: &Path) -> Option<&Step> {
        let is_there = |marker: &String| match marker.strip_prefix('*') {
            None => root.join(marker).is_file(),
            Some(ending) => {
                let mut entries = std::fs::read_dir(root).into_iter().flatten().flatten();
                entries.any(|entry| entry.file_name().to_string_lossy().ends_with(ending))
            }
        };
        self.steps.iter().find(|step| step.when.iter().any(is_there))
    }
}
