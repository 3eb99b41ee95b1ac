//! What the runs of the test command show about each test.

use std::collections::BTreeSet;

use jern_evidence::{RunResult, TestsProof};

use super::files::Split;
use super::results::{Outcome, Results};

/// A list of the receipt keeps this many names.
const MAX_LISTED: usize = 500;
const MAX_NOTED: usize = 10;

/// One run of the test command.
#[derive(Clone, Debug)]
pub(crate) struct TestRun {
    /// Whether it exited with 0, and no runner reported a failed test.
    has_passed: bool,
    hides_failures: bool,
    results: Results,
}

/// The four runs. Where two trees are the same, so are their runs.
pub(crate) struct Runs {
    pub(crate) before: TestRun,
    pub(crate) after: TestRun,
    pub(crate) new_on_old: TestRun,
    pub(crate) old_on_new: TestRun,
}

/// What the runs so far show.
pub(crate) struct Comparison {
    proof: TestsProof,
    pub(crate) notes: Vec<String>,
    /// Whether a test of the starting tree is gone, newly skipped, or fails in its starting form.
    pub(crate) are_tests_changed: bool,
    /// Whether it is the command as a whole that fails without the change, and no test by name.
    is_shown_by_status: bool,
}

impl TestRun {
    pub(crate) fn new(has_exited_well: bool, results: Results) -> Self {
        let hides_failures = has_exited_well && results.failed().next().is_some();
        Self { has_passed: has_exited_well && !hides_failures, hides_failures, results }
    }

    pub(crate) fn results(&self) -> &Results {
        &self.results
    }

    fn result(&self) -> Option<RunResult> {
        Some(RunResult::of(self.has_passed))
    }

    fn outcome(&self, name: &str) -> Option<Outcome> {
        self.results.outcome(name)
    }

    /// Whether the test ran and failed, or never ran since the run failed to build or load it.
    fn is_against(&self, name: &str) -> bool {
        self.outcome(name).map_or(self.has_run_nothing(), |outcome| outcome == Outcome::Failed)
    }

    fn has_run_nothing(&self) -> bool {
        !self.has_passed && self.results.tests.is_empty()
    }
}

impl Comparison {
    pub(crate) fn new(command: &str, is_inferred: bool, mut runs: Runs, split: &Split) -> Self {
        let mut proof = TestsProof::default();
        proof.command = command.to_owned();
        proof.inferred = is_inferred;
        proof.files.clone_from(&split.files);
        proof.before = runs.before.result();
        proof.after = runs.after.result();
        if !split.files.is_empty() {
            proof.new_on_old = runs.new_on_old.result();
            proof.old_on_new = runs.old_on_new.result();
        }
        let mut comparison =
            Self { proof, notes: Vec::new(), are_tests_changed: false, is_shown_by_status: false };
        comparison.find_runners(&mut runs);
        comparison.find_failures(&runs);
        comparison.find_changes(&runs, split);
        comparison.find_fixes(&runs, split);
        comparison
    }

    /// Whether the runs so far would make the verdict `proven`.
    pub(crate) fn proves(&self) -> bool {
        self.proof.after == Some(RunResult::Passed)
            && (self.is_shown_by_status || !self.proof.fixed.is_empty())
    }

    /// Takes one more run without the change, and one more with it. What they contradict proves nothing.
    pub(crate) fn confirm(&mut self, without: &TestRun, with: &TestRun) {
        let proof = &mut self.proof;
        proof.repeats += 1;
        let is_steady =
            |name: &String| without.is_against(name) && with.outcome(name) == Some(Outcome::Passed);
        let mut flaky: BTreeSet<_> = proof.fixed.extract_if(.., |name| !is_steady(name)).collect();
        flaky.extend(with.results.failed().cloned());
        let is_contradicted =
            without.has_passed || !with.has_passed || without.results.failed().next().is_some();
        let is_unsteady = if self.is_shown_by_status { is_contradicted } else { !with.has_passed };
        self.is_shown_by_status &= !is_contradicted;
        if is_unsteady || !flaky.is_empty() {
            let note = "the tests gave different results on the same tree, and what varied proves nothing";
            if !self.notes.iter().any(|known| known == note) {
                self.notes.push(note.to_owned());
            }
        }
        flaky.extend(proof.flaky.drain(..));
        proof.flaky.extend(flaky);
    }

    /// Its part of the receipt.
    pub(crate) fn to_proof(&self) -> TestsProof {
        let mut proof = self.proof.clone();
        proof.proves = self.proves();
        let lists = [
            ("fixed", &mut proof.fixed),
            ("broken", &mut proof.broken),
            ("still_failing", &mut proof.still_failing),
            ("removed", &mut proof.removed),
            ("skipped", &mut proof.skipped),
            ("changed", &mut proof.changed),
            ("flaky", &mut proof.flaky),
            ("files", &mut proof.files),
        ];
        for (key, names) in lists.into_iter().filter(|(_, names)| names.len() > MAX_LISTED) {
            proof.left_off.insert(key.to_owned(), (names.len() - MAX_LISTED) as u64);
            names.truncate(MAX_LISTED);
        }
        proof
    }

