//! A file as text with plain newlines, and the way back to its own encoding and line endings.

use std::time::{Duration, Instant};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

/// Past this, lines of a file with mixed endings are matched up less finely.
const MATCHING_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Text {
    original: String,
    encoding: &'static Encoding,
    has_mark: bool,
}

impl Text {
    /// Returns `None` for a binary file.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let marked = Encoding::for_bom(bytes);
        let (encoding, mark) = match marked {
            Some(marked) => marked,
            None if bytes.contains(&0) => return None,
            None if str::from_utf8(bytes).is_ok() => (UTF_8, 0),
            // Whatever the encoding really is, this one gives every byte back as it was.
            None => (WINDOWS_1252, 0),
        };
        let original =
            encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?.into_owned();
        Some(Self { original, encoding, has_mark: marked.is_some() })
    }

    pub(crate) fn plain(&self) -> String {
        plain(&self.original)
    }

    /// The bytes of this file if it held `text` instead.
    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u8>, String> {
        let mark = if self.has_mark { "\u{feff}" } else { "" };
        let text = mark.to_owned() + &self.with_own_endings(text.strip_prefix(mark).unwrap_or(text));
        if self.encoding == UTF_16LE {
            return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        }
        if self.encoding == UTF_16BE {
            return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        match self.encoding.encode(&text) {
            (bytes, _, false) => Ok(bytes.into_owned()),
            _ => {
                Err("the file is not UTF-8, and its encoding cannot hold some of the new characters"
                    .to_owned())
            }
        }
    }

    /// Lines that stay keep their own ending. Others get that of the line they replace, else the usual one.
    fn with_own_endings(&self, text: &str) -> String {
        let (all, windows) = (self.original.matches('\n').count(), self.original.matches("\r\n").count());
        match windows {
            _ if all == 0 => return text.to_owned(),
            0 => return plain(text),
            _ if windows == all => return plain(text).replace('\n', "\r\n"),
            _ => {}
        }
        let (before, after) = (self.plain(), plain(text));
        let own: Vec<_> = self.original.split_inclusive('\n').collect();
        let (old, new): (Vec<_>, Vec<_>) =
            (before.split_inclusive('\n').collect(), after.split_inclusive('\n').collect());
        let mut result = String::new();
        for step in
            capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + MATCHING_TIME))
        {
            if let DiffOp::Equal { .. } = step {
                result.extend(own[step.old_range()].iter().copied());
                continue;
            }
            let replaced = own[step.old_range()].first().filter(|line| line.ends_with('\n'));
            let is_windows = replaced.map_or(windows * 2 > all, |line| line.ends_with("\r\n"));
            result += &new[step.new_range()].concat().replace('\n', if is_windows { "\r\n" } else { "\n" });
        }
        result
    }
}

pub(crate) fn plain(text: &str) -> String {
    text.replace("\r\n", "\n")
}
