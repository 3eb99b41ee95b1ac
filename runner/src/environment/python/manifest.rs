//! What a Python project declares, in any of the places where it may.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::lists::{FOR_TESTS, REQUIREMENT, normal, requirement_files};
use super::workflows;
use crate::environment::files::{Folder, entries, strings};
use crate::environment::text::pattern;
use crate::environment::want::Want;
use crate::fault::Fault;

/// The tables whose entries are extras, and then those whose entries are groups.
const OPTIONAL_LISTS: [&str; 4] =
    ["project/optional-dependencies", "dependency-groups", "tool/pdm/dev-dependencies", "tool/poetry/group"];
/// Extras of these names bring linters, some of which make themselves part of any run of pytest.
const FOR_LINTING: [&str; 5] = ["check", "checks", "lint", "mypy", "type"];

/// A name, and the list of strings that it is given.
static LIST_IN_SETUP_PY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(\w+)\s*=\s*\[((?:\s*["'][^"']*["']\s*,?)*)\s*\]"#));

pub(in crate::environment) struct Manifest<'a> {
    folder: Folder<'a>,
    pub(in crate::environment) pyproject: Value,
    setup_py: String,
    setup_cfg: String,
    tox_ini: String,
}

impl<'a> Manifest<'a> {
    pub(in crate::environment) fn read(folder: &Folder<'a>) -> Result<Self, Fault> {
        Ok(Self {
            folder: folder.clone(),
            pyproject: folder.data("pyproject.toml")?,
            setup_py: folder.text("setup.py")?,
            setup_cfg: folder.text("setup.cfg")?,
            tox_ini: folder.text("tox.ini")?,
        })
    }

    /// The table at a path such as `tool/poetry`.
    fn table(&self, path: &str) -> &Value {
        path.split('/').fold(&self.pyproject, |table, key| &table[key])
    }

    /// Whether the project is meant to be installed.
    pub(super) fn is_package(&self) -> bool {
        let declines = ["tool/poetry/package-mode", "tool/uv/package", "tool/pdm/distribution"];
        let has_name = self.table("project/name").is_string() || self.table("build-system").is_object();
        !declines.iter().any(|key| *self.table(key) == false)
            && (has_name || self.setup_py.contains("setup("))
    }

    /// Whether it says how it is built. If it does not, setuptools guesses, and gives up at a second module.
    pub(super) fn has_build_settings(&self) -> bool {
        self.table("build-system").is_object() || self.setup_py.contains("setup(")
    }

    /// The name under which it is installed, in its one spelling.
    pub(super) fn name(&self) -> Option<String> {
        let in_setup_py = pattern(r#"\bname\s*=\s*["']([^"']+)"#).captures(&self.setup_py);
        let names = [
            self.table("project/name").as_str(),
            self.table("tool/poetry/name").as_str(),
            ini_values(&self.setup_cfg, "metadata", "name").first().copied(),
            in_setup_py.and_then(|found| found.get(1)).map(|name| name.as_str()),
        ];
        names.into_iter().flatten().next().map(normal)
    }

    /// The names of the packages that it asks for, as far as they can be read without running anything.
    pub(super) fn required_names(&self) -> BTreeSet<String> {
        let mut lines: Vec<String> = self.requirements().into_iter().flat_map(|(_, listed)| listed).collect();
        lines.extend(self.listed_for_setuptools("install_requires"));
        for file in requirement_files(&self.folder) {
            lines.extend(self.folder.text(&file).unwrap_or_default().lines().map(str::to_owned));
        }
        lines.iter().filter_map(|line| Some(normal(&REQUIREMENT.captures(line)?[1]))).collect()
    }

    /// Whether installing it compiles something.
    pub(super) fn is_compiled(&self) -> bool {
        let signs = [
            "ext_modules",
            "ext-modules",
            "cffi_modules",
            "rust_extensions",
            "cythonize",
            "cython",
            "Cython",
            "mypyc",
            "maturin",
            "meson",
            "scikit",
            "cmake",
        ];
        let settings = format!("{} {}", self.table("build-system"), self.table("tool/setuptools"));
        !self.table("tool/poetry/build").is_null()
            || signs.iter().any(|sign| settings.contains(sign))
            || signs[..5].iter().any(|sign| self.setup_py.contains(sign))
    }

    /// The file that has to be run to learn the project's dependencies, if they are not simply listed.
    pub(in crate::environment) fn computes_its_dependencies(&self) -> Option<&'static str> {
        if self.table("project").is_object() {
            let is_dynamic = strings(self.table("project/dynamic")).any(|key| key.ends_with("dependencies"));
            is_dynamic.then_some("pyproject.toml")
        } else if self.setup_py.contains("setup(") {
            Some("setup.py")
        } else {
            (self.setup_cfg.contains("[metadata]") || self.table("tool/flit").is_object())
                .then_some("pyproject.toml")
        }
    }

