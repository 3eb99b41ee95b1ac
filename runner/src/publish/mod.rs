//! Publishing an attempt's checkpoints as commits on a branch.

mod branch;
mod link;
mod refusal;
mod settle;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use backon::Retryable;
use jern_evidence::{Event, Phase, Published, Topic, plural};
use jern_policy::RepoPath;
use jern_worktree::{Checkpoint, WorkTree};
use tokio::task::block_in_place;

use self::branch::Branch;
use self::link::{Link, PAUSES};
use self::settle::SCREENSHOTS;
pub(crate) use self::settle::{Past, settle};
use crate::confine::Confiner;
use crate::fault::Fault;
use crate::forge::Pictures;
use crate::plan::Target;
use crate::record::{Recorder, redactor};
use crate::signals::Signals;

const LONGEST_TITLE: usize = 72;
/// After a signal, a push gets this share of the grace that is left, and asking whether it arrived the other.
/// The rest is for the pull request and the upload.
const PUSH_SHARE: f64 = 0.75;
const ASKING_SHARE: f64 = 0.5;

pub(crate) fn withhold_workflows(tree: &mut WorkTree) {
    let why =
        "a workflow would run with the repository's secrets once pushed, and publish.workflows is not set";
    tree.withheld.folders.extend(RepoPath::new(".github/workflows").map(|folder| (folder, why)));
}

pub(crate) struct Publisher {
    /// Of the commits and the pull request.
    pub(crate) title: String,
    /// The pull request's base.
    pub(crate) base: String,
    run_id: String,
    link: Arc<Link>,
    branch: Branch,
    recorder: Arc<Recorder>,
    signals: Signals,
    has_warned_of_lfs: AtomicBool,
}

impl Publisher {
    pub(crate) fn new(confiner: &Confiner, target: Target, base: String, tree: Arc<WorkTree>) -> Self {
        let Confiner { plan, recorder, signals, .. } = confiner;
        let task = redactor().text(plan.task.as_deref().unwrap_or_default());
        let title =
            task.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("Changes by a coding agent");
        let link = Arc::new(Link { tree, target });
        Self {
            title: title.chars().take(LONGEST_TITLE).collect(),
            base,
            run_id: plan.run_id.clone(),
            branch: Branch::new(link.clone(), recorder.clone(), &plan.run_id),
            link,
            recorder: recorder.clone(),
            signals: signals.clone(),
            has_warned_of_lfs: false.into(),
        }
    }

    pub(crate) fn target(&self) -> &Target {
        &self.link.target
    }

    /// The branch that the work goes to now.
    pub(crate) fn branch(&self) -> String {
        self.branch.name()
    }

    /// Pushes a checkpoint, unless the remote has it already.
    pub(crate) async fn push(&self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.commit_and_push(checkpoint).await.inspect_err(|why| {
            self.recorder.record(Event::PushFailed { why: why.to_string() });
        })
    }

    /// Pushes the last checkpoint, and makes sure that it is on the branch.
    pub(crate) async fn push_finally(&self, frozen: &Checkpoint) -> Result<(), Fault> {
        self.recorder.phase(Phase::Publish, &format!("Publishing to {}", self.branch()));
        let earlier = self.branch.last_pushed();
        let mut pushed = self.persist(|| self.push(frozen)).await;
        if pushed.is_ok()
            && self.branch.last_pushed() == earlier
            && let Some(commit) = earlier
        {
            pushed = self.keep_on_branch(&commit).await;
        }
        match pushed {
            Err(why) if !self.has_arrived(frozen).await => Err(Fault::Unpushed(why.into())),
            _ => Ok(()),
        }
    }

    /// Whether a push that was cut off has put `frozen` on the branch all the same. Notes one that still may.
    async fn has_arrived(&self, frozen: &Checkpoint) -> bool {
        if self.branch.unanswered().is_none() {
            return false;
        }
        let has_any = self.signals.within_share_of_grace(ASKING_SHARE, self.branch.catch_up()).await;
        if let Some(Published { branch, commit }) = self.branch.unanswered() {
            let note = format!("the push of {commit:.12} to {branch} got no answer, and may have arrived");
            self.recorder.note(Topic::Repository, note);
        }
        has_any.unwrap_or(false) && self.published_commit(frozen).is_some()
    }

    /// Leaves the LFS files of `checkpoint` out of the change if the remote does not take their content, so that
    /// the rest can be verified and published. Returns whether it did.
    pub(crate) async fn withhold_refused_lfs(&self, checkpoint: &Checkpoint) -> bool {
        // A change without LFS files must not depend on any grace being left.
        if self.has_lfs_to_send(checkpoint).is_ok_and(|has_any| !has_any) {
            return false;
        }
        let Err(why) = self.persist(|| self.upload_lfs(checkpoint)).await else { return false };
        self.link.tree.withhold_lfs(&format!("its content could not be sent: {why}"));
        true
    }

