//! The one verdict that the tests and the criteria come to.

use jern_evidence::{Proof, RunResult, Verdict};

/// The first that applies.
pub(crate) fn verdict(proof: &Proof, are_tests_changed: bool) -> Verdict {
    let tests = proof.tests.iter().map(|tests| (tests.after, tests.proves));
    let checks: Vec<_> = tests.chain(proof.criteria.iter().map(|each| (each.after, each.proves))).collect();
    if checks.is_empty() {
        Verdict::Unchecked
    } else if checks.iter().any(|(after, _)| *after != Some(RunResult::Passed)) {
        Verdict::Failing
    } else if are_tests_changed {
        Verdict::TestsChanged
    } else if checks.iter().any(|(_, proves)| *proves) {
        Verdict::Proven
    } else {
        Verdict::Passing
    }
}
