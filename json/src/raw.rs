//! A value within its text, and the values within it.

use std::ops::Range;

use serde::de::IgnoredAny;

/// The most that one character takes in JSON: two `\u` escapes.
pub(crate) const LONGEST_CHARACTER: usize = 12;

/// One JSON value, unparsed. The default is a value that is absent, and has nothing in it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Raw<'a>(pub(crate) &'a [u8]);

impl<'a> Raw<'a> {
    /// `None` unless `text` is exactly one value.
    pub fn new(text: &'a [u8]) -> Option<Self> {
        let (value, rest) = first_value(text)?;
        rest.trim_ascii().is_empty().then_some(value)
    }

    /// Its text.
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    /// Where it lies in `text`, if it came from there.
    pub fn place_in(self, text: &[u8]) -> Option<Range<usize>> {
        let start = self.0.as_ptr().addr().checked_sub(text.as_ptr().addr())?;
        let end = start + self.0.len();
        (!self.0.is_empty() && end <= text.len()).then_some(start..end)
    }

    /// Whether it is an object.
    pub fn is_object(self) -> bool {
        self.0.starts_with(b"{")
    }

    /// Whether it is this string.
    pub fn is(self, word: &str) -> bool {
        match self.0 {
            [b'"', plain @ .., b'"'] if !plain.iter().take(word.len()).any(|byte| *byte == b'\\') => {
                plain == word.as_bytes()
            }
            _ => self.text(LONGEST_CHARACTER * (word.len() + 1)).is_some_and(|text| text == word),
        }
    }

    /// Its value, if it is a whole number from 0.
    pub fn as_u64(self) -> Option<u64> {
        str::from_utf8(self.0.get(..=20).unwrap_or(self.0)).ok()?.parse().ok()
    }

    /// The items of a list.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.within(b"[")
    }

    /// The keys of an object, each with its value.
    pub fn fields(self) -> impl Iterator<Item = (Self, Self)> {
        let mut values = self.within(b"{");
        std::iter::from_fn(move || values.next().zip(values.next()))
    }

    /// The values of these keys, in one pass. Of a key that comes twice, the last counts.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        let mut picked = [Self::default(); N];
        for (key, value) in self.fields() {
            if let Some(at) = keys.iter().position(|wanted| key.is(wanted)) {
                picked[at] = value;
            }
        }
        picked
    }

    /// The value of one key.
    pub fn get(self, key: &str) -> Self {
        let [value] = self.pick([key]);
        value
    }

    /// The values between its brackets. The text is known to be JSON, so one comma or colon parts them.
    fn within(self, opening: &[u8]) -> impl Iterator<Item = Self> + use<'a> {
        let mut rest = self.0.strip_prefix(opening).unwrap_or_default();
        std::iter::from_fn(move || {
            let (value, after) = first_value(rest)?;
            rest = after.trim_ascii_start().get(1..).unwrap_or_default();
            Some(value)
        })
    }
}

fn first_value(text: &[u8]) -> Option<(Raw<'_>, &[u8])> {
    let text = text.trim_ascii_start();
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (value, rest) = text.split_at_checked(values.byte_offset())?;
    Some((Raw(value), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_however_it_is_escaped() {
        let object =
            Raw::new(br#" { "usag" : 1 , "\u0075sage" : 2 , "usage\\" : 3 , "usages" : 4 } "#).unwrap();
        assert_eq!(object.get("usage").as_u64(), Some(2));
    }

    #[test]
    fn text_that_is_not_one_value_is_refused() {
        for text in ["", "{", "[1,]", "{} x", "1 2", r#"{"a"}"#] {
            assert!(Raw::new(text.as_bytes()).is_none(), "{text}");
        }
    }

    #[test]
    fn a_value_knows_its_place_in_the_text() {
        let text = br#"{"a": [1, 2], "b": 3}"#;
        let object = Raw::new(text).unwrap();
        assert_eq!(object.get("a").place_in(text), Some(6..12));
        assert_eq!(object.get("c").place_in(text), None);
    }
}
