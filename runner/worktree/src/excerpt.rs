//! A small index, in which git measures a few changed files of a large tree.

use std::collections::BTreeSet;

use jern_policy::RepoPath;

use crate::diff::FileChange;
use crate::draft::Draft;
use crate::listing::is_named;
use crate::scan::Scan;
use crate::{Error, WorkTree};

/// They are all arguments of one command.
pub(crate) const MAX_PATHS: usize = 200;
pub(crate) const ATTRIBUTES: &str = ".gitattributes";

/// An index of a few paths of the starting tree, and of all its attributes.
#[derive(Debug, Default)]
pub(crate) struct Excerpt {
    paths: BTreeSet<RepoPath>,
    is_begun: bool,
    /// The last scan that was measured here, and its files, of which none is left out.
    pub(crate) latest: Option<(Scan, Vec<FileChange>)>,
}

impl Excerpt {
    /// A draft that holds what the starting tree has at `paths`, unless that would be too many.
    pub(crate) fn draft<'a>(
        &mut self,
        tree: &'a WorkTree,
        paths: &[&RepoPath],
    ) -> Result<Option<Draft<'a>>, Error> {
        let start = &tree.start;
        let index = tree.git.dir.join(format!("excerpt-{}", std::process::id()));
        let mut missing: Vec<_> = paths.iter().copied().filter(|path| !self.paths.contains(path)).collect();
        if !self.is_begun {
            let all = start.files.keys().chain(start.by_setup.keys());
            missing.extend(all.filter(|path| is_named(path, ATTRIBUTES)));
        }
        if self.paths.len() + missing.len() > 2 * MAX_PATHS {
            return Ok(None);
        }
        if !missing.is_empty() {
            let take = tree.git.call(&["reset", "--quiet", &start.tree, "--"]).index(&index);
            missing.iter().fold(take, |call, path| call.arg(path.as_path())).run()?;
            self.paths.extend(missing.into_iter().cloned());
            self.is_begun = true;
        }
        Draft::of_index(tree, &index).map(Some)
    }
}
