//! Maven.

use crate::environment::catalog::Language;
use crate::environment::files::Folder;
use crate::environment::manager::{Family, Manager};
use crate::environment::recipe::{Place, Recipe};
use crate::environment::registries::Registry;
use crate::environment::shell::or_fail;
use crate::fault::Fault;

pub(super) struct Maven;

const FAMILY: Family = Family {
    language: Language::Java,
    registry: Registry::Maven,
    lockfiles: &["**/pom.xml", "**/.mvn/**"],
    covers: |_, _| true,
};

/// Maven fetches a plugin's parts only as it runs them, and a test framework's only once it has found a
/// test class. So setup runs the tests' whole build, and chooses a method that no class has.
const REHEARSAL: &str = "--batch-mode test '-Dtest=*#noSuchTest' -DfailIfNoTests=false \
                         -Dsurefire.failIfNoSpecifiedTests=false -Dmaven.compiler.failOnError=false -Dmaven.test.failure.ignore";

impl Manager for Maven {
    fn name(&self) -> &'static str {
        "maven"
    }

    fn family(&self) -> &'static Family {
        &FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        folder.first_of(&["pom.xml"])
    }

    fn recipe(&self, Place { folder, .. }: &Place) -> Result<Recipe, Fault> {
        // The wrapper gets the version that the project pins.
        let has_wrapper = folder.has("mvnw") && folder.has(".mvn/wrapper/maven-wrapper.properties");
        let (program, needs) =
            if has_wrapper { ("sh mvnw", vec!["java"]) } else { ("mvn", vec!["java", "mvn"]) };
        let why = format!("cannot fetch what {} lists", folder.shown("pom.xml"));
        Ok(Recipe {
            needs,
            install: vec![or_fail(&format!("{program} {REHEARSAL}"), &why)],
            installs_into_home: true,
            test: Some(format!("{program} --offline test")),
            leftovers: vec!["/target/", "/*/target/"],
            ..Recipe::default()
        })
    }

    fn commands(&self) -> &'static [&'static str] {
        &["mvn", "./mvnw"]
    }
}
