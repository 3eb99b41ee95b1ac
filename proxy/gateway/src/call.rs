//! One call in flight, which is recorded however it ends.

use std::sync::Arc;

use bytes::Bytes;
use hyper::StatusCode;

use crate::budget::Ticket;
use crate::meter::Meter;
use crate::route::Route;
use crate::sse::Events;
use crate::{Event, Gateway, Reply, Usage};

/// What the trace keeps of a reply. The client gets all of it, and all of it is metered.
const MAX_RECORDED_BYTES: usize = 8 << 20;
/// The most that one byte takes in the trace, as in `\u0001`.
const LONGEST_ESCAPE: usize = 6;
const BYTES_A_TOKEN: u64 = 4;

/// A call in flight. Dropping it records it, so no way of ending can leave it out.
pub(crate) struct Call {
    gateway: Arc<Gateway>,
    id: u64,
    ticket: Ticket,
    model: Option<String>,
    request_bytes: usize,
    events: Events,
    recorded: Recorded,
    pub(crate) meter: Meter,
    /// Absent until the provider answers.
    pub(crate) status: Option<StatusCode>,
    pub(crate) is_complete: bool,
}

/// What is known of a call before it is sent.
pub(crate) struct Asked {
    pub(crate) id: u64,
    pub(crate) route: Route,
    pub(crate) model: Option<String>,
    pub(crate) request_bytes: usize,
}

impl Call {
    pub(crate) fn new(gateway: Arc<Gateway>, ticket: Ticket, asked: Asked) -> Self {
        let Asked { id, route, model, request_bytes } = asked;
        Self {
            gateway,
            id,
            ticket,
            model,
            request_bytes,
            events: Events::default(),
            recorded: Recorded::default(),
            meter: Meter::new(route),
            status: None,
            is_complete: false,
        }
    }

    /// Takes a reply that is one JSON value.
    pub(crate) fn read_json(&mut self, reply: &[u8]) {
        self.recorded.add(reply);
        self.meter.read(reply);
    }

    /// Takes whole lines of an event stream.
    pub(crate) fn read_lines(&mut self, lines: &Bytes, is_last: bool) {
        self.recorded.add(lines);
        self.events.read(lines, |data| self.meter.read(data));
        if is_last {
            self.events.end(|data| self.meter.read(data));
        }
    }

    /// What counts towards the cap. `None` if that cannot be known.
    fn tokens(&self, usage: Option<Usage>) -> Option<u64> {
        let was_answered = self.status.is_none_or(|status| status.is_success()) && !self.meter.has_failed;
        // Hanging up must not be a way round the cap, so what was not reported is estimated from its size.
        let input = self.request_bytes as u64 / BYTES_A_TOKEN;
        let output = self.meter.delta_bytes / BYTES_A_TOKEN;
        match usage {
            Some(usage) if self.is_complete || self.meter.has_ended => Some(usage.counted()),
            Some(usage) => Some(Usage { output: usage.output.max(output), ..usage }.counted()),
            None if !was_answered => Some(0),
            None if self.is_complete => None,
            None => Some(input + output),
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let bill = self.meter.bill();
        let usage = bill.usage();
        let reply = Reply {
            id: self.id,
            model: self.model.take().or(self.meter.model.take()),
            status: self.status.map_or(0, |status| status.as_u16()),
            is_complete: self.is_complete && !self.meter.has_failed
                || self.status.is_some_and(|status| !status.is_success()),
            usage,
            body: std::mem::take(&mut self.recorded).into_text(),
            counted_so_far: self.ticket.charge(self.tokens(usage)),
        };
        (self.gateway.report)(Event::Replied(reply), &bill);
        self.gateway.report_stop();
    }
}

/// The beginning of a reply.
#[derive(Default)]
struct Recorded {
    bytes: Vec<u8>,
    /// The length of `bytes`, with each control character at what it takes in the trace.
    size: usize,
    is_cut: bool,
}

impl Recorded {
    fn add(&mut self, bytes: &[u8]) {
        let fits = |byte: &&u8| {
            self.size += if byte.is_ascii_control() && **byte != b'\n' { LONGEST_ESCAPE } else { 1 };
            self.size <= MAX_RECORDED_BYTES
        };
        let kept = bytes.iter().take_while(fits).count();
        self.bytes.extend_from_slice(&bytes[..kept]);
        self.is_cut |= kept < bytes.len();
    }

    fn into_text(self) -> String {
        let mut text = String::from_utf8(self.bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        if self.is_cut {
            // Back to where a value or a line ends, so that no secret is cut in two and then not recognised.
            text.truncate(text.rfind(['\n', '"']).map_or(0, |end| end + 1));
            text += "\n[cut: the rest of the reply is not recorded]";
        }
        text
    }
}
