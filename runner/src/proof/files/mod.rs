//! Telling a change's tests from its code, so that the tests of one tree can be laid over the code of another.

mod command;
mod rust;
mod settings;

use std::collections::BTreeSet;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use jern_worktree::{ChangedPath, Checkpoint, Version, WorkTree};

use super::results::Results;
use crate::fault::Fault;

/// A larger file is not searched for tests inside it.
const MAX_TEXT_BYTES: usize = 4 << 20;

/// Files that hold tests by their names.
const TESTS: [&str; 9] = [
    "**/{test_*,*_test,*_tests,test,tests}.{py,sh}",
    "**/{*.test,*.spec,*.test-d,*-test,*_test,test-*,test,tests}.{js,cjs,mjs,jsx,ts,cts,mts,tsx}",
    "**/{*_test,*_tests,test,tests}.rs",
    "**/*_test.{go,c,cc,cpp,exs,dart}",
    "**/{test_*,*_test,*_spec}.rb",
    "**/*{Test,Tests}.{java,kt,scala,groovy,cs,fs,php,swift}",
    "**/*.bats",
    "**/*.feature",
    "**/{test,tests,__tests__}/*.{js,cjs,mjs,jsx,ts,cts,mts,tsx,py,rs,rb,sh,php,t}",
];
/// What tests use: their helpers, data and expected results.
const AROUND_TESTS: [&str; 4] = [
    "**/{test,tests,__tests__,__mocks__,__snapshots__,__fixtures__,testdata,test_data,test-data}/**",
    "{spec,specs,e2e,cypress,testing}/**",
    "**/*.{Test,Tests,UnitTests}/**",
    "**/*.{snap,golden}",
];
/// Files that hold nothing but the settings of a test runner.
const SETTINGS: [&str; 6] = [
    "**/{conftest.py,pytest.ini,.pytest.ini,pytest.toml,.pytest.toml,tox.ini,noxfile.py,runtests.py,.coveragerc}",
    "**/{jest,vitest,playwright,cypress,ava,karma}.{config,conf,setup,workspace}.*",
    "**/{setupTests.*,.mocharc,.mocharc.*,mocha.opts,.nycrc,.nycrc.*,.c8rc,.c8rc.*,.taprc}",
    "**/.config/nextest.toml",
    "**/{phpunit.xml,phpunit.xml.dist,.rspec}",
    "**/*.runsettings",
];

/// The rules for which files are tests.
pub(crate) struct TestFiles {
    /// Whether a file is gone matters only for these, if no runner names the tests.
    tests: GlobSet,
    others: GlobSet,
}

/// A change, taken apart.
pub(crate) struct Split {
    /// The attempt's test files over the starting code.
    pub(crate) new_on_old: Checkpoint,
    /// The starting test files over the published code.
    pub(crate) old_on_new: Checkpoint,
    /// The changed files that hold tests or their settings.
    pub(crate) files: Vec<String>,
    /// Those of them that hold tests by their names, and are gone.
    pub(super) removed: Vec<String>,
    /// Files whose tests changed, and cannot be parted from their code, as their runner names them.
    pub(super) entangled: Vec<String>,
}

/// What one changed file holds.
enum Kind {
    Code,
    Tests,
    Both { new_on_old: Version, old_on_new: Version },
}

/// Makes a file from the code of its first argument and the tests of its second.
type Graft = fn(&str, &str) -> Option<String>;

impl TestFiles {
    /// `test_paths` take the place of the conventions. A runner's settings always count.
    pub(crate) fn new(test_paths: &[String]) -> Result<Self, globset::Error> {
        if test_paths.is_empty() {
            return Ok(Self {
                tests: globs(TESTS)?,
                others: globs(AROUND_TESTS.into_iter().chain(SETTINGS))?,
            });
        }
        // The name of a folder stands for all that is in it.
        let paths = test_paths.iter().map(|path| path.trim_start_matches("./").trim_matches('/'));
        let tests = globs(paths.flat_map(|path| [path.to_owned(), format!("{path}/**")]))?;
        Ok(Self { tests, others: globs(SETTINGS)? })
    }

