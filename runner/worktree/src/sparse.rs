//! A folder that is a sparse checkout. The agent's copy is one too, so its git misses no file.

use std::collections::HashSet;
use std::fs;

use crate::Error;
use crate::error::Step;
use crate::extras::Extras;
use crate::git::{Call, Git, records};
use crate::repository::Repository;
use crate::start::Start;

/// Records in `start` what the checkout of `repository` leaves out, if it is sparse.
pub(crate) fn carry_over(git: &Git, repository: &Repository, start: &mut Start) -> Result<(), Error> {
    let patterns = repository.git_dir.join("info/sparse-checkout");
    let Some(commit) = start.history.commit.as_ref().filter(|_| patterns.is_file()) else { return Ok(()) };
    let ask = |arguments: &[&str]| Call::new(arguments).in_folder(&repository.top);

    let tagged = ask(&["ls-files", "-t", "-z"]).bytes()?;
    let skipped: HashSet<_> = records(&tagged).filter_map(|record| record.strip_prefix(b"S ")).collect();
    let committed = git.list(commit)?.into_iter().map(|entry| entry.path);
    let outside: HashSet<_> = committed
        .filter(|path| skipped.contains(path.as_bytes()) && !start.files.contains_key(path))
        .collect();
    if outside.is_empty() {
        return Ok(());
    }

    let is_cone =
        ask(&["config", "--bool", "core.sparseCheckoutCone"]).text().is_ok_and(|value| value == "true");
    let extras = Extras::of(git);
    extras
        .add_file("info/sparse-checkout", &fs::read(patterns).step("read the sparse checkout's patterns")?)?;
    extras.configure(&format!("[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = {is_cone}\n"))?;
    extras.skip_in_work_tree(&outside)?;
    start.layout.notes.push(format!(
        "the folder is a sparse checkout, so the work tree lacks {} of the tracked files",
        outside.len()
    ));
    start.layout.outside_sparse = outside;
    Ok(())
}
