//! The run that an attempt goes on from.

use std::path::PathBuf;

use clap::ValueEnum;
use jern_evidence::Receipt;

use crate::fault::Fault;
use crate::presets::Preset;
use crate::runs::{self, Run};
use crate::spec::Spec;

/// Its evidence has been checked.
pub(crate) struct Previous {
    pub(crate) run: Run,
    pub(crate) receipt: Receipt,
    /// Its change, unless it has none.
    pub(crate) patch: Option<PathBuf>,
}

impl Previous {
    /// Also gives `spec` that run's repository, preset and branch, wherever it names none of its own.
    pub(super) fn adopt(spec: &mut Spec) -> Result<Option<Self>, Fault> {
        let Some(name) = &spec.session.previous else { return Ok(None) };
        let previous = Self::find(name).map_err(|fault| Fault::bad(fault).about("session.continue"))?;
        let Self { run, receipt, .. } = &previous;

        // Evidence must not choose where a token goes.
        if spec.repo.source.is_none() && spec.repo.token.is_none() && spec.publish.is_none() {
            spec.repo.source = Some(run.start.repository.clone());
        }
        let agent = &mut spec.agent;
        if agent.command.is_none() && agent.script.is_none() && agent.preset.is_none() {
            agent.preset = Preset::from_str(&receipt.agent, false).ok();
            agent.model = agent.model.take().or(run.start.model.clone());
        }
        if let Some(publish) = spec.publish.as_mut().filter(|publish| publish.branch.is_none()) {
            publish.branch = receipt.published.as_ref().map(|published| published.branch.clone());
        }
        Ok(Some(previous))
    }

    fn find(name: &str) -> Result<Self, Fault> {
        let run = runs::find(name)?;
        Ok(Self { receipt: run.receipt()?, patch: run.patch()?, run })
    }

    /// The number in the session of the attempt that follows it.
    pub(crate) fn next_attempt(&self) -> u64 {
        self.receipt.session().map_or(1, |session| session.attempt).saturating_add(1)
    }
}
