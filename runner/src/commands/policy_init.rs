//! `policy init`: a first baseline, from what the repository holds.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use jern_policy::{BASELINE_PATH, Document, Kind};
use serde_json::{Value, json};

use crate::console;
use crate::failure::Failure;

/// A file that marks a toolchain, the commands to allow for it, and its usual test command.
const TOOLCHAINS: [(&str, &[&str], Option<&str>); 10] = [
    (
        "Cargo.toml",
        &["cargo build", "cargo check", "cargo test", "cargo clippy", "cargo fmt"],
        Some("cargo test"),
    ),
    ("go.mod", &["go build", "go test", "go vet", "gofmt"], Some("go test ./...")),
    ("pom.xml", &["mvn"], Some("mvn --offline test")),
    ("gradlew", &["./gradlew"], Some("./gradlew --offline test")),
    ("package.json", &["npm test", "npm run", "node"], None),
    ("pyproject.toml", &["python3", "pytest"], None),
    ("requirements.txt", &["python3", "pytest"], None),
    ("setup.py", &["python3", "pytest"], None),
    ("global.json", &["dotnet build", "dotnet test"], Some("dotnet test --no-restore")),
    ("Makefile", &["make"], None),
];
const LOOKING: [&str; 4] = ["ls", "git status", "git diff", "git log"];
const SOURCE_FOLDERS: [&str; 12] =
    ["src", "lib", "app", "web", "pkg", "cmd", "internal", "crates", "packages", "test", "tests", "docs"];
/// What runs with the repository's secrets, or cannot be taken back once it has been deployed.
const DELICATE: [&str; 7] =
    [".github/", ".gitlab-ci.yml", ".circleci/", "Jenkinsfile", "migrations/", "db/migrate/", ".env"];

pub(super) fn run(repo: &Path) -> Result<ExitCode, Failure> {
    let file = repo.join(BASELINE_PATH);
    if !repo.is_dir() {
        return Err(Failure::bad(format!("{} is not a folder", repo.display())));
    }
    let text = format!("{:#}\n", baseline(repo));
    let digest = Document::parse(Kind::Baseline, BASELINE_PATH, text.as_bytes())?.digest;
    let written = fs::create_dir_all(repo.join(".jern"))
        .and_then(|()| fs::File::create_new(&file)?.write_all(text.as_bytes()));
    written.map_err(|cause| match cause.kind() {
        std::io::ErrorKind::AlreadyExists => {
            Failure::bad(format!("{} exists already, and is left as it is", file.display()))
        }
        _ => Failure::bad(format!("cannot write {}: {cause}", file.display())),
    })?;
    console::print(&format!(
        "Wrote {}, with digest {digest}. Read it, adjust it and commit it.\n\n{text}",
        file.display()
    ));
    Ok(ExitCode::SUCCESS)
}

fn baseline(repo: &Path) -> Value {
    let has = |path: &str| repo.join(path).exists();
    let found: Vec<_> = TOOLCHAINS.iter().filter(|(marker, ..)| has(marker)).collect();
    let has_python = ["", "src", "tests"]
        .iter()
        .any(|folder| names_in(&repo.join(folder)).any(|name| name.ends_with(".py")));
    let mut commands: Vec<&str> = Vec::new();
    for command in found
        .iter()
        .flat_map(|(_, commands, _)| *commands)
        .chain(has_python.then_some(&"python3"))
        .chain(&LOOKING)
    {
        commands.extend((!commands.contains(command)).then_some(command));
    }
    // With its code at the root, a repository has no folders to narrow edits to.
    let folders = SOURCE_FOLDERS
        .iter()
        .map(|name| (*name).to_owned())
        .chain(names_in(repo).filter(|name| has(&format!("{name}/__init__.py"))));
    let mut folders: Vec<_> =
        folders.filter(|name| repo.join(name).is_dir()).map(|name| format!("{name}/")).collect();
    folders.sort();
    folders.dedup();
    if folders.iter().all(|folder| ["test/", "tests/", "docs/"].contains(&folder.as_str())) || has("main.go")
    {
        folders = vec![".".to_owned()];
    }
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
            "shell_allow": commands,
            "edits_within": folders,
            "protected_paths": DELICATE.iter().filter(|path| **path == DELICATE[0] || has(path)).collect::<Vec<_>>(),
            "max_files_edited": 20,
            "max_lines_changed": 800,
        },
        "environment": {"network_allow": [], "services": []},
    });
    if let Some(command) = found.iter().find_map(|(.., test)| *test).or_else(|| stated_tests(repo)) {
        baseline["test_command"] = command.into();
    }
    baseline
}

/// A test command only where there are tests, since every attempt has to pass it.
fn stated_tests(repo: &Path) -> Option<&'static str> {
    let text = |path: &str| {
        jern_worktree::read_plain_file(repo, path, 1 << 20)
            .ok()
            .flatten()
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    let package: Value =
        text("package.json").and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    let python_tests: Vec<_> = names_in(&repo.join("tests"))
        .filter(|name| name.starts_with("test") && name.ends_with(".py"))
        .collect();
    let is_unittest = python_tests
        .iter()
        .all(|name| text(&format!("tests/{name}")).is_some_and(|text| text.contains("TestCase")));
    [
        (
            package["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified")),
            "npm test",
        ),
        (!python_tests.is_empty() && is_unittest, "python3 -m unittest discover -s tests"),
        (!python_tests.is_empty(), "python3 -m pytest"),
        (
            text("Makefile").is_some_and(|text| text.lines().any(|line| line.starts_with("test:"))),
            "make test",
        ),
    ]
    .into_iter()
    .find_map(|(applies, command)| applies.then_some(command))
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
}
