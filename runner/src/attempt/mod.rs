//! One attempt, from its spec to its receipt.

mod branch;
mod cache;
mod checkpoint;
mod deliver;
mod ending;
mod equip;
mod prepare;
mod publish;
pub(crate) mod rescue;
mod setup;
mod verify;
mod work;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use jern_evidence::{Event, Folder, Outcome, Receipt, SigningKey};
use jern_policy::Policy;
use jern_worktree::{Checkpoint, WorkTree};

use self::ending::Ending;
use crate::agent::Agent;
use crate::confinement::Site;
use crate::environment::Environment;
use crate::environment::products::Products;
use crate::failure::Failure;
use crate::policy_files::PolicyFiles;
use crate::record::Recorder;
use crate::spec::Spec;
use crate::stop::Signals;
use crate::variables::Variables;

pub(crate) struct Attempt {
    run_id: String,
    spec: Spec,
    agent: Agent,
    policy: Arc<Policy>,
    tree: Arc<WorkTree>,
    site: Arc<Site>,
    recorder: Arc<Recorder>,
    environment: Environment,
    policy_files: PolicyFiles,
    /// The home that setup and the agent share.
    home: PathBuf,
    /// So that a later install, under a policy that allows the host, goes to the same registry as setup.
    registry_variables: Variables,
    /// What the operator's own setup command built from the project's sources.
    products: Products,
    /// A copy of the tree and the home with the dependencies installed, and the project not yet built.
    pristine: Option<PathBuf>,
    /// Locked while one is taken, so that an earlier one never overwrites a later.
    latest_checkpoint: Arc<Mutex<Option<Checkpoint>>>,
    pushes: Mutex<branch::Pushes>,
    signals: Signals,
    chromium: Result<PathBuf, String>,
    secrets: Variables,
    signing_key: Option<SigningKey>,
    began: Instant,
}

pub(crate) struct Finished {
    pub(crate) receipt: Receipt,
    pub(crate) is_delivered: bool,
    /// Dropping this removes the work tree, which the receipt need not wait for.
    _site: Arc<Site>,
}

/// Runs an attempt. An error means that nothing ran, or that the receipt or its signature could not be written.
pub(crate) async fn run(spec: Spec, out: Option<PathBuf>) -> Result<Finished, Failure> {
    let mut attempt = Attempt::prepare(spec, out).await?;
    let finished = attempt.conduct().await;
    attempt.recorder.console.flush().await;
    finished
}

impl Attempt {
    /// Every way of ending goes down this one path.
    async fn conduct(&mut self) -> Result<Finished, Failure> {
        let mut ending = Ending::default();
        self.set_up(&mut ending).await.inspect_err(|_| self.recorder.folder.release())?;
        self.run_agent(&mut ending).await.inspect_err(|_| self.recorder.folder.release())?;
        let frozen = self.freeze(&mut ending).await;
        self.verify(frozen.as_ref(), &mut ending).await;
        self.push_finally(frozen.as_ref(), &mut ending).await;
        let receipt = self.finish(ending, frozen.is_some_and(|frozen| !frozen.change.files.is_empty()))?;
        Ok(Finished { is_delivered: self.deliver(&receipt).await, receipt, _site: self.site.clone() })
    }

    /// Closes the trace, and derives the receipt from it.
    fn finish(&self, mut ending: Ending, has_change: bool) -> Result<Receipt, Failure> {
        let Recorder { folder, trace, .. } = &*self.recorder;
        match folder.hashes() {
            Ok(files) => _ = trace.record(&Event::Evidence { files }),
            Err(cause) => ending.fail(format!("the evidence cannot be read back: {cause}")),
        }
        if let Some(why) = trace.failure() {
            // The trace itself may have no room left to say so.
            self.recorder.console.warn(&why);
            ending.fail(why);
        }
        self.signals.received().into_iter().for_each(|signal| ending.interrupt(signal));

        let is_capped = ending.is_capped;
        let (outcome, reason) = ending.outcome(has_change);
        let status = match outcome {
            Outcome::Success | Outcome::Unchanged => "ok",
            Outcome::Interrupted => "interrupted",
            _ if is_capped => "budget-denied",
            _ => "error",
        };
        let duration_ms = self.began.elapsed().as_millis() as u64;
        trace.record(&Event::RunFinished { status: status.to_owned(), outcome, reason, duration_ms });
        trace.close()?;

        let receipt = Receipt::derive(folder)?;
        folder.write(Folder::RECEIPT, receipt.to_json())?;

        self.signing_key.iter().try_for_each(|key| folder.write(Folder::ENVELOPE, key.sign(&receipt)))?;
        self.recorder.console.phase(&format!("The evidence is in {}", folder.path().display()));
        Ok(receipt)
    }
}
