//! The calls under way, so that a client can cancel one with a message on another connection.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hyper::HeaderMap;
use hyper::header::{HeaderValue, USER_AGENT};
use serde::Deserialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

/// A longer message is not looked at.
const LONGEST_NOTICE: usize = 16 << 10;

/// The server keeps no sessions, so only their programs' names tell clients apart.
#[derive(PartialEq)]
struct Name {
    client: Option<HeaderValue>,
    request: Value,
}

struct Call {
    name: Name,
    cancelled: CancellationToken,
}

/// Its clones share the calls.
#[derive(Clone, Default)]
pub(crate) struct Cancellations(Arc<Mutex<Vec<Arc<Call>>>>);

/// A call can be cancelled until this is dropped.
pub(crate) struct Cancellable {
    all: Cancellations,
    call: Arc<Call>,
}

#[derive(Deserialize)]
struct Notice {
    method: String,
    params: Value,
}

impl Cancellations {
    pub(crate) fn enter(&self, headers: Option<&HeaderMap>, request: Value) -> Cancellable {
        let client = headers.and_then(|headers| headers.get(USER_AGENT)).cloned();
        let call = Arc::new(Call { name: Name { client, request }, cancelled: CancellationToken::new() });
        self.calls().push(call.clone());
        Cancellable { all: self.clone(), call }
    }

    /// If `message` cancels a call, stops that. Where two calls have its name, neither is stopped.
    pub(crate) fn hear(&self, headers: &HeaderMap, message: &[u8]) {
        if message.len() > LONGEST_NOTICE {
            return;
        }
        let Ok(Notice { method, params }) = serde_json::from_slice(message) else { return };
        if method != "notifications/cancelled" {
            return;
        }
        let name = Name { client: headers.get(USER_AGENT).cloned(), request: params["requestId"].clone() };
        let calls = self.calls();
        let named: Vec<_> = calls.iter().filter(|call| call.name == name).collect();
        if let [call] = named[..] {
            call.cancelled.cancel();
        }
    }

    fn calls(&self) -> MutexGuard<'_, Vec<Arc<Call>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cancellable {
    pub(crate) async fn cancelled(&self) {
        self.call.cancelled.cancelled().await;
    }
}

impl Drop for Cancellable {
    fn drop(&mut self) {
        self.all.calls().retain(|call| !Arc::ptr_eq(call, &self.call));
    }
}