    /// If any run's results are partial, none is used, since a test that is absent may only have gone unread.
    fn find_runners(&mut self, runs: &mut Runs) {
        if runs.after.hides_failures {
            self.notes.push(
                "the test command exited with 0, although its runner reported a failed test".to_owned(),
            );
        }
        let all = [&mut runs.before, &mut runs.after, &mut runs.new_on_old, &mut runs.old_on_new];
        let is_partial = all.iter().any(|run| run.results.is_partial);
        let mut runners = BTreeSet::new();
        for run in all {
            if is_partial {
                run.results = Results::default();
            }
            runners.extend(&run.results.runners);
        }
        self.proof.runners = runners.into_iter().map(|name: &str| name.to_owned()).collect();
        if self.proof.runners.is_empty() {
            let why = if is_partial {
                "the test runner's results could not be read in full"
            } else {
                "no known test runner reported results"
            };
            let risk = if self.proof.files.is_empty() {
                ""
            } else {
                ", and a test that was taken out would not show"
            };
            self.notes.push(format!("{why}, so only the exit status was compared{risk}"));
        }
    }

    fn find_failures(&mut self, Runs { before, after, old_on_new, .. }: &Runs) {
        for name in
            names([before, after]).into_iter().filter(|name| after.outcome(name) == Some(Outcome::Failed))
        {
            let has_failed_before = before.outcome(name) == Some(Outcome::Failed);
            let list = if has_failed_before { &mut self.proof.still_failing } else { &mut self.proof.broken };
            list.push(name.clone());
        }
        let was_not_reached =
            |name: &String| before.outcome(name).is_none() && old_on_new.outcome(name).is_some();
        if !before.has_passed && self.proof.broken.iter().any(was_not_reached) {
            let note = "the run on the starting tree did not reach every test, so a broken one may have failed already";
            self.notes.push(note.to_owned());
        }
    }

    /// A starting test that did not load at the start is known from the run of its starting form.
    fn find_changes(&mut self, Runs { before, after, old_on_new, .. }: &Runs, split: &Split) {
        let proof = &mut self.proof;
        let starting = [before, old_on_new];
        // A run may stop at a failure. It cannot have, if another went on past the same ones.
        let went_past = |run: &TestRun, name: &str| {
            let is_shared = |failed: &String| run.outcome(failed) == Some(Outcome::Failed);
            run.results.tests.contains_key(name) && after.results.failed().all(is_shared)
        };
        let has_named_failure = after.results.failed().next().is_some();
        for name in names(starting) {
            let has_run =
                |run: &&TestRun| run.results.tests.get(name).is_some_and(|was| *was != Outcome::Skipped);
            match after.outcome(name) {
                None if after.has_passed
                    || has_named_failure && starting.iter().any(|run| went_past(run, name)) =>
                {
                    proof.removed.push(name.clone());
                }
                Some(Outcome::Skipped) if starting.iter().any(has_run) => proof.skipped.push(name.clone()),
                Some(Outcome::Passed) if old_on_new.results.tests.get(name) == Some(&Outcome::Failed) => {
                    proof.changed.push(name.clone());
                }
                _ => {}
            }
        }
        if proof.runners.is_empty() {
            proof.removed.clone_from(&split.removed);
        }
        self.are_tests_changed =
            !old_on_new.has_passed || !proof.removed.is_empty() || !proof.skipped.is_empty();
    }

    fn find_fixes(&mut self, Runs { before, after, new_on_old, old_on_new }: &Runs, split: &Split) {
        let mut is_any_unloaded = false;
        let mut is_any_entangled = false;
        for (name, outcome) in &after.results.tests {
            let has_run = new_on_old.results.tests.contains_key(name);
            // Of the tests that never ran without the change, only those that are new, or failed before, need it.
            let is_in_need = match before.outcome(name) {
                Some(outcome) => outcome == Outcome::Failed,
                None => !before.has_run_nothing() || new_on_old.outcome(name).is_some(),
            };
            let is_fixed = *outcome == Outcome::Passed
                && new_on_old.is_against(name)
                && (has_run || is_in_need)
                && old_on_new.results.tests.get(name) != Some(&Outcome::Failed);
            if is_fixed && split.entangled.iter().any(|file| name.starts_with(file)) {
                is_any_entangled = true;
            } else if is_fixed {
                is_any_unloaded |= !has_run;
                self.proof.fixed.push(name.clone());
            }
        }
        let has_named_failure = new_on_old.results.failed().next().is_some();
        self.is_shown_by_status =
            self.proof.fixed.is_empty() && !is_any_entangled && !new_on_old.has_passed && !has_named_failure;
        for file in split.entangled.iter().take(MAX_NOTED) {
            self.notes.push(format!(
                "the tests inside {file} changed with its code, so they prove nothing, and did not run in their starting form"
            ));
        }
        if is_any_unloaded {
            self.notes
                .push("without the change, some tests failed to build or load, and so never ran".to_owned());
        } else if self.proves() && self.is_shown_by_status && !self.proof.runners.is_empty() {
            self.notes
                .push("without the change the test command failed, but no test failed by name".to_owned());
        }
    }
}

fn names(runs: [&TestRun; 2]) -> BTreeSet<&String> {
    runs.into_iter().flat_map(|run| run.results.tests.keys()).collect()
}
