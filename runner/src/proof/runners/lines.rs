//! What the hooks write for a test runner that has no format of its own to ask for: one JSON object a line.

use serde::Deserialize;

use super::from_root;
use crate::proof::results::{Outcome, Reading};

#[derive(Deserialize)]
struct Line {
    file: Option<String>,
    name: String,
    outcome: Outcome,
    /// Whether `name` is only the start of the names of the tests that it is about.
    #[serde(default)]
    group: bool,
}

pub(super) fn read(text: &str, reading: &mut Reading) {
    for line in text.lines() {
        let Ok(Line { file, mut name, outcome, group }) = serde_json::from_str(line) else {
            return reading.give_up();
        };
        if let Some(file) = file.as_deref().map(from_root) {
            reading.file(file);
            name = if name.is_empty() && !group { file.to_owned() } else { format!("{file} > {name}") };
        }
        if group { reading.group(&name, outcome) } else { reading.test(&name, outcome) }
    }
}
