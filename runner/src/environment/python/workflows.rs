//! What a project's CI workflows install before they run its tests. Many a project says so nowhere else.

use std::sync::LazyLock;

use regex::Regex;

use super::lists::{REQUIREMENT, normal};
use crate::environment::files::Folder;
use crate::environment::text::pattern;

const MAX_WORKFLOWS: usize = 30;
/// These install, judge or report on the code, and no test imports them.
const NOT_FOR_TESTS: [&str; 18] = [
    "black",
    "build",
    "codecov",
    "coveralls",
    "flake8",
    "hatch",
    "isort",
    "mypy",
    "nox",
    "pip",
    "pipenv",
    "poetry",
    "pre-commit",
    "pylint",
    "ruff",
    "tox",
    "twine",
    "uv",
];

static EXTRAS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\.["']?\[([\w, -]+)\]|(?:--extras?|-E)[ =]["']?([\w-]+)|(--all-extras)"#));
static PIP_INSTALL: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^[^#\n]*?\bpip3? install ([^#;&|\n]+)"));
/// A requirement for a registry's package, and so no file, address or variable.
static PLAIN_REQUIREMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[A-Za-z][\w-]*(?:\[[\w,-]+\])?(?:[<>=~!]=?[\d.*]+,?)*$"));

fn with_tests(folder: &Folder) -> Vec<String> {
    let files =
        folder.matching("{.github/workflows/*,.gitlab-ci.yml,.travis.yml}").into_iter().take(MAX_WORKFLOWS);
    let texts = files.filter_map(|file| folder.text(file).ok());
    texts.filter(|text| text.contains("pytest") || text.contains("unittest")).collect()
}

/// The extras that they ask for. `declared` are all that there are.
pub(super) fn extras(folder: &Folder, declared: &[&str]) -> Vec<String> {
    let mut wanted = Vec::new();
    for text in with_tests(folder) {
        for (_, [names]) in EXTRAS.captures_iter(&text).map(|found| found.extract()) {
            match names {
                "--all-extras" => wanted.extend(declared.iter().map(|name| (*name).to_owned())),
                _ => wanted.extend(names.split(',').map(|name| name.trim().to_owned())),
            }
        }
    }
    wanted
}

/// The names of the packages that they give to pip. Their versions are for one job of several.
pub(super) fn packages(folder: &Folder) -> Vec<String> {
    let mut names = Vec::new();
    for text in with_tests(folder) {
        for found in PIP_INSTALL.captures_iter(&text) {
            let words = shlex::split(&found[1]).unwrap_or_default();
            // Any other option may take the next word, or name another index.
            let plain =
                words.iter().filter(|word| !["-U", "--upgrade", "-q", "--user"].contains(&word.as_str()));
            let plain = plain.take_while(|word| !word.starts_with('-') && !word.contains('$'));
            let requirements =
                plain.filter(|word| PLAIN_REQUIREMENT.is_match(word) && !folder.child(word).has_files());
            names.extend(requirements.filter_map(|word| Some(normal(&REQUIREMENT.captures(word)?[1]))));
        }
    }
    names.retain(|name| !NOT_FOR_TESTS.contains(&name.as_str()));
    names.sort();
    names.dedup();
    names
}
