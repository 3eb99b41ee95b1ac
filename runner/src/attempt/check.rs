//! One run of one check. It gets a new sandbox on a new tree, so it cannot see what the agent, or another run, left.

use std::path::Path;
use std::sync::Arc;

use jern_evidence::{Event, Phase};
use jern_policy::Sources;
use jern_worktree::{Checkpoint, Stack, WorkTree};

use super::criterion;
use super::set_up::Prepared;
use super::trial::{Subject, Trial};
use crate::confine::{Confiner, Supervised, shell, supervise};
use crate::environment::QUIET;
use crate::fault::Fault;
use crate::proof::{self, Launch, Listener, Results, Shot};
use crate::support::blocking;
use crate::tools::{Session, Toolkit, Tools, Workplace};
use crate::variables::{self, Variables};

/// Runs checks on copies of the work tree.
pub(super) struct Checker<'a> {
    pub(super) kit: &'a Toolkit,
    pub(super) prepared: &'a Prepared,
    pub(super) tree: &'a Arc<WorkTree>,
}

/// What a run showed.
#[derive(Default)]
pub(super) struct Checked {
    /// Why it did not pass. Any fault but [`Fault::Failed`] means that the check itself came to no result.
    pub(super) fault: Option<Fault>,
    pub(super) results: Results,
    pub(super) pictures: criterion::Pictures,
}

impl Checked {
    pub(super) fn shot(&self) -> Option<&Shot> {
        self.pictures.shot.as_ref()
    }
}

impl Checker<'_> {
    pub(super) async fn run(&self, trial: Trial<'_>) -> Checked {
        let mut checked = Checked::default();
        checked.fault = self.confine(trial, &mut checked).await.err();
        checked
    }

    async fn confine(&self, trial: Trial<'_>, checked: &mut Checked) -> Result<(), Fault> {
        let home = self.new_home().await?;
        let copy = self.copy(trial.on).await?;
        let listener = self.listen(trial.subject, home.path())?;
        let session = Session::new(self.open(trial, copy, home.path()).await?, |_| true);
        let work = self.perform(&session, trial, listener.as_ref(), &mut checked.pictures);
        let Supervised { result, faults } = supervise(&session, None, work).await;
        if let Some(listener) = listener {
            checked.results = tokio::task::block_in_place(|| listener.finish());
        }
        session.tools.tree.discard();
        home.discard();
        self.kit.confiner.layers.confirm()?;
        match faults.into_iter().next() {
            Some(fault) => Err(fault),
            None => result.map_err(Fault::broken)?,
        }
    }

    async fn new_home(&self) -> Result<Stack, Fault> {
        let Toolkit { confiner, environment, .. } = self.kit;
        if let Some(home) = self.prepared.pristine.as_ref().and_then(|pristine| pristine.home.as_ref()) {
            let folder = confiner.new_folder("home")?;
            return Ok(tokio::task::block_in_place(|| home.lay(folder))?);
        }
        let home = confiner.new_home()?;
        environment.furnish(confiner, &home)?;
        Ok(Stack::new(confiner.layers.clone(), home))
    }

    async fn copy(&self, checkpoint: &Checkpoint) -> Result<WorkTree, Fault> {
        let confiner = &self.kit.confiner;
        let tree = self.tree.clone();
        let checkpoint = checkpoint.clone();
        let folder = confiner.scratch.path().join(confiner.fresh_name("check"));
        let pristine = self.prepared.pristine.clone();
        let copy = move || match pristine {
            // With no setup, the tree is to be just what git would write.
            Some(pristine) if pristine.home.is_some() || !checkpoint.changes_attributes() => {
                tree.copy_on(&pristine.tree, &checkpoint, folder)
            }
            _ => tree.copy_of(&checkpoint, folder),
        };
        Ok(blocking(copy).await?)
    }

    /// Without proof, the tests run exactly as they are written.
    fn listen(&self, subject: Subject<'_>, home: &Path) -> Result<Option<Listener>, Fault> {
        let confiner = &self.kit.confiner;
        if !confiner.plan.proof.is_enabled || matches!(subject, Subject::Criterion(_)) {
            return Ok(None);
        }
        for (name, content) in proof::hook_files() {
            confiner.put(home, &name, content)?;
        }
        Ok(Some(Listener::open(home)?))
    }

    async fn open(&self, trial: Trial<'_>, copy: WorkTree, home: &Path) -> Result<Tools, Fault> {
        let workplace = Workplace {
            phase: Phase::Verification,
            tree: copy.into(),
            home: home.to_owned(),
            // Criteria are the operator's, so they need no grant.
            policy: Sources { browser: true, ..Sources::default() }.pin().map_err(Fault::broken)?.into(),
            registry_variables: self.prepared.registry_variables.clone(),
            screenshot_prefix: trial.prefix(),
        };
        let (tools, _) = self.kit.open(workplace).await?;
        Ok(tools)
    }

    async fn perform(
        &self,
        session: &Session,
        trial: Trial<'_>,
        listener: Option<&Listener>,
        pictures: &mut criterion::Pictures,
    ) -> Result<(), Fault> {
        let tools = &session.tools;
        tools.services.start_all().await;
        self.rebuild(tools, trial).await?;
        match (trial.subject, listener) {
            (Subject::Tests { command, .. }, None) => {
                self.run_command(tools, trial, command, &tools.variables, None).await
            }
            (Subject::Tests { command, .. }, Some(listener)) => {
                let Launch { command, variables } = Launch::new(command, &tools.variables);
                self.run_command(tools, trial, &command, &variables, Some(listener.tap())).await
            }
            (Subject::Criterion(criterion), _) => {
                let plan = &self.kit.confiner.plan;
                let accept = criterion::accept(session, criterion, trial, plan.proof.is_enabled, pictures);
                let accepted = tokio::time::timeout(plan.limits.verification, accept).await;
                accepted.unwrap_or_else(|_| Err(Fault::Failed(self.timed_out())))
            }
        }
    }

    /// Builds what the check loads from the sources that it is run on.
    async fn rebuild(&self, tools: &Tools, trial: Trial<'_>) -> Result<(), Fault> {
        let changed: Vec<_> = trial.on.changed_paths().iter().map(|file| file.path().to_string()).collect();
        let Some(rebuild) = self.kit.environment.build.for_check(&self.prepared.products, &changed) else {
            return Ok(());
        };
        let mut variables = variables::of(QUIET);
        variables.extend(tools.variables.clone());
        let command = format!("set -o pipefail\n{}", rebuild.command);
        self.run_command(tools, trial, &command, &variables, None)
            .await
            .map_err(|fault| fault.about(rebuild.failure))
    }

    async fn run_command(
        &self,
        tools: &Tools,
        trial: Trial<'_>,
        command: &str,
        variables: &Variables,
        tap: Option<shell::Tap>,
    ) -> Result<(), Fault> {
        let Confiner { plan, recorder, .. } = &*self.kit.confiner;
        let sandbox = &tools.confinement.sandbox;
        let ran = shell::run_tapped(sandbox, command, variables, plan.limits.verification, tap).await;
        let ran = ran.map_err(Fault::Broken)?;
        recorder.record(Event::CheckStep { check: trial.name(), step: None, reply: ran.output.clone() });
        let Some(why) = shell::why_failed(ran.ending, self.timed_out()) else { return Ok(()) };
        trial.show_failure(tools, &ran.output);
        Err(Fault::Failed(why))
    }

    fn timed_out(&self) -> String {
        let limit = self.kit.confiner.plan.limits.verification;
        format!("it did not finish within {} s (limits.verification_s)", limit.as_secs())
    }
}
