//! pnpm.

use nodejs_semver::Range;

use crate::environment::files::Folder;
use crate::environment::manager::{Family, Manager};
use crate::environment::node::{self, Dialect};
use crate::environment::recipe::{Place, Recipe, frozen};
use crate::environment::want::Want;
use crate::fault::Fault;
use crate::variables;

pub(super) struct Pnpm;

const LOCKFILE: &str = "pnpm-lock.yaml";
/// The versions of pnpm that do not run on every Node.js, each with the versions on which they do.
const NODE_VERSIONS: [(&str, &str); 2] = [(">=11", ">=22.13"), ("<7.32.2 || >=8 <8.3.1", "<20")];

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
        if let Some(node) = node::pinned_version(folder).and_then(|version| node_for(&version)) {
            recipe.wants.push(Want::new("node", node, &folder.shown("package.json")));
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

fn node_for(pinned: &str) -> Option<&'static str> {
    let pinned = Range::parse(pinned).ok()?;
    let holds = |versions: &str| Range::parse(versions).is_ok_and(|versions| versions.allows_all(&pinned));
    NODE_VERSIONS.into_iter().find(|(versions, _)| holds(versions)).map(|(_, node)| node)
}
