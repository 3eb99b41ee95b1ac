//! Pushing the attempt's branch, and what has to be settled about it before the attempt starts.

use std::time::Duration;

use jern_evidence::{Event, Phase, Published, Redactor};
use jern_policy::RepoPath;
use jern_worktree::{Cancel, Checkpoint, Continued, Origin, WorkTree};

use super::Attempt;
use super::ending::Ending;
use crate::console::Console;
use crate::spec::{Spec, is_run_id};
use crate::{blocking, lock};

const TRIES: u32 = 3;
const LONGEST_TITLE: usize = 72;

/// Checks that publishing can never write the base branch. Returns the branch to continue from, if it exists.
pub(super) async fn settle(
    spec: &mut Spec,
    origin: &mut Origin,
    redactor: &Redactor,
    console: &Console,
    cancel: &Cancel,
) -> Result<Option<Continued>, String> {
    let Some(publish) = &mut spec.publish else { return Ok(None) };
    let mut start = spec.repo.reference.clone();
    if let Origin::Folder { path, .. } = origin {
        start = jern_worktree::current_branch(path);
        let folder = path.display();
        if jern_worktree::is_dirty(path)
            .map_err(|why| format!("publish needs a git repository, and {folder} is none: {why}"))?
        {
            return Err(format!(
                "{folder} has uncommitted changes, which a published branch could not start from; commit them, or give a ref"
            ));
        }
        if let Some(file) = jern_worktree::uncommitted_policy(path) {
            return Err(format!(
                "{file} is not committed, and a published attempt starts from the last commit; commit it, or name it with --baseline and give a ref"
            ));
        }
        *origin = Origin::Commit { path: path.clone(), reference: "HEAD".to_owned() };
    }
    let (remote, branch) = (publish.remote(redactor).await?, publish.branch().to_owned());
    let look =
        async || tokio::task::block_in_place(|| remote.look(&branch, cancel)).map_err(|why| why.to_string());
    // Not knowing that the branch exists would cost the attempt its push.
    let known = match with_tries(look).await {
        Ok(known) => known,
        Err(why) if !branch.strip_prefix("jern/").is_some_and(is_run_id) => {
            return Err(format!(
                "publish.branch: {branch} may be the default branch, since the remote cannot be reached to ask: {why}"
            ));
        }
        Err(why) => {
            console.warn(&format!("the remote cannot be reached now, and each push will try again: {why}"));
            Default::default()
        }
    };
    let base = publish.base.get_or_insert_with(|| known.default.clone().unwrap_or_else(|| "main".to_owned()));
    let start = start.as_deref().map(|name| name.trim_start_matches("refs/heads/"));
    if [Some(base.as_str()), known.default.as_deref(), start].contains(&Some(&branch)) {
        return Err(format!(
            "publish.branch: {branch} is the base or the starting branch, which an attempt never writes"
        ));
    }
    Ok(known.has_branch.then_some(Continued { remote, branch }))
}

async fn with_tries<T>(attempt: impl AsyncFn() -> Result<T, String>) -> Result<T, String> {
    for pause in 1..TRIES {
        if let Ok(done) = attempt().await {
            return Ok(done);
        }
        tokio::time::sleep(Duration::from_secs(pause.into())).await;
    }
    attempt().await
}

pub(super) fn withhold_workflows(tree: &mut WorkTree) {
    let why =
        "a workflow would run with the repository's secrets once pushed, and publish.workflows is not set";
    tree.withheld.folders.extend(RepoPath::new(".github/workflows").map(|folder| (folder, why)));
}

/// Stops a blocking push when the wait for it is given up.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Attempt {
    pub(super) fn continued_branch(&self) -> Option<&str> {
        self.spec.publish.as_ref().filter(|_| self.tree.is_continued()).map(|publish| publish.branch())
    }

    /// Of the commits and the pull request.
    pub(super) fn title(&self) -> String {
        let task = self.recorder.redactor.text(self.spec.task.as_deref().unwrap_or_default());
        let line =
            task.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("Changes by a coding agent");
        line.chars().take(LONGEST_TITLE).collect()
    }

    /// Pushes a checkpoint, unless the remote has it already or there is no remote.
    pub(super) async fn push(&self, checkpoint: &Checkpoint) -> Result<(), String> {
        let Some(publish) = &self.spec.publish else { return Ok(()) };
        let message = format!("{}\n\nJern-Run: {}\n", self.title(), self.run_id);
        let commit = tokio::task::block_in_place(|| self.tree.commit_checkpoint(checkpoint, &message))
            .map_err(|why| why.to_string())?;
        let Some(commit) = commit.filter(|commit| lock(&self.pushed).as_ref() != Some(commit)) else {
            return Ok(());
        };
        let pushed = self.push_commit(&commit, publish.branch()).await;
        self.recorder.record(match &pushed {
            Ok(()) => {
                Event::Pushed(Published { branch: publish.branch().to_owned(), commit: commit.clone() })
            }
            Err(why) => Event::PushFailed { why: why.clone() },
        });
        pushed.map(|()| *lock(&self.pushed) = Some(commit))
    }

    pub(super) async fn push_commit(&self, commit: &str, branch: &str) -> Result<(), String> {
        let remote =
            self.spec.publish.as_ref().ok_or("there is no remote")?.remote(&self.recorder.redactor).await?;
        let guard = CancelOnDrop(Cancel::default());
        let (tree, commit, branch, cancel) =
            (self.tree.clone(), commit.to_owned(), branch.to_owned(), guard.0.clone());
        blocking(move || tree.push(&remote, &commit, &branch, &cancel)).await.map_err(|why| why.to_string())
    }

    pub(super) async fn push_finally(&self, frozen: Option<&Checkpoint>, ending: &mut Ending) {
        let Some((frozen, publish)) = frozen.zip(self.spec.publish.as_ref()) else { return };
        self.recorder.phase(Phase::Publish, &format!("Publishing to {}", publish.branch()));
        if let Err(why) = self.within_grace(with_tries(async || self.push(frozen).await)).await {
            ending.fail(format!("the final push failed, and the work is in changes.patch: {why}"));
        }
    }

    /// After a signal, delivery has `grace_s`, and a second signal abandons it.
    pub(super) async fn within_grace<T>(
        &self,
        work: impl Future<Output = Result<T, String>>,
    ) -> Result<T, String> {
        tokio::select! {
            biased;
            why = self.signals.out_of_patience(self.spec.limits.grace()) => Err(why.to_owned()),
            result = work => result,
        }
    }
}
