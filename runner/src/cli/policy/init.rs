//! `policy init`: a first baseline, from what the repository holds.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use jern_policy::{BASELINE_PATH, Document, Kind};
use serde_json::{Value, json};

use crate::environment::Inspection;
use crate::fault::Fault;
use crate::record::console;

const LOOKING: [&str; 4] = ["ls", "git status", "git diff", "git log"];
const SOURCE_FOLDERS: [&str; 15] = [
    "src",
    "lib",
    "app",
    "web",
    "pkg",
    "cmd",
    "internal",
    "crates",
    "packages",
    "test",
    "tests",
    "docs",
    "templates",
    "static",
    "public",
];
const TOOLING: [&str; 8] = [
    "setup.py",
    "manage.py",
    "conftest.py",
    "noxfile.py",
    "bench.py",
    "build.rs",
    "gulpfile.js",
    "Gruntfile.js",
];
/// What runs with the repository's secrets, or cannot be taken back once it has been deployed.
const DELICATE: [&str; 7] =
    [".github/", ".gitlab-ci.yml", ".circleci/", "Jenkinsfile", "migrations/", "db/migrate/", ".env"];

pub(super) async fn run(repo: &Path) -> Result<ExitCode, Fault> {
    let file = repo.join(BASELINE_PATH);
    let inspection = crate::cli::env::inspect(repo).await?;
    let text = format!("{:#}\n", baseline(repo, &inspection));
    let digest = Document::parse(Kind::Baseline, BASELINE_PATH, text.as_bytes())?.digest;
    let written = fs::create_dir_all(repo.join(".jern"))
        .and_then(|()| fs::File::create_new(&file)?.write_all(text.as_bytes()));
    written.map_err(|cause| match cause.kind() {
        std::io::ErrorKind::AlreadyExists => {
            Fault::bad(format!("{} exists already, and is left as it is", file.display()))
        }
        _ => Fault::bad(format!("cannot write {}: {cause}", file.display())),
    })?;
    console::print(&format!(
        "Wrote {}, with digest {digest}. Read it, adjust it and commit it.\n\n{text}",
        file.display()
    ));
    Ok(ExitCode::SUCCESS)
}

fn baseline(repo: &Path, inspection: &Inspection) -> Value {
    let has = |path: &str| repo.join(path).exists();
    let mut allow = vec!["pack:edit", "mcp__jern__ask_human"];
    allow.extend(
        ["index.html", "web/index.html", "public/index.html"]
            .into_iter()
            .any(has)
            .then_some("mcp__jern__browser_*"),
    );

    let mut baseline = json!({
        "//": "What an agent may do in this repository. `jern-runner policy show` explains it.",
        "policy": {
            "allow": allow,
            "shell_allow": commands(repo, inspection),
            "edits_within": source_folders(repo, inspection),
            "protected_paths": DELICATE.iter().filter(|path| **path == DELICATE[0] || has(path)).collect::<Vec<_>>(),
            "max_files_edited": 20,
            "max_lines_changed": 800,
        },
        "environment": {"network_allow": [], "services": []},
    });
    if let Some(command) = inspection.test_command() {
        baseline["test_command"] = command.into();
    }
    baseline
}

fn commands(repo: &Path, inspection: &Inspection) -> Vec<&'static str> {
    let mut all: Vec<_> =
        inspection.projects.iter().flat_map(|project| project.commands()).copied().collect();
    if ["", "src", "tests"]
        .iter()
        .any(|folder| names_in(&repo.join(folder)).any(|name| name.ends_with(".py")))
    {
        all.push("python3");
    }
    if repo.join("Makefile").exists() {
        all.push("make");
    }
    all.extend(LOOKING);
    let mut seen = HashSet::new();
    all.retain(|command| seen.insert(*command));
    all
}

/// The folders that hold code or documents. With code at the root, there is nothing to narrow edits to.
fn source_folders(repo: &Path, inspection: &Inspection) -> Vec<String> {
    let mut folders: BTreeSet<_> = SOURCE_FOLDERS
        .iter()
        .filter(|name| repo.join(name).is_dir())
        .map(|name| format!("{name}/"))
        .collect();
    for file in inspection.source_files() {
        match file.split_once('/') {
            Some((top, _)) if !top.starts_with('.') => _ = folders.insert(format!("{top}/")),
            None if !is_tooling(file) => return vec![".".to_owned()],
            _ => {}
        }
    }
    folders.retain(|folder| !DELICATE.contains(&folder.as_str()));
    if folders.iter().all(|folder| ["test/", "tests/", "docs/"].contains(&folder.as_str())) {
        return vec![".".to_owned()];
    }
    folders.into_iter().collect()
}

/// Whether a source file at the root is there to build, check or start the project.
fn is_tooling(name: &str) -> bool {
    name.starts_with('.') || name.contains(".conf") || TOOLING.contains(&name)
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
}
