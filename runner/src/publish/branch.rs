//! Which branch holds the attempt's work, when other people write to the remote meanwhile.
//!
//! Their commits are never merged in: the published commit has to be the one that was verified. Once they have
//! moved the branch, the work goes on a branch beside it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use jern_evidence::{Event, Published, Topic};

use super::link::Link;
use crate::fault::Fault;
use crate::record::Recorder;
use crate::support::lock;

/// How often the work moves to another branch.
const MAX_MOVES: u32 = 5;
/// So much of the run's id is in the name of such a branch.
const ID_DIGITS: usize = 8;

pub(super) struct Branch {
    link: Arc<Link>,
    recorder: Arc<Recorder>,
    /// The start of the run's id.
    short_id: String,
    pushes: Mutex<Pushes>,
}

/// What the attempt has pushed, and where.
#[derive(Default)]
struct Pushes {
    /// The last push that the remote took.
    last: Option<Published>,
    /// Each commit that was sent. The remote may have taken one whose answer was lost.
    sent: HashSet<String>,
    /// The last push, while nothing shows whether the remote took it.
    unanswered: Option<Published>,
    moves: u32,
    /// Whether the work was found to be no longer on its branch, and has not been pushed since.
    is_displaced: bool,
}

/// What others have done to the branch since the attempt last knew it.
#[derive(PartialEq, Eq)]
enum Meanwhile {
    Nothing,
    Deleted,
    Moved,
}

impl Branch {
    pub(super) fn new(link: Arc<Link>, recorder: Arc<Recorder>, run_id: &str) -> Self {
        let short_id = run_id.trim_start_matches("run_").chars().take(ID_DIGITS).collect();
        // An earlier run of the session may have pushed it.
        let last =
            link.tree.newest_commit().map(|commit| Published { branch: link.target.branch.clone(), commit });
        if let Some(last) = &last {
            recorder.record(Event::Pushed(last.clone()));
        }
        Self { link, recorder, short_id, pushes: Pushes { last, ..Pushes::default() }.into() }
    }

    pub(super) fn name(&self) -> String {
        let asked = &self.link.target.branch;
        match lock(&self.pushes).moves {
            0 => asked.clone(),
            1 => format!("{asked}-{}", self.short_id),
            moves => format!("{asked}-{}-{moves}", self.short_id),
        }
    }

    pub(super) fn last_pushed(&self) -> Option<String> {
        lock(&self.pushes).last.as_ref().map(|last| last.commit.clone())
    }

    /// The attempt's commit on the remote: the last that it pushed, or the one that it continues from.
    pub(super) fn our_commit(&self) -> Option<String> {
        if lock(&self.pushes).is_displaced {
            return None;
        }
        self.last_pushed().or_else(|| self.continued_from())
    }

    fn continued_from(&self) -> Option<String> {
        let tree = &self.link.tree;
        tree.commit().filter(|_| tree.is_continued()).map(str::to_owned)
    }

    /// The last push, if it was cut off and nothing has shown since that it arrived.
    pub(super) fn unanswered(&self) -> Option<Published> {
        lock(&self.pushes).unanswered.clone()
    }

    /// Asks whether a commit that was sent has arrived after all, and records its push if so. Returns whether one has.
    pub(super) async fn catch_up(&self) -> Result<bool, Fault> {
        if lock(&self.pushes).sent.is_empty() {
            return Ok(false);
        }
        let branch = self.name();
        let tip = self.link.tip_of(&branch).await?;
        let Some(commit) = tip.filter(|tip| lock(&self.pushes).sent.contains(tip)) else { return Ok(false) };
        self.record_push(Published { branch, commit }, &Meanwhile::Nothing);
        Ok(true)
    }

