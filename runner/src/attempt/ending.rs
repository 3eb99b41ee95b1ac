//! All that went wrong in an attempt, and the one outcome that it comes to.

use std::time::Duration;

use jern_evidence::Outcome;

#[derive(Debug, Default)]
pub(super) struct Ending {
    interrupted: Option<String>,
    timed_out: Option<String>,
    failures: Vec<String>,
    /// The agent was stopped, so what it left is not worth verifying.
    pub(super) is_cut_short: bool,
    pub(super) is_capped: bool,
    /// From then on there is evidence to keep, whatever goes wrong.
    pub(super) has_run_setup: bool,
}

impl Ending {
    pub(super) fn interrupt(&mut self, signal: &str) {
        self.interrupted = Some(format!("the runner received {signal}"));
        self.is_cut_short = true;
    }

    pub(super) fn time_out(&mut self, limit: Duration) {
        self.timed_out = Some(format!("the agent reached the time limit of {} s", limit.as_secs()));
        self.is_cut_short = true;
    }

    pub(super) fn fail(&mut self, reason: String) {
        if !self.failures.contains(&reason) {
            self.failures.push(reason);
        }
    }

    /// Fails, and has nothing more run.
    pub(super) fn abort(&mut self, reason: String) {
        self.fail(reason);
        self.is_cut_short = true;
    }

    /// The first outcome that applies, and every reason.
    pub(super) fn outcome(self, has_change: bool) -> (Outcome, Option<String>) {
        let outcome = match &self {
            Self { interrupted: Some(_), .. } => Outcome::Interrupted,
            Self { timed_out: Some(_), .. } => Outcome::TimedOut,
            Self { failures, .. } if !failures.is_empty() => Outcome::Failure,
            _ if has_change => Outcome::Success,
            _ => Outcome::Unchanged,
        };
        let reasons: Vec<_> =
            self.interrupted.into_iter().chain(self.timed_out).chain(self.failures).collect();
        (outcome, (!reasons.is_empty()).then(|| reasons.join("; ")))
    }
}
