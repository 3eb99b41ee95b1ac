//! Whether a package's tests load something that one of its scripts builds.

use std::sync::LazyLock;

use regex::Regex;

use super::Package;
use crate::environment::files::entries;
use crate::environment::text::pattern;

/// Where builds usually put what they make.
const OUTPUT_FOLDERS: [&str; 6] = ["dist", "build", "lib", "out", "cjs", "esm"];
/// The usual names of the script that builds, best first.
const BUILD_SCRIPTS: [&str; 3] = ["build", "compile", "prepublish"];

/// Text in quotes, after the word that imports it if there is one.
static QUOTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"((?:require\(|import\(|import |from )?)["'`]([\w@./-]+)["'`]"#));
/// How one script runs the one that builds.
static RUNS_BUILD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(?:run|run-script|run-s|npm-run-all|yarn|pnpm)\s+(?:-\S+\s+)*(?:build|compile)(?:$|[\s&;])")
});

impl Package<'_> {
    pub(super) fn build_script(&self) -> Option<&'static str> {
        BUILD_SCRIPTS.into_iter().find(|name| self.script(name).is_some())
    }

    /// Whether one of these scripts runs the one that builds.
    pub(super) fn builds_in(&self, scripts: &[&str]) -> bool {
        scripts.iter().filter_map(|name| self.script(name)).any(|script| RUNS_BUILD.is_match(script))
    }

    /// The first folder of an entry point that is built.
    pub(super) fn built_entry(&self) -> Option<&str> {
        let mut pending: Vec<_> =
            ["main", "module", "exports", "bin"].iter().map(|key| &self.data[key]).collect();
        while let Some(value) = pending.pop() {
            pending.extend(entries(value).map(|(_, value)| value));
            let Some(entry) = value.as_str().map(|entry| entry.trim_start_matches("./")) else { continue };
            let top = entry.split('/').next().unwrap_or(entry);
            if self.is_built(top) {
                return Some(top);
            }
        }
        None
    }

    /// Whether a file or folder at the package's top is missing, or is a build's result that was committed.
    fn is_built(&self, top: &str) -> bool {
        let is_missing = !top.contains('*') && !self.folder.files().any(|file| file.starts_with(top));
        let has_sources = self.folder.child("src").has_files();
        is_missing || has_sources && OUTPUT_FOLDERS.contains(&top)
    }

    /// Whether its tests load what is built, by its path or as the package's users do.
    pub(super) fn tests_load_what_is_built(&self) -> bool {
        let entry = self.built_entry();
        let outputs = OUTPUT_FOLDERS.into_iter().filter(|top| self.is_built(top));
        let built: Vec<_> = outputs.chain(entry).collect();

        let scripts = entries(&self.data["scripts"]).filter(|(name, _)| name.starts_with("test"));
        let mut words = scripts
            .filter_map(|(_, script)| script.as_str())
            .flat_map(|script| script.split([' ', '=', '"', '\'']));
        let is_built_path = |word: &str| {
            let word = word.trim_start_matches("./");
            // Alone, this one is far more often the name of a script.
            word != "build" && built.contains(&word.split('/').next().unwrap_or(word))
        };
        if words.any(is_built_path) {
            return true;
        }

        let loads = |file: &str, is_import: bool, path: &str| {
            let is_itself = match path.starts_with('.').then(|| top_reached(file, path)).flatten() {
                Some(top) if built.contains(&top) => return true,
                Some(top) => top.is_empty(),
                None => self.name().is_some_and(|name| format!("{path}/").starts_with(&format!("{name}/"))),
            };
            // Any other mention may be part of a path that the test puts together.
            entry.is_some_and(
                |entry| if is_import { is_itself } else { path.split('/').any(|name| name == entry) },
            )
        };
        self.test_files().into_iter().any(|file| {
            let text = self.folder.text(file).unwrap_or_default();
            let mut quoted = QUOTED.captures_iter(&text).map(|found| found.extract().1);
            quoted.any(|[import, path]| loads(file, !import.is_empty(), path))
        })
    }
}

/// The first name of where `path` leads from `file`. It is empty for the package's own folder.
fn top_reached<'a>(file: &'a str, path: &'a str) -> Option<&'a str> {
    let mut names: Vec<_> = file.split('/').collect();
    names.pop();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop()?,
            _ => names.push(name),
        }
    }
    Some(names.first().copied().unwrap_or_default())
}
