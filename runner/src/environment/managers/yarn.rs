//! Yarn: version 1, and the later ones, which are called berry and are another program.

use super::npm;
use crate::environment::files::Folder;
use crate::environment::manager::{Family, Manager};
use crate::environment::node::{self, Dialect};
use crate::environment::recipe::{Place, Recipe, frozen};
use crate::fault::Fault;
use crate::variables;

pub(super) struct Yarn;

const LOCKFILE: &str = "yarn.lock";

impl Manager for Yarn {
    fn name(&self) -> &'static str {
        "yarn"
    }

    fn family(&self) -> &'static Family {
        &node::FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        // npm keeps a `yarn.lock` up to date beside its own, and Yarn does not return the favour.
        let has_npms = folder.first_of(&npm::LOCKFILES).is_some() && node::pinned_version(folder).is_none();
        node::marker(folder, "yarn", &[LOCKFILE, ".yarnrc.yml"]).filter(|_| !has_npms)
    }

    fn recipe(&self, Place { folder, .. }: &Place) -> Result<Recipe, Fault> {
        let implied = implied_version(folder)?;
        let version = node::pinned_version(folder).unwrap_or_else(|| implied.to_owned());
        let is_berry = version.trim_start_matches(['^', '~', '>', '=']).split('.').next() != Some("1");
        let classic =
            "yarn install --non-interactive --cache-folder /tmp/yarn --registry \"$npm_config_registry\"";
        let locked = |command: &str| frozen(command, folder, LOCKFILE, "yarn install");
        let install = match (is_berry, folder.has(LOCKFILE)) {
            (true, true) => vec![locked("yarn install --immutable")],
            (true, false) => vec!["yarn install --no-immutable".to_owned()],
            (false, true) => {
                vec!["yarn_use_registry".to_owned(), locked(&format!("{classic} --frozen-lockfile"))]
            }
            (false, false) => vec![format!("{classic} --no-lockfile")],
        };
        let dialect = Dialect {
            program: "yarn",
            install,
            implied: Some((implied.to_owned(), LOCKFILE)),
            runs_hooks: !is_berry,
            test_members: None,
        };
        let mut recipe = node::recipe(folder, dialect)?;
        if is_berry {
            recipe.variables = variables::of([("YARN_ENABLE_TELEMETRY", "false")]);
            // Plug'n'Play keeps such a dependency as an archive, which only an install with a new lock renews.
            let has_archived_copy = recipe.compile.iter().any(|step| step.contains("refresh_copy"));
            if has_archived_copy && !folder.mentions(".yarnrc.yml", &["node-modules"]) {
                recipe.notes.push(format!(
                    "{} has a `file:` dependency, which the tests load as it was before the change; `portal:` would link it",
                    folder.shown("package.json")
                ));
            }
        }
        Ok(recipe)
    }

    fn commands(&self) -> &'static [&'static str] {
        &["yarn test", "yarn run", "node"]
    }
}

/// The major version that writes this format of lock.
fn implied_version(folder: &Folder) -> Result<&'static str, Fault> {
    let lock = folder.text(LOCKFILE)?;
    let mut metadata = lock.lines().skip_while(|line| !line.starts_with("__metadata:"));
    let format =
        metadata.nth(1).and_then(|line| line.trim().strip_prefix("version:")?.trim().parse::<u32>().ok());
    Ok(match format {
        None if lock.is_empty() && folder.has(".yarnrc.yml") => "4",
        None => "1",
        Some(..=4) => "2",
        Some(5..=6) => "3",
        Some(_) => "4",
    })
}
