//! What a trace says of the attempt's two ends, and of its checks.

use jern_evidence::{Detail, Event, Folder, PolicySource};
use serde_json::Value;

use crate::fault::Fault;

/// Evidence of the first release has only the policy.
#[derive(Default)]
pub(super) struct Recorded {
    /// The starting commit, if the starting tree was exactly that.
    pub(super) clean_commit: Option<String>,
    starting_tree: Option<String>,
    published_tree: Option<String>,
    pub(super) policy: Vec<PolicySource>,
    pub(super) settings: Option<Value>,
}

impl Recorded {
    pub(super) fn read(folder: &Folder) -> Result<Self, Fault> {
        let mut recorded = Self::default();
        folder.skim_trace(|line| match (&line.event, line.detail()) {
            (Event::RunStarted(started), _) => recorded.policy.clone_from(&started.policy),
            (_, Some(Detail::StartingPoint { commit, dirty, tree })) => {
                recorded.clean_commit = commit.clone().filter(|_| !dirty);
                recorded.starting_tree = Some(tree.clone());
            }
            (_, Some(Detail::PublishedTree { tree })) => recorded.published_tree = Some(tree.clone()),
            (_, Some(Detail::CheckSettings { settings })) => recorded.settings = Some(settings.clone()),
            _ => {}
        })?;
        Ok(recorded)
    }

    /// The git trees of the starting point, and of what was published.
    pub(super) fn trees(&self) -> Result<[String; 2], Fault> {
        let trees = self.starting_tree.clone().zip(self.published_tree.clone()).map(Into::into);
        trees.ok_or_else(|| {
            Fault::Failed(
                "this evidence does not record its starting and published trees: it is of an earlier release, or \
                 its change was never measured"
                    .to_owned(),
            )
        })
    }
}
