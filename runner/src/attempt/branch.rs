//! Which branch holds the attempt's work, when other people write to the remote meanwhile.
//!
//! Their commits are never merged in: the published commit has to be the one that was verified. Once they have
//! moved the branch, the work goes on a branch beside it.

use std::collections::HashSet;

use jern_evidence::{Event, Published};

use super::Attempt;
use crate::lock;

/// How often the work moves to another branch.
const MAX_MOVES: u32 = 5;
/// So much of the run's id is in the name of such a branch.
const ID_DIGITS: usize = 8;

/// What the attempt has pushed, and where.
#[derive(Default)]
pub(super) struct Pushes {
    /// The last push that the remote took.
    last: Option<Published>,
    /// Each commit that was sent. The remote may have taken one whose answer was lost.
    sent: HashSet<String>,
    moves: u32,
    /// Whether the work was found to be no longer on its branch, and has not been pushed since.
    pub(super) is_displaced: bool,
    /// Whether the receipt has a note that the starting commit's LFS content was not sent.
    pub(super) has_warned_of_lfs: bool,
}

impl Pushes {
    pub(super) fn last_commit(&self) -> Option<String> {
        self.last.as_ref().map(|last| last.commit.clone())
    }
}

/// What others have done to the branch since the attempt last knew it.
#[derive(PartialEq, Eq)]
enum Meanwhile {
    Nothing,
    Deleted,
    Moved,
}

impl Attempt {
    /// The branch that the work goes to.
    pub(super) fn branch(&self) -> String {
        let id: String = self.run_id.trim_start_matches("run_").chars().take(ID_DIGITS).collect();
        match lock(&self.pushes).moves {
            0 => self.asked_branch().to_owned(),
            1 => format!("{}-{id}", self.asked_branch()),
            moves => format!("{}-{id}-{moves}", self.asked_branch()),
        }
    }

    fn asked_branch(&self) -> &str {
        self.spec.publish.as_ref().map(|publish| publish.branch()).unwrap_or_default()
    }

    /// Pushes `commit` to the attempt's branch, or to one beside it if somebody else has moved that.
    pub(super) async fn put_on_branch(&self, commit: &str) -> Result<(), String> {
        loop {
            let branch = self.branch();
            // A push alone would succeed on a branch that was wound back, and restore what was taken off it.
            let mut meanwhile = match self.known_tip(&branch) {
                Some(_) => self.meanwhile_on(&branch).await?,
                None => Meanwhile::Nothing,
            };
            lock(&self.pushes).is_displaced |= meanwhile != Meanwhile::Nothing;
            if meanwhile != Meanwhile::Moved {
                lock(&self.pushes).sent.insert(commit.to_owned());
                let Err(why) = self.push_commit(commit, &branch).await else {
                    self.record_push(Published { branch, commit: commit.to_owned() }, &meanwhile);
                    return Ok(());
                };
                meanwhile = self.meanwhile_on(&branch).await.unwrap_or(Meanwhile::Nothing);
                if meanwhile != Meanwhile::Moved {
                    return Err(why);
                }
            }
            let mut pushes = lock(&self.pushes);
            if pushes.moves == MAX_MOVES {
                return Err(format!("somebody else pushed to {branch}, as to each branch before it"));
            }
            pushes.moves += 1;
        }
    }

    /// Whether `commit`, which was pushed earlier, is still in the branch's history.
    pub(super) async fn is_still_on_branch(&self, commit: &str) -> Result<bool, String> {
        let branch = self.branch();
        match self.tip_of(&branch).await? {
            None => return Ok(false),
            Some(tip) if tip == commit => return Ok(true),
            Some(_) => {}
        }
        let (ours, theirs) = (commit.to_owned(), branch.clone());
        let is_on =
            self.ask_remote(move |tree, remote, cancel| tree.is_on_branch(remote, &ours, &theirs, cancel));
        let is_on = is_on.await.unwrap_or(false);
        if is_on {
            self.note_of_repository(format!(
                "somebody else pushed to {branch} on top of this attempt's commit, and this receipt does not cover theirs"
            ));
        }
        Ok(is_on)
    }

    /// The commit that the attempt last knew `branch` to be at.
    fn known_tip(&self, branch: &str) -> Option<String> {
        match &lock(&self.pushes).last {
            Some(last) if last.branch == branch => Some(last.commit.clone()),
            _ if self.continued_branch() == Some(branch) => self.tree.commit().map(str::to_owned),
            _ => None,
        }
    }

    async fn meanwhile_on(&self, branch: &str) -> Result<Meanwhile, String> {
        let known = self.known_tip(branch);
        Ok(match self.tip_of(branch).await? {
            tip if tip == known => Meanwhile::Nothing,
            None => Meanwhile::Deleted,
            Some(tip) if lock(&self.pushes).sent.contains(&tip) => Meanwhile::Nothing,
            Some(_) => Meanwhile::Moved,
        })
    }

    async fn tip_of(&self, branch: &str) -> Result<Option<String>, String> {
        let branch = branch.to_owned();
        self.ask_remote(move |_, remote, cancel| remote.tip(&branch, cancel)).await
    }

    fn record_push(&self, published: Published, meanwhile: &Meanwhile) {
        let branch = published.branch.clone();
        self.recorder.record(Event::Pushed(published.clone()));
        let earlier = {
            let mut pushes = lock(&self.pushes);
            // From here on, an earlier commit of ours at the tip means that somebody wound the branch back.
            pushes.sent.clear();
            pushes.is_displaced = false;
            pushes.last.replace(published)
        };
        let earlier = earlier.map_or_else(|| self.asked_branch().to_owned(), |earlier| earlier.branch);
        if earlier != branch {
            self.note_of_repository(format!(
                "somebody else pushed to {earlier} during the attempt, so that is as they left it, and this attempt's work is on {branch}"
            ));
        } else if *meanwhile == Meanwhile::Deleted {
            self.note_of_repository(format!(
                "somebody deleted {branch} during the attempt, and it was made again"
            ));
        }
    }
}
