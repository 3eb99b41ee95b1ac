//! Waiting for what an action started: a navigation, a request, a render, an animation. Never a fixed time, and
//! never for the network to fall silent.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{timeout, timeout_at};

use crate::events::Phase;
use crate::session::{Session, is_overtaken};
use crate::worlds::{MAX_FOREIGN_FRAMES, World};
use crate::{Answer, Reply};

/// For a requested navigation, or an announced window, to begin.
const BEGIN_CAP: Duration = Duration::from_millis(500);
/// For a document that has begun to arrive. One that never ends is then read as far as it has come.
const PARSE_CAP: Duration = Duration::from_secs(10);
/// For its images and frames, and for all the requests that an action starts.
const REQUEST_CAP: Duration = Duration::from_secs(2);
/// An answer may start another request, and that one another. A page that polls would never stop.
const MAX_ROUNDS: usize = 4;
/// For all the transitions and animations that an action starts. One that would end later is not waited for at all.
const MOTION_CAP: Duration = Duration::from_secs(3);
/// The end of one may start the next.
const MAX_MOTIONS: usize = 12;

/// What `page/motion.js` returns.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Motion {
    /// Until the last of the animations that are waited for ends.
    ends_in_ms: u64,
    /// Whether one of them goes on beyond the cap.
    outlasts: bool,
    /// Whether the window has been told to close.
    is_closing: bool,
}

impl Session {
    /// Call before an action, so that what the page was doing anyway is not waited for.
    pub(crate) fn begin_action(&self) {
        let state = &mut *self.state();
        state.action_began = Some(SystemTime::now());
        state.answer = Answer::Accept;
        state.refused_certificate = None;
        for page in state.openers.iter_mut().chain([&mut state.page]) {
            page.awaited.clear();
        }
    }

    pub(crate) async fn settle(&self) -> Reply<()> {
        let mut requests_due = None;
        let mut motion_left = MOTION_CAP;
        for _ in 0..MAX_ROUNDS {
            self.finish_navigation().await?;
            let window = self.state().page.session.clone();
            self.finish_motion(&window, &mut motion_left).await?;
            let (is_navigating, requests) = {
                let state = self.state();
                let is_replaced = state.popup.is_some() || state.page.session != window;
                (is_replaced || state.page.phase != Phase::Idle, state.page.awaited.clone())
            };
            if is_navigating {
                continue;
            }
            if requests.is_empty() {
                break;
            }
            let due = *requests_due.get_or_insert_with(|| Instant::now() + REQUEST_CAP);
            let answered =
                self.until(|state| state.page.awaited.is_disjoint(&requests) || state.page.lost.is_some());
            if timeout_at(due.into(), answered).await.is_err() {
                self.state()
                    .note("a request is still unanswered; browser_wait can wait for its result".to_owned());
                break;
            }
        }
        self.state().drop_empty_window(&self.devtools, &mut self.journal());
        Ok(())
    }

    /// Waits until the page has drawn its next frame.
    pub(crate) async fn draw(&self) -> Reply<()> {
        self.motion_in(&World::default(), "render", &json!([null, 0])).await.map(drop)
    }

    /// Waits until the page has drawn the action's result, and that has come to rest or the window has gone.
    async fn finish_motion(&self, window: &str, left: &mut Duration) -> Reply<()> {
        for _ in 0..MAX_MOTIONS {
            let motion = self.motion(*left).await?;
            if motion.outlasts {
                self.state().note("an animation is still running; browser_wait can wait for it".to_owned());
            }
            let ends_in = Duration::from_millis(motion.ends_in_ms).min(*left);
            let wait = if motion.is_closing { REQUEST_CAP } else { ends_in };
            if wait.is_zero() {
                break;
            }
            let overtaken = self.until(|state| {
                state.page.session != window || state.page.phase != Phase::Idle || state.page.lost.is_some()
            });
            if timeout(wait, overtaken).await.is_ok() || motion.is_closing {
                break;
            }
            *left -= ends_in;
        }
        Ok(())
    }

    /// Has the page draw a frame, and tells what then moves, in the foreign frames that have been read too.
    async fn motion(&self, left: Duration) -> Reply<Motion> {
        let began = self.state().action_began.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let arguments = json!([began.unwrap_or_default().as_millis() as u64, left.as_millis() as u64]);
        let mut motion = self.motion_in(&World::default(), "render", &arguments).await?;
        let frames: Vec<_> = {
            let page = &self.state().page;
            page.helpers
                .keys()
                .filter(|frame| **frame != page.target)
                .take(MAX_FOREIGN_FRAMES)
                .cloned()
                .collect()
        };
        for frame in frames {
            let inner =
                self.motion_in(&World::of_frame(frame), "motion", &arguments).await.unwrap_or_default();
            motion.ends_in_ms = motion.ends_in_ms.max(inner.ends_in_ms);
            motion.outlasts |= inner.outlasts;
        }
        Ok(motion)
    }

    async fn motion_in(&self, world: &World, helper: &str, arguments: &Value) -> Reply<Motion> {
        // A document that forbids scripts runs no callback of ours, so this has a cap too.
        match timeout(REQUEST_CAP, self.helper(world, helper, arguments.clone())).await {
            Ok(Ok(motion)) => Ok(Motion::deserialize(motion).unwrap_or_default()),
            Ok(Err(error)) if !is_overtaken(&error) => Err(error),
            _ => Ok(Motion::default()),
        }
    }

    /// Waits out each phase under its own cap. Fetching has none but the operation's.
    pub(crate) async fn finish_navigation(&self) -> Reply<()> {
        /// More than a chain of script redirects takes. A page that reloads for ever is read as it is.
        const MAX_PHASES: usize = 40;
        if timeout(BEGIN_CAP, self.until(|state| state.popup.is_none())).await.is_err() {
            self.state().popup = None;
        }
        for _ in 0..MAX_PHASES {
            let (phase, began) = {
                let page = &self.state().page;
                page.lost.clone().map_or(Ok((page.phase, page.phase_began)), Err)?
            };
            let moved = self.until(|state| state.page.phase_began != began || state.page.lost.is_some());
            let cap = match phase {
                Phase::Idle => break,
                Phase::Fetching => {
                    moved.await?;
                    continue;
                }
                Phase::Requested => BEGIN_CAP,
                Phase::Parsing => PARSE_CAP,
                Phase::Finishing => REQUEST_CAP,
            };
            if timeout_at((began.unwrap_or_else(Instant::now) + cap).into(), moved).await.is_err() {
                let mut state = self.state();
                state.page.enter(Phase::Idle);
                if phase != Phase::Requested {
                    state.page.awaited.clear();
                    state.note("the page is still loading".to_owned());
                }
            }
        }
        Ok(())
    }
}