    /// The commit on the remote that holds exactly `frozen`, if there is one.
    pub(crate) fn published_commit(&self, frozen: &Checkpoint) -> Option<String> {
        self.branch
            .our_commit()
            .filter(|commit| self.link.tree.commit_holding(frozen).as_ref() == Some(commit))
    }

    /// The size of all that a continued branch, at `commit`, adds to its base. The receipt has only this attempt's part.
    pub(crate) async fn branch_total(&self, commit: &str) -> Option<String> {
        if !self.link.tree.is_continued() {
            return None;
        }
        let base = self.base.clone();
        let commit = commit.to_owned();
        let total =
            self.link.ask(move |tree, remote, cancel| tree.total_since(remote, &base, &commit, cancel));
        Some(match self.signals.within_grace(total).await {
            Ok(total) => format!("{}, {} changed", plural(total.files, "file"), plural(total.lines, "line")),
            Err(_) => "it could not be measured".to_owned(),
        })
    }

    /// Pushes the evidence's screenshots to a branch of their own.
    pub(crate) async fn push_screenshots(&self) -> Result<Pictures, Fault> {
        let folder = &self.recorder.folder;
        let files: Vec<_> = folder.screenshots().iter().map(|name| folder.file(name)).collect();
        let commit = self.link.tree.commit_files(&files, &format!("Screenshots of {}\n", self.run_id))?;
        self.link.push(&commit, &format!("{SCREENSHOTS}/{}", self.run_id)).await?;
        let names = files.iter().filter_map(|file| Some(file.file_name()?.to_string_lossy().into_owned()));
        Ok(Pictures { commit, names: names.collect() })
    }

    /// Tries `work` a few times, for as long as the signals allow.
    async fn persist<F: Future<Output = Result<(), Fault>>>(
        &self,
        work: impl FnMut() -> F,
    ) -> Result<(), Fault> {
        let tries = work.retry(PAUSES).notify(|why, _| tracing::debug!(%why, "the remote is tried again"));
        self.signals.within_share_of_grace(PUSH_SHARE, tries).await
    }

    async fn commit_and_push(&self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.upload_lfs(checkpoint).await?;
        let message = format!("{}\n\nJern-Run: {}\n", self.title, self.run_id);
        // The parent is what the remote has. A commit that it refused would have it refuse all that follow.
        self.branch.catch_up().await?;
        let last = self.branch.last_pushed();
        let commit = block_in_place(|| self.link.tree.commit_on(last.as_deref(), checkpoint, &message))?;
        let Some(commit) = commit.filter(|commit| last.as_ref() != Some(commit)) else { return Ok(()) };
        if last.is_none() && self.link.tree.has_starting_lfs() {
            self.upload_starting_lfs().await;
        }
        self.branch.put(&commit).await
    }

    /// Pushes `commit` again if somebody has taken it off the branch since a checkpoint put it there.
    async fn keep_on_branch(&self, commit: &str) -> Result<(), Fault> {
        match self.signals.within_share_of_grace(ASKING_SHARE, self.branch.still_holds(commit)).await {
            Ok(true) => Ok(()),
            Ok(false) => self.persist(|| self.branch.put(commit)).await,
            Err(_) => {
                let note = format!(
                    "the remote could not be asked at the end whether {} still holds the pushed commit",
                    self.branch()
                );
                self.recorder.note(Topic::Repository, note);
                Ok(())
            }
        }
    }

    fn has_lfs_to_send(&self, checkpoint: &Checkpoint) -> Result<bool, Fault> {
        let tree = &self.link.tree;
        Ok(tree.commit_holding(checkpoint).is_none() && block_in_place(|| tree.changes_lfs(checkpoint))?)
    }

    async fn upload_lfs(&self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        if !self.has_lfs_to_send(checkpoint)? {
            return Ok(());
        }
        let checkpoint = checkpoint.clone();
        self.link.ask(move |tree, remote, cancel| tree.upload_lfs(remote, &checkpoint, cancel)).await
    }

    /// The remote usually has this content already, so a failure costs the attempt only a note.
    async fn upload_starting_lfs(&self) {
        let uploaded = self.link.ask(|tree, remote, cancel| tree.upload_starting_lfs(remote, cancel)).await;
        if let Err(why) = uploaded
            && !self.has_warned_of_lfs.swap(true, Ordering::Relaxed)
        {
            let note = format!("the remote may lack the Git LFS content of the starting commit: {why}");
            self.recorder.note(Topic::Repository, note);
        }
    }
}
