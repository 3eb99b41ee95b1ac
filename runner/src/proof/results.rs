//! What became of each test in one run. All of it comes from untrusted code, so it is bounded, and only ever text.

use std::collections::{BTreeMap, BTreeSet};

use jern_evidence::clip;

use crate::record::redactor;

const MAX_TESTS: usize = 200_000;
const MAX_GROUPS: usize = 1000;
const LONGEST_NAME: usize = 300;

/// What became of one test. A test that is expected to fail counts as skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Outcome {
    Passed,
    Skipped,
    Failed,
}

/// The results of one run, while they are being read.
#[derive(Debug, Default)]
pub(super) struct Reading {
    /// Several tests may have one name.
    outcomes: BTreeMap<String, Vec<Outcome>>,
    count: usize,
    results: Results,
}

/// The results of one run. They are empty if no known test runner gave any.
#[derive(Clone, Debug, Default)]
pub(crate) struct Results {
    pub(super) tests: BTreeMap<String, Outcome>,
    /// Files, classes and packages that were skipped, or could not be loaded, by how their tests' names begin.
    groups: Vec<(String, Outcome)>,
    /// The files that the tests are in, as their runner names them.
    pub(super) files: BTreeSet<String>,
    pub(super) runners: BTreeSet<&'static str>,
    /// Some could not be read, so a test's absence means nothing.
    pub(super) is_partial: bool,
}

impl Reading {
    pub(super) fn test(&mut self, name: &str, outcome: Outcome) {
        self.count += 1;
        if self.count > MAX_TESTS {
            return self.give_up();
        }
        self.outcomes.entry(bounded(name)).or_default().push(outcome);
    }

    /// What holds for each test whose name begins with `start`, and that has no result of its own.
    pub(super) fn group(&mut self, start: &str, outcome: Outcome) {
        if self.results.groups.len() < MAX_GROUPS {
            self.results.groups.push((bounded(start), outcome));
        }
    }

    pub(super) fn file(&mut self, path: &str) {
        if self.results.files.len() < MAX_TESTS && !self.results.files.contains(path) {
            self.results.files.insert(clip(path, LONGEST_NAME));
        }
    }

    pub(super) fn give_up(&mut self) {
        self.results.is_partial = true;
    }

    /// Has `read` add the results of the test runner `name`, if there are any.
    pub(super) fn of_runner(&mut self, name: &'static str, read: impl FnOnce(&mut Self)) {
        let before = (self.count, self.results.groups.len());
        read(self);
        if (self.count, self.results.groups.len()) != before {
            self.results.runners.insert(name);
        }
    }

    /// Tests of one name are numbered from the best result to the worst, since they may end in any order.
    pub(super) fn finish(mut self) -> Results {
        for (name, mut outcomes) in self.outcomes {
            outcomes.sort();
            for (number, outcome) in (1..).zip(outcomes) {
                let name = if number == 1 { name.clone() } else { format!("{name} ({number})") };
                self.results.tests.insert(name, outcome);
            }
        }
        self.results
    }
}

impl Results {
    /// The test's own result, or else that of a group that it is in.
    pub(super) fn outcome(&self, name: &str) -> Option<Outcome> {
        let of_group = || self.groups.iter().find(|(start, _)| name.starts_with(start)).map(|group| group.1);
        self.tests.get(name).copied().or_else(of_group)
    }

    pub(super) fn failed(&self) -> impl Iterator<Item = &String> {
        self.tests.iter().filter(|(_, outcome)| **outcome == Outcome::Failed).map(|(name, _)| name)
    }
}

/// A secret goes before the cut, which could otherwise leave half of it.
fn bounded(name: &str) -> String {
    clip(&redactor().text(name), LONGEST_NAME)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// What `read` makes of `text`, as `name: outcome` for each test and `start*: outcome` for each group.
    pub(in crate::proof) fn read_with(read: fn(&str, &mut Reading), text: &str) -> Vec<String> {
        let mut reading = Reading::default();
        read(text, &mut reading);
        let results = reading.finish();
        let tests = results.tests.iter().map(|(name, outcome)| format!("{name}: {outcome:?}"));
        let groups = results.groups.iter().map(|(start, outcome)| format!("{start}*: {outcome:?}"));
        tests.chain(groups).chain(results.is_partial.then(|| "partial".to_owned())).collect()
    }

    #[test]
    fn tests_of_one_name_are_numbered_whatever_their_order() {
        let read = |_: &str, reading: &mut Reading| {
            reading.test("a", Outcome::Failed);
            reading.test("a", Outcome::Passed);
        };
        assert_eq!(read_with(read, ""), ["a: Passed", "a (2): Failed"]);
    }

    #[test]
    fn a_long_name_is_cut() {
        let read = |text: &str, reading: &mut Reading| reading.test(text, Outcome::Passed);
        assert!(read_with(read, &"é".repeat(5000))[0].len() < LONGEST_NAME + 20);
    }

    #[test]
    fn too_many_tests_make_the_results_partial() {
        let mut reading = Reading { count: MAX_TESTS, ..Reading::default() };
        reading.test("one more", Outcome::Passed);
        assert!(reading.finish().is_partial);
    }
}
