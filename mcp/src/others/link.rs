//! JSON-RPC over lines, with a server that may crash, hang or flood.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

const MAX_MESSAGE_BYTES: u64 = 8 << 20;
/// As a tree, a value takes many times its length.
const MAX_VALUES: usize = 100_000;
/// What a server may send between two answers, such as logs and progress.
const MAX_UNASKED_BYTES: usize = 16 << 20;
const MAX_UNASKED_LINES: usize = 100_000;
const MAX_UNSENT: usize = 16;
const METHOD_NOT_FOUND: i32 = -32601;

pub(super) struct Link {
    outgoing: mpsc::Sender<String>,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
    requests: AtomicU64,
    /// Why nothing more will be answered.
    ended: OnceLock<String>,
}

impl Link {
    /// Also returns what [`Self::carry`] is to send.
    pub(super) fn new() -> (Self, mpsc::Receiver<String>) {
        let (outgoing, unsent) = mpsc::channel(MAX_UNSENT);
        (Self { outgoing, waiting: Mutex::default(), requests: 0.into(), ended: OnceLock::new() }, unsent)
    }

    /// Sends and receives until the server stops or oversteps a bound. Returns which.
    pub(super) async fn carry(
        &self,
        stream: impl AsyncRead + AsyncWrite,
        mut unsent: mpsc::Receiver<String>,
    ) -> String {
        let (from_server, mut to_server) = tokio::io::split(stream);
        let send = async {
            while let Some(line) = unsent.recv().await
                && to_server.write_all(line.as_bytes()).await.is_ok()
            {}
            // What it wrote before it stopped is still read.
            std::future::pending().await
        };
        tokio::select! {
            why = self.receive(from_server) => why,
            never = send => never,
        }
    }

    /// Fails every request, now and later.
    pub(super) fn end(&self, why: String) {
        self.ended.get_or_init(|| why);
        self.waiting().clear();
    }

    /// The request's result. If this is dropped before that comes, the server is told.
    pub(super) async fn request(&self, method: &str, params: Value) -> Result<Value, String> {
        let id = self.requests.fetch_add(1, Ordering::Relaxed) + 1;
        let (answer, answered) = oneshot::channel();
        self.waiting().insert(id, answer);
        let _pending = Pending { link: self, id };
        let why_ended = || self.ended.get().cloned().unwrap_or_else(|| "it has stopped".to_owned());
        if self.ended.get().is_some() {
            return Err(why_ended());
        }
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))?;
        let mut answer = answered.await.map_err(|_| why_ended())?;
        match answer.get("error").filter(|error| !error.is_null()) {
            Some(error) => {
                Err(format!("it answered: {:.2000}", error["message"].as_str().unwrap_or("an error")))
            }
            None => Ok(answer["result"].take()),
        }
    }

    pub(super) fn send(&self, message: Value) -> Result<(), String> {
        self.outgoing.try_send(format!("{message}\n")).map_err(|_| "it does not read its input".to_owned())
    }

    async fn receive(&self, from_server: impl AsyncRead + Unpin) -> String {
        let mut lines = BufReader::new(from_server);
        let mut unasked_bytes = 0;
        let mut unasked_lines = 0;
        while unasked_bytes <= MAX_UNASKED_BYTES && unasked_lines <= MAX_UNASKED_LINES {
            let mut line = Vec::new();
            match (&mut lines).take(MAX_MESSAGE_BYTES + 1).read_until(b'\n', &mut line).await {
                Ok(0) | Err(_) => return "it has stopped".to_owned(),
                Ok(length)
                    if length as u64 > MAX_MESSAGE_BYTES || jern_json::count_values(&line) > MAX_VALUES =>
                {
                    let mib = MAX_MESSAGE_BYTES >> 20;
                    return format!("it was stopped for a message of over {mib} MiB, or {MAX_VALUES} values");
                }
                Ok(_) => {}
            }
            if self.take(&line) {
                unasked_bytes = 0;
                unasked_lines = 0;
            } else {
                unasked_bytes += line.len();
                unasked_lines += 1;
            }
            tokio::task::coop::consume_budget().await;
        }
        "it was stopped for sending too much that was not asked for".to_owned()
    }

    /// Returns whether the line was an answer that somebody waited for.
    fn take(&self, line: &[u8]) -> bool {
        let Ok(message) = serde_json::from_slice::<Value>(line) else { return false };
        let id = &message["id"];
        let Some(method) = message["method"].as_str() else {
            let waiting = id.as_u64().and_then(|id| self.waiting().remove(&id));
            return waiting.is_some_and(|waiting| waiting.send(message).is_ok());
        };
        if !id.is_null() {
            // No server may use the agent's model, or ask a person.
            let _ = self.send(match method {
                "ping" => json!({"jsonrpc": "2.0", "id": id, "result": {}}),
                _ => json!({"jsonrpc": "2.0", "id": id, "error": {"code": METHOD_NOT_FOUND, "message": "not offered"}}),
            });
        }
        false
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<u64, oneshot::Sender<Value>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Pending<'a> {
    link: &'a Link,
    id: u64,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.link.waiting().remove(&self.id).is_some() {
            let params = json!({"requestId": self.id});
            let _ = self
                .link
                .send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}));
        }
    }
}
