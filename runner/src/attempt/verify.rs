//! Verification: the runner's own checks on exactly what will be published.
//!
//! Each check gets a new sandbox on a new copy, so none can see what the agent, or another check, left.

use std::path::Path;
use std::sync::Arc;

use jern_evidence::{Check, Detail, Event, Phase, Topic, VerificationStatus};
use jern_policy::Sources;
use jern_worktree::{Checkpoint, WorkTree};

use super::criterion;
use super::set_up::Prepared;
use crate::confine::{Confiner, Supervised, shell, supervise};
use crate::environment::QUIET;
use crate::fault::Fault;
use crate::plan::InferredTests;
use crate::spec::Criterion;
use crate::support::blocking;
use crate::tools::{Session, Toolkit, Tools, Workplace};
use crate::variables::{self, Variables};

/// What one check checks.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Tests(&'a str),
    /// Their result is reported, and changes no outcome.
    InferredTests(&'a str),
    Criterion(&'a Criterion),
}

impl Subject<'_> {
    fn name(self) -> String {
        match self {
            Self::Tests(_) => "test_command".to_owned(),
            Self::InferredTests(_) => "inferred tests".to_owned(),
            Self::Criterion(criterion) => criterion.name.clone(),
        }
    }
}

/// Runs the tests and then each criterion, and records the results. Returns the faults of those that must pass.
pub(super) async fn verify(
    kit: &Toolkit,
    prepared: &Prepared,
    tree: &Arc<WorkTree>,
    frozen: &Checkpoint,
) -> Vec<Fault> {
    let Confiner { plan, recorder, signals, .. } = &*kit.confiner;
    let tests = tests(kit, frozen);
    if let Some(Subject::InferredTests(command)) = tests {
        recorder.trace.record_detail(&Detail::InferredTests { command: command.to_owned() });
    }
    let checker = Checker { kit, prepared, tree, frozen };
    let mut checks = Vec::new();
    let mut faults = Vec::new();
    let subjects = tests.into_iter().chain(plan.acceptance.iter().map(Subject::Criterion));
    for (number, subject) in (1..).zip(subjects) {
        let name = subject.name();
        recorder.phase(Phase::Verification, &format!("Verifying: {name}"));
        let why = checker.check(number, subject).await.err().map(|fault| fault.to_string());
        if let Some(signal) = signals.received() {
            faults.push(Fault::Interrupted(signal));
            return faults;
        }
        if let Some(why) = &why
            && !matches!(subject, Subject::InferredTests(_))
        {
            faults.push(Fault::Check { check: name.clone(), why: why.clone() });
        }
        checks.push(Check { name, passed: why.is_none(), why });
    }
    let status = if checks.is_empty() {
        VerificationStatus::None
    } else {
        note_changed_manifests(kit, frozen);
        if checks.iter().all(|check| check.passed) {
            VerificationStatus::Passed
        } else {
            VerificationStatus::Failed
        }
    };
    recorder.record(Event::Verification { status, checks });
    faults
}

fn tests<'a>(kit: &'a Toolkit, frozen: &Checkpoint) -> Option<Subject<'a>> {
    let may_infer = match kit.confiner.plan.inferred_tests {
        InferredTests::Never => false,
        InferredTests::AfterAChange => !frozen.change.files.is_empty(),
        InferredTests::Always => true,
    };
    let inferred = kit.environment.test_command.as_deref().filter(|_| may_infer);
    kit.policy.test_command().map(Subject::Tests).or(inferred.map(Subject::InferredTests))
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

/// Runs checks on copies of one checkpoint.
struct Checker<'a> {
    kit: &'a Toolkit,
    prepared: &'a Prepared,
    tree: &'a Arc<WorkTree>,
    frozen: &'a Checkpoint,
}

