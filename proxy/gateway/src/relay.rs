//! One call's reply: passed on as it arrives, and recorded however it ends.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap};
use hyper::{Response, StatusCode};
use jern_proxy::{Body, BoxError, full};
use tokio::sync::mpsc;

use crate::budget::Ticket;
use crate::route::{Refusal, Route};
use crate::usage::Meter;
use crate::{Event, Gateway, Reply, Usage};

const MAX_REPLY_BYTES: usize = 64 << 20;
/// How long a reply is still read once its client has gone, in case its usage is about to come.
const AFTER_HANG_UP: Duration = Duration::from_millis(500);
const BYTES_A_TOKEN: u64 = 4;
const MAX_QUEUED_CHUNKS: usize = 16;

/// A call in flight. Dropping it records it, so no way of ending can leave it out.
pub(crate) struct Call {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) id: u64,
    pub(crate) ticket: Ticket,
    pub(crate) model: Option<String>,
    pub(crate) request_bytes: usize,
    pub(crate) meter: Meter,
    /// Absent until the provider answers.
    pub(crate) status: Option<StatusCode>,
    pub(crate) body: Vec<u8>,
    pub(crate) is_complete: bool,
}

impl Drop for Call {
    fn drop(&mut self) {
        let usage = self.meter.usage();
        let was_answered = self.status.is_none_or(|status| status.is_success()) && !self.meter.has_failed;
        // Hanging up must not be a way round the cap, so what was not reported is estimated from its size.
        let input = self.request_bytes as u64 / BYTES_A_TOKEN;
        let output = self.meter.delta_bytes / BYTES_A_TOKEN;
        let tokens = match usage {
            Some(usage) if self.is_complete || self.meter.has_ended => Some(usage.counted()),
            Some(usage) => Some(Usage { output: usage.output.max(output), ..usage }.counted()),
            None if !was_answered => Some(0),
            None if self.is_complete => None,
            None => Some(input + output),
        };
        let reply = Reply {
            id: self.id,
            model: self.model.take().or(self.meter.model.take()),
            status: self.status.map_or(0, |status| status.as_u16()),
            is_complete: self.is_complete && !self.meter.has_failed
                || self.status.is_some_and(|status| !status.is_success()),
            usage,
            body: String::from_utf8_lossy(&self.body).into_owned(),
            counted_so_far: self.ticket.charge(tokens),
        };
        self.gateway.report(Event::Replied(reply));
        self.gateway.report_stop();
    }
}

impl Gateway {
    /// Turns the provider's response into the client's. `call` is absent for a request that is not one.
    pub(crate) async fn relay(
        &self,
        response: Response<Incoming>,
        mut call: Option<Call>,
        key: Option<&str>,
    ) -> Result<Response<Body>, Refusal> {
        let (mut head, body) = response.into_parts();
        let is_stream = head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        let encoding = head.headers.remove(CONTENT_ENCODING).filter(|encoding| encoding != "identity");
        strip_headers(&mut head.headers, key);
        if let Some(call) = &mut call {
            call.status = Some(head.status);
        }
        if let Some(call) = call.take_if(|_| is_stream && encoding.is_none() && head.status.is_success()) {
            let (sender, mut chunks) = mpsc::channel(MAX_QUEUED_CHUNKS);
            self.server.spawn(stream(body, call, sender, key.map(str::to_owned)));
            let frames = futures_util::stream::poll_fn(move |cx| chunks.poll_recv(cx));
            return Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()));
        }

        let broken = |why: &dyn std::fmt::Display| {
            Refusal::new(StatusCode::BAD_GATEWAY, format!("the provider's reply cannot be read: {why}"))
        };
        let whole = Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(|why| broken(&why))?;
        let mut bytes = whole.to_bytes().to_vec();
        // No compression was asked for, and some gateways use it all the same.
        if encoding.is_some() {
            let packed = std::mem::take(&mut bytes);
            flate2::read::MultiGzDecoder::new(&packed[..])
                .take(MAX_REPLY_BYTES as u64)
                .read_to_end(&mut bytes)
                .map_err(|why| broken(&why))?;
        }
        let bytes = without_key(&bytes, key);
        if let Some(mut call) = call {
            if is_stream {
                call.meter.read_lines(&[&bytes[..], b"\n\n"].concat())
            } else {
                call.meter.read_json(&bytes)
            }
            call.body = bytes.to_vec();
            call.is_complete = true;
        }
        Ok(Response::from_parts(head, full(bytes)))
    }
}

/// Passes each line on as soon as it is whole. There is no idle limit: a model may think for minutes.
async fn stream(
    mut body: Incoming,
    call: Call,
    client: mpsc::Sender<Result<Frame<Bytes>, BoxError>>,
    key: Option<String>,
) {
    let mut call = Some(call);
    let mut partial = Vec::new();
    let hung_up = async {
        client.closed().await;
        tokio::time::sleep(AFTER_HANG_UP).await;
    };
    let pass_on = async {
        loop {
            let frame = body.frame().await.transpose()?;
            let is_last = frame.is_none();
            let searched = partial.len();
            partial.extend_from_slice(frame.as_ref().and_then(Frame::data_ref).map_or(&[], |data| data));
            let last_line_end = partial[searched..]
                .iter()
                .rposition(|byte| matches!(byte, b'\n' | b'\r'))
                .map(|at| searched + at + 1);
            let whole = if is_last { partial.len() } else { last_line_end.unwrap_or(0) };
            let lines = without_key(partial.drain(..whole).as_slice(), key.as_deref());
            if partial.len() + call.as_ref().map_or(0, |call| call.body.len()) > MAX_REPLY_BYTES {
                return Err(BoxError::from("the reply is too long"));
            }
            if let Some(open) = &mut call {
                open.body.extend_from_slice(&lines);
                open.meter.read_lines(&lines);
                if is_last {
                    open.meter.read_lines(b"\n\n");
                }
                // Chat's closing event is a convention, which not every server keeps.
                let is_over = open.meter.has_ended || is_last && open.meter.route == Route::Chat;
                open.is_complete = is_over && !client.is_closed();
                // Recorded before the client hears the end, so its next call meets the true total.
                call.take_if(|_| is_over || is_last);
            }
            if !lines.is_empty() {
                let _ = client.send(Ok(Frame::data(lines))).await;
            }
            if is_last {
                return Ok(());
            }
        }
    };
    let result = tokio::select! {
        result = pass_on => result,
        () = hung_up => Ok(()),
    };
    drop(call);
    if let Err(why) = result {
        // The client must see a break, not an end.
        let _ = client.send(Err(why)).await;
    }
}

/// A provider's error may quote the key that it was sent.
fn without_key(bytes: &[u8], key: Option<&str>) -> Bytes {
    let text = String::from_utf8_lossy(bytes);
    match key.filter(|key| key.len() >= 8 && text.contains(key)) {
        Some(key) => text.replace(key, "[secret:gateway.key]").into(),
        None => Bytes::copy_from_slice(bytes),
    }
}

fn strip_headers(headers: &mut HeaderMap, key: Option<&str>) {
    let quotes_key = |value: &[u8]| without_key(value, key) != value;
    let quoting: Vec<_> = headers
        .iter()
        .filter(|(_, value)| quotes_key(value.as_bytes()))
        .map(|(name, _)| name.as_str().to_owned())
        .collect();
    let dropped = [CONTENT_LENGTH.as_str(), "transfer-encoding", "connection", "keep-alive", "set-cookie"];
    for name in dropped.into_iter().chain(quoting.iter().map(String::as_str)) {
        headers.remove(name);
    }
}