    pub(super) fn wants(&self) -> Vec<Want> {
        let in_setup_py = pattern(r#"python_requires\s*=\s*["']([^"']+)"#).captures(&self.setup_py);
        let ranges = [
            ("pyproject.toml", self.table("project/requires-python").as_str()),
            ("pyproject.toml", self.table("tool/poetry/dependencies/python").as_str()),
            ("setup.cfg", ini_values(&self.setup_cfg, "options", "python_requires").first().copied()),
            ("setup.py", in_setup_py.and_then(|found| found.get(1)).map(|range| range.as_str())),
        ];
        let pipfile = self.folder.data("Pipfile").unwrap_or_default();
        let ranges = ranges.into_iter().chain([("Pipfile", pipfile["requires"]["python_version"].as_str())]);
        let want =
            |(file, range): (&str, Option<&str>)| Some(Want::new("python", range?, &self.folder.shown(file)));
        ranges.filter_map(want).collect()
    }

    /// The extras that the tests need: by their names, or since tox, Hatch or CI installs them.
    pub(in crate::environment) fn extras(&self) -> Vec<String> {
        let tables = ["project/optional-dependencies", "tool/poetry/extras"];
        let declared: Vec<_> =
            tables.iter().flat_map(|path| entries(self.table(path))).map(|(name, _)| name).collect();
        let mut wanted = self.chosen("extras");
        wanted.extend(self.hatch("features"));
        wanted.extend(workflows::extras(&self.folder, &declared));
        let is_aside = |name: &str| name.starts_with("doc") || FOR_LINTING.contains(&name);
        wanted.retain(|name| !is_aside(name) || self.list_with_pytest() == Some(name));
        // pip only warns of an extra that turns out not to exist.
        if self.computes_its_dependencies().is_none() || !self.table("tool/poetry").is_null() {
            wanted.retain(|name| declared.contains(&name.as_str()));
        }
        wanted.into_iter().collect()
    }

    /// The dependency groups that the tests need, of those in these tables.
    pub(in crate::environment) fn groups(&self, tables: &[&str]) -> Vec<String> {
        let mut wanted = self.chosen("dependency_groups");
        wanted.retain(|name| tables.iter().any(|path| !self.table(path)[name].is_null()));
        wanted.into_iter().collect()
    }

    /// The usual names, those that tox gives under `key`, and that of the list with pytest.
    fn chosen(&self, key: &str) -> BTreeSet<String> {
        let listed = self.tox(key).into_iter().flat_map(|line| line.split(',')).map(str::trim);
        listed.chain(FOR_TESTS).chain(self.list_with_pytest()).map(str::to_owned).collect()
    }

    /// The extra or group that has pytest or a plugin of it: one with a usual name, or else the shortest.
    fn list_with_pytest(&self) -> Option<&str> {
        let lists = OPTIONAL_LISTS.iter().flat_map(|path| entries(self.table(path)));
        let lists = lists.map(|(name, list)| (name, list.to_string()));
        let with_pytest = lists.filter(|(_, list)| list.contains("\"pytest"));
        with_pytest.min_by_key(|(name, list)| (!FOR_TESTS.contains(name), list.len())).map(|(name, _)| name)
    }

    /// Every requirement that the project and its tests list, by the file that lists it.
    pub(in crate::environment) fn requirements(&self) -> Vec<(&'static str, Vec<String>)> {
        let mut listed: Vec<&str> = strings(self.table("project/dependencies")).collect();
        listed.extend(strings(self.table("tool/uv/dev-dependencies")));
        let mut groups = self.groups(&["dependency-groups", "tool/pdm/dev-dependencies"]);
        let mut next = 0;
        while let Some(name) = groups.get(next).cloned() {
            next += 1;
            let group = &self.table("dependency-groups")[&name];
            listed.extend(strings(group).chain(strings(&self.table("tool/pdm/dev-dependencies")[&name])));
            for included in
                group.as_array().into_iter().flatten().filter_map(|item| item["include-group"].as_str())
            {
                if !groups.iter().any(|known| known == included) {
                    groups.push(included.to_owned());
                }
            }
        }
        let mut listed: Vec<_> = listed.into_iter().map(str::to_owned).collect();
        listed.extend(self.hatch("dependencies").chain(self.hatch("extra-dependencies")));
        let of_tox =
            self.tox("deps").into_iter().filter(|line| !line.starts_with(['-', '.']) && !line.contains('{'));
        vec![
            ("pyproject.toml", self.with_extras(listed, self.extras())),
            ("tox.ini", self.with_extras(of_tox.map(str::to_owned).collect(), Vec::new())),
            ("setup.py", self.listed_for_setuptools("tests_require")),
        ]
    }

    /// What CI installs for tests whose needs no manifest lists.
    pub(in crate::environment) fn listed_only_in_ci(&self) -> Vec<String> {
        let required = self.required_names();
        let mut names = workflows::packages(&self.folder);
        let own_name = self.name();
        names.retain(|name| {
            !required.contains("pytest") && !required.contains(name) && Some(name) != own_name.as_ref()
        });
        names
    }

    /// Adds what `extras` list. A requirement for the project itself stands for its extras alone, so
    /// that no registry is asked for it.
    fn with_extras(&self, mut pending: Vec<String>, extras: Vec<String>) -> Vec<String> {
        let own_name = normal(self.table("project/name").as_str().unwrap_or("this-project"));
        pending.push(format!("{own_name}[{}]", extras.join(",")));
        let mut seen = BTreeSet::new();
        let mut requirements = BTreeSet::new();
        while let Some(requirement) = pending.pop() {
            let Some(own) = REQUIREMENT.captures(&requirement).filter(|found| normal(&found[1]) == own_name)
            else {
                requirements.insert(requirement);
                continue;
            };
            let names = own.get(2).map_or("", |names| names.as_str()).split(',').map(normal);
            for name in names.filter(|name| seen.insert(name.clone())) {
                let extra =
                    entries(self.table("project/optional-dependencies")).find(|(key, _)| normal(key) == name);
                pending.extend(extra.into_iter().flat_map(|(_, list)| strings(list)).map(str::to_owned));
            }
        }
        requirements.into_iter().filter(|requirement| !requirement.starts_with('-')).collect()
    }

    /// A plain list that `setup.py` or `setup.cfg` gives under `key`.
    fn listed_for_setuptools(&self, key: &str) -> Vec<String> {
        let mut lists = LIST_IN_SETUP_PY.captures_iter(&self.setup_py).map(|found| found.extract().1);
        let quoted = lists.find(|[name, _]| *name == key).map_or("", |[_, list]| list);
        let listed = quoted.split(['"', '\'']).skip(1).step_by(2);
        listed.chain(ini_values(&self.setup_cfg, "options", key)).map(str::to_owned).collect()
    }

    /// The files that tox installs, and that have none of the usual names.
    pub(in crate::environment) fn tox_requirement_files(&self) -> Vec<String> {
        let usual = requirement_files(&self.folder);
        let named = self.tox("deps").into_iter().filter_map(|line| line.strip_prefix("-r"));
        let files = named.map(|file| file.trim().trim_start_matches("{toxinidir}/").to_owned());
        files.filter(|file| self.folder.has(file) && !usual.contains(file)).collect()
    }

    /// What tox gives a plain test environment under `key`. A line for some environments begins with their
    /// names, and one for all but some with a `!`.
    fn tox(&self, key: &str) -> Vec<&str> {
        let in_ini = ini_values(&self.tox_ini, "testenv", key).into_iter().filter_map(|line| {
            match line.split_once(':').filter(|(_, rest)| !rest.starts_with("//")) {
                Some((names, rest)) => {
                    names.split('-').all(|name| name.starts_with('!')).then(|| rest.trim())
                }
                None => Some(line),
            }
        });
        in_ini.chain(strings(&self.table("tool/tox/env_run_base")[key])).collect()
    }

    /// What Hatch gives its test environments under `key`.
    fn hatch(&self, key: &str) -> impl Iterator<Item = String> {
        let environments =
            ["default", "test", "hatch-test"].map(|name| &self.table("tool/hatch/envs")[name][key]);
        environments.into_iter().flat_map(strings).filter(|line| !line.contains('{')).map(str::to_owned)
    }

    /// Whether any manifest or setting has this word.
    pub(super) fn mentions(&self, word: &str) -> bool {
        let others = ["pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "Pipfile"].map(str::to_owned);
        requirement_files(&self.folder).iter().chain(&others).any(|file| self.folder.mentions(file, &[word]))
    }
}

/// The lines of one value in a file of Python's `configparser`, without comments.
fn ini_values<'a>(text: &'a str, section: &str, key: &str) -> Vec<&'a str> {
    let heading = format!("[{section}]");
    let body = text
        .lines()
        .skip_while(|line| line.trim() != heading)
        .skip(1)
        .take_while(|line| !line.starts_with('['));
    let value_on = |line: &'a str| {
        let (name, value) = line.split_once(['=', ':'])?;
        name.trim_end().eq_ignore_ascii_case(key).then_some(value)
    };
    let mut lines = body.skip_while(|line| value_on(line).is_none());
    let first = lines.next().and_then(value_on);
    let rest = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t', '#', ';']));
    let values = first.into_iter().chain(rest).map(|line| line.split(" #").next().unwrap_or_default().trim());
    values.filter(|line| !line.is_empty() && !line.starts_with(['#', ';'])).collect()
}
