//! Pushing the attempt's branch, and what has to be settled about it before the attempt starts.

use std::time::Duration;

use jern_evidence::{Event, Phase, Redactor, Topic};
use jern_policy::RepoPath;
use jern_worktree::{Cancel, Checkpoint, Continued, Origin, Remote, WorkTree};

use super::Attempt;
use super::ending::Ending;
use crate::console::Console;
use crate::spec::{Spec, is_run_id};
use crate::{blocking, lock};

const TRIES: u32 = 3;
const LONGEST_TITLE: usize = 72;

/// Checks that publishing can never write the base branch. Returns the remote, and the branch to
/// continue from if it exists.
pub(super) async fn settle(
    spec: &mut Spec,
    origin: &mut Origin,
    redactor: &Redactor,
    console: &Console,
    cancel: &Cancel,
) -> Result<Option<(Remote, Option<Continued>)>, String> {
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
    let continued = known.has_branch.then(|| Continued { remote: remote.clone(), branch });
    Ok(Some((remote, continued)))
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

    pub(super) fn note_of_repository(&self, text: String) {
        self.recorder.note(Topic::Repository, text);
    }

    /// Pushes a checkpoint, unless the remote has it already or there is no remote.
    pub(super) async fn push(&self, checkpoint: &Checkpoint) -> Result<(), String> {
        if self.spec.publish.is_none() {
            return Ok(());
        }
        let pushed = self.commit_and_push(checkpoint).await;
        if let Err(why) = &pushed {
            self.recorder.record(Event::PushFailed { why: why.clone() });
        }
        pushed
    }

    async fn commit_and_push(&self, checkpoint: &Checkpoint) -> Result<(), String> {
        if self.tree.commit_holding(checkpoint).is_none() {
            self.upload_lfs(checkpoint).await?;
        }
        let message = format!("{}\n\nJern-Run: {}\n", self.title(), self.run_id);
        let commit = tokio::task::block_in_place(|| self.tree.commit_checkpoint(checkpoint, &message))
            .map_err(|why| why.to_string())?;
        let last = lock(&self.pushes).last_commit();
        let Some(commit) = commit.filter(|commit| last.as_ref() != Some(commit)) else { return Ok(()) };
        if last.is_none() && self.tree.has_starting_lfs() {
            self.upload_starting_lfs().await;
        }
        self.put_on_branch(&commit).await
    }

    /// The remote usually has this content already, so a failure costs the attempt only a note.
    async fn upload_starting_lfs(&self) {
        let upload = self.ask_remote(|tree, remote, cancel| tree.upload_starting_lfs(remote, cancel));
        let Err(why) = upload.await else { return };
        let has_warned = std::mem::replace(&mut lock(&self.pushes).has_warned_of_lfs, true);
        if !has_warned {
            self.note_of_repository(format!(
                "the remote may lack the Git LFS content of the starting commit: {why}"
            ));
        }
    }

    async fn upload_lfs(&self, checkpoint: &Checkpoint) -> Result<(), String> {
        if !tokio::task::block_in_place(|| self.tree.changes_lfs(checkpoint))
            .map_err(|why| why.to_string())?
        {
            return Ok(());
        }
        let checkpoint = checkpoint.clone();
        self.ask_remote(move |tree, remote, cancel| tree.upload_lfs(remote, &checkpoint, cancel)).await
    }

    /// Leaves the LFS files of `checkpoint` out of the change if the remote does not take their content, so that
    /// the rest can be verified and published. Returns whether it did.
    pub(super) async fn withhold_refused_lfs(&self, checkpoint: &Checkpoint) -> bool {
        if self.spec.publish.is_none() || self.tree.commit_holding(checkpoint).is_some() {
            return false;
        }
        // A change without LFS files must not depend on any grace being left.
        if tokio::task::block_in_place(|| self.tree.changes_lfs(checkpoint)).is_ok_and(|changes| !changes) {
            return false;
        }
        let upload = self.within_grace(with_tries(async || self.upload_lfs(checkpoint).await));
        let Err(why) = upload.await else { return false };
        self.tree.withhold_lfs(&format!("its content could not be sent: {why}"));
        true
    }

    pub(super) async fn push_commit(&self, commit: &str, branch: &str) -> Result<(), String> {
        let (commit, branch) = (commit.to_owned(), branch.to_owned());
        self.ask_remote(move |tree, remote, cancel| tree.push(remote, &commit, &branch, cancel)).await
    }

    /// Does blocking `work` with the remote and its token as it is now. Dropping the future stops the work.
    pub(super) async fn ask_remote<T: Send + 'static>(
        &self,
        work: impl FnOnce(&WorkTree, &Remote, &Cancel) -> Result<T, jern_worktree::Error> + Send + 'static,
    ) -> Result<T, String> {
        let remote =
            self.spec.publish.as_ref().ok_or("there is no remote")?.remote(&self.recorder.redactor).await?;
        let guard = CancelOnDrop(Cancel::default());
        let (tree, cancel) = (self.tree.clone(), guard.0.clone());
        blocking(move || work(&tree, &remote, &cancel)).await.map_err(|why| why.to_string())
    }

    pub(super) async fn push_finally(&self, frozen: Option<&Checkpoint>, ending: &mut Ending) {
        let Some(frozen) = frozen.filter(|_| self.spec.publish.is_some()) else { return };
        self.recorder.phase(Phase::Publish, &format!("Publishing to {}", self.branch()));
        let earlier = lock(&self.pushes).last_commit();
        let mut pushed = self.within_grace(with_tries(async || self.push(frozen).await)).await;
        let latest = lock(&self.pushes).last_commit();
        if pushed.is_ok()
            && latest == earlier
            && let Some(commit) = latest
        {
            pushed = self.keep_on_branch(&commit).await;
        }
        if let Err(why) = pushed {
            ending.fail(format!("the final push failed, and the work is in changes.patch: {why}"));
        }
    }

    /// Pushes `commit` again if somebody has taken it off the branch since a checkpoint put it there.
    async fn keep_on_branch(&self, commit: &str) -> Result<(), String> {
        match self.within_grace(self.is_still_on_branch(commit)).await {
            Ok(true) => Ok(()),
            Ok(false) => self.within_grace(with_tries(async || self.put_on_branch(commit).await)).await,
            Err(_) => {
                let branch = self.branch();
                self.note_of_repository(format!(
                    "the remote could not be asked at the end whether {branch} still holds the pushed commit"
                ));
                Ok(())
            }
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
