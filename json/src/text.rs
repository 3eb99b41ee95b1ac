//! Strings, of which only the beginning may be wanted.

use crate::Raw;
use crate::raw::LONGEST_CHARACTER;

impl Raw<'_> {
    /// What a string's first `longest` bytes of JSON stand for. What is not a character becomes U+FFFD.
    pub fn text(self, longest: usize) -> Option<String> {
        let inner = self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
        let mut end = inner.len().min(longest);
        while end > 0 && inner.get(end).is_some_and(|byte| is_continuation(*byte)) {
            end -= 1;
        }
        // A cut within an escape does not parse, and a shorter one does.
        (end.saturating_sub(LONGEST_CHARACTER)..=end).rev().find_map(|end| decode(&inner[..end]))
    }
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

fn decode(inner: &[u8]) -> Option<String> {
    let mut json = [b"\"", inner, b"\""].concat();
    serde_json::from_slice(&json).ok().or_else(|| {
        mend_surrogates(&mut json);
        serde_json::from_str(&String::from_utf8_lossy(&json)).ok()
    })
}

/// A JavaScript string may hold half a surrogate pair, and a Rust string may not.
fn mend_surrogates(json: &mut [u8]) {
    let unit = |json: &[u8], at: usize| {
        u16::from_str_radix(str::from_utf8(json.get(at..at + 6)?.strip_prefix(b"\\u")?).ok()?, 16).ok()
    };
    let mut at = 0;
    while at < json.len() {
        at += match (unit(json, at), unit(json, at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                json[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ if json[at] == b'\\' => 2,
            _ => 1,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_costs_one_character() {
        let string = Raw::new(br#""\ud83d|\ud83d\ude00|\ude00|\\ud83d""#).unwrap();
        assert_eq!(string.text(100).unwrap(), "\u{fffd}|😀|\u{fffd}|\\ud83d");
    }

    #[test]
    fn a_cut_never_falls_within_an_escape_or_a_character() {
        let string = Raw::new(r#""a\u00e9é\n""#.as_bytes()).unwrap();
        let cuts: Vec<_> = [1, 6, 7, 8, 9, 10, 11].map(|longest| string.text(longest).unwrap()).into();
        assert_eq!(cuts, ["a", "a", "aé", "aé", "aéé", "aéé", "aéé\n"]);
    }
}
