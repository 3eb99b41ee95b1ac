//! One call's reply: passed on as it arrives, less the key.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap};
use hyper::{Response, StatusCode};
use jern_proxy::{Body, BoxError, full, read_whole};
use memchr::memmem;
use tokio::sync::mpsc;

use crate::Gateway;
use crate::call::Call;
use crate::encoding::Encoding;
use crate::route::{Refusal, Route};

const MAX_REPLY_BYTES: usize = 64 << 20;
/// How long a reply is still read once its client has gone, in case its usage is about to come.
const AFTER_HANG_UP: Duration = Duration::from_millis(500);
const MAX_QUEUED_CHUNKS: usize = 16;
/// A shorter key would match ordinary text.
const SHORTEST_KEY: usize = 8;
const KEY_MARKER: &[u8] = b"[secret:gateway.key]";
const TOO_LONG: &str = "the reply is too long";

impl Gateway {
    /// Turns the provider's response into the client's. `call` is absent for a request that is not one.
    pub(crate) async fn relay(
        &self,
        response: Response<Incoming>,
        mut call: Option<Call>,
        key: Option<&str>,
    ) -> Result<Response<Body>, Refusal> {
        let broken = |why: &dyn std::fmt::Display| {
            Refusal::new(StatusCode::BAD_GATEWAY, format!("the provider's reply cannot be read: {why}"))
        };
        let (mut head, body) = response.into_parts();
        if let Some(call) = &mut call {
            call.status = Some(head.status);
        }
        let key = key.filter(|key| key.len() >= SHORTEST_KEY);
        let is_stream = head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        // No compression was asked for, and some gateways use it all the same.
        let encoding = Encoding::take_from(&mut head.headers).map_err(|why| broken(&why))?;
        strip_headers(&mut head.headers, key);
        let is_live = is_stream && encoding == Encoding::Identity && head.status.is_success();
        if let Some(call) = call.take_if(|_| is_live) {
            let (sender, mut chunks) = mpsc::channel(MAX_QUEUED_CHUNKS);
            self.server.spawn(stream(body, call, sender, key.map(str::to_owned)));
            let frames = futures_util::stream::poll_fn(move |cx| chunks.poll_recv(cx));
            return Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()));
        }

        let bytes = read_whole(body, MAX_REPLY_BYTES).await.map_err(|why| broken(&why))?;
        let bytes = encoding.unpack(bytes, MAX_REPLY_BYTES).map_err(|why| broken(&why))?;
        let bytes = without_key(bytes, key).map_err(|why| broken(&why))?;
        if let Some(mut call) = call {
            if is_stream {
                call.read_lines(&bytes, true);
            } else {
                call.read_json(&bytes);
            }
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
    let hung_up = async {
        client.closed().await;
        tokio::time::sleep(AFTER_HANG_UP).await;
    };
    let pass_on = async {
        let mut partial = Vec::new();
        let mut passed = 0;
        loop {
            let frame = body.frame().await.transpose()?;
            let is_last = frame.is_none();
            let piece = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
            let lines =
                if is_last { std::mem::take(&mut partial) } else { whole_lines(&mut partial, &piece) };
            let lines = without_key(lines, key.as_deref())?;
            passed += lines.len();
            if passed + partial.len() > MAX_REPLY_BYTES {
                return Err(BoxError::from(TOO_LONG));
            }
            if let Some(open) = &mut call {
                open.read_lines(&lines, is_last);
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

/// Adds `piece` to the line that has begun, and takes out the lines that are then whole.
pub(crate) fn whole_lines(partial: &mut Vec<u8>, piece: &[u8]) -> Vec<u8> {
    let Some(last_end) = memchr::memrchr2(b'\n', b'\r', piece) else {
        partial.extend_from_slice(piece);
        return Vec::new();
    };
    let (ended, begun) = piece.split_at(last_end + 1);
    partial.extend_from_slice(ended);
    std::mem::replace(partial, begun.to_vec())
}

/// A provider's error may quote the key that it was sent.
fn without_key(bytes: Vec<u8>, key: Option<&str>) -> Result<Bytes, &'static str> {
    let Some(key) = key.filter(|key| memmem::find(&bytes, key.as_bytes()).is_some()) else {
        return Ok(bytes.into());
    };
    let mut hidden = Vec::new();
    let mut done = 0;
    for found in memmem::find_iter(&bytes, key) {
        hidden.extend_from_slice(&bytes[done..found]);
        hidden.extend_from_slice(KEY_MARKER);
        done = found + key.len();
        if hidden.len() + bytes.len() - done > MAX_REPLY_BYTES {
            return Err(TOO_LONG);
        }
    }
    hidden.extend_from_slice(&bytes[done..]);
    Ok(hidden.into())
}

fn strip_headers(headers: &mut HeaderMap, key: Option<&str>) {
    let quotes_key = |value: &[u8]| key.is_some_and(|key| memmem::find(value, key.as_bytes()).is_some());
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
