//! Keeping an origin's reply from echoing a credential into the sandbox.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder, ZstdDecoder};
use async_compression::zstd::DParameter;
use bytes::Bytes;
use futures_util::TryStreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::Response;
use hyper::body::{Body as _, Frame};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::mask::Mask;
use crate::{Body, BoxError};

const UNPACKED_CHUNK_BYTES: usize = 64 << 10;
/// 8 MiB, the most that RFC 9659 lets a server use.
const ZSTD_WINDOW_LOG: u32 = 23;
/// A gRPC message begins with a flag, and then its length in four bytes.
const GRPC_PREFIX_BYTES: usize = 5;

/// Changes a request so that its reply can be searched: whole, and in no coding that is not unpacked here.
pub(crate) fn ask_for_searchable(headers: &mut HeaderMap) {
    let takes_gzip = list(headers, header::ACCEPT_ENCODING).iter().any(|coding| coding.starts_with("gzip"));
    headers.insert(
        header::ACCEPT_ENCODING,
        HeaderValue::from_static(if takes_gzip { "gzip" } else { "identity" }),
    );
    // By ranges, a secret could be had in pieces that are too short to be known.
    for name in ["range", "if-range", "sec-websocket-extensions", "grpc-accept-encoding"] {
        headers.remove(name);
    }
}

/// The reply unpacked, and masked throughout. The error says why it cannot be searched.
pub(crate) fn masked(response: Response<Body>, mask: Mask) -> Result<Response<Body>, String> {
    let (mut head, mut body) = response.into_parts();
    mask_headers(&mut head.headers, &mask);
    if head.extensions.get::<ReasonPhrase>().is_some_and(|reason| mask.whole(reason.as_bytes()).is_some()) {
        head.extensions.remove::<ReasonPhrase>();
    }
    head.headers.remove(header::ACCEPT_RANGES);

    let unread = [
        list(&head.headers, header::TRANSFER_ENCODING),
        list(&head.headers, header::SEC_WEBSOCKET_EXTENSIONS),
        list(&head.headers, HeaderName::from_static("grpc-encoding")),
    ];
    if let Some(coding) = unread.iter().flatten().find(|coding| *coding != "chunked") {
        return Err(unknown(coding));
    }
    match &list(&head.headers, header::CONTENT_ENCODING)[..] {
        [] => {}
        [coding] => {
            head.headers.remove(header::CONTENT_ENCODING);
            head.headers.remove(header::CONTENT_LENGTH);
            if !body.is_end_stream() {
                body = unpacked(body, coding)?;
            }
        }
        several => return Err(unknown(&several.join(", "))),
    }
    let is_grpc =
        list(&head.headers, header::CONTENT_TYPE).iter().any(|kind| kind.starts_with("application/grpc"));
    let messages = is_grpc.then(Messages::default);
    Ok(Response::from_parts(
        head,
        Masked { body, mask, messages, trailers: None, has_ended: false }.boxed_unsync(),
    ))
}

fn unknown(coding: &str) -> String {
    format!("it is encoded as {coding:.40}, which was not asked for")
}

/// The entries of a header that is a list, in lower case, without `identity`.
fn list(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    let mut entries = Vec::new();
    for value in headers.get_all(name) {
        entries.extend(
            String::from_utf8_lossy(value.as_bytes()).split(',').map(|entry| entry.trim().to_lowercase()),
        );
    }
    entries.retain(|entry| !entry.is_empty() && entry != "identity");
    entries
}

fn mask_headers(headers: &mut HeaderMap, mask: &Mask) {
    let telling: Vec<_> = headers.keys().filter(|name| mask.is_in_name(name.as_str())).cloned().collect();
    for name in telling {
        headers.remove(name);
    }
    for value in headers.values_mut() {
        if let Some(masked) = mask.whole(value.as_bytes()) {
            *value = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static(""));
        }
    }
}

fn unpacked(body: Body, coding: &str) -> Result<Body, String> {
    let packed = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    let reader: Pin<Box<dyn AsyncRead + Send>> = match coding {
        "gzip" | "x-gzip" => {
            let mut decoder = GzipDecoder::new(packed);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
        "deflate" => Box::pin(ZlibDecoder::new(packed)),
        "zstd" => {
            let mut decoder =
                ZstdDecoder::with_params(packed, &[DParameter::window_log_max(ZSTD_WINDOW_LOG)]);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
        other => return Err(unknown(other)),
    };
    let frames = ReaderStream::with_capacity(reader, UNPACKED_CHUNK_BYTES).map_ok(Frame::data);
    Ok(BodyExt::map_err(StreamBody::new(frames), BoxError::from).boxed_unsync())
}

struct Masked {
    body: Body,
    mask: Mask,
    messages: Option<Messages>,
    /// They wait until what was held back has gone.
    trailers: Option<HeaderMap>,
    has_ended: bool,
}

impl hyper::body::Body for Masked {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        while !self.has_ended {
            let frame = ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()?;
            let ready = match frame.map(Frame::into_data) {
                Some(Ok(chunk)) => {
                    let ends_message =
                        self.messages.as_mut().is_some_and(|messages| messages.end_with(&chunk));
                    self.mask.push(chunk, ends_message)
                }
                end => {
                    self.has_ended = true;
                    self.trailers = end.and_then(|frame| frame.err()?.into_trailers().ok());
                    self.mask.push(Bytes::new(), true)
                }
            };
            if !ready.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(ready))));
            }
        }
        let Some(mut trailers) = self.trailers.take() else { return Poll::Ready(None) };
        mask_headers(&mut trailers, &self.mask);
        Poll::Ready(Some(Ok(Frame::trailers(trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream() && self.mask.held_bytes() == 0 && self.trailers.is_none()
    }
}

/// Where gRPC's messages end. A client may wait for one's last byte before it sends more, so none is held back.
#[derive(Default)]
struct Messages {
    prefix: Vec<u8>,
    left: usize,
}

impl Messages {
    /// Takes the next chunk. Returns whether a message ends where it does.
    fn end_with(&mut self, mut chunk: &[u8]) -> bool {
        while let Some((first, rest)) = chunk.split_first() {
            if self.left > 0 {
                let passed = self.left.min(chunk.len());
                self.left -= passed;
                chunk = &chunk[passed..];
                continue;
            }
            self.prefix.push(*first);
            chunk = rest;
            if let Ok([_, length @ ..]) = <[u8; GRPC_PREFIX_BYTES]>::try_from(&self.prefix[..]) {
                self.left = u32::from_be_bytes(length) as usize;
                self.prefix.clear();
            }
        }
        self.left == 0 && self.prefix.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grpc_message_ends_after_its_length() {
        let mut messages = Messages::default();
        let chunks: [&[u8]; 4] = [b"\0\0\0", b"\0\x03ab", b"c", b"\0\0\0\0\0\0\0\0\0\x01z"];
        assert_eq!(chunks.map(|chunk| messages.end_with(chunk)), [false, false, true, true]);
    }
}
