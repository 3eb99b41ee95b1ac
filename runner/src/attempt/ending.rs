//! All that went wrong in an attempt, and the one outcome that it comes to.

use jern_evidence::Outcome;

use crate::fault::Fault;

/// The faults so far: a signal first, then the time limit, then the rest in the order they came.
#[derive(Debug, Default)]
pub(super) struct Ending(Vec<Fault>);

impl Ending {
    /// Keeps a phase's fault, or returns what the phase made.
    pub(super) fn note<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.extend([fault])).ok()
    }

    pub(super) fn extend(&mut self, faults: impl IntoIterator<Item = Fault>) {
        for fault in faults {
            if self.0.iter().all(|known| known.to_string() != fault.to_string()) {
                self.0.push(fault);
            }
        }
        self.0.sort_by_key(|fault| match fault.outcome() {
            Outcome::Interrupted => 0,
            Outcome::TimedOut => 1,
            _ => 2,
        });
    }

    pub(super) fn is_faultless(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_cut_short(&self) -> bool {
        self.0.iter().any(Fault::cuts_short)
    }

    pub(super) fn take_refusal(&mut self) -> Option<Fault> {
        let index = self.0.iter().position(Fault::is_refusal)?;
        Some(self.0.remove(index))
    }

    pub(super) fn outcome(&self, has_change: bool) -> Outcome {
        match self.0.first() {
            Some(fault) => fault.outcome(),
            None if has_change => Outcome::Success,
            None => Outcome::Unchanged,
        }
    }

    /// As the `jern` runtime's traces have it.
    pub(super) fn status(&self) -> &'static str {
        match self.0.first() {
            None => "ok",
            Some(fault) if fault.outcome() == Outcome::Interrupted => "interrupted",
            Some(_) if self.0.iter().any(|fault| matches!(fault, Fault::Capped(_))) => "budget-denied",
            Some(_) => "error",
        }
    }

    pub(super) fn reason(&self) -> Option<String> {
        let reasons: Vec<_> = self.0.iter().map(Fault::to_string).collect();
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn ending_of(faults: impl IntoIterator<Item = Fault>) -> Ending {
        let mut ending = Ending::default();
        ending.extend(faults);
        ending
    }

    fn agent_failed() -> Fault {
        Fault::Agent("the agent exited with status 1".to_owned())
    }

    #[test]
    fn without_a_fault_the_change_decides_the_outcome() {
        assert_eq!(Ending::default().outcome(true), Outcome::Success);
        assert_eq!(Ending::default().outcome(false), Outcome::Unchanged);
        assert_eq!(Ending::default().reason(), None);
    }

    #[test]
    fn a_signal_outranks_what_came_before_it() {
        let ending = ending_of([
            agent_failed(),
            Fault::TimedOut(Duration::from_secs(5)),
            Fault::Interrupted("SIGTERM"),
        ]);
        assert_eq!((ending.outcome(true), ending.status()), (Outcome::Interrupted, "interrupted"));
        assert_eq!(
            ending.reason().as_deref(),
            Some(
                "the runner received SIGTERM; the agent reached the time limit of 5 s; the agent exited with status 1"
            )
        );
    }

    #[test]
    fn a_reason_is_given_once() {
        assert_eq!(ending_of([agent_failed(), agent_failed()]).reason(), Some(agent_failed().to_string()));
    }

    #[test]
    fn the_token_cap_has_a_status_of_its_own() {
        let ending = ending_of([Fault::Egress(1), Fault::Capped("the cap".to_owned())]);
        assert_eq!((ending.outcome(true), ending.status()), (Outcome::Failure, "budget-denied"));
        assert_eq!(ending_of([Fault::Egress(1)]).status(), "error");
    }

    #[test]
    fn an_agent_that_failed_by_itself_is_still_verified() {
        assert!(!ending_of([agent_failed()]).is_cut_short());
        assert!(ending_of([agent_failed(), Fault::TimedOut(Duration::ZERO)]).is_cut_short());
    }

    #[test]
    fn only_what_the_operator_can_mend_is_a_refusal() {
        assert!(ending_of([Fault::broken("the disk")]).take_refusal().is_none());
        assert!(ending_of([Fault::broken("the disk"), Fault::bad("the spec")]).take_refusal().is_some());
    }
}
