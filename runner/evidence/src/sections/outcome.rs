//! Which attempt this was, how it ended, and where its change went.

use super::*;
use crate::{Outcome, VerificationStatus};

#[derive(Default)]
pub(super) struct OutcomeSection;

impl Section for OutcomeSection {
    fn add(&mut self, receipt: &mut Receipt, event: &Event) {
        match event {
            Event::RunStarted(started) => {
                receipt.schema_version = started.schema_version;
                receipt.run_id = started.run_id.clone();
                receipt.agent = started.agent.clone();
                receipt.reason = Some("the trace ends before the attempt did".to_owned());
            }
            Event::Pushed(published) => receipt.published = Some(published.clone()),
            Event::Evidence { files } => receipt.evidence = files.clone(),
            Event::RunFinished { outcome, reason, .. } => {
                receipt.outcome = *outcome;
                receipt.reason = reason.clone();
            }
            _ => {}
        }
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let mut text = receipt.outcome.as_str().to_owned();
        if receipt.outcome == Outcome::Success {
            text += match receipt.verification.status {
                VerificationStatus::Passed => "",
                VerificationStatus::Failed => ", but the inferred tests failed",
                VerificationStatus::None | VerificationStatus::NotRun => ", but nothing was checked",
            };
        }
        if let Some(reason) = &receipt.reason {
            text += &format!(": {}", clip(reason, LONGEST_REASON));
        }
        if let Some(to) = &receipt.published {
            text += &format!("; pushed {:.12} to {}", to.commit, item(&to.branch));
        }
        vec![("Outcome", text)]
    }
}
