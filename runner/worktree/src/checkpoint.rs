//! Checkpoints: the change with the limits applied.

use jern_policy::{Denial, Policy};

use crate::{Change, Error, LeftOut, WorkTree};

/// The change at one moment, with the limits on size applied.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// Its `files` are what may be published.
    pub change: Change,
    /// The limit that the tree exceeds. `change` is then the last checkpoint's that was within the limits.
    pub exceeded: Option<Denial>,
}

impl Checkpoint {
    /// Whether the two would give the same patches, and leave out the same paths.
    pub fn same_as(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.change, &other.change);
        (&ours.kept_tree, &ours.whole_tree, &ours.left_out)
            == (&theirs.kept_tree, &theirs.whole_tree, &theirs.left_out)
    }

    /// Whether git holds any of what is left out, so that there is a patch of it.
    pub fn has_left_out_patch(&self) -> bool {
        self.change.kept_tree != self.change.whole_tree
    }
}

impl WorkTree {
    /// Measures the change anew, and holds it to the limits of `policy`.
    pub fn checkpoint(&self, policy: &Policy) -> Result<Checkpoint, Error> {
        let now = self.change_afresh(policy)?;
        let Err(denial) = policy.totals(now.totals()) else {
            self.memory().standing = Some(now.clone());
            return Ok(Checkpoint { change: now, exceeded: None });
        };
        let standing = self.memory().standing.clone().unwrap_or_else(|| self.no_change());
        let since = self.compare(&standing.kept_tree, &now.kept_tree)?;
        let since = since
            .iter()
            .flat_map(|file| file.sides())
            .map(|path| LeftOut { path: path.clone(), why: denial.message.clone() });
        let left_out = now.left_out.into_iter().chain(since).collect();
        Ok(Checkpoint {
            change: Change { left_out, whole_tree: now.whole_tree, ..standing },
            exceeded: Some(denial),
        })
    }

    /// Call once nothing can write to the tree any more. What the agent locked against its own user, who is
    /// also the runner's when that is not root, is then unlocked as it is read.
    pub fn seal(&self) {
        self.root.seal();
    }

    /// Call before a sandbox is given the tree again.
    pub fn unseal(&self) {
        self.root.unseal();
    }
}
