//! Reading a whole body within a bound.

use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};

/// Why a body was not read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Unread {
    /// It is longer than this many bytes.
    #[error("it is longer than {} MiB", .0 >> 20)]
    TooLong(usize),
    /// Its connection failed.
    #[error("{0}")]
    Broken(hyper::Error),
}

/// The most that [`read_whole`] may have to hold of `body`.
pub fn longest(body: &Incoming, most: usize) -> usize {
    body.size_hint().upper().and_then(|length| length.try_into().ok()).unwrap_or(most).min(most)
}

/// Reads `most` bytes at most. Each piece is let go as it comes, so the body is held only once.
pub async fn read_whole(mut body: Incoming, most: usize) -> Result<Vec<u8>, Unread> {
    let mut bytes = Vec::with_capacity(body.size_hint().lower().min(most as u64) as usize);
    while let Some(frame) = body.frame().await {
        let piece = frame.map_err(Unread::Broken)?.into_data().unwrap_or_default();
        if bytes.len() + piece.len() > most {
            return Err(Unread::TooLong(most));
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}
