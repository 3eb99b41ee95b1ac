//! Reading token usage from a reply, streamed or not.

use std::convert::Infallible;
use std::sync::mpsc::{Sender, channel};
use std::task::Poll;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use sse_stream::SseStream;

use crate::route::Route;

/// The tokens of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub fresh_input: u64,
    /// Input that was read from the provider's cache.
    pub cache_read: u64,
    /// Input that was written to it.
    pub cache_write: u64,
    /// What the model wrote.
    pub output: u64,
}

impl Usage {
    /// Jern's rule: cache reads at a tenth, rounded up, and all else in full.
    pub fn counted(&self) -> u64 {
        [self.fresh_input, self.cache_write, self.output, self.cache_read.div_ceil(10)]
            .into_iter()
            .fold(0, u64::saturating_add)
    }
}

/// The fields of `usage` as the provider gives them. They are running totals, so the latest of each counts.
#[derive(Default)]
struct Fields {
    input: Option<u64>,
    cache_read: Option<u64>,
    cache_write: Option<u64>,
    output: Option<u64>,
}

pub(crate) struct Meter {
    pub(crate) route: Route,
    fields: Fields,
    pub(crate) model: Option<String>,
    /// Whether a stream has had its last event.
    pub(crate) has_ended: bool,
    /// Whether that event was the provider's error.
    pub(crate) has_failed: bool,
    /// The size of the stream's deltas so far, for a call that ends before its usage comes.
    pub(crate) delta_bytes: u64,
    lines: Sender<Bytes>,
    /// The data of each event.
    events: BoxStream<'static, Option<String>>,
}

impl Meter {
    pub(crate) fn new(route: Route) -> Self {
        let (lines, waiting) = channel();
        let source = stream::poll_fn(move |_| {
            waiting.try_recv().map_or(Poll::Pending, |line| Poll::Ready(Some(Ok::<Bytes, Infallible>(line))))
        });
        let events = SseStream::from_bytes_stream(source).map(|event| event.ok()?.data).boxed();
        Self {
            route,
            fields: Fields::default(),
            model: None,
            has_ended: false,
            has_failed: false,
            delta_bytes: 0,
            lines,
            events,
        }
    }

    /// Takes whole lines of an event stream, one at a time, so that one which the parser refuses costs no other.
    pub(crate) fn read_lines(&mut self, lines: &[u8]) {
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            let _ = self.lines.send(Bytes::copy_from_slice(line));
            while let Some(Some(data)) = self.events.next().now_or_never() {
                match data.as_deref() {
                    Some("[DONE]") => self.has_ended = true,
                    data => self.read_json(data.unwrap_or_default().as_bytes()),
                }
            }
        }
    }

    /// Takes a whole reply, or one event's data.
    pub(crate) fn read_json(&mut self, json: &[u8]) {
        let Ok(event) = serde_json::from_slice::<Value>(json) else { return };
        let kind = event["type"].as_str().unwrap_or_default();
        self.has_failed |= ["error", "response.failed"].contains(&kind) || event["error"].is_object();
        self.has_ended |=
            self.has_failed || ["message_stop", "response.completed", "response.incomplete"].contains(&kind);

        let delta = event.get("delta").or(event.pointer("/choices/0/delta"));
        self.delta_bytes += delta.map_or(0, |delta| delta.to_string().len() as u64);

        let reply = ["message", "response"]
            .iter()
            .map(|key| &event[key])
            .find(|inner| inner.is_object())
            .unwrap_or(&event);
        self.model = reply["model"].as_str().map(str::to_owned).or(self.model.take());
        let latest = |field: &mut Option<u64>, pointers: &[&str]| {
            *field = pointers.iter().find_map(|at| reply["usage"].pointer(at)?.as_u64()).or(*field)
        };
        latest(&mut self.fields.input, &["/input_tokens", "/prompt_tokens"]);
        latest(&mut self.fields.output, &["/output_tokens", "/completion_tokens"]);
        latest(
            &mut self.fields.cache_read,
            &[
                "/cache_read_input_tokens",
                "/input_tokens_details/cached_tokens",
                "/prompt_tokens_details/cached_tokens",
            ],
        );
        latest(&mut self.fields.cache_write, &["/cache_creation_input_tokens"]);
    }

    /// Absent unless both input and output were given.
    pub(crate) fn usage(&self) -> Option<Usage> {
        let Fields { input, cache_read, cache_write, output } = self.fields;
        let (cache_read, cache_write) = (cache_read.unwrap_or(0), cache_write.unwrap_or(0));
        // OpenAI's input includes what was cached, and Anthropic's does not.
        let fresh_input =
            if self.route == Route::Messages { input? } else { input?.saturating_sub(cache_read) };
        Some(Usage { fresh_input, cache_read, cache_write, output: output? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_totals_are_not_added_and_a_null_changes_nothing() {
        let mut meter = Meter::new(Route::Messages);
        let start = r#"{"type":"message_start","message":{"usage":{"input_tokens":20,"cache_read_input_tokens":501,"cache_creation_input_tokens":80,"output_tokens":1}}}"#;
        let delta = r#"{"type":"message_delta","usage":{"input_tokens":20,"cache_read_input_tokens":null,"output_tokens":33}}"#;
        meter.read_lines(
            format!("data: {start}\r\n\r\n: ping\nunknown: field\n\ndata:{delta}\n\n").as_bytes(),
        );
        let usage = meter.usage().unwrap();
        assert_eq!(
            (usage, usage.counted()),
            (Usage { fresh_input: 20, cache_read: 501, cache_write: 80, output: 33 }, 184)
        );
    }
}
