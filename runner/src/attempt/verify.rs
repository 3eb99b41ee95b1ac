//! Verification: the runner's own checks on exactly what will be published.
//!
//! Each check gets a new sandbox on a new copy, so none can see what the agent, or another check, left.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jern_browser::Operation;
use jern_evidence::{Call, Check, Detail, Event, Phase, Topic, VerificationStatus};
use jern_mcp::{CommandEnd, Gate, Reply};
use jern_policy::Sources;
use jern_worktree::Checkpoint;

use super::Attempt;
use super::ending::Ending;
use super::equip::ToolsPlan;
use crate::failure::Failure;
use crate::script::Step;
use crate::shell::{self, Job};
use crate::spec::Criterion;
use crate::tools::Tools;
use crate::variables::{self, Variables};

/// How long the first open goes on trying.
const SERVE_TIME: Duration = Duration::from_secs(60);
const SERVE_PAUSE: Duration = Duration::from_millis(100);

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

impl Attempt {
    pub(super) fn may_have_checks(&self) -> bool {
        self.tests(true).is_some() || !self.spec.acceptance.is_empty()
    }

    fn tests(&self, has_change: bool) -> Option<Subject<'_>> {
        let may_infer = self.spec.is_trial || has_change && self.spec.verify != Some(false);
        let inferred = self.environment.test_command.as_deref().filter(|_| may_infer);
        self.policy.test_command().map(Subject::Tests).or(inferred.map(Subject::InferredTests))
    }

    pub(super) async fn verify(&self, frozen: Option<&Checkpoint>, ending: &mut Ending) {
        let Some(frozen) = frozen.filter(|_| !ending.is_cut_short) else { return };
        let tests = self.tests(!frozen.change.files.is_empty());
        if let Some(Subject::InferredTests(command)) = tests {
            self.recorder.trace.record_detail(&Detail::InferredTests { command: command.to_owned() });
        }
        let subjects = tests.into_iter().chain(self.spec.acceptance.iter().map(Subject::Criterion));
        let mut checks = Vec::new();
        for (number, subject) in (1..).zip(subjects) {
            let name = subject.name();
            self.recorder.phase(Phase::Verification, &format!("Verifying: {name}"));
            let why = self.check(number, subject, frozen).await.err();
            if let Some(signal) = self.signals.received() {
                return ending.interrupt(signal);
            }
            if let Some(why) = why.as_ref().filter(|_| !matches!(subject, Subject::InferredTests(_))) {
                ending.fail(format!("verification failed: {name}: {why}"));
            }
            checks.push(Check { name, passed: why.is_none(), why });
        }
        let status = match checks.iter().all(|check| check.passed) {
            _ if checks.is_empty() => VerificationStatus::None,
            true => VerificationStatus::Passed,
            false => VerificationStatus::Failed,
        };
        if !checks.is_empty() {
            self.note_changed_manifests(frozen);
        }
        self.recorder.record(Event::Verification { status, checks });
    }

    /// Installing again would open setup's hosts to what the agent wrote.
    fn note_changed_manifests(&self, frozen: &Checkpoint) {
        let Ok(setup) = &self.environment.setup else { return };
        if let Some(file) =
            frozen.change.files.iter().find(|file| setup.lockfiles.is_match(file.path.as_path()))
        {
            let note =
                format!("the change edits {}, and the checks had the dependencies from before it", file.path);
            self.recorder.note(Topic::Verification, note);
        }
    }

    async fn check(&self, number: usize, subject: Subject<'_>, frozen: &Checkpoint) -> Result<(), String> {
        let home = self.site.new_home().map_err(|failure| failure.to_string())?;
        let tools = Arc::new(
            self.equip_check(number, frozen, home.clone()).await.map_err(|failure| failure.to_string())?,
        );
        let gate = Gate::new(tools.policy.clone(), tools.clone(), |_| true);
        let limit = self.spec.limits.verification();
        let check = async {
            tools.services.start_all().await;
            self.rebuild(&tools, subject, frozen).await?;
            match subject {
                Subject::Tests(command) | Subject::InferredTests(command) => {
                    self.run_command(&tools, subject, command, &tools.variables).await
                }
                Subject::Criterion(criterion) => {
                    let accepted = tokio::time::timeout(limit, self.accept(&tools, &gate, criterion)).await;
                    accepted.unwrap_or_else(|_| Err(timed_out(limit)))
                }
            }
        };
        let result = tokio::select! {
            result = check => result,
            signal = self.signals.first() => Err(signal.to_owned()),
            () = tools.confinement.sandbox.disk_exhausted() => Err("the disk was running out of space".to_owned()),
        };
        gate.close().await;
        let faults = self.seal(&tools).await;
        tools.tree.discard();
        // What stays goes at the end of the attempt.
        let _ = jern_worktree::remove_tree(&home);
        faults.into_iter().next().map_or(result, Err)
    }

    async fn equip_check(&self, number: usize, frozen: &Checkpoint, home: PathBuf) -> Result<Tools, Failure> {
        let (tree, frozen, folder) =
            (self.tree.clone(), frozen.clone(), self.site.scratch.path().join(format!("check-{number}")));
        let pristine = self.pristine.clone();
        if pristine.is_none() {
            self.furnish(&home)?;
        }
        let copy = {
            let home = home.clone();
            move || match pristine {
                None => tree.copy_of(&frozen, folder),
                Some(pristine) => {
                    jern_worktree::copy_sealed(&pristine.join("home"), &home)?;
                    tree.copy_after_setup(&frozen, &pristine.join("tree"), folder)
                }
            }
        };
        let plan = ToolsPlan {
            phase: Phase::Verification,
            tree: crate::blocking(copy).await?.into(),
            home,
            // Criteria are the operator's, so they need no grant.
            policy: Sources { browser: true, ..Sources::default() }.pin().map_err(Failure::broken)?.into(),
            screenshot_prefix: format!("check{number}-"),
            sockets: 0,
        };
        Ok(self.equip(plan).await?.0)
    }

    /// Builds what the check loads from the published sources.
    async fn rebuild(&self, tools: &Tools, subject: Subject<'_>, frozen: &Checkpoint) -> Result<(), String> {
        let sides =
            frozen.change.files.iter().flat_map(|file| [&file.path].into_iter().chain(&file.renamed_from));
        let changed: Vec<_> = sides.map(ToString::to_string).collect();
        let Some(rebuild) = self.environment.build.for_check(&self.products, &changed) else { return Ok(()) };
        let mut variables = variables::of(super::setup::QUIET);
        variables.extend(tools.variables.clone());
        let command = format!("set -o pipefail\n{}", rebuild.command);
        self.run_command(tools, subject, &command, &variables)
            .await
            .map_err(|why| format!("{}: {why}", rebuild.failure))
    }

    async fn run_command(
        &self,
        tools: &Tools,
        subject: Subject<'_>,
        command: &str,
        variables: &Variables,
    ) -> Result<(), String> {
        let limit = self.spec.limits.verification();
        let ran = shell::run(&tools.confinement.sandbox, command, variables, limit, &self.recorder.redactor)
            .await?;
        self.recorder.record(Event::CheckStep {
            check: subject.name(),
            step: None,
            reply: ran.output.clone(),
        });
        let why = match ran.ending {
            CommandEnd::Status(0) => return Ok(()),
            CommandEnd::Status(status) => format!("it exited with status {status}"),
            CommandEnd::Killed(how) => format!("it {how}"),
            CommandEnd::TimedOut => timed_out(limit),
        };
        self.show_end_of(&ran.output);
        Err(why)
    }

    async fn accept(&self, tools: &Tools, gate: &Arc<Gate>, criterion: &Criterion) -> Result<(), String> {
        let mut server = None;
        if let Some(command) = &criterion.serve {
            let started = Job::start(
                &tools.confinement.sandbox,
                shell::command(command, &tools.variables),
                &self.recorder.redactor,
            )
            .await;
            server = Some(started.map_err(|cause| format!("serve could not be started: {cause}"))?);
        }
        let result = self.replay(gate, criterion, server.as_mut()).await;
        // A failure is worth a picture too. Where no page is open there is none to take.
        let picture = tools
            .browser
            .perform(Operation::Screenshot { name: Some(criterion.name.clone()), full_page: false })
            .await;
        picture.iter().for_each(|_| self.recorder.console.step("kept a screenshot"));
        if let Some(server) = server {
            self.recorder.record(Event::CheckStep {
                check: criterion.name.clone(),
                step: None,
                reply: server.output.text(),
            });
        }
        result
    }

    async fn replay(
        &self,
        gate: &Arc<Gate>,
        criterion: &Criterion,
        mut server: Option<&mut Job>,
    ) -> Result<(), String> {
        for (number, step) in (1..).zip(&criterion.steps) {
            let reply = match server.take_if(|_| jern_policy::served_name(&step.tool) == "browser_open") {
                Some(server) => self.open_once_served(gate, step, server).await?,
                None => gate.call(&step.tool, step.input()).await,
            };
            let call = Call { name: step.tool.clone(), input: step.input() };
            self.recorder.record(Event::CheckStep {
                check: criterion.name.clone(),
                step: Some(call),
                reply: reply.text.clone(),
            });
            // A refusal may quote the very text that was expected, so it never passes.
            if let Some(why) = reply
                .is_error
                .then(|| format!("was refused by {}", step.tool))
                .or_else(|| step.missed_by(&reply))
            {
                self.show_end_of(&reply.text);
                return Err(format!("step {number} {why}"));
            }
        }
        Ok(())
    }

    async fn open_once_served(
        &self,
        gate: &Arc<Gate>,
        step: &Step,
        server: &mut Job,
    ) -> Result<Reply, String> {
        let began = Instant::now();
        loop {
            let reply = gate.call(&step.tool, step.input()).await;
            let is_early = ["ERR_CONNECTION_", "ERR_EMPTY_RESPONSE"]
                .iter()
                .any(|sign| reply.is_error && reply.text.contains(sign));
            if !is_early || began.elapsed() > SERVE_TIME {
                return Ok(reply);
            }
            let (_, exit) = tokio::join!(
                tokio::time::sleep(SERVE_PAUSE),
                tokio::time::timeout(SERVE_PAUSE, server.process.wait())
            );
            if let Some(exit) =
                exit.ok().and_then(Result::ok).filter(|exit| *exit != jern_sandbox::Exit::SUCCESS)
            {
                self.show_end_of(&server.output.text());
                return Err(format!("serve {exit}"));
            }
        }
    }

    pub(super) fn show_end_of(&self, text: &str) {
        const LINES: usize = 15;
        let text = anstream::adapter::strip_str(text).to_string();
        text.lines()
            .skip(text.lines().count().saturating_sub(LINES))
            .for_each(|line| self.recorder.console.step(line));
    }
}

fn timed_out(limit: Duration) -> String {
    format!("it did not finish within {} s (limits.verification_s)", limit.as_secs())
}
