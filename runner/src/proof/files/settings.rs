//! Files that hold a test runner's settings among others. Each function here takes those settings from `tests`, and
//! the rest from `code`.

use serde_json::{Map, Value};

const PACKAGE_KEYS: [&str; 7] = ["jest", "mocha", "vitest", "ava", "tap", "c8", "nyc"];
const SECTIONS: [&str; 8] =
    ["tool.pytest", "tool:pytest", "tool.coverage", "coverage:", "tool.tox", "tox:", "test]", "profile.test"];

pub(super) fn graft_package(code: &str, tests: &str) -> Option<String> {
    let mut code: Map<String, Value> = serde_json::from_str(code).ok()?;
    let tests: Map<String, Value> = serde_json::from_str(tests).ok()?;
    let mut scripts = scripts_of(&code, false);
    scripts.extend(scripts_of(&tests, true));
    code.retain(|key, _| key != "scripts" && !PACKAGE_KEYS.contains(&key.as_str()));
    code.insert("scripts".to_owned(), scripts.into());
    code.extend(tests.into_iter().filter(|(key, _)| PACKAGE_KEYS.contains(&key.as_str())));
    serde_json::to_string_pretty(&code).ok()
}

/// The commands of a `package.json` that run its tests.
pub(super) fn test_scripts(package: &str) -> Vec<String> {
    let package = serde_json::from_str(package).unwrap_or_default();
    let scripts = scripts_of(&package, true).into_iter().filter(|(name, _)| !name.starts_with("pre"));
    scripts.filter_map(|(_, script)| script.as_str().map(str::to_owned)).collect()
}

fn scripts_of(package: &Map<String, Value>, of_tests: bool) -> Map<String, Value> {
    let mut scripts = package.get("scripts").and_then(Value::as_object).cloned().unwrap_or_default();
    let is_of_tests =
        |name: &str| ["test", "unit", "spec", "jest", "mocha"].iter().any(|word| name.contains(word));
    scripts.retain(|name, _| is_of_tests(name) == of_tests);
    scripts
}

/// For TOML and INI.
pub(super) fn graft_sections(code: &str, tests: &str) -> Option<String> {
    Some(sections(code, false) + &sections(tests, true))
}

fn sections(text: &str, of_tests: bool) -> String {
    let mut is_of_tests = false;
    let is_kept = |line: &&str| {
        if line.starts_with('[') {
            let header = line.trim_start_matches(['[', ' ']);
            is_of_tests = SECTIONS.iter().any(|name| header.starts_with(name));
        }
        is_of_tests == of_tests
    };
    text.lines().filter(is_kept).flat_map(|line| [line, "\n"]).collect()
}

/// It is a program, and cannot be cut. So it goes whole with the tests, if it has settings for them.
pub(super) fn graft_vite(code: &str, tests: &str) -> Option<String> {
    [code, tests].iter().any(|text| text.contains("test:")).then(|| tests.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_package_keeps_its_code_and_takes_the_others_test_settings() {
        let code = json!({"main": "new.js", "scripts": {"build": "new", "test": "new"}, "jest": {}});
        let tests = json!({"main": "old.js", "scripts": {"build": "old", "pretest": "old"}, "mocha": {}});
        let grafted: Value = graft_package(&code.to_string(), &tests.to_string()).unwrap().parse().unwrap();
        assert_eq!(
            grafted,
            json!({"main": "new.js", "scripts": {"build": "new", "pretest": "old"}, "mocha": {}})
        );
    }

    #[test]
    fn a_runners_section_goes_with_the_tests() {
        let file = |age| format!("[tool.pytest.ini_options]\na = '{age}'\n[project]\nb = '{age}'\n");
        assert_eq!(
            graft_sections(&file("new"), &file("old")).unwrap(),
            "[project]\nb = 'new'\n[tool.pytest.ini_options]\na = 'old'\n"
        );
    }
}