impl Checker<'_> {
    /// The error is why it did not pass.
    async fn check(&self, number: usize, subject: Subject<'_>) -> Result<(), Fault> {
        let home = self.kit.confiner.new_home()?;
        let session = Session::new(self.open(number, &home).await?, |_| true);
        let Supervised { result, faults } = supervise(&session, None, self.perform(&session, subject)).await;
        session.tools.tree.discard();
        // What stays goes at the end of the attempt.
        let _ = jern_worktree::remove_tree(&home);
        match faults.into_iter().next() {
            Some(fault) => Err(fault),
            None => result.map_err(Fault::broken)?,
        }
    }

    async fn open(&self, number: usize, home: &Path) -> Result<Tools, Fault> {
        let Toolkit { confiner, environment, .. } = self.kit;
        let tree = self.tree.clone();
        let frozen = self.frozen.clone();
        let folder = confiner.scratch.path().join(format!("check-{number}"));
        let copy = match self.prepared.pristine.clone() {
            None => {
                environment.furnish(confiner, home)?;
                blocking(move || tree.copy_of(&frozen, folder)).await?
            }
            Some(pristine) => {
                let home = home.to_owned();
                blocking(move || {
                    jern_worktree::copy_sealed(&pristine.home, &home)?;
                    tree.copy_after_setup(&frozen, &pristine.tree, folder)
                })
                .await?
            }
        };
        let workplace = Workplace {
            phase: Phase::Verification,
            tree: copy.into(),
            home: home.to_owned(),
            // Criteria are the operator's, so they need no grant.
            policy: Sources { browser: true, ..Sources::default() }.pin().map_err(Fault::broken)?.into(),
            registry_variables: self.prepared.registry_variables.clone(),
            screenshot_prefix: format!("check{number}-"),
        };
        let (tools, _) = self.kit.open(workplace).await?;
        Ok(tools)
    }

    async fn perform(&self, session: &Session, subject: Subject<'_>) -> Result<(), Fault> {
        let tools = &session.tools;
        tools.services.start_all().await;
        self.rebuild(tools, subject).await?;
        match subject {
            Subject::Tests(command) | Subject::InferredTests(command) => {
                self.run_command(tools, subject, command, &tools.variables).await
            }
            Subject::Criterion(criterion) => {
                let limit = self.kit.confiner.plan.limits.verification;
                let accepted = tokio::time::timeout(limit, criterion::accept(session, criterion)).await;
                accepted.unwrap_or_else(|_| Err(Fault::Failed(self.timed_out())))
            }
        }
    }

    /// Builds what the check loads from the published sources.
    async fn rebuild(&self, tools: &Tools, subject: Subject<'_>) -> Result<(), Fault> {
        let sides = self
            .frozen
            .change
            .files
            .iter()
            .flat_map(|file| [&file.path].into_iter().chain(&file.renamed_from));
        let changed: Vec<_> = sides.map(ToString::to_string).collect();
        let Some(rebuild) = self.kit.environment.build.for_check(&self.prepared.products, &changed) else {
            return Ok(());
        };
        let mut variables = variables::of(QUIET);
        variables.extend(tools.variables.clone());
        let command = format!("set -o pipefail\n{}", rebuild.command);
        self.run_command(tools, subject, &command, &variables)
            .await
            .map_err(|fault| fault.about(rebuild.failure))
    }

    async fn run_command(
        &self,
        tools: &Tools,
        subject: Subject<'_>,
        command: &str,
        variables: &Variables,
    ) -> Result<(), Fault> {
        let Confiner { plan, recorder, .. } = &*self.kit.confiner;
        let ran = shell::run(&tools.confinement.sandbox, command, variables, plan.limits.verification).await;
        let ran = ran.map_err(Fault::Failed)?;
        recorder.record(Event::CheckStep { check: subject.name(), step: None, reply: ran.output.clone() });
        let Some(why) = shell::why_failed(ran.ending, self.timed_out()) else { return Ok(()) };
        recorder.console.end_of(&ran.output);
        Err(Fault::Failed(why))
    }

    fn timed_out(&self) -> String {
        let limit = self.kit.confiner.plan.limits.verification;
        format!("it did not finish within {} s (limits.verification_s)", limit.as_secs())
    }
}
