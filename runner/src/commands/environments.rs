//! `env list` and `env recommend`.

use std::path::Path;
use std::process::ExitCode;

use jern_evidence::terminal_text;
use serde_json::json;

use super::print;
use crate::environment::{Catalog, revision};
use crate::failure::Failure;
use crate::spec;

pub(super) async fn list(as_json: bool) -> Result<ExitCode, Failure> {
    let (catalog, mut all, mut text) = (Catalog::load()?, Vec::new(), String::new());
    for (name, entry) in &catalog.environments {
        let toolchains = catalog.toolchains_of(name).map_err(Failure::broken)?;
        let (versions, revision) = revision(&catalog, &toolchains, &spec::Environment::default()).await;
        text += &format!(
            "{name}{}, revision {revision}\n  {}\n",
            if *name == catalog.default { " (default)" } else { "" },
            entry.about
        );
        text.extend(versions.iter().map(|(tool, version)| {
            format!("  {tool:9}{}\n", terminal_text(version.as_deref().unwrap_or("not installed")))
        }));
        text.push('\n');
        all.push(json!({"name": name, "about": entry.about, "default": *name == catalog.default, "revision": revision, "tools": versions, "toolchains": toolchains}));
    }
    print(as_json, &all.into(), &text)
}

pub(super) fn recommend(repo: &Path, as_json: bool) -> Result<ExitCode, Failure> {
    if !repo.is_dir() {
        return Err(Failure::bad(format!("{} is not a folder", repo.display())));
    }
    let (name, reason) = Catalog::load()?.recommend(repo);
    print(
        as_json,
        &json!({"name": name, "reason": reason}),
        &format!("{name}, since {}\n", terminal_text(&reason)),
    )
}
