//! Jest. `hooks/node.cjs` gives it `--json`.

use serde::Deserialize;

use super::{Runner, Source, from_root, load_node_hook};
use crate::proof::results::{Outcome, Reading};

pub(super) const RUNNER: Runner =
    Runner { name: "jest", ask: load_node_hook, source: Source::Channel("jest"), read };

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    test_results: Vec<File>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    name: String,
    status: String,
    assertion_results: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Test {
    ancestor_titles: Vec<String>,
    title: String,
    status: String,
}

pub(super) fn read(text: &str, reading: &mut Reading) {
    for report in serde_json::Deserializer::from_str(text).into_iter::<Report>() {
        let Ok(report) = report else { return reading.give_up() };
        for File { name, status, assertion_results: tests } in report.test_results {
            let file = from_root(&name);
            reading.file(file);
            if tests.is_empty() && status == "failed" {
                reading.group(&format!("{file} > "), Outcome::Failed);
            }
            for test in tests {
                let outcome = match test.status.as_str() {
                    "passed" => Outcome::Passed,
                    "failed" => Outcome::Failed,
                    _ => Outcome::Skipped,
                };
                let suites =
                    test.ancestor_titles.iter().map(String::as_str).filter(|title| !title.is_empty());
                let titles: Vec<_> = [file].into_iter().chain(suites).chain([test.title.as_str()]).collect();
                reading.test(&titles.join(" > "), outcome);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::results::tests::read_with;

    #[test]
    fn a_report_that_is_cut_is_partial() {
        assert_eq!(read_with(read, r#"{"testResults": [{"name": "#), ["partial"]);
    }
}