    /// Pushes `commit` to the attempt's branch, or to one beside it if somebody else has moved that.
    pub(super) async fn put(&self, commit: &str) -> Result<(), Fault> {
        loop {
            let branch = self.name();
            // A push alone would succeed on a branch that was wound back, and restore what was taken off it.
            let mut meanwhile = match self.known_tip(&branch) {
                Some(_) => self.meanwhile(&branch, self.link.tip_of(&branch).await?),
                None => Meanwhile::Nothing,
            };
            lock(&self.pushes).is_displaced |= meanwhile != Meanwhile::Nothing;
            if meanwhile != Meanwhile::Moved {
                let push = Published { branch: branch.clone(), commit: commit.to_owned() };
                lock(&self.pushes).sent.insert(commit.to_owned());
                lock(&self.pushes).unanswered = Some(push.clone());
                let Err(why) = self.link.push(commit, &branch).await else {
                    self.record_push(push, &meanwhile);
                    return Ok(());
                };
                let Ok(tip) = self.link.tip_of(&branch).await else { return Err(why) };
                if tip.as_deref() == Some(commit) {
                    self.record_push(push, &meanwhile);
                    return Ok(());
                }
                lock(&self.pushes).unanswered = None;
                meanwhile = self.meanwhile(&branch, tip);
                if meanwhile != Meanwhile::Moved {
                    return Err(why);
                }
            }
            let mut pushes = lock(&self.pushes);
            if pushes.moves == MAX_MOVES {
                return Err(Fault::broken(format!(
                    "somebody else pushed to {branch}, as to each branch before it"
                )));
            }
            pushes.moves += 1;
        }
    }

    /// Whether `commit`, which was pushed earlier, is still in the branch's history.
    pub(super) async fn still_holds(&self, commit: &str) -> Result<bool, Fault> {
        let branch = self.name();
        match self.link.tip_of(&branch).await? {
            None => return Ok(false),
            Some(tip) if tip == commit => return Ok(true),
            Some(_) => {}
        }
        let is_on = self.link.is_on(commit, &branch).await.unwrap_or(false);
        if is_on {
            self.recorder.note(Topic::Repository, format!(
                "somebody else pushed to {branch} on top of this attempt's commit, and this receipt does not cover theirs"
            ));
        }
        Ok(is_on)
    }

    /// The commit that the attempt last knew `branch` to be at.
    fn known_tip(&self, branch: &str) -> Option<String> {
        match &lock(&self.pushes).last {
            Some(last) if last.branch == branch => Some(last.commit.clone()),
            _ if branch == self.link.target.branch => self.continued_from(),
            _ => None,
        }
    }

    /// What it means that `branch` is at `tip`.
    fn meanwhile(&self, branch: &str, tip: Option<String>) -> Meanwhile {
        match tip {
            tip if tip == self.known_tip(branch) => Meanwhile::Nothing,
            None => Meanwhile::Deleted,
            Some(tip) if lock(&self.pushes).sent.contains(&tip) => Meanwhile::Nothing,
            Some(_) => Meanwhile::Moved,
        }
    }

    fn record_push(&self, published: Published, meanwhile: &Meanwhile) {
        let branch = published.branch.clone();
        self.recorder.record(Event::Pushed(published.clone()));
        let earlier = {
            let mut pushes = lock(&self.pushes);
            // From here on, an earlier commit of ours at the tip means that somebody wound the branch back.
            pushes.sent.clear();
            pushes.unanswered = None;
            pushes.is_displaced = false;
            pushes.last.replace(published)
        };
        let earlier = earlier.map_or_else(|| self.link.target.branch.clone(), |earlier| earlier.branch);
        if earlier != branch {
            self.recorder.note(Topic::Repository, format!(
                "somebody else pushed to {earlier} during the attempt, so that is as they left it, and this attempt's work is on {branch}"
            ));
        } else if *meanwhile == Meanwhile::Deleted {
            self.recorder.note(
                Topic::Repository,
                format!("somebody deleted {branch} during the attempt, and it was made again"),
            );
        }
    }
}
