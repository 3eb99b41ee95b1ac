//! The merge gate: holding a commit, and a verdict, to evidence that has been verified.

use std::path::PathBuf;

use jern_evidence::{Folder, Receipt, Verdict, terminal_text};
use jern_worktree::Lineage;

use super::recorded::Recorded;
use crate::fault::Fault;
use crate::spec::Required;

const MAX_NAMED: usize = 5;

#[derive(clap::Args, Default)]
pub(in crate::cli) struct Gate {
    /// The repository that has --commit
    #[arg(long, value_name = "REPO", requires = "commit")]
    repo: Option<PathBuf>,
    /// Check too that this commit is exactly the receipt's change on its starting point
    #[arg(long, value_name = "REV", requires = "repo")]
    commit: Option<String>,
    /// Check too that the verdict is at least this
    #[arg(long, value_name = "VERDICT")]
    require: Option<Required>,
}

impl Gate {
    /// Returns a line for each thing that was asked, and holds.
    pub(super) fn check(&self, folder: &Folder, receipt: &Receipt) -> Result<String, Fault> {
        let mut lines = String::new();
        if let Some((repo, reference)) = self.repo.as_ref().zip(self.commit.as_ref()) {
            let lineage = Lineage::around(repo).map_err(Fault::bad)?;
            let commit = lineage.commit(reference).map_err(Fault::bad)?;
            let start = check_commit(&lineage, &commit, &Recorded::read(folder)?, receipt)?;
            lines += &format!("Commit {commit:.12} is exactly its change, on {start:.12}.\n");
        }
        if let Some(required) = self.require.map(Verdict::from) {
            let verdict = receipt.proof().map(|proof| proof.verdict);
            let Some(verdict) = verdict.filter(|verdict| verdict.meets(required)) else {
                return Err(Fault::Unproven { verdict, required });
            };
            lines += &format!(
                "Its verdict is {}, and its outcome {}.\n",
                verdict.as_str(),
                receipt.outcome.as_str()
            );
        }
        Ok(lines)
    }
}

/// Returns the commit in its history that is the starting point.
fn check_commit(
    lineage: &Lineage,
    commit: &str,
    recorded: &Recorded,
    receipt: &Receipt,
) -> Result<String, Fault> {
    let [starting_tree, published_tree] = recorded.trees()?;
    let refusal =
        |why: String| Fault::Failed(format!("commit {commit:.12} is not the receipt's change: {why}"));
    let start = match &recorded.clean_commit {
        Some(start) => match lineage.commit(start) {
            Ok(start) if lineage.descends(commit, &start)? => start,
            _ => return Err(refusal(format!("its history lacks the starting commit, {start:.12}"))),
        },
        None => lineage.commit_with_tree(&starting_tree, Some(commit))?.ok_or_else(|| {
            refusal(
                "the attempt started from uncommitted files, and no commit in its history has just those"
                    .to_owned(),
            )
        })?,
    };
    if lineage.tree(commit)? == published_tree {
        return Ok(start);
    }

    let changed = lineage.differences(&start, commit)?;
    let sides =
        receipt.files.changed.iter().flat_map(|file| [&file.path].into_iter().chain(&file.renamed_from));
    let expected: Vec<_> = sides.cloned().collect();
    let beyond = |all: &[String], known: &[String]| {
        let others = all.iter().filter(|path| !known.contains(path)).take(MAX_NAMED);
        others.map(|path| terminal_text(path)).collect::<Vec<_>>().join(", ")
    };
    Err(refusal(match (beyond(&changed, &expected), beyond(&expected, &changed)) {
        (extra, _) if !extra.is_empty() => format!("it also changes {extra}"),
        (_, missing) if !missing.is_empty() => format!("it does not change {missing}"),
        _ => format!("it changes the same files in another way: {}", beyond(&changed, &[])),
    }))
}
