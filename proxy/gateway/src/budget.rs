//! The token cap. The reply that crosses it is recorded, and no call follows it.
//!
//! A call starts beside others only while their worst cases stay beneath the cap. Near it, calls take turns.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::lock;

pub(crate) struct Budget {
    cap: u64,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    counted: u64,
    /// The worst cases of the calls in flight.
    reserved: u64,
    has_refused: bool,
    has_unmetered: bool,
}

/// Why no more calls are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Cap { limit: u64, tokens: u64 },
    Unmetered,
}

/// A call's place in the budget, until it is dropped.
pub(crate) struct Ticket {
    budget: Arc<Budget>,
    reserved: u64,
}

impl Budget {
    pub(crate) fn new(cap: u64) -> Arc<Self> {
        Arc::new(Self { cap, state: Mutex::default(), changed: Notify::new() })
    }

    pub(crate) async fn admit(self: &Arc<Self>, worst_case: u64) -> Result<Ticket, Stop> {
        loop {
            let changed = self.changed.notified();
            {
                let mut state = lock(&self.state);
                state.has_refused |= state.counted >= self.cap;
                if let Some(stop) = self.stop_in(&state) {
                    return Err(stop);
                }
                if state.counted.saturating_add(state.reserved) < self.cap {
                    let reserved = worst_case.min(self.cap);
                    state.reserved += reserved;
                    return Ok(Ticket { budget: self.clone(), reserved });
                }
            }
            changed.await;
        }
    }

    pub(crate) fn left(&self) -> u64 {
        self.cap.saturating_sub(lock(&self.state).counted)
    }

    /// Reaching the cap exactly is no stop, until another call is asked for.
    pub(crate) fn stop(&self) -> Option<Stop> {
        self.stop_in(&lock(&self.state))
    }

    fn stop_in(&self, state: &State) -> Option<Stop> {
        let cap = (state.counted > self.cap || state.has_refused)
            .then_some(Stop::Cap { limit: self.cap, tokens: state.counted });
        cap.or(state.has_unmetered.then_some(Stop::Unmetered))
    }
}

impl Ticket {
    /// Counts the call's tokens; `None` if they are unknown. Returns the total so far.
    pub(crate) fn charge(&self, tokens: Option<u64>) -> u64 {
        let mut state = lock(&self.budget.state);
        state.counted = state.counted.saturating_add(tokens.unwrap_or(0));
        state.has_unmetered |= tokens.is_none();
        state.counted
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.budget.state).reserved -= self.reserved;
        self.budget.changed.notify_waiters();
    }
}

impl std::fmt::Display for Stop {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Cap { limit, tokens } => {
                write!(f, "the token cap was reached: {tokens} counted, and limits.tokens is {limit}")
            }
            Self::Unmetered => f.write_str("a model's reply gave no usage, so the token cap cannot be held"),
        }
    }
}
