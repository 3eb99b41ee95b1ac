//! The change, and the limits that it was held to.

use super::*;
use crate::{FileChange, LeftOut, SetAside};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Files {
    /// Only what may be published.
    pub changed: Vec<FileChange>,
    pub left_out: Vec<LeftOut>,
    pub max_files: Option<u64>,
    pub max_lines: Option<u64>,
    pub protected: Vec<String>,
    /// How the work tree, or the published branch, differs from what one would expect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The agent's stashes and other branches. They are never published.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub set_aside: Vec<SetAside>,
    /// What the agent wrote that is not saved, since git ignores it. A folder's path ends in `/`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
    /// The same for what builds and test runs are known to leave, such as `__pycache__/`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leftovers: Vec<String>,
}

#[derive(Default)]
pub(super) struct FilesSection;

impl Section for FilesSection {
    fn add(&mut self, receipt: &mut Receipt, event: &Event) {
        let files = &mut receipt.files;
        match event {
            Event::PolicyLimits { max_files_edited, max_lines_changed, protected_paths } => {
                files.max_files = *max_files_edited;
                files.max_lines = *max_lines_changed;
                files.protected = protected_paths.clone();
            }
            Event::Checkpoint { changed, left_out } => {
                files.changed = changed.clone();
                files.left_out = left_out.clone();
            }
            _ => {}
        }
    }

    fn add_detail(&mut self, receipt: &mut Receipt, detail: &Detail) {
        let files = &mut receipt.files;
        match detail {
            Detail::Note { about: Topic::Repository, text } => add_once(&mut files.notes, text),
            Detail::OtherWork { set_aside, ignored, leftovers } => {
                files.set_aside = set_aside.clone();
                files.ignored = ignored.clone();
                files.leftovers = leftovers.clone();
            }
            _ => {}
        }
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let files = &receipt.files;
        let changed = listed(files.changed.iter().map(|file| {
            let from =
                file.renamed_from.as_ref().map(|from| format!("{} → ", item(from))).unwrap_or_default();
            format!("{from}{} +{} −{}", item(&file.path), file.added, file.removed)
        }));
        let of = |count, limit, unit| match limit {
            Some(limit) => format!("{count} of at most {}", plural(limit, unit)),
            None => plural(count, unit),
        };
        let lines =
            files.changed.iter().flat_map(|file| [file.added, file.removed]).fold(0, u64::saturating_add);
        let count = of(files.changed.len() as u64, files.max_files, "file");
        let mut totals = format!("{count}, {} changed", of(lines, files.max_lines, "line"));
        if let Some(protected) = listed(files.protected.iter().map(|entry| item(entry))) {
            totals += &format!(", protected: {protected}");
        }
        let left_out = labelled("left out", files.left_out.iter().map(|file| item(&file.path)));
        let set_aside = files.set_aside.iter().map(|work| match &work.patch {
            Some(patch) => format!("{} (in {})", item(&work.name), item(patch)),
            None => format!("{} (not saved)", item(&work.name)),
        });
        let set_aside = labelled("set aside", set_aside);
        let ignored = labelled("ignored by git, and not saved", files.ignored.iter().map(|path| item(path)));
        let counts = [changed.or(Some("none".to_owned())), Some(totals), left_out, set_aside, ignored];
        vec![("Files touched", clauses(counts.into_iter().chain(note_clauses(&files.notes))))]
    }
}
