//! Go's modules. Go builds what it tests, so setup only fetches.

use crate::environment::catalog::Language;
use crate::environment::files::Folder;
use crate::environment::manager::{Family, Manager};
use crate::environment::recipe::{Place, Recipe, frozen};
use crate::environment::registries::Registry;
use crate::environment::shell::quote;
use crate::fault::Fault;

pub(super) struct Go;

const FAMILY: Family = Family {
    language: Language::Go,
    registry: Registry::Go,
    lockfiles: &["**/{go.mod,go.sum,go.work,go.work.sum}"],
    covers: |outer, inner| {
        outer.way_to(inner).is_some_and(|way| used_modules(outer).iter().any(|used| used == way))
    },
};

impl Manager for Go {
    fn name(&self) -> &'static str {
        "go"
    }

    fn family(&self) -> &'static Family {
        &FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        folder.first_of(&["go.work", "go.mod"])
    }

    fn recipe(&self, Place { folder, .. }: &Place) -> Result<Recipe, Fault> {
        // `./...` stops at the edge of a module, so each of a workspace's is named.
        let mut packages: Vec<_> = used_modules(folder)
            .iter()
            .map(|way| quote(&format!("./{way}/...").replace("/./", "/")).into_owned())
            .collect();
        if packages.is_empty() {
            packages.push("./...".to_owned());
        }
        let has_tests = folder.files().any(|file| file.ends_with("_test.go"));
        // With vendored modules, this still gets the version of Go that `go.mod` asks for.
        let fetch = if folder.has("vendor/modules.txt") { "go version" } else { "go mod download" };
        Ok(Recipe {
            needs: vec!["go"],
            install: vec![frozen(fetch, folder, "go.mod", "go mod tidy")],
            test: has_tests.then(|| format!("go test {}", packages.join(" "))),
            ..Recipe::default()
        })
    }

    fn commands(&self) -> &'static [&'static str] {
        &["go build", "go test", "go vet", "gofmt"]
    }
}

/// The folders that the `use` directives of `go.work` name.
fn used_modules(folder: &Folder) -> Vec<String> {
    let text = folder.text("go.work").unwrap_or_default();
    let mut used = Vec::new();
    let mut is_in_block = false;
    for line in text.lines().map(|line| line.split("//").next().unwrap_or_default().trim()) {
        let path = match line.strip_prefix("use").map(str::trim).filter(|_| !is_in_block) {
            Some("(") => {
                is_in_block = true;
                continue;
            }
            Some(path) => path,
            None if line == ")" => {
                is_in_block = false;
                continue;
            }
            None if is_in_block && !line.is_empty() => line,
            None => continue,
        };
        used.push(path.trim_matches('"').trim_start_matches("./").trim_end_matches('/').to_owned());
    }
    used
}
