//! Bun.

use crate::environment::files::Folder;
use crate::environment::manager::{Family, Manager};
use crate::environment::node::{self, Dialect};
use crate::environment::recipe::{Place, Recipe, frozen};
use crate::fault::Fault;

pub(super) struct Bun;

const LOCKFILES: [&str; 2] = ["bun.lock", "bun.lockb"];

impl Manager for Bun {
    fn name(&self) -> &'static str {
        "bun"
    }

    fn family(&self) -> &'static Family {
        &node::FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        node::marker(folder, "bun", &LOCKFILES)
    }

    fn recipe(&self, Place { folder, .. }: &Place) -> Result<Recipe, Fault> {
        let install = "BUN_INSTALL_CACHE_DIR=/tmp/bun bun install";
        let install = match folder.first_of(&LOCKFILES) {
            Some(lockfile) => {
                frozen(&format!("{install} --frozen-lockfile"), folder, &lockfile, "bun install")
            }
            None => format!("{install} --no-save"),
        };
        let dialect = Dialect {
            program: "bun",
            install: vec!["bun_use_registry".to_owned(), install],
            implied: None,
            runs_hooks: true,
            test_members: None,
        };
        node::recipe(folder, dialect)
    }

    fn commands(&self) -> &'static [&'static str] {
        &["bun test", "bun run", "node"]
    }
}
