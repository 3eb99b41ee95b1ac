//! What the attempt started from.

use super::*;

/// What an attempt started from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Repo {
    /// The starting commit. Null for a folder that has none.
    pub commit: Option<String>,
    /// Whether the starting tree had changes that this commit lacks.
    pub dirty: bool,
}

#[derive(Default)]
pub(super) struct RepoSection;

impl Section for RepoSection {
    fn add_detail(&mut self, receipt: &mut Receipt, detail: &Detail) {
        if let Detail::StartingPoint { commit, dirty, .. } = detail {
            receipt.later_mut().repo = Some(Repo { commit: commit.clone(), dirty: *dirty });
        }
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let Some(Repo { commit: Some(commit), dirty }) = receipt.repo() else { return Vec::new() };
        let changes = if *dirty { ", with uncommitted changes" } else { "" };
        vec![("Started from", format!("commit {commit:.12}{changes}"))]
    }
}
