//! `go test`, by its JSON where the command asks for that, and else by the verbose lines that the JSON is made from.

use serde::Deserialize;

use super::{Launch, Runner, Source};
use crate::proof::results::{Outcome, Reading};

pub(super) const RUNNER: Runner = Runner { name: "go test", ask, source: Source::Output, read };

/// Unlike `-json`, this leaves an output that a person, or the rest of the command, can read.
fn ask(launch: &mut Launch) {
    launch.prepend("GOFLAGS", "-test.v", ' ');
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    package: String,
    test: Option<String>,
    failed_build: Option<String>,
}

fn read(text: &str, reading: &mut Reading) {
    // A package's name comes after its tests.
    let mut tests = Vec::new();
    let mut is_verbose = false;
    for line in text.lines() {
        if line.starts_with("{\"Time\":") {
            read_event(line, reading);
        } else if line.starts_with("=== RUN ") {
            is_verbose = true;
        } else if let Some((word, rest)) =
            line.trim_start().strip_prefix("--- ").and_then(|line| line.split_once(": "))
        {
            tests.extend(rest.split(' ').next().zip(outcome(word)));
        } else if let Some(rest) = line.strip_prefix("ok  \t").or(line.strip_prefix("FAIL\t")) {
            let package = rest.split([' ', '\t']).next().unwrap_or_default();
            if rest.ends_with(" failed]") {
                reading.group(&format!("{package}."), Outcome::Failed);
            }
            if !is_verbose && !tests.is_empty() {
                reading.give_up();
            }
            for (name, outcome) in tests.drain(..) {
                reading.test(&format!("{package}.{name}"), outcome);
            }
        }
    }
}

fn read_event(line: &str, reading: &mut Reading) {
    let Ok(Event { action, package, test, failed_build }) = serde_json::from_str(line) else { return };
    match (outcome(&action.to_uppercase()), test) {
        (Some(outcome), Some(test)) => reading.test(&format!("{package}.{test}"), outcome),
        (Some(outcome), None) if failed_build.is_some() => reading.group(&format!("{package}."), outcome),
        _ => {}
    }
}

fn outcome(word: &str) -> Option<Outcome> {
    match word {
        "PASS" => Some(Outcome::Passed),
        "FAIL" => Some(Outcome::Failed),
        "SKIP" => Some(Outcome::Skipped),
        _ => None,
    }
}
