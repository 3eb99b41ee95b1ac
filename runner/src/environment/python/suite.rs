//! Finding a Python project's tests, and the command that runs them.

use std::collections::BTreeSet;

use super::{Manifest, django};
use crate::environment::files::{Folder, is_aside};
use crate::environment::recipe::Place;
use crate::environment::shell::{quote, quote_all};

/// This many test files are read, to tell their style.
const MAX_READ: usize = 200;

pub(super) struct Suite {
    pub(super) command: String,
    pub(super) needs_pytest: bool,
    /// What has to be made from the sources before the tests can pass.
    pub(super) preparation: Option<String>,
}

impl Suite {
    fn plain(command: String) -> Self {
        Self { command, needs_pytest: false, preparation: None }
    }
}

/// The files that look like tests by their names, less those of the projects in `nested`.
pub(in crate::environment) fn test_files<'a>(folder: &Folder<'a>, nested: &[String]) -> Vec<&'a str> {
    let is_test = |file: &&str| {
        let Some(stem) = name_of(file).strip_suffix(".py") else { return false };
        stem.starts_with("test_")
            || ["test", "tests"].contains(&stem)
            || stem.ends_with("_test")
            || stem.ends_with("_tests")
    };
    let is_nested = |file: &&str| nested.iter().any(|way| file.starts_with(&format!("{way}/")));
    folder.files().filter(is_test).filter(|file| !is_nested(file) && !is_aside(top_of(file))).collect()
}

pub(super) fn find(place: &Place, manifest: &Manifest) -> Option<Suite> {
    let folder = &place.folder;
    let uses_pytest = manifest.mentions("pytest")
        || folder.first_of(&["pytest.ini", "pytest.toml", "conftest.py", "tests/conftest.py"]).is_some();
    let mut named = test_files(folder, &place.nested);
    if named.is_empty() {
        named = folder.matching("{test,tests}/**/*.py");
    }
    let texts: Vec<_> =
        named.iter().take(MAX_READ).filter_map(|file| Some((*file, folder.text(file).ok()?))).collect();
    let suites: Vec<_> = texts.iter().filter(|(_, text)| text.contains("def test")).collect();
    if suites.is_empty() {
        // Scripts that assert as they go.
        let scripts = texts.iter().filter(|(file, text)| !file.contains('/') && text.contains("assert"));
        let commands: Vec<_> = scripts.map(|(file, _)| format!("python3 {}", quote(file))).collect();
        return (!commands.is_empty()).then(|| Suite::plain(commands.join(" && ")));
    }
    let files: Vec<_> = suites.iter().map(|(file, _)| *file).collect();

    let preparation = django::collect_static(folder);
    let has_plugin = manifest.mentions("pytest-django") || manifest.mentions("pytest_django");
    // Django's runner passes when it finds nothing, and it finds only unittest's classes.
    let suits_django = !has_plugin && suites.iter().any(|(_, text)| text.contains("TestCase"));
    let imports_django = texts.iter().any(|(_, text)| text.contains("from django"));
    if suits_django && let Some(command) = django::test_command(folder, &files, imports_django) {
        return Some(Suite { preparation, ..Suite::plain(command) });
    }
    if let Some(script) = folder.first_of(&["runtests.py"]).filter(|_| !uses_pytest) {
        return Some(Suite::plain(format!("python3 {script}")));
    }
    // unittest would pass over a plain function without a word.
    let is_unittest =
        |text: &str| text.contains("TestCase") && !text.contains("pytest") && !text.contains("\ndef test");
    if !uses_pytest
        && suites.iter().all(|(_, text)| is_unittest(text))
        && let Some(command) = unittest(folder, &files)
    {
        return Some(Suite::plain(command));
    }
    let mut command = pytest(place, manifest, &files);
    if has_plugin && let Some(module) = django::settings_for_pytest(folder) {
        command += &format!(" --ds={module}");
    }
    Some(Suite { command, needs_pytest: true, preparation })
}

/// The command with which unittest finds all these files, if there is one.
fn unittest(folder: &Folder, files: &[&str]) -> Option<String> {
    let is_found_from = |start: &str, file: &&str| {
        let mut packages = std::path::Path::new(file).ancestors().skip(1).filter_map(|path| path.to_str());
        name_of(file).starts_with("test")
            && packages.find(|path| *path == start || !folder.has(&format!("{path}/__init__.py")))
                == Some(start)
    };
    if files.iter().all(|file| is_found_from("", file)) {
        return Some("python3 -m unittest".to_owned());
    }
    let start = files.iter().map(|file| folder_of(file)).min_by_key(|path| path.len())?;
    let finds_all = files.iter().all(|file| is_found_from(start, file));
    finds_all.then(|| format!("python3 -m unittest discover -s {}", quote(start)))
}

fn pytest(place: &Place, manifest: &Manifest, files: &[&str]) -> String {
    let folder = &place.folder;
    let is_set = |key: &str| {
        manifest.mentions(key)
            || folder.mentions("pytest.ini", &[key])
            || folder.mentions("pytest.toml", &[key])
    };
    let mut command = "python3 -m pytest".to_owned();
    let is_usual = |file: &&str| name_of(file).starts_with("test_") || file.ends_with("_test.py");
    if !is_set("python_files") && !files.iter().all(is_usual) {
        let unusual: BTreeSet<_> =
            files.iter().filter(|file| !is_usual(file)).map(|file| name_of(file)).collect();
        let names = unusual.into_iter().collect::<Vec<_>>().join(" ");
        command += &format!(" -o {}", quote(&format!("python_files=test_*.py *_test.py {names}")));
    }
    if !is_set("import-mode") && !is_set("testpaths") && share_a_name(folder, files) {
        command += " --import-mode=importlib";
    }
    if !is_set("testpaths") {
        let aside = folder
            .matching("*/**/{test_*.py,*_test.py,conftest.py}")
            .into_iter()
            .map(top_of)
            .filter(|top| is_aside(top));
        let others: BTreeSet<_> = aside.chain(place.nested.iter().map(String::as_str)).collect();
        for other in others {
            command += &format!(" {}", quote_all(["--ignore", other]));
        }
    }
    command
}

/// Whether two test files would be imported under one top-level name, as those of a workspace's members
/// often are. pytest refuses that in its usual mode.
fn share_a_name(folder: &Folder, files: &[&str]) -> bool {
    let mut tops = BTreeSet::new();
    for file in files {
        let mut top = *file;
        while top.contains('/') && folder.has(&format!("{}/__init__.py", folder_of(top))) {
            top = folder_of(top);
        }
        tops.insert(top);
    }
    let names: BTreeSet<_> = tops.iter().map(|top| name_of(top)).collect();
    names.len() < tops.len()
}

fn name_of(file: &str) -> &str {
    file.rsplit('/').next().unwrap_or(file)
}

fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn top_of(file: &str) -> &str {
    file.split('/').next().unwrap_or(file)
}
