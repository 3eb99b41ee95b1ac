//! Cargo. It builds what it tests, so setup only fetches.

use crate::environment::catalog::Language;
use crate::environment::files::Folder;
use crate::environment::manager::{Family, Manager};
use crate::environment::recipe::{Place, Recipe, frozen};
use crate::environment::registries::Registry;
use crate::environment::shell::or_fail;
use crate::environment::want::Want;
use crate::fault::Fault;

pub(super) struct Cargo;

/// This many source files of a crate are read, to tell whether it has tests.
const MAX_READ: usize = 200;

const FAMILY: Family = Family {
    language: Language::Rust,
    registry: Registry::Cargo,
    lockfiles: &["**/{Cargo.toml,Cargo.lock}", "**/.cargo/config*"],
    covers,
};

impl Manager for Cargo {
    fn name(&self) -> &'static str {
        "cargo"
    }

    fn family(&self) -> &'static Family {
        &FAMILY
    }

    fn marker(&self, folder: &Folder) -> Option<String> {
        folder.first_of(&["Cargo.toml"])
    }

    fn recipe(&self, Place { folder, .. }: &Place) -> Result<Recipe, Fault> {
        let manifest = folder.data("Cargo.toml")?;
        let shown = folder.shown("Cargo.toml");
        let install = if folder.has("Cargo.lock") {
            frozen("cargo fetch --locked", folder, "Cargo.lock", "cargo fetch")
        } else {
            or_fail("cargo fetch", &format!("cannot fetch what {shown} lists"))
        };
        let workspace = &manifest["workspace"];
        let oldest =
            manifest["package"]["rust-version"].as_str().or(workspace["package"]["rust-version"].as_str());
        // Beside a root package, the other members are left out unless they are asked for.
        let has_others = manifest["package"].is_object()
            && workspace.is_object()
            && workspace["default-members"].is_null();
        let test = if has_others { "cargo test --workspace" } else { "cargo test" };
        // An extension of Python or Node.js does not link by itself, and is tested from that language.
        let is_extension =
            ["pyo3", "napi", "neon"].iter().any(|name| !manifest["dependencies"][name].is_null());
        Ok(Recipe {
            needs: vec!["cargo"],
            wants: Vec::from_iter(oldest.map(|version| Want::new("rust", &format!(">={version}"), &shown))),
            install: vec![install],
            test: (!is_extension).then(|| test.to_owned()),
            leftovers: vec!["/target/"],
            ..Recipe::default()
        })
    }

    fn commands(&self) -> &'static [&'static str] {
        &["cargo build", "cargo check", "cargo test", "cargo clippy", "cargo fmt"]
    }
}

/// Outside a workspace, `cargo test` runs the tests of one crate. So a crate within it that has tests is a project too.
fn covers(outer: &Folder, inner: &Folder) -> bool {
    let mut sources = inner.files().filter(|file| file.ends_with(".rs")).take(MAX_READ);
    outer.mentions("Cargo.toml", &["[workspace"]) || !sources.any(|file| inner.mentions(file, &["#[test]"]))
}
