//! What has to be settled about the branch before the attempt starts.

use std::path::Path;

use backon::Retryable;
use jern_evidence::Published;
use std::sync::Arc;

use jern_worktree::{Cancel, Continued, Heads, Layers, Origin, Place, Remote, WorkTree};

use super::link::PAUSES;
use crate::fault::{Fault, require};
use crate::plan::Target;
use crate::record::console::Console;
use crate::spec::is_run_id;

/// The branches that hold screenshots are named for their runs, beneath this.
pub(super) const SCREENSHOTS: &str = "jern-screenshots";

/// What the remote said before the start.
pub(crate) struct Settled {
    remote: Remote,
    branch: String,
    /// Its branches, unless it could not be reached.
    heads: Option<Heads>,
    /// The pull request's base.
    pub(crate) base: String,
}

/// What an attempt goes on from.
pub(crate) enum Past {
    /// Its branch, if that exists.
    OfTheBranch,
    /// An earlier run's change, with what that run published. Its commits follow that one.
    Session(Option<Published>),
}

impl Settled {
    /// Makes the work tree. Refuses a remote that will take no push.
    pub(crate) fn make_tree(
        self,
        layers: Arc<Layers>,
        place: Place,
        origin: &Origin,
        past: Past,
    ) -> Result<WorkTree, Fault> {
        let Self { remote, branch, heads, .. } = self;
        let cancel = place.cancel.clone();
        let has_branch = heads.as_ref().is_some_and(|heads| heads.names.contains(&branch));
        let is_continued = has_branch && matches!(past, Past::OfTheBranch);
        let continued = is_continued.then(|| Continued { remote: remote.clone(), branch: branch.clone() });
        let tree = WorkTree::create_on(layers, place, origin, continued.as_ref(), Some(&remote))
            .map_err(Fault::bad)?;
        if let Past::Session(Some(published)) = past
            && has_branch
            && published.branch == branch
        {
            tree.build_on(&remote, &branch, &published.commit, &cancel).map_err(Fault::bad)?;
        }
        match heads.and_then(|_| tree.refusal_of_pushes(&remote, &branch, &cancel)) {
            Some(why) => {
                Err(Fault::bad(format!("publish.token: the remote takes no push from this login: {why}")))
            }
            None => Ok(tree),
        }
    }
}

/// Checks that publishing can succeed, and can never write the base branch. An `origin` that is a folder becomes
/// its last commit.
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
    let look = || async { tokio::task::block_in_place(|| remote.heads(cancel)) };
    // Not knowing that the branch exists would cost the attempt its push.
    let heads = match look.retry(PAUSES).await {
        Ok(heads) => Some(heads),
        Err(why) if branch.strip_prefix("jern/").is_some_and(is_run_id) => {
            console.warn(&format!("the remote cannot be reached now, and each push will try again: {why}"));
            None
        }
        Err(why) => {
            return Err(Fault::bad(format!(
                "publish.branch: {branch} may be the default branch, since the remote cannot be reached to ask: {why}"
            )));
        }
    };
    let default = heads.as_ref().and_then(|heads| heads.default.as_deref());
    let base = target.base.as_deref().or(default).unwrap_or("main");
    let start = start.as_deref().map(|name| name.trim_start_matches("refs/heads/"));
    require(
        ![Some(base), default, start].contains(&Some(branch)),
        format!("publish.branch: {branch} is the base or the starting branch, which an attempt never writes"),
    )?;
    if let Some(heads) = &heads {
        require_possible(target, base, heads)?;
    }
    Ok(Settled { base: base.to_owned(), remote, branch: branch.clone(), heads })
}

/// Refuses what the remote's branches show would fail at the end.
fn require_possible(target: &Target, base: &str, heads: &Heads) -> Result<(), Fault> {
    let branch = &target.branch;
    if let Some(other) = heads.in_the_way_of(branch) {
        return Err(Fault::bad(format!(
            "publish.branch: git cannot have {branch} beside the remote's branch {other}; choose another name"
        )));
    }
    require(
        !(target.shows_screenshots && heads.names.contains(SCREENSHOTS)),
        format!("publish.screenshots: git cannot have their branch beside the remote's branch {SCREENSHOTS}"),
    )?;
    let needs_base = target.base.is_some() || target.forge.is_some();
    require(
        !needs_base || heads.names.contains(base),
        format!("publish.base: the remote has no branch {base}"),
    )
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
