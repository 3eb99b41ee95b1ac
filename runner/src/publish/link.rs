//! The way to the remote: git's blocking work, as futures that can be dropped.

use std::sync::Arc;
use std::time::Duration;

use backon::ExponentialBuilder;
use jern_worktree::{Cancel, Remote, WorkTree};

use super::refusal;
use crate::fault::Fault;
use crate::plan::Target;
use crate::support::blocking;

/// Three tries in all, with pauses of one second and two.
pub(super) const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_secs(1)).with_max_times(2);

/// The work tree and the remote that it is published to.
pub(super) struct Link {
    pub(super) tree: Arc<WorkTree>,
    pub(super) target: Target,
}

impl Link {
    /// Does blocking `work` with the remote and its token as it is now. Dropping the future stops the work.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&WorkTree, &Remote, &Cancel) -> Result<T, jern_worktree::Error> + Send + 'static,
    ) -> Result<T, Fault> {
        let remote = self.target.remote().await?;
        let tree = self.tree.clone();
        let cancel = Cancel::default();
        let _guard = CancelOnDrop(cancel.clone());
        Ok(blocking(move || work(&tree, &remote, &cancel)).await?)
    }

    pub(super) async fn push(&self, commit: &str, branch: &str) -> Result<(), Fault> {
        let commit = commit.to_owned();
        let branch = branch.to_owned();
        let name = branch.clone();
        let pushed = self.ask(move |tree, remote, cancel| tree.push(remote, &commit, &branch, cancel)).await;
        pushed.map_err(|why| refusal::sentence(&name, &why.to_string()).map_or(why, Fault::Broken))
    }

    pub(super) async fn tip_of(&self, branch: &str) -> Result<Option<String>, Fault> {
        let branch = branch.to_owned();
        self.ask(move |_, remote, cancel| remote.tip(&branch, cancel)).await
    }

    pub(super) async fn is_on(&self, commit: &str, branch: &str) -> Result<bool, Fault> {
        let commit = commit.to_owned();
        let branch = branch.to_owned();
        self.ask(move |tree, remote, cancel| tree.is_on_branch(remote, &commit, &branch, cancel)).await
    }
}

/// It waits until git has ended, so that no lock or child of that command meets the next, or outlives the runner.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel_and_wait();
    }
}
