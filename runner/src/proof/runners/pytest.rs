//! pytest, by its JUnit XML.

use std::collections::BTreeMap;

use quick_xml::events::{BytesStart, Event};

use super::{Launch, Runner, Source, inside};
use crate::proof::results::{Outcome, Reading};

/// pytest expands a variable in this path only if it is set. So a pytest that a test starts writes elsewhere.
const CHANNEL: &str = "pytest$PYTEST_CURRENT_TEST";

/// Their plugins add a test of this name for each source file, which does not make that a test file.
const LINTERS: [&str; 10] =
    ["ruff", "format", "flake8", "flake-8", "mypy", "pylint", "black", "isort", "pycodestyle", "pydocstyle"];

pub(super) const RUNNER: Runner = Runner { name: "pytest", ask, source: Source::Channel(CHANNEL), read };

fn ask(launch: &mut Launch) {
    if !launch.command.contains("no:junitxml") {
        // The first family names each test's file. One file that does not load would otherwise stop the rest.
        let options = "-o junit_family=xunit1 --continue-on-collection-errors";
        launch.prepend("PYTEST_ADDOPTS", &format!("--junitxml={} {options}", inside(CHANNEL)), ' ');
    }
}

/// One `testcase` element.
struct Case {
    class: String,
    name: String,
    file: String,
    outcome: Outcome,
}

fn read(text: &str, reading: &mut Reading) {
    for document in text.split("<?xml").skip(1) {
        let Some(cases) = document.split_once("?>").and_then(|(_, body)| cases(body)) else {
            return reading.give_up();
        };
        // A test that fails, and then fails to tidy up, is there twice.
        let mut tests = BTreeMap::new();
        for case in cases {
            if case.class.is_empty() {
                // A whole file or folder, whose tests were never collected.
                for start in
                    [format!("{}::", case.file), format!("{}/", case.file), format!("{}.", case.name)]
                {
                    reading.group(&start, case.outcome);
                }
            } else {
                if !LINTERS.iter().any(|linter| case.name.eq_ignore_ascii_case(linter)) {
                    reading.file(&case.file);
                }
                let outcome = tests.entry(case.node_id()).or_insert(case.outcome);
                *outcome = case.outcome.max(*outcome);
            }
        }
        for (name, outcome) in tests {
            reading.test(&name, outcome);
        }
    }
}

/// `None` unless the document is whole.
fn cases(document: &str) -> Option<Vec<Case>> {
    let mut reader = quick_xml::Reader::from_str(document);
    let mut cases: Vec<Case> = Vec::new();
    loop {
        let element = match reader.read_event().ok()? {
            Event::Start(element) | Event::Empty(element) => element,
            Event::Eof => return document.trim_end().ends_with("</testsuites>").then_some(cases),
            _ => continue,
        };
        let outcome = match element.name().as_ref() {
            b"failure" | b"error" => Outcome::Failed,
            b"skipped" => Outcome::Skipped,
            b"testcase" => {
                let [class, name, file] = ["classname", "name", "file"].map(|key| attribute(&element, key));
                cases.push(Case { class, name, file, outcome: Outcome::Passed });
                continue;
            }
            _ => continue,
        };
        if let Some(case) = cases.last_mut() {
            case.outcome = case.outcome.max(outcome);
        }
    }
}

fn attribute(element: &BytesStart, key: &str) -> String {
    let Ok(Some(found)) = element.try_get_attribute(key) else { return String::new() };
    let raw = String::from_utf8_lossy(&found.value);
    quick_xml::escape::unescape(&raw).unwrap_or(raw.clone()).into_owned()
}

impl Case {
    /// As in `tests/test_a.py::TestB::test_c`. An inherited test has the file of its base, so it keeps its dotted name.
    fn node_id(&self) -> String {
        let Self { class, name, file, .. } = self;
        let module = file.trim_end_matches(".py").replace('/', ".");
        match class.strip_prefix(&module).filter(|rest| rest.is_empty() || rest.starts_with('.')) {
            Some(classes) => format!("{file}{}::{name}", classes.replace('.', "::")),
            None => format!("{class}.{name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::results::tests::read_with;

    #[test]
    fn deep_nesting_is_read_without_recursion() {
        let document = format!("<?xml version=\"1.0\"?>{}", "<a>".repeat(200_000));
        assert_eq!(read_with(read, &document), ["partial"]);
    }

    #[test]
    fn each_of_two_reports_is_read() {
        let report = |name| {
            format!(
                r#"<?xml version="1.0"?><testsuites><testcase classname="t.a.B" name="{name}" file="t/a.py"/></testsuites>"#
            )
        };
        assert_eq!(
            read_with(read, &(report("x[1&amp;2]") + &report("y"))),
            ["t/a.py::B::x[1&2]: Passed", "t/a.py::B::y: Passed"]
        );
    }
}
