//! The DevTools wire: JSON messages, each ended by a NUL.
//!
//! Commands are typed. Replies and events stay plain JSON. A browser newer than this code adds fields and enum values, and a typed
//! event that failed to parse would be evidence lost.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use chromiumoxide_types::{Command, Method, MethodId};
use jern_json::{Bounds, Raw};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};

use crate::{Reply, lock};

/// Room for the largest screenshot, before its quality is lowered.
const MAX_MESSAGE_BYTES: u64 = 48 << 20;
/// Up to here a message is parsed whole. Whatever its shape, that takes a few MiB at most.
const SHORT_MESSAGE_BYTES: usize = 32 << 10;
/// It holds a screenshot that may be kept, in Base64, so one that is cut is known to be too large.
const LONGEST_STRING: usize = 3 << 20;
/// What is kept of a longer message, whose shape a page may have chosen. Nothing that is read lies beyond it.
const KEPT: Bounds = Bounds::new(50_000, 256, LONGEST_STRING);
const MAX_QUEUED_COMMANDS: usize = 1024;

pub(crate) const ENDED: &str = "the browser has ended; browser_open starts it again";

/// The browser itself, as opposed to one of its pages.
pub(crate) const BROWSER: &str = "";

pub(crate) struct Event {
    pub(crate) session: String,
    pub(crate) method: String,
    pub(crate) params: Value,
}

/// A command by its name and its parameters. The typed ones leave out what is deprecated, even with no successor.
pub(crate) struct Deprecated(pub(crate) &'static str, pub(crate) Value);

impl Serialize for Deprecated {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.1.serialize(serializer)
    }
}

impl Method for Deprecated {
    fn identifier(&self) -> MethodId {
        self.0.into()
    }
}

impl Command for Deprecated {
    type Response = Value;
}

#[derive(Default)]
struct Waiting {
    last_id: u64,
    replies: HashMap<u64, oneshot::Sender<Reply<Value>>>,
    has_ended: bool,
}

#[derive(Clone)]
pub(crate) struct DevTools {
    outgoing: mpsc::Sender<Vec<u8>>,
    waiting: Arc<Mutex<Waiting>>,
}

impl DevTools {
    /// The returned future writes commands until the browser ends.
    pub(crate) fn new(mut commands: UnixStream) -> (Self, impl Future<Output = ()>) {
        let (outgoing, mut queue) = mpsc::channel::<Vec<u8>>(MAX_QUEUED_COMMANDS);
        let write = async move {
            while let Some(command) = queue.recv().await
                && commands.write_all(&command).await.is_ok()
            {}
        };
        (Self { outgoing, waiting: Arc::default() }, write)
    }

    /// Sends a command at once. Await the result for its reply; several may be in flight, in order.
    pub(crate) fn call<C: Command>(
        &self,
        session: &str,
        command: C,
    ) -> impl Future<Output = Reply<Value>> + use<C> {
        let (sender, reply) = oneshot::channel();
        let mut waiting = lock(&self.waiting);
        waiting.last_id += 1;
        let id = waiting.last_id;
        let mut message = json!({"id": id, "method": command.identifier(), "params": command});
        if session != BROWSER {
            message["sessionId"] = session.into();
        }
        if !waiting.has_ended && self.outgoing.try_send(format!("{message}\0").into_bytes()).is_ok() {
            waiting.replies.retain(|_, reply| !reply.is_closed());
            waiting.replies.insert(id, sender);
        }
        async { reply.await.unwrap_or_else(|_| Err(ENDED.to_owned())) }
    }

    /// Sends a command whose reply does not matter.
    pub(crate) fn send(&self, session: &str, command: impl Command) {
        drop(self.call(session, command));
    }

    /// Reads until the browser ends, handing replies to their callers and events to `on_event`.
    pub(crate) async fn read(&self, messages: UnixStream, mut on_event: impl FnMut(Event)) {
        let mut messages = BufReader::with_capacity(64 << 10, messages);
        loop {
            let mut bytes = Vec::new();
            if !matches!((&mut messages).take(MAX_MESSAGE_BYTES).read_until(0, &mut bytes).await, Ok(1..)) {
                break;
            }
            // The pieces of an oversized message do not parse, and so are dropped.
            let Some(mut message) = bytes.pop().and_then(|_| parse(&bytes)) else { continue };
            drop(bytes);
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            match message["id"].as_u64() {
                None => on_event(Event {
                    session: text(&message["sessionId"]),
                    method: text(&message["method"]),
                    params: message["params"].take(),
                }),
                Some(id) => {
                    let reply = match message.get("error") {
                        Some(error) => Err(text(&error["message"])),
                        None => Ok(message["result"].take()),
                    };
                    if let Some(caller) = lock(&self.waiting).replies.remove(&id) {
                        let _ = caller.send(reply);
                    }
                }
            }
        }
        *lock(&self.waiting) = Waiting { has_ended: true, ..Waiting::default() };
    }
}

fn parse(bytes: &[u8]) -> Option<Value> {
    // This fails on half a surrogate pair, which a JavaScript string may hold.
    if bytes.len() <= SHORT_MESSAGE_BYTES
        && let Ok(message @ Value::Object(_)) = serde_json::from_slice(bytes)
    {
        return Some(message);
    }
    let message = Raw::new(bytes).filter(|message| message.is_object())?;
    // Each part has room of its own, since `sessionId` comes last.
    let keys = ["id", "result", "error", "method", "params", "sessionId"];
    let parts = keys.into_iter().zip(message.pick(keys)).filter(|(_, part)| !part.bytes().is_empty());
    Some(parts.map(|(key, part)| (key, part.abridged(KEPT))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_costs_one_character_not_the_message() {
        let message = parse(br#"{"result": "\ud83d|\ud83d\ude00"}"#).unwrap();
        assert_eq!(message["result"], "\u{fffd}|😀");
    }

    #[test]
    fn an_event_of_very_many_values_keeps_its_beginning_and_its_session() {
        let params = json!({"args": vec![json!({"a": 1}); 10_000], "type": "log"});
        let event = parse(json!({"params": params, "sessionId": "s"}).to_string().as_bytes()).unwrap();
        assert_eq!(event["params"]["args"].as_array().unwrap().len(), 256);
        assert_eq!([&event["params"]["type"], &event["sessionId"]], ["log", "s"]);
    }
}
