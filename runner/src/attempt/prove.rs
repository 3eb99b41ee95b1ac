//! Proof: the checks again on trees without the change, or without its tests, and the verdict that they come to.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jern_evidence::{CriterionProof, Detail, Phase, Proof, RunResult, Topic, Verdict};
use jern_worktree::Checkpoint;
use tokio::task::block_in_place;

use super::check::{Checked, Checker};
use super::criterion::keep_picture;
use super::trial::{Occasion, Subject, Trial};
use crate::confine::Confiner;
use crate::fault::Fault;
use crate::proof::{Comparison, Runs, TestRun, verdict};

/// What would prove a change is run again, without it and with it: once, and up to this often while time allows.
const TEST_REPEATS: u64 = 4;
const CRITERION_REPEATS: u64 = 2;
/// No further repeat of a check begins once its repeats have taken this long.
const REPEAT_TIME: Duration = Duration::from_secs(60);

/// `published` has each check's run on what will be published. Records the proof, unless a run could not be made.
pub(super) async fn prove(checker: &Checker<'_>, published: Vec<(Trial<'_>, Checked)>) -> Vec<Fault> {
    let confiner = &*checker.kit.confiner;
    if !confiner.plan.proof.is_enabled {
        return Vec::new();
    }
    let fault = match gather(checker, published).await {
        Ok(proof) => return Vec::from_iter(conclude(confiner, proof)),
        Err(fault) => fault,
    };
    confiner
        .recorder
        .note(Topic::Verification, format!("proof was not finished, so there is no verdict: {fault}"));
    let mut faults = Vec::from_iter(shortfall(confiner, None));
    // A run that could not be made fails no attempt by itself. One that broke a bound of the attempt's does.
    if matches!(fault, Fault::Interrupted(_) | Fault::Unsealed(_) | Fault::Egress(_)) {
        faults.insert(0, fault);
    }
    faults
}

/// Records that no check ran, for an attempt that was cut short before them.
pub(super) fn leave_unchecked(confiner: &Confiner) {
    if confiner.plan.proof.is_enabled {
        // What cut it short has failed it already, whatever was required.
        conclude(confiner, Proof::default());
    }
}

fn conclude(confiner: &Confiner, proof: Proof) -> Option<Fault> {
    let fault = shortfall(confiner, Some(proof.verdict));
    confiner.recorder.trace.record_detail(&Detail::Proof { proof: proof.into() });
    fault
}

fn shortfall(confiner: &Confiner, verdict: Option<Verdict>) -> Option<Fault> {
    let required = confiner.plan.proof.required?;
    let is_met = verdict.is_some_and(|verdict| verdict.meets(required));
    (!is_met).then_some(Fault::Unproven { verdict, required })
}

async fn gather(checker: &Checker<'_>, published: Vec<(Trial<'_>, Checked)>) -> Result<Proof, Fault> {
    let mut proof = Proof::default();
    let mut tests = None;
    let mut criteria = Vec::new();
    for (trial, after) in published {
        match trial.subject {
            Subject::Tests { command, is_inferred } => {
                let (comparison, without) =
                    compare_tests(checker, trial, after, command, is_inferred).await?;
                proof.tests = Some(comparison.to_proof());
                tests = Some((trial, comparison, without));
            }
            Subject::Criterion(_) => {
                proof.criteria.push(compare_criterion(checker, trial, after).await?);
                criteria.push(trial);
            }
        }
    }

    let are_tests_changed = tests.as_ref().is_some_and(|(_, comparison, _)| comparison.are_tests_changed);
    // Under any other verdict, a repeat could change nothing.
    let would_be_proven = verdict(&proof, are_tests_changed) == Verdict::Proven;
    if let Some((trial, mut comparison, without)) = tests {
        if would_be_proven {
            confirm_tests(checker, trial, &without, &mut comparison).await?;
        }
        proof.tests = Some(comparison.to_proof());
        proof.notes = comparison.notes;
    }
    for (criterion, trial) in proof.criteria.iter_mut().zip(criteria) {
        if would_be_proven && criterion.proves && !is_steady(checker, trial).await? {
            criterion.proves = false;
            let name = &criterion.name;
            proof.notes.push(format!("{name} gave different results on the same tree, so it proves nothing"));
        }
    }
    proof.verdict = verdict(&proof, are_tests_changed);
    Ok(proof)
}

/// Also returns the tree on which the tests are to fail without the change.
async fn compare_tests(
    checker: &Checker<'_>,
    trial: Trial<'_>,
    after: Checked,
    command: &str,
    is_inferred: bool,
) -> Result<(Comparison, Checkpoint), Fault> {
    let after = test_run(after);
    // Two of the four trees are often the same, and then share one run.
    let mut made = HashMap::from([(trial.on.tree_id().to_owned(), after.clone())]);
    let before =
        run_once(checker, trial, &checker.tree.starting_checkpoint(), Occasion::Before, &mut made).await?;
    let test_files = &checker.kit.confiner.plan.proof.test_files;
    let results = [before.results(), after.results()];
    let split = block_in_place(|| test_files.split(checker.tree, trial.on, command, results))?;
    let new_on_old = run_once(checker, trial, &split.new_on_old, Occasion::NewOnOld, &mut made).await?;
    let old_on_new = run_once(checker, trial, &split.old_on_new, Occasion::OldOnNew, &mut made).await?;
    let runs = Runs { before, after, new_on_old, old_on_new };
    Ok((Comparison::new(command, is_inferred, runs, &split), split.new_on_old))
}

