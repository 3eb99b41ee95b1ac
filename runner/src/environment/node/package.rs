//! One `package.json`.

use serde_json::Value;

use crate::environment::files::{Folder, entries};
use crate::fault::Fault;

/// The scripts that an install runs, in its order.
const INSTALL_SCRIPTS: [&str; 4] = ["preinstall", "install", "postinstall", "prepare"];
/// A script with one of these words sets up a developer's machine, and has nothing to do here.
const FOR_DEVELOPERS: [&str; 6] =
    ["husky", "lefthook", "git-hooks", "hooksPath", "only-allow", "playwright install"];
const MAX_TEST_FILES: usize = 200;

pub(super) struct Package<'a> {
    pub(super) folder: Folder<'a>,
    pub(super) data: Value,
}

impl<'a> Package<'a> {
    pub(super) fn read(folder: &Folder<'a>) -> Result<Self, Fault> {
        match folder.data("package.json")? {
            data @ (Value::Object(_) | Value::Null) => Ok(Self { folder: folder.clone(), data }),
            _ => Err(folder.unreadable("package.json", "it is not a JSON object")),
        }
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.data["name"].as_str()
    }

    /// The manager that it names, with the version.
    pub(super) fn manager(&self) -> Option<(String, Option<String>)> {
        if let Some((name, version)) =
            self.data["packageManager"].as_str().and_then(|text| text.split_once('@'))
        {
            return Some((name.to_owned(), version.split('+').next().map(str::to_owned)));
        }
        let named = &self.data["devEngines"]["packageManager"];
        Some((named["name"].as_str()?.to_owned(), named["version"].as_str().map(str::to_owned)))
    }

    pub(super) fn script(&self, name: &str) -> Option<&str> {
        self.data["scripts"][name].as_str().filter(|script| !script.trim().is_empty())
    }

    /// Unless it only prints that there are none.
    pub(super) fn test_script(&self) -> Option<&str> {
        let does_nothing =
            |part: &str| matches!(part.split_whitespace().next(), Some("echo" | "exit" | "true") | None);
        self.script("test").filter(|script| !script.split(['&', ';', '|']).all(does_nothing))
    }

    /// Whether installing it would run anything of its own.
    pub(super) fn has_install_scripts(&self) -> bool {
        self.is_native()
            || INSTALL_SCRIPTS.iter().chain(&["prepublish"]).any(|name| self.script(name).is_some())
    }

    /// The scripts to run, one by one, in place of an install's running them.
    pub(super) fn install_scripts(&self, runs_hooks: bool) -> Vec<&'static str> {
        let is_needless = |part: &str| {
            FOR_DEVELOPERS.iter().any(|word| part.contains(word))
                || ["", "true"].contains(&part.trim())
                || only_installs(part)
        };
        let is_needed = |name: &&str| {
            self.script(name).is_some_and(|script| !script.split(['&', ';', '|']).all(is_needless))
        };
        let mut scripts: Vec<_> = INSTALL_SCRIPTS.into_iter().filter(is_needed).collect();
        if runs_hooks && scripts.contains(&"install") {
            scripts.retain(|name| !matches!(*name, "preinstall" | "postinstall"));
        }
        scripts
    }

    pub(super) fn is_native(&self) -> bool {
        self.folder.has("binding.gyp")
    }

    /// Each dependency's name, and what is asked of it.
    fn dependencies(&self) -> impl Iterator<Item = (&str, &str)> {
        let tables = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
        let all = tables.into_iter().flat_map(|table| entries(&self.data[table]));
        all.filter_map(|(name, wanted)| Some((name, wanted.as_str()?)))
    }

    pub(super) fn depends_on(&self, name: &str) -> bool {
        self.dependencies().any(|(dependency, _)| dependency == name)
    }

    /// The folder and the name of each dependency that comes from a folder.
    pub(super) fn copied_dependencies(&self) -> Vec<(&str, &str)> {
        let folder_of = |(name, wanted)| {
            let path = str::strip_prefix(wanted, "file:").or(wanted.starts_with('.').then_some(wanted))?;
            self.folder.has(&format!("{path}/package.json")).then_some((path, name))
        };
        self.dependencies().filter_map(folder_of).collect()
    }

    pub(super) fn test_files(&self) -> Vec<&'a str> {
        let glob =
            "**/{*.test,*.spec,test,test/**/*,tests/**/*,__tests__/**/*}.{js,cjs,mjs,jsx,ts,cts,mts,tsx}";
        self.folder.matching(glob).into_iter().take(MAX_TEST_FILES).collect()
    }
}

/// Whether one command of a script only installs another folder's dependencies, as setup does by itself.
fn only_installs(command: &str) -> bool {
    let words: Vec<_> = command.trim_matches(['(', ')', ' ']).split_whitespace().collect();
    match words.as_slice() {
        ["cd", _] | ["yarn"] => true,
        ["npm" | "pnpm" | "yarn" | "bun", rest @ ..] => {
            let has_any = |verbs: &[&str]| rest.iter().any(|word| verbs.contains(word));
            has_any(&["install", "ci", "i"]) && !has_any(&["run", "exec"])
        }
        _ => false,
    }
}
