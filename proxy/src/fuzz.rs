//! What `make fuzz` asks of this crate's private parsers. Each function panics if its rule does not hold.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use hickory_proto::op::{Message, ResponseCode};

use crate::address::ChosenBy;
use crate::connector::Target;
use crate::greeting::Reader;
use crate::mask::Mask;
use crate::{Reach, dns, head, html, websocket};

/// They overlap themselves and each other.
const SECRETS: [&str; 2] = ["abab", "bc"];

/// What a connection is taken for does not depend on how its bytes arrive.
pub fn greeting(bytes: &[u8], piece: usize) {
    let mut reader = Reader::default();
    let mut ends = (piece..bytes.len()).step_by(piece).chain([bytes.len()]);
    let in_pieces = ends.find_map(|end| reader.classify(&bytes[..end]));
    assert_eq!(in_pieces, Reader::default().classify(bytes));
}

/// A reply is well formed, and gives an address only for an allowed name, and only one of loopback.
pub fn name_query(query: &[u8]) {
    let hosts = ["*.cdn.test", "db.test:5432"].map(|entry| entry.to_owned().try_into().unwrap());
    let Some(answer) = dns::answer(&Reach::Setup(hosts.into()), query) else { return };
    let reply = Message::from_vec(&answer.reply).unwrap();
    assert_eq!(answer.reply[..2], query[..2]);
    assert!(reply.answers.is_empty() || reply.metadata.response_code == ResponseCode::NoError);
    for record in &reply.answers {
        let labels: Vec<_> = record.name.iter().map(<[u8]>::to_ascii_lowercase).collect();
        let labels: Vec<_> = labels.iter().map(Vec::as_slice).collect();
        assert!(matches!(labels[..], [_, .., b"cdn", b"test"] | [b"db", b"test"] | [.., b"localhost"]));
        assert!(record.data.ip_addr().unwrap().is_loopback());
    }
}

/// A simple head ends at its first empty line, and its lines name the one host.
pub fn request_head(bytes: &[u8]) {
    let first_end = memchr::memmem::find(bytes, b"\r\n\r\n").map(|at| at + 4);
    if let Some((length, _)) = head::simple_connect(bytes) {
        assert_eq!(Some(length), first_end);
    }
    let target = Target { host: "docs.test".to_owned(), port: 80, chosen_by: ChosenBy::Sandbox };
    let Some(length) = head::simple_request(bytes, &target) else { return };
    assert_eq!(Some(length), first_end);
    let text = String::from_utf8_lossy(&bytes[..length]).to_ascii_lowercase();
    let hosts = text.split(['\r', '\n']).filter_map(|line| line.trim_start().strip_prefix("host:"));
    assert!(matches!(hosts.map(str::trim).collect::<Vec<_>>()[..], ["docs.test" | "docs.test:80"]));
}

/// A page's text takes no more than a few times its room.
pub fn page(page: &str) {
    let text = html::to_text(page, Instant::now() + Duration::from_secs(60)).unwrap();
    assert!(text.len() <= 8 * page.len() + 64);
}

/// A stream is masked as its whole text is, and masked WebSocket frames are still frames.
pub fn secret_mask(bytes: &[u8], piece: usize) {
    let mask = Mask::new(SECRETS.map(str::to_owned));
    let mut stream = mask.clone();
    let mut masked = Vec::new();
    for chunk in bytes.chunks(piece) {
        masked.extend(stream.push(Bytes::copy_from_slice(chunk), false));
    }
    masked.extend(stream.push(Bytes::new(), true));
    assert_eq!(masked, mask.whole(bytes).as_deref().unwrap_or(bytes));
    assert_eq!(mask.whole(&masked), None);

    let mut frames = Vec::new();
    let from = tokio::io::BufReader::with_capacity(piece, bytes);
    if websocket::mask_frames(from, &mut frames, mask).now_or_never().unwrap().is_ok() {
        let mut again = Vec::new();
        websocket::mask_frames(&frames[..], &mut again, Mask::new([])).now_or_never().unwrap().unwrap();
        assert_eq!(again, frames);
    }
}
