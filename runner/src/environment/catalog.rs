//! The catalog of environments, which is data, and the choice among them.

use std::collections::BTreeMap;
use std::path::Path;

use jern_policy::json;
use serde::{Deserialize, Serialize};

use super::registries::Registry;
use crate::failure::Failure;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Catalog {
    pub(crate) default: String,
    pub(super) tools: BTreeMap<String, Tool>,
    toolchains: BTreeMap<String, Toolchain>,
    pub(crate) environments: BTreeMap<String, Entry>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tool {
    pub(super) version: Vec<String>,
    /// Prints the real program, where `PATH` may have only a shim.
    pub(super) locate: Option<Vec<String>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Toolchain {
    pub(crate) tools: Vec<String>,
    /// The package manager that knows its own hosts on this machine.
    pub(crate) registry: Option<Registry>,
    pub(crate) hosts: Vec<String>,
    pub(crate) lockfiles: Vec<String>,
    /// The first whose file is at the root is run.
    pub(crate) steps: Vec<Step>,
    /// Run after that step.
    pub(super) then: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    /// Names, or `*.extension`.
    pub(crate) when: Vec<String>,
    pub(super) needs: Vec<String>,
    pub(super) run: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    pub(crate) about: String,
    toolchains: Vec<String>,
}

impl Catalog {
    pub(crate) fn load() -> Result<Self, Failure> {
        Ok(json::read("the catalog", include_bytes!("catalog.json"))?)
    }

    pub(crate) fn toolchains_of(&self, name: &str) -> Result<Vec<&Toolchain>, String> {
        let entry = self.environments.get(name).ok_or_else(|| {
            let names: Vec<_> = self.environments.keys().map(String::as_str).collect();
            let meant = json::closest(name, names.clone()).map(|meant| format!("did you mean {meant:?}?"));
            format!(
                "environment.name: there is none called {name:?}; {}",
                meant.unwrap_or_else(|| format!("the choices are {}", names.join(", ")))
            )
        })?;
        Ok(entry.toolchains.iter().filter_map(|name| self.toolchains.get(name)).collect())
    }

    /// The environment for a repository's root, and why.
    pub(crate) fn recommend(&self, root: &Path) -> (String, String) {
        let found: Vec<_> = self
            .toolchains
            .iter()
            .filter_map(|(name, toolchain)| Some((name, toolchain.step_for(root)?.1)))
            .collect();
        let markers = found.iter().map(|(_, marker)| marker.as_str()).collect::<Vec<_>>().join(", ");
        match &found[..] {
            [] => (self.default.clone(), "nothing at the root names a toolchain".to_owned()),
            [(name, _)] => ((*name).clone(), format!("the root has {markers}")),
            _ => (self.default.clone(), format!("the root has several toolchains: {markers}")),
        }
    }
}

impl Toolchain {
    /// The step that applies at `root`, and the file that says so.
    pub(super) fn step_for(&self, root: &Path) -> Option<(&Step, String)> {
        let find = |marker: &String| match marker.strip_prefix('*') {
            None => root.join(marker).is_file().then(|| marker.clone()),
            Some(ending) => std::fs::read_dir(root)
                .ok()?
                .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
                .filter(|name| name.ends_with(ending))
                .min(),
        };
        self.steps.iter().find_map(|step| Some((step, step.when.iter().find_map(find)?)))
    }
}
