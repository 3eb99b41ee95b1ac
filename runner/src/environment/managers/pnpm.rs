//! pnpm.

use crate::environment::files::Folder;
use crate::environment::manager::{Family, Manager};
use crate::environment::node::{self, Dialect};
use crate::environment::recipe::{Place, Recipe, frozen};
use crate::environment::want::Want;
use crate::fault::Fault;
use crate::variables;

pub(super) struct Pnpm;

const LOCKFILE: &str = "pnpm-lock.yaml";

impl Manager for Pnpm {
    fn name(&self) -> &'static str {
        "pnpm"
    }

    fn family(&self) -> &'static Family {
        &node::FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        node::marker(folder, "pnpm", &[LOCKFILE, "pnpm-workspace.yaml"])
    }

    fn recipe(&self, Place { folder, .. }: &Place) -> Result<Recipe, Fault> {
        // pnpm would keep its store in the work tree, since the home is another mount.
        let install = "pnpm install --store-dir /tmp/pnpm --config.cache-dir=/tmp/pnpm-cache";
        let install = if folder.has(LOCKFILE) {
            frozen(&format!("{install} --frozen-lockfile"), folder, LOCKFILE, "pnpm install")
        } else {
            format!("{install} --no-frozen-lockfile")
        };
        let lock = folder.text(LOCKFILE)?;
        let format = lock.lines().find_map(|line| line.strip_prefix("lockfileVersion:")).unwrap_or_default();
        let implied = match format.trim().trim_matches(['\'', '"']).split('.').next() {
            Some("5") => "7",
            Some("6") => "8",
            _ => ">=9",
        };
        let dialect = Dialect {
            program: "pnpm",
            install: vec![install],
            implied: folder.has(LOCKFILE).then(|| (implied.to_owned(), LOCKFILE)),
            runs_hooks: true,
            test_members: Some("pnpm --recursive --if-present test"),
        };
        let mut recipe = node::recipe(folder, dialect)?;
        let major = node::pinned_version(folder).and_then(|version| {
            version.trim_start_matches(['^', '~', '>', '=']).split('.').next()?.parse::<u32>().ok()
        });
        if major >= Some(11) {
            recipe.wants.push(Want::new("node", ">=22.13", &folder.shown("package.json")));
        }
        // Otherwise each script would begin with an install, since a copy has other times.
        recipe.variables = variables::of([
            ("pnpm_config_verify_deps_before_run", "false"),
            ("pnpm_config_update_notifier", "false"),
        ]);
        Ok(recipe)
    }

    fn commands(&self) -> &'static [&'static str] {
        &["pnpm test", "pnpm run", "pnpm exec", "node"]
    }
}
