//! From a commit to the tree that the agent sees, and from the change back to a commit's tree.

use crate::git::Git;
use crate::layout::Layout;
use crate::lfs;
use crate::listing::Listed;
use crate::sources::Sources;
use crate::submodule::{self, Part};
use crate::{Cancel, Change, Error, WorkTree};

/// The tree of `commit` with the files of its submodules and the content of its LFS files, as far as
/// `sources` have them.
pub(crate) fn expand(
    git: &Git,
    commit: &str,
    sources: &Sources,
    cancel: &Cancel,
) -> Result<(String, Layout), Error> {
    let mut layout = Layout::default();
    let mut tree = commit.to_owned();
    let entries = git.list(commit)?;
    if !entries.iter().any(Listed::is_submodule) && !lfs::is_mentioned(git, &entries)? {
        return Ok((tree, layout));
    }

    let parts =
        submodule::fetch_all(git, Part::outermost(entries, sources), sources, &mut layout.notes, cancel)?;
    let submodules = parts.get(1..).unwrap_or_default();
    if !submodules.is_empty() {
        // Each file takes the place of the submodule's own entry.
        let files: Vec<_> = submodules.iter().flat_map(|part| part.entries.iter().cloned()).collect();
        tree = git.amend(&tree, &files)?;
        layout.submodules = submodules.iter().map(|part| part.path.clone()).collect();
    }
    let contents = lfs::fetch_contents(git, &tree, &parts, &mut layout, cancel)?;
    if !contents.is_empty() {
        tree = git.amend(&tree, &contents)?;
    }
    layout.is_expanded = tree != commit;
    Ok((tree, layout))
}

impl WorkTree {
    /// The tree to commit for `change`: submodules are pinned as they were, and LFS files are pointers.
    pub(crate) fn tree_to_commit(&self, change: &Change) -> Result<String, Error> {
        let pointers = self.as_pointers(&change.kept_tree, &change.files)?;
        let base = match self.commit() {
            Some(commit) if self.start.layout.is_expanded => commit,
            _ if pointers.is_empty() => return Ok(change.kept_tree.clone()),
            _ => &self.start.tree,
        };
        let removed = change.files.iter().filter_map(|file| file.removal_of_old_name());
        let changed = change.files.iter().map(|file| file.entry());
        let pointers = pointers.into_iter().map(|(entry, _)| entry);
        self.git.amend(base, &removed.chain(changed).chain(pointers).collect::<Vec<_>>())
    }
}
