//! Gradle.

use crate::environment::catalog::Language;
use crate::environment::files::Folder;
use crate::environment::manager::{Family, Manager};
use crate::environment::recipe::{Place, Recipe};
use crate::environment::registries::Registry;
use crate::environment::shell::{or_fail, quote};
use crate::fault::Fault;

pub(super) struct Gradle;

const FAMILY: Family = Family {
    language: Language::Java,
    registry: Registry::Maven,
    lockfiles: &[
        "**/*.{gradle,gradle.kts,lockfile}",
        "**/gradle.properties",
        "**/gradle/**",
        "**/buildSrc/**",
    ],
    covers: |_, _| true,
};

const PLUGIN_HOSTS: [&str; 2] = ["plugins.gradle.org", "plugins-artifacts.gradle.org"];
/// The first sends a wrapper on to the others.
const WRAPPER_HOSTS: [&str; 3] =
    ["services.gradle.org", "github.com", "release-assets.githubusercontent.com"];
/// Gradle has no task that only fetches.
const FETCH_ALL: &str = "allprojects { p -> p.task('fetchAll') { doLast { p.configurations.findAll { it.canBeResolved }\
                         .each { it.incoming.artifactView { it.lenient(true) }.files.files } } } }";

impl Manager for Gradle {
    fn name(&self) -> &'static str {
        "gradle"
    }

    fn family(&self) -> &'static Family {
        &FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        folder.first_of(&["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"])
    }

    fn recipe(&self, Place { folder, .. }: &Place) -> Result<Recipe, Fault> {
        let mut recipe = Recipe {
            needs: vec!["java"],
            hosts: PLUGIN_HOSTS.into(),
            installs_into_home: true,
            ..Recipe::default()
        };
        // The wrapper gets the version that the project pins.
        let program = if folder.has("gradlew") && folder.has("gradle/wrapper/gradle-wrapper.jar") {
            recipe.hosts.extend(WRAPPER_HOSTS);
            "sh gradlew"
        } else {
            recipe.needs.push("gradle");
            "gradle"
        };
        let fetch = format!(
            "{program} --no-daemon -Dorg.gradle.configuration-cache=false --init-script /tmp/fetch.gradle fetchAll"
        );
        let why =
            format!("cannot fetch what {} lists", folder.shown(&self.marker(folder).unwrap_or_default()));
        recipe.install = vec![format!("echo {} >/tmp/fetch.gradle", quote(FETCH_ALL)), or_fail(&fetch, &why)];
        recipe.test = Some(format!("{program} --offline test"));
        recipe.leftovers = vec![".gradle/", ".kotlin/", "/build/", "/*/build/"];
        Ok(recipe)
    }

    fn commands(&self) -> &'static [&'static str] {
        &["gradle", "./gradlew"]
    }
}
