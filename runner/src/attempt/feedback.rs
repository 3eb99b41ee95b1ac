//! What an agent is told of the checks that its work failed.

use super::trial::Subject;
use crate::record::redactor;

const MAX_CHECKS: usize = 5;
const MAX_OUTPUT_BYTES: usize = 8000;
const LONGEST_NAME: usize = 2000;

/// A paragraph for each check.
#[derive(Default)]
pub(super) struct Feedback(Vec<String>);

impl Feedback {
    pub(super) fn add(&mut self, subject: Subject<'_>, why: &str, output: &str) {
        if self.0.len() == MAX_CHECKS {
            return;
        }
        let name = match subject {
            Subject::Tests { command, .. } => format!("{} (`{command}`)", subject.name()),
            Subject::Criterion(_) => subject.name(),
        };
        let mut text = jern_evidence::clip(&format!("{name} failed: {why}"), LONGEST_NAME);
        let output = anstream::adapter::strip_str(output).to_string();
        let end = output[output.ceil_char_boundary(output.len().saturating_sub(MAX_OUTPUT_BYTES))..].trim();
        if !end.is_empty() {
            text += &format!(". Its output ends:\n\n{end}");
        }
        self.0.push(text);
    }

    /// They fit in one argument or variable. `None` if no check failed.
    pub(super) fn words(&self) -> Option<String> {
        let checks = redactor().text(&self.0.join("\n\n")).replace('\0', "");
        let words = format!(
            "The runner checked your work. Find the cause of this, and mend it; do not weaken a test.\n\n{checks}"
        );
        (!self.0.is_empty()).then_some(words)
    }
}
