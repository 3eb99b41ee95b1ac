//! Telling a file's encoding from its bytes, and how far that can be relied on.

use std::sync::LazyLock;

use bstr::ByteSlice;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{
    Encoding, ISO_2022_JP, ISO_8859_2, ISO_8859_4, ISO_8859_13, UTF_8, WINDOWS_1250, WINDOWS_1252,
    WINDOWS_1254, WINDOWS_1257, WINDOWS_1258,
};
use regex::bytes::Regex;

/// A declaration counts only this near the beginning.
const HEAD_BYTES: usize = 1024;
/// The detector gets at most this much of the lines that are not ASCII.
const SAMPLE_BYTES: usize = 32 << 10;
/// With fewer characters beyond ASCII than this, the detector's answer is a guess.
const CONVINCING_LETTERS: usize = 48;
/// The same where each takes several bytes, and so says more.
const CONVINCING_WIDE_CHARACTERS: usize = 16;
/// Beyond ASCII, western text has no longer runs than this, as in `größe`. Other scripts have little else.
const LONGEST_WESTERN_RUN: usize = 3;
/// In a few words, the detector cannot tell these from windows-1252.
static OTHER_LATIN: [&Encoding; 7] =
    [WINDOWS_1250, WINDOWS_1254, WINDOWS_1257, WINDOWS_1258, ISO_8859_2, ISO_8859_4, ISO_8859_13];

/// As Python, Ruby, Emacs, XML, HTML and CSS write it.
static DECLARATION: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?i-u)(?:coding\s*[:=]|charset\s*=|@charset)\s*["']?([\w-]+)"#).ok());

#[derive(Clone, Copy)]
pub(crate) struct Charset {
    pub(crate) encoding: &'static Encoding,
    pub(crate) is_sure: bool,
}

impl Charset {
    pub(crate) fn sure(encoding: &'static Encoding) -> Self {
        Self { encoding, is_sure: true }
    }

    /// That of a file which has no byte order mark.
    pub(crate) fn of(bytes: &[u8]) -> Self {
        if is_iso_2022_jp(bytes) {
            return Self::sure(ISO_2022_JP);
        }
        if str::from_utf8(bytes).is_ok() {
            return Self::sure(UTF_8);
        }
        if let Some(encoding) = declared(bytes) {
            return Self::sure(encoding);
        }
        if is_damaged_utf8(bytes) {
            return Self::sure(UTF_8);
        }
        detected(&sample(bytes))
    }
}

/// It has only seven bits, and so would pass for UTF-8.
fn is_iso_2022_jp(bytes: &[u8]) -> bool {
    let has_shift = bytes.contains_str(b"\x1b$B") || bytes.contains_str(b"\x1b$@");
    has_shift && decodes(ISO_2022_JP, bytes)
}

fn declared(bytes: &[u8]) -> Option<&'static Encoding> {
    let found = DECLARATION.as_ref()?.captures(&bytes[..bytes.len().min(HEAD_BYTES)])?;
    let label = found.get(1)?.as_bytes();
    // Python writes `latin-1` and `euc_jp`.
    let labels = [label.to_vec(), label.replace("_", "-"), label.replace("-", "")];
    let encoding = labels.iter().find_map(|label| Encoding::for_label_no_replacement(label))?;
    (encoding.is_ascii_compatible() && decodes(encoding, bytes)).then_some(encoding)
}

/// Text in another encoding seldom forms a character of UTF-8 by chance.
fn is_damaged_utf8(bytes: &[u8]) -> bool {
    let mut whole = 0;
    let mut broken = 0;
    for chunk in bytes.utf8_chunks() {
        whole += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        broken += usize::from(!chunk.invalid().is_empty());
    }
    whole >= 3 * broken
}

fn sample(bytes: &[u8]) -> Vec<u8> {
    let mut sample = Vec::new();
    for line in bytes.lines_with_terminator() {
        let Some(first) = line.find_non_ascii_byte() else { continue };
        sample.extend(line[first.saturating_sub(HEAD_BYTES)..].iter().take(SAMPLE_BYTES - sample.len()));
        if sample.len() == SAMPLE_BYTES {
            break;
        }
    }
    sample
}

fn detected(sample: &[u8]) -> Charset {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, sample.len() < SAMPLE_BYTES);
    let encoding = detector.guess(None, Utf8Detection::Deny);

    let characters = encoding.decode_without_bom_handling(sample).0.chars().filter(|c| !c.is_ascii()).count();
    let needed = if encoding.is_single_byte() { CONVINCING_LETTERS } else { CONVINCING_WIDE_CHARACTERS };
    let is_convincing = characters >= needed;
    let has_short_runs = sample.split(u8::is_ascii).all(|run| run.len() <= LONGEST_WESTERN_RUN);
    let has_only_western_letters = sample.iter().all(|byte| byte.is_ascii() || *byte >= 0xc0);
    let is_western = encoding == WINDOWS_1252
        || OTHER_LATIN.contains(&encoding) && has_only_western_letters && !is_convincing;
    if is_western {
        Charset { encoding: WINDOWS_1252, is_sure: has_short_runs }
    } else {
        Charset { encoding, is_sure: is_convincing }
    }
}

fn decodes(encoding: &'static Encoding, bytes: &[u8]) -> bool {
    encoding.decode_without_bom_handling_and_without_replacement(bytes).is_some()
}
