//! npm, for a package that names no other manager.

use crate::environment::files::Folder;
use crate::environment::manager::{Family, Manager};
use crate::environment::node::{self, Dialect};
use crate::environment::recipe::{Place, Recipe, frozen};
use crate::environment::shell::or_fail;
use crate::fault::Fault;

pub(super) struct Npm;

pub(super) const LOCKFILES: [&str; 2] = ["npm-shrinkwrap.json", "package-lock.json"];

impl Manager for Npm {
    fn name(&self) -> &'static str {
        "npm"
    }

    fn family(&self) -> &'static Family {
        &node::FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        folder.first_of(&["package.json"])
    }

    fn recipe(&self, Place { folder, .. }: &Place) -> Result<Recipe, Fault> {
        let install = match folder.first_of(&LOCKFILES) {
            Some(lockfile) => {
                folder.data(&lockfile)?;
                frozen(&despite_peers("npm ci"), folder, &lockfile, "npm install")
            }
            None => {
                let why = format!("cannot install what {} lists", folder.shown("package.json"));
                or_fail(&despite_peers("npm install --no-package-lock"), &why)
            }
        };
        let dialect = Dialect {
            program: "npm",
            install: vec![install],
            implied: None,
            runs_hooks: true,
            test_members: Some("npm test --workspaces --if-present"),
        };
        node::recipe(folder, dialect)
    }

    fn commands(&self) -> &'static [&'static str] {
        &["npm test", "npm run", "node"]
    }
}

/// Many a project was last installed by an npm that did not judge peer dependencies, or was told not to.
fn despite_peers(install: &str) -> String {
    format!("{install} || {install} --legacy-peer-deps")
}