async fn run_once(
    checker: &Checker<'_>,
    trial: Trial<'_>,
    on: &Checkpoint,
    occasion: Occasion,
    made: &mut HashMap<String, TestRun>,
) -> Result<TestRun, Fault> {
    if let Some(known) = made.get(on.tree_id()) {
        return Ok(known.clone());
    }
    let run = test_run(run(checker, Trial { on, occasion, ..trial }).await?);
    made.insert(on.tree_id().to_owned(), run.clone());
    Ok(run)
}

async fn confirm_tests(
    checker: &Checker<'_>,
    trial: Trial<'_>,
    without: &Checkpoint,
    comparison: &mut Comparison,
) -> Result<(), Fault> {
    for count in repeats(TEST_REPEATS) {
        if !comparison.proves() {
            break;
        }
        let [without, with] = run_again(checker, trial, without, count).await?;
        comparison.confirm(&test_run(without), &test_run(with));
    }
    Ok(())
}

async fn compare_criterion(
    checker: &Checker<'_>,
    trial: Trial<'_>,
    after: Checked,
) -> Result<CriterionProof, Fault> {
    let mut proof = CriterionProof::default();
    proof.name = trial.subject.name();
    proof.after = Some(RunResult::of(after.fault.is_none()));
    proof.pictures.after = after.shot().and_then(|shot| shot.file.clone());
    proof.pictures.reference.clone_from(&after.pictures.reference);
    proof.pictures.reference_difference.clone_from(&after.pictures.reference_difference);
    if trial.on.change.files.is_empty() {
        proof.before = proof.after;
        return Ok(proof);
    }

    let start = checker.tree.starting_checkpoint();
    let before = run(checker, Trial { on: &start, occasion: Occasion::Before, ..trial }).await?;
    proof.before = Some(RunResult::of(before.fault.is_none()));
    proof.proves = before.fault.is_some() && after.fault.is_none();
    proof.pictures.before = before.shot().and_then(|shot| shot.file.clone());
    if let Some((before, after)) = before.shot().zip(after.shot())
        && let Ok(difference) = block_in_place(|| after.difference_from(before))
    {
        proof.pixels_changed = Some(difference.share);
        let recorder = &checker.kit.confiner.recorder;
        proof.pictures.difference = keep_picture(recorder, trial, "difference", &difference.marked);
    }
    Ok(proof)
}

/// Whether a criterion goes on failing without the change, and passing with it.
async fn is_steady(checker: &Checker<'_>, trial: Trial<'_>) -> Result<bool, Fault> {
    for count in repeats(CRITERION_REPEATS) {
        let [without, with] = run_again(checker, trial, &checker.tree.starting_checkpoint(), count).await?;
        if without.fault.is_none() || with.fault.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn repeats(most: u64) -> impl Iterator<Item = u64> {
    let began = Instant::now();
    (1..=most).take_while(move |_| began.elapsed() < REPEAT_TIME)
}

/// Without the change, and with it. The order turns each time, so that no result which merely alternates looks steady.
async fn run_again(
    checker: &Checker<'_>,
    trial: Trial<'_>,
    without: &Checkpoint,
    count: u64,
) -> Result<[Checked; 2], Fault> {
    let with = Trial { occasion: Occasion::Again(count, true), ..trial };
    let without = Trial { on: without, occasion: Occasion::Again(count, false), ..trial };
    if count % 2 == 1 {
        return Ok([run(checker, without).await?, run(checker, with).await?]);
    }
    let with = run(checker, with).await?;
    Ok([run(checker, without).await?, with])
}

/// An error means that the run came to no result, which is not the same as a failure.
async fn run(checker: &Checker<'_>, trial: Trial<'_>) -> Result<Checked, Fault> {
    let Confiner { recorder, signals, .. } = &*checker.kit.confiner;
    let go_on = || signals.received().map_or(Ok(()), |signal| Err(Fault::Interrupted(signal)));
    go_on()?;
    recorder.phase(Phase::Verification, &format!("Proving: {}", trial.name()));
    let mut checked = checker.run(trial).await;
    go_on()?;
    match checked.fault.take_if(|fault| !matches!(fault, Fault::Failed(_))) {
        Some(fault) => Err(fault),
        None => Ok(checked),
    }
}

fn test_run(checked: Checked) -> TestRun {
    TestRun::new(checked.fault.is_none(), checked.results)
}
