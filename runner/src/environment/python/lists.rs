//! Requirements files, and the single requirements that they and the manifests list.

use std::sync::LazyLock;

use regex::Regex;

use crate::environment::files::Folder;
use crate::environment::text::pattern;

/// The usual names of an extra, a group or a requirements file that the tests need.
pub(super) const FOR_TESTS: [&str; 7] =
    ["dev", "develop", "development", "test", "tests", "testing", "unittest"];
/// Where a project keeps requirements files of its own.
const FOLDERS: [&str; 5] = ["", "requirements", "test", "tests", "ci"];

/// A requirement's name, and its extras.
pub(super) static REQUIREMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*([\w.-]+)\s*(?:\[([^\]]*)\])?"));

/// The requirements files of a project and of its tests, the project's first.
pub(in crate::environment) fn requirement_files(folder: &Folder) -> Vec<String> {
    let mut names = vec!["requirements.txt".to_owned()];
    names.extend(["base", "common", "main", "requirements"].map(|name| format!("requirements/{name}.txt")));
    for word in FOR_TESTS.into_iter().chain(["local"]) {
        names.push(format!("requirements/{word}.txt"));
        for mark in ['-', '_', '.'] {
            names.push(format!("requirements{mark}{word}.txt"));
            names.push(format!("{word}{mark}requirements.txt"));
            names.push(format!("requirements/requirements{mark}{word}.txt"));
        }
    }
    names.extend(["tests/requirements.txt", "test/requirements.txt"].map(str::to_owned));
    names.retain(|name| folder.has(name));

    let lists_pytest = |file: &str| folder.mentions(file, &["pytest"]);
    if !names.iter().any(|name| lists_pytest(name)) {
        let others = folder.files().filter(|file| is_requirements_file(file) && lists_pytest(file));
        names.extend(others.min_by_key(|file| file.len()).map(str::to_owned));
    }
    names
}

fn is_requirements_file(file: &str) -> bool {
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    file.ends_with(".txt") && file.contains("requirements") && FOLDERS.contains(&folder)
}

/// A package's or an extra's name in its one spelling.
pub(super) fn normal(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace(['_', '.'], "-")
}
