//! Checkpoints: the change with the limits applied, and its two patches.

use std::fs::File;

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

    /// Writes the patch of what may be published. `git apply` takes it at the starting point.
    pub fn write_patch(&self, checkpoint: &Checkpoint, to: &File) -> Result<(), Error> {
        self.write_diff("--binary", &self.start.tree, &checkpoint.change.kept_tree, to)
    }

    /// The patch of the rest, which applies on top of the other, to be read from the start.
    pub fn left_out_patch(&self, checkpoint: &Checkpoint) -> Result<File, Error> {
        // A binary patch is compressed, which would carry a secret past whoever redacts it.
        let form = if self.withheld.secrets.is_empty() { "--binary" } else { "--text" };
        let Change { kept_tree, whole_tree, .. } = &checkpoint.change;
        self.buffered(|file| self.write_diff(form, kept_tree, whole_tree, file))
    }

    /// Writes both as one patch.
    pub fn write_whole_patch(&self, checkpoint: &Checkpoint, to: &File) -> Result<(), Error> {
        self.write_diff("--binary", &self.start.tree, &checkpoint.change.whole_tree, to)
    }

    fn write_diff(&self, form: &str, before: &str, after: &str, to: &File) -> Result<(), Error> {
        if before == after {
            return Ok(());
        }
        self.git.call(&["diff-tree", "-p", "-M", form, &self.patch_base(before, after)?, after]).write_to(to)
    }
}
