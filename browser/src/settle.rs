//! Waiting for what an action started: a navigation, a request, a render. Never a fixed time, and
//! never for the network to fall silent.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::time::{timeout, timeout_at};

use crate::Reply;
use crate::events::Phase;
use crate::session::{Session, is_overtaken};

/// For a requested navigation, or an announced window, to begin.
const BEGIN_CAP: Duration = Duration::from_millis(500);
/// For a document that has begun to arrive. One that never ends is then read as far as it has come.
const PARSE_CAP: Duration = Duration::from_secs(10);
/// For its images and frames, and for all the requests that an action starts.
const REQUEST_CAP: Duration = Duration::from_secs(2);
/// An answer may start another request, and that one another. A page that polls would never stop.
const MAX_ROUNDS: usize = 4;

impl Session {
    /// Call before an action, so that what the page was doing anyway is not waited for.
    pub(crate) fn begin_action(&self) {
        self.state().page.awaited.clear();
    }

    pub(crate) async fn settle(&self) -> Reply<()> {
        let mut requests_due = None;
        for _ in 0..MAX_ROUNDS {
            self.finish_navigation().await?;
            // A document that forbids scripts runs no callback of ours, so this has a cap too.
            match timeout(REQUEST_CAP, self.helper("render", json!([]))).await {
                Ok(Err(error)) if !is_overtaken(&error) => return Err(error),
                _ => {}
            }
            let (is_navigating, requests) = {
                let state = self.state();
                (state.page.phase != Phase::Idle || state.popup.is_some(), state.page.awaited.clone())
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
        let mut state = self.state();
        state.drop_empty_window();
        state.close_displaced(0, &self.devtools);
        Ok(())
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
