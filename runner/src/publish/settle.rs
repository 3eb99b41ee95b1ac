//! What has to be settled about the branch before the attempt starts.

use std::path::Path;

use backon::Retryable;
use jern_worktree::{Cancel, Continued, Origin, Remote};

use super::link::PAUSES;
use crate::fault::{Fault, require};
use crate::plan::Target;
use crate::record::console::Console;
use crate::spec::is_run_id;

/// What the remote said before the start.
pub(crate) struct Settled {
    pub(crate) remote: Remote,
    /// The attempt's branch, if it exists. The attempt then starts from it.
    pub(crate) continued: Option<Continued>,
    /// The pull request's base.
    pub(crate) base: String,
}

/// Checks that publishing can never write the base branch. An `origin` that is a folder becomes its last commit.
pub(crate) async fn settle(
    target: &Target,
    origin: &mut Origin,
    console: &Console,
    cancel: &Cancel,
) -> Result<Settled, Fault> {
    let start = match origin {
        Origin::Folder { path, .. } => {
            require_committed(path)?;
            let branch = jern_worktree::current_branch(path);
            *origin = Origin::Commit { path: path.clone(), reference: "HEAD".to_owned() };
            branch
        }
        Origin::Commit { reference, .. } => Some(reference.clone()),
        Origin::Remote { reference, .. } => reference.clone(),
    };
    let remote = target.remote().await?;
    let branch = &target.branch;
    let look = || async { tokio::task::block_in_place(|| remote.look(branch, cancel)) };
    // Not knowing that the branch exists would cost the attempt its push.
    let known = match look.retry(PAUSES).await {
        Ok(known) => known,
        Err(why) if branch.strip_prefix("jern/").is_some_and(is_run_id) => {
            console.warn(&format!("the remote cannot be reached now, and each push will try again: {why}"));
            Default::default()
        }
        Err(why) => {
            return Err(Fault::bad(format!(
                "publish.branch: {branch} may be the default branch, since the remote cannot be reached to ask: {why}"
            )));
        }
    };
    let base = target.base.as_deref().or(known.default.as_deref()).unwrap_or("main");
    let start = start.as_deref().map(|name| name.trim_start_matches("refs/heads/"));
    require(
        ![Some(base), known.default.as_deref(), start].contains(&Some(branch)),
        format!("publish.branch: {branch} is the base or the starting branch, which an attempt never writes"),
    )?;
    let continued = known.has_branch.then(|| Continued { remote: remote.clone(), branch: branch.clone() });
    Ok(Settled { base: base.to_owned(), remote, continued })
}

fn require_committed(path: &Path) -> Result<(), Fault> {
    let folder = path.display();
    let is_dirty = jern_worktree::is_dirty(path)
        .map_err(|why| Fault::bad(format!("publish needs a git repository, and {folder} is none: {why}")))?;
    require(
        !is_dirty,
        format!(
            "{folder} has uncommitted changes, which a published branch could not start from; commit them, or give a ref"
        ),
    )?;
    match jern_worktree::uncommitted_policy(path) {
        None => Ok(()),
        Some(file) => Err(Fault::bad(format!(
            "{file} is not committed, and a published attempt starts from the last commit; commit it, or name it with --baseline and give a ref"
        ))),
    }
}
