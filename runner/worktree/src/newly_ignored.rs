//! The ignore rules that the agent writes. They keep new files out of the change, and each is named for it.

use std::collections::BTreeMap;

use jern_policy::RepoPath;

use crate::Edit;
use crate::ignore::Ignores;
use crate::root::{Root, Stat};
use crate::start::Start;

pub(crate) const WHY: &str = "it is newly ignored, by a .gitignore that this attempt changed";
/// Changed `.gitignore` files past this much text in all are not applied.
const MAX_BYTES: u64 = 4 << 20;

/// The text of each `.gitignore` that differs from the starting tree's, by its folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct NewRules {
    texts: BTreeMap<RepoPath, Vec<u8>>,
    bytes: u64,
}

impl NewRules {
    /// The rules that `edit`, of a `.gitignore`, is about to write. They win over those on disk.
    pub(crate) fn after(edit: &Edit) -> Self {
        let mut rules = Self::default();
        if let Some((folder, _)) = edit.path.split() {
            rules.texts.insert(folder, edit.after.clone().unwrap_or_default());
        }
        rules
    }

    /// The rules on disk that bear on `path`.
    pub(crate) fn above(root: &Root, start: &Start, path: &RepoPath) -> Self {
        let mut rules = Self::default();
        for folder in path.ancestors().skip(1).chain([RepoPath::default()]) {
            rules.load(root, start, &folder, root.stat(&folder.child(b".gitignore")).ok().as_ref());
        }
        rules
    }

    /// The new text of a folder's `.gitignore`, which is now as `stat` says, if it has changed.
    pub(crate) fn load(
        &mut self,
        root: &Root,
        start: &Start,
        folder: &RepoPath,
        stat: Option<&Stat>,
    ) -> Option<&[u8]> {
        let file = folder.child(b".gitignore");
        if start.files.get(&file) != stat && !self.texts.contains_key(folder) {
            let room = MAX_BYTES.saturating_sub(self.bytes);
            let text = if stat.is_some() { root.read(&file, room).ok()? } else { Vec::new() };
            self.bytes += text.len() as u64;
            self.texts.insert(folder.clone(), text);
        }
        self.texts.get(folder).map(Vec::as_slice)
    }

    /// Whether the file `path` is ignored once these rules are in the starting tree.
    pub(crate) fn cover(&self, start: &Start, path: &RepoPath) -> bool {
        if self.texts.is_empty() {
            return false;
        }
        let mut ignores: Ignores = start.ignores.clone();
        for (folder, text) in self.texts.iter().filter(|(folder, _)| path.is_within(folder)) {
            ignores.replace(folder, text);
        }
        ignores.covers(path)
    }
}
