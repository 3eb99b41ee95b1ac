//! The checks that ran on the change.

use super::browser::BrowserFacts;
use super::network::Traffic;
use super::*;
use crate::{Check, VerificationStatus};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    pub status: VerificationStatus,
    pub checks: Vec<Check>,
    pub browser: BrowserFacts,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// The test command that ran for want of one in the policy. Its result changes no outcome.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inferred_command: Option<String>,
    /// What the checks do not show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// No part of this section: see `later.rs`.
    #[serde(skip)]
    pub(crate) later: crate::later::Later,
}

#[derive(Default)]
pub(super) struct VerificationSection;

impl Section for VerificationSection {
    fn add(&mut self, receipt: &mut Receipt, event: &Event) {
        if let Event::Verification { status, checks } = event {
            receipt.verification.status = *status;
            receipt.verification.checks = checks.clone();
        }
    }

    fn add_detail(&mut self, receipt: &mut Receipt, detail: &Detail) {
        let verification = &mut receipt.verification;
        match detail {
            Detail::InferredTests { command } => verification.inferred_command = Some(command.clone()),
            Detail::Note { about: Topic::Verification, text } => add_once(&mut verification.notes, text),
            _ => {}
        }
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let Verification { status, checks, browser, traffic, inferred_command, notes, .. } =
            &receipt.verification;
        let (passed, failed): (Vec<_>, Vec<_>) = checks.iter().partition(|check| check.passed);
        let names = |label, checks: &[&Check]| labelled(label, checks.iter().map(|check| item(&check.name)));
        let seen =
            format!("{}, {}", plural(browser.pages, "page"), plural(browser.screenshots, "screenshot"));
        let ran = [names("failed", &failed), names("passed", &passed), (browser.pages > 0).then_some(seen)];
        let result = match status {
            VerificationStatus::NotRun => "not run".to_owned(),
            VerificationStatus::None => {
                "nothing to check: no test_command and no acceptance criterion".to_owned()
            }
            _ => clauses(ran.into_iter().chain(traffic.clauses())),
        };
        let inferred = inferred_command.as_ref().map(|command| {
            format!("the policy has no test_command, so `{}` was inferred", clip(command, LONGEST_REASON))
        });
        vec![("Verification", clauses([Some(result), inferred].into_iter().chain(note_clauses(notes))))]
    }
}
