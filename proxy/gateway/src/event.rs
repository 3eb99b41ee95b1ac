//! What a gateway reports.

use serde_json::Value;

use crate::{Prefix, Usage};

/// What a gateway reports.
#[derive(Debug)]
pub enum Event {
    /// A call is about to be sent. `request` lacks what `prefix` says that an earlier call holds.
    Called {
        /// The call's number, from 1.
        id: u64,
        /// The request's path and query.
        path: String,
        /// The request's JSON.
        request: Value,
        /// What is left out of `request`.
        prefix: Option<Prefix>,
    },
    /// A call has ended.
    Replied(Reply),
    /// The gateway answered a request with an error of its own.
    Refused {
        /// The error's message.
        why: String,
    },
    /// The token cap has stopped the calls. This is reported once.
    CapReached {
        /// The cap.
        limit: u64,
        /// What had been counted.
        tokens: u64,
    },
}

/// How one call ended.
#[derive(Debug)]
pub struct Reply {
    /// The call's number.
    pub id: u64,
    /// The model that was asked for, or else the one that answered.
    pub model: Option<String>,
    /// 0 if the client left, or the connection broke, before the provider answered.
    pub status: u16,
    /// False if the reply was cut off.
    pub is_complete: bool,
    /// Absent if the provider gave none.
    pub usage: Option<Usage>,
    /// The reply as far as it came, up to 8 MiB, with the key redacted.
    pub body: String,
    /// The tokens of all calls that count towards the cap, with this one's.
    pub counted_so_far: u64,
}
