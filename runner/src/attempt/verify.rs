//! Verification: the runner's own checks on exactly what will be published, and then the proof of the change.

use std::sync::{Arc, Mutex};

use jern_evidence::{Check, Detail, Event, Phase, Topic, VerificationStatus};
use jern_worktree::{Checkpoint, WorkTree};

use super::check::Checker;
use super::feedback::Feedback;
use super::prove::prove;
use super::set_up::Prepared;
use super::trial::{Occasion, Subject, Trial};
use crate::confine::Confiner;
use crate::fault::Fault;
use crate::plan::InferredTests;
use crate::support::lock;
use crate::tools::Toolkit;

/// How verification ended.
pub(super) enum Verified {
    /// With the faults of the checks that had to pass.
    Done(Vec<Fault>),
    /// A check failed, and the agent is to be told this.
    SentBack(String),
}

/// Runs the tests and then each criterion on the work of `round`. Unless one fails that `may_repair` sends back, it
/// records the results and proves the change.
pub(super) async fn verify(
    kit: &Toolkit,
    prepared: &Prepared,
    tree: &Arc<WorkTree>,
    frozen: &Checkpoint,
    round: u32,
    may_repair: bool,
) -> Verified {
    let Confiner { plan, recorder, signals, .. } = &*kit.confiner;
    let tests = tests(kit, frozen);
    if let Some(Subject::Tests { command, is_inferred: true }) = tests {
        recorder.trace.record_detail(&Detail::InferredTests { command: command.to_owned() });
    }
    let checker = Checker { kit, prepared, tree };
    let mut checks = Vec::new();
    let mut faults = Vec::new();
    let mut runs = Vec::new();
    let output = Mutex::default();
    let mut feedback = Feedback::default();
    let subjects = tests.into_iter().chain(plan.acceptance.iter().map(Subject::Criterion));
    for (number, subject) in (1..).zip(subjects) {
        let name = subject.name();
        recorder.phase(Phase::Verification, &format!("Verifying: {name}"));
        let trial =
            Trial { number, subject, on: frozen, occasion: Occasion::Published, round, output: &output };
        let checked = checker.run(trial).await;
        if let Some(signal) = signals.received() {
            faults.push(Fault::Interrupted(signal));
            return Verified::Done(faults);
        }
        let why = checked.fault.as_ref().map(Fault::to_string);
        if let Some(why) = &why
            && !matches!(subject, Subject::Tests { is_inferred: true, .. })
        {
            faults.push(Fault::Check { check: name.clone(), why: why.clone() });
        }
        let printed = std::mem::take(&mut *lock(&output));
        if let Some(Fault::Failed(why)) = &checked.fault {
            feedback.add(subject, why, &printed);
        }
        checks.push(Check { name, passed: why.is_none(), why });
        runs.push((trial, checked));
    }
    if may_repair && let Some(words) = feedback.words() {
        checks.retain(|check| !check.passed);
        recorder.trace.record_detail(&Detail::Repair { failed: checks });
        return Verified::SentBack(words);
    }
    let status = if checks.is_empty() {
        VerificationStatus::None
    } else {
        note_changed_manifests(kit, frozen);
        recorder.trace.record_detail(&Detail::CheckSettings { settings: plan.proof.settings.clone() });
        if checks.iter().all(|check| check.passed) {
            VerificationStatus::Passed
        } else {
            VerificationStatus::Failed
        }
    };
    recorder.record(Event::Verification { status, checks });
    faults.extend(prove(&checker, runs).await);
    Verified::Done(faults)
}

fn tests<'a>(kit: &'a Toolkit, frozen: &Checkpoint) -> Option<Subject<'a>> {
    let may_infer = match kit.confiner.plan.inferred_tests {
        InferredTests::Never => false,
        InferredTests::AfterAChange => !frozen.change.files.is_empty(),
        InferredTests::Always => true,
    };
    let stated = kit.policy.test_command();
    let command = stated.or(kit.environment.test_command.as_deref().filter(|_| may_infer))?;
    Some(Subject::Tests { command, is_inferred: stated.is_none() })
}

/// The dependencies are not installed again, since that would open setup's hosts to what the agent wrote.
fn note_changed_manifests(kit: &Toolkit, frozen: &Checkpoint) {
    let Ok(setup) = &kit.environment.setup else { return };
    if let Some(file) = frozen.change.files.iter().find(|file| setup.lockfiles.is_match(file.path.as_path()))
    {
        let note =
            format!("the change edits {}, and the checks had the dependencies from before it", file.path);
        kit.confiner.recorder.note(Topic::Verification, note);
    }
}