    /// Also counts the scripts that `command` runs, and each file in which a run has found tests.
    pub(crate) fn split(
        &self,
        tree: &WorkTree,
        published: &Checkpoint,
        command: &str,
        results: [&Results; 2],
    ) -> Result<Split, Fault> {
        let changed = published.changed_paths();
        let scripts = command::scripts(command, |name| tree.starting_text(name, MAX_TEXT_BYTES));
        let mut kinds = Vec::new();
        let mut entangled = Vec::new();
        let mut test_modules = BTreeSet::new();
        for file in &changed {
            let path = file.path().to_string();
            let reported = results.iter().find_map(|results| names_of(&path, &results.files).next());
            let texts = || tree.texts_of(file, MAX_TEXT_BYTES);
            let is_script = names_of(&path, &scripts).any(|name| name == path || command.contains("cd "));
            let kind = if self.is_test(&path) || is_script {
                Kind::Tests
            } else if let Some(name) = reported {
                let texts = texts()?;
                let [old, new] = texts.each_ref().map(|text| examples(text.as_deref().unwrap_or_default()));
                if old != new {
                    entangled.push(name.to_owned());
                }
                if old.is_empty() && new.is_empty() { Kind::Tests } else { Kind::Code }
            } else if let Some(graft) = graft_for(&path) {
                let texts = texts()?;
                test_modules.extend(texts.iter().flatten().flat_map(|text| rust::test_modules(&path, text)));
                Kind::of_mixed(graft, &texts)
            } else {
                Kind::Code
            };
            kinds.push((file, path, kind));
        }
        for (_, path, kind) in &mut kinds {
            if rust::is_in_any(path, &test_modules) {
                *kind = Kind::Tests;
            }
        }

        let blend = |pick: fn(&Kind) -> Version| {
            let versions: Vec<(&ChangedPath, _)> =
                kinds.iter().map(|(file, _, kind)| (*file, pick(kind))).collect();
            tree.blend(&versions)
        };
        let of_tests = || kinds.iter().filter(|(_, _, kind)| !matches!(kind, Kind::Code));
        let removed = of_tests().filter(|(file, path, _)| file.is_removed() && self.tests.is_match(path));
        Ok(Split {
            new_on_old: blend(Kind::in_new_on_old)?,
            old_on_new: blend(Kind::in_old_on_new)?,
            files: of_tests().map(|(_, path, _)| path.clone()).collect(),
            removed: removed.map(|(_, path, _)| path.clone()).collect(),
            entangled,
        })
    }

    fn is_test(&self, path: &str) -> bool {
        self.tests.is_match(path) || self.others.is_match(path)
    }
}

impl Kind {
    /// Of a file that may hold both. One that is new or gone stays with the code, whose absence its tests share.
    fn of_mixed(graft: Graft, texts: &[Option<String>; 2]) -> Self {
        let [Some(old), Some(new)] = texts else { return Self::Code };
        // Each graft has the same layout, so two of them are equal if their parts are.
        let grafts = [graft(old, old), graft(old, new), graft(new, old)];
        let [Some(old_on_old), Some(new_on_old), Some(old_on_new)] = grafts else { return Self::Code };
        let is_as_it_was = |text: &str| text.split_whitespace().eq(old_on_old.split_whitespace());
        if is_as_it_was(&new_on_old) {
            Self::Code
        } else if is_as_it_was(&old_on_new) {
            Self::Tests
        } else {
            Self::Both { new_on_old: Version::Text(new_on_old), old_on_new: Version::Text(old_on_new) }
        }
    }

    fn in_new_on_old(&self) -> Version {
        match self {
            Self::Code => Version::Starting,
            Self::Tests => Version::Published,
            Self::Both { new_on_old, .. } => new_on_old.clone(),
        }
    }

    fn in_old_on_new(&self) -> Version {
        match self {
            Self::Code => Version::Published,
            Self::Tests => Version::Starting,
            Self::Both { old_on_new, .. } => old_on_new.clone(),
        }
    }
}

fn graft_for(path: &str) -> Option<Graft> {
    match path.rsplit('/').next()? {
        "package.json" => Some(settings::graft_package),
        "pyproject.toml" | "setup.cfg" | "Cargo.toml" => Some(settings::graft_sections),
        name if name.starts_with("vite.config.") => Some(settings::graft_vite),
        name if name.ends_with(".rs") => Some(rust::graft),
        _ => None,
    }
}

/// Those of `names` that may mean `path`. Each is from the root, or from the folder of some project.
fn names_of<'a>(path: &'a str, names: &'a BTreeSet<String>) -> impl Iterator<Item = &'a str> {
    let ends = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
    [path].into_iter().chain(ends).filter(|end| names.contains(*end))
}

/// The lines of Python's doctests, or of Vitest's tests at the end of a source file.
fn examples(text: &str) -> Vec<&str> {
    if let Some(start) = text.find("import.meta.vitest") {
        return text[start..].lines().collect();
    }
    let mut is_example = false;
    let is_kept = |line: &&str| {
        let is_end = line.is_empty() || line.starts_with("\"\"\"") || line.starts_with("'''");
        is_example = line.contains(">>> ") || is_example && !is_end;
        is_example
    };
    text.lines().map(str::trim).filter(is_kept).collect()
}

fn globs(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        set.add(GlobBuilder::new(pattern.as_ref()).literal_separator(true).build()?);
    }
    set.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ecosystems_tests_are_known_by_name() {
        let files = TestFiles::new(&[]).unwrap();
        let tests = "test_a.py app/tests.py a/conftest.py tests/data/a.json src/a.spec.tsx a/__snapshots__/b.snap \
                     jest.config.cjs .mocharc.yml src/a/tests.rs a_test.go a/testdata/b src/test/java/A.java A.Tests/B.cs";
        for path in tests.split(' ') {
            assert!(files.is_test(path), "{path}");
        }
        for path in ["src/latest.py", "contest/a.js", "src/spec/a.rs", "numpy/testing/a.py", "Latest.java"] {
            assert!(!files.is_test(path), "{path}");
        }
    }

    #[test]
    fn test_paths_take_the_place_of_the_conventions() {
        let files = TestFiles::new(&["checks/".to_owned(), "*.t".to_owned()]).unwrap();
        let found = ["checks/a/b", "a.t", "conftest.py", "tests/a.py"].map(|path| files.is_test(path));
        assert_eq!(found, [true, true, true, false]);
    }
}
