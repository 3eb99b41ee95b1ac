//! Turning a downloaded page into text, within bounds that hold for a hostile one.

use std::io::Read;
use std::time::{Duration, Instant};

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use flate2::read::{MultiGzDecoder, ZlibDecoder};

use crate::html;

/// Both as sent and after decompression.
pub(crate) const MAX_PAGE_BYTES: usize = 2 << 20;
const PARSE_TIME: Duration = Duration::from_secs(10);
const SNIFFED_BYTES: usize = 2048;

pub(crate) struct Download {
    pub(crate) content_type: Option<String>,
    pub(crate) encoding: Option<String>,
    pub(crate) bytes: Vec<u8>,
}

pub(crate) async fn to_text(download: Download) -> Result<String, String> {
    let text = tokio::task::spawn_blocking(move || convert(download)).await;
    text.map_err(|why| format!("the page cannot be read: {why}"))?
}

fn convert(Download { content_type, encoding, bytes }: Download) -> Result<String, String> {
    let mut is_cut = bytes.len() > MAX_PAGE_BYTES;
    let mut decoder: Box<dyn Read> = match encoding.unwrap_or_default().to_ascii_lowercase().trim() {
        "" | "identity" => Box::new(&bytes[..]),
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(&bytes[..])),
        "deflate" => Box::new(ZlibDecoder::new(&bytes[..])),
        other => return Err(format!("the page is compressed with {other:?}, which was not asked for")),
    };
    let mut plain = Vec::new();
    match decoder.by_ref().take(MAX_PAGE_BYTES as u64 + 1).read_to_end(&mut plain) {
        Err(why) if !is_cut => return Err(format!("the page cannot be decompressed: {why}")),
        _ => is_cut |= plain.len() > MAX_PAGE_BYTES,
    }
    let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
    let head = String::from_utf8_lossy(&plain[..plain.len().min(SNIFFED_BYTES)]).to_ascii_lowercase();
    let is_html = content_type.contains("html") || content_type.is_empty() && head.contains("<html");
    let declared = charset_in(&content_type)
        .or_else(|| charset_in(&head).filter(|_| is_html).map(Encoding::output_encoding));
    let is_utf8 = str::from_utf8(&plain).err().is_none_or(|error| error.error_len().is_none());
    let (mut text, ..) = declared.unwrap_or(if is_utf8 { UTF_8 } else { WINDOWS_1252 }).decode(&plain);
    if text.contains('\0')
        || ["image/", "audio/", "video/", "font/", "application/pdf"]
            .iter()
            .any(|kind| content_type.starts_with(kind))
    {
        return Err(format!("the page is not text; its type is {content_type:?}"));
    }
    if is_html {
        let too_slow = || format!("the page cannot be read within {} s", PARSE_TIME.as_secs());
        text = html::to_text(&text, Instant::now() + PARSE_TIME).ok_or_else(too_slow)?.into();
    }
    Ok(if is_cut { format!("{text}\n[the page is longer, and was cut here]") } else { text.into_owned() })
}

fn charset_in(text: &str) -> Option<&'static Encoding> {
    let value = text.split_once("charset=")?.1.trim_start_matches(['"', '\'', ' ']);
    Encoding::for_label(value.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}
