//! `runs apply`: the only command that changes the operator's folder.

use std::path::{Path, PathBuf};

use jern_evidence::{Outcome, plural, terminal_text};
use jern_worktree::Applied;

use crate::fault::{Fault, require_folder};
use crate::record::console;
use crate::runs::{self, Run};

pub(super) fn apply(run: &Run, repo: Option<PathBuf>) -> Result<(), Fault> {
    let receipt = run.receipt()?;
    let id = terminal_text(runs::short(&receipt.run_id));
    let Some(patch) = run.patch()? else {
        console::print(&format!("{id} changed nothing.\n"));
        return Ok(());
    };
    let repo = repo.unwrap_or_else(|| default_folder(run));
    require_folder(&repo)?;
    let repo = repo.canonicalize()?;
    let folder = terminal_text(&repo.to_string_lossy());
    match jern_worktree::apply(&repo, &patch, &runs::earlier_patches(&receipt))? {
        Applied::Clashes(paths) => {
            return Err(Fault::Failed(format!(
                "nothing was changed, since {id} clashes with what {folder} has in:\n{}\nCommit or stash your own \
                 edits, and then run `git apply --3way {}`",
                paths.join("\n"),
                patch.display()
            )));
        }
        Applied::Already => console::print(&format!("{folder} has the change of {id} already.\n")),
        _ => {
            let files = plural(receipt.files.changed.len() as u64, "file");
            console::print(&format!("Applied {id} to {folder}: {files}. Nothing is staged or committed.\n"));
        }
    }
    if receipt.outcome != Outcome::Success {
        console::warn(&format!(
            "the outcome of {id} was {}; `jern-runner runs show {id}` says why",
            receipt.outcome.as_str()
        ));
    }
    Ok(())
}

fn default_folder(run: &Run) -> PathBuf {
    let here = Path::new(".");
    let is_same_repository =
        run.start.commit.as_ref().is_some_and(|commit| jern_worktree::has_commit(here, commit));
    let source = Path::new(&run.start.repository);
    if source.is_absolute() && source.is_dir() && !is_same_repository { source } else { here }.to_owned()
}
