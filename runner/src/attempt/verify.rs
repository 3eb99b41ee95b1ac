//! Verification: the runner's own checks on exactly what will be published, and then the proof of the change.

use std::sync::Arc;

use jern_evidence::{Check, Detail, Event, Phase, Topic, VerificationStatus};
use jern_worktree::{Checkpoint, WorkTree};

use super::check::Checker;
use super::prove::prove;
use super::set_up::Prepared;
use super::trial::{Occasion, Subject, Trial};
use crate::confine::Confiner;
use crate::fault::Fault;
use crate::plan::InferredTests;
use crate::tools::Toolkit;

/// Runs the tests and then each criterion, and records the results. Returns the faults of those that must pass.
pub(super) async fn verify(
    kit: &Toolkit,
    prepared: &Prepared,
    tree: &Arc<WorkTree>,
    frozen: &Checkpoint,
) -> Vec<Fault> {
    let Confiner { plan, recorder, signals, .. } = &*kit.confiner;
    let tests = tests(kit, frozen);
    if let Some(Subject::Tests { command, is_inferred: true }) = tests {
        recorder.trace.record_detail(&Detail::InferredTests { command: command.to_owned() });
    }
    let checker = Checker { kit, prepared, tree };
    let mut checks = Vec::new();
    let mut faults = Vec::new();
    let mut runs = Vec::new();
    let subjects = tests.into_iter().chain(plan.acceptance.iter().map(Subject::Criterion));
    for (number, subject) in (1..).zip(subjects) {
        let name = subject.name();
        recorder.phase(Phase::Verification, &format!("Verifying: {name}"));
        let trial = Trial { number, subject, on: frozen, occasion: Occasion::Published };
        let checked = checker.run(trial).await;
        if let Some(signal) = signals.received() {
            faults.push(Fault::Interrupted(signal));
            return faults;
        }
        let why = checked.fault.as_ref().map(Fault::to_string);
        if let Some(why) = &why
            && !matches!(subject, Subject::Tests { is_inferred: true, .. })
        {
            faults.push(Fault::Check { check: name.clone(), why: why.clone() });
        }
        checks.push(Check { name, passed: why.is_none(), why });
        runs.push((trial, checked));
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
    faults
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
