//! Replacing secrets' values by their names, in whole texts and in streams.

use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock};

use aho_corasick::AhoCorasick;
use serde_json::Value;

/// The values to hide. More can be added while it is in use, as a credential is read again.
#[derive(Debug, Default)]
pub struct Redactor(RwLock<Known>);

#[derive(Debug, Default)]
struct Known {
    values: Vec<String>,
    names: Vec<Arc<str>>,
    searcher: Option<AhoCorasick>,
}

impl Redactor {
    /// Shorter values would match ordinary text.
    pub const SHORTEST: usize = 8;
    const MAX_VALUES: usize = 512;
    const FEW_VALUES: usize = 16;

    /// Redacts `value` from now on, under `name`. One shorter than [`Self::SHORTEST`] is not redacted.
    pub fn hide(&self, name: &str, value: &str) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        // As it is; as it stands within JSON, and within JSON in that; and as a terminal or a patch would carry its lines.
        let in_json = Value::from(value).to_string();
        let in_json = &in_json[1..in_json.len() - 1];
        let nested = Value::from(in_json).to_string();
        let forms = [
            value,
            in_json,
            &nested[1..nested.len() - 1],
            &value.replace('\n', "\r\n"),
            &value.replace('\n', "\n+"),
        ];
        for form in forms.into_iter().filter(|form| form.len() >= Self::SHORTEST) {
            if !known.values.iter().any(|value| value == form) {
                // A credential may be new at every use. The secrets came first, so what goes is a spent token.
                if known.values.len() == Self::MAX_VALUES {
                    known.values.remove(Self::MAX_VALUES - 64);
                    known.names.remove(Self::MAX_VALUES - 64);
                }
                known.values.push(form.to_owned());
                known.names.push(name.into());
                known.searcher = AhoCorasick::new(&known.values).ok();
            }
        }
    }

    /// `bytes` with each secret replaced by a marker that names it.
    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let spans = self.spans(bytes);
        if spans.is_empty() { bytes.into() } else { replace(bytes, &spans).into() }
    }

    /// Like [`Self::bytes`], for text.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.bytes(text.as_bytes()) {
            Cow::Borrowed(_) => text.into(),
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        }
    }

    /// Redacts every string in `value`, keys too.
    pub fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(redacted) = self.text(text) {
                    *text = redacted;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(object) => {
                if object.keys().any(|key| matches!(self.text(key), Cow::Owned(_))) {
                    *object = std::mem::take(object)
                        .into_iter()
                        .map(|(key, item)| (self.text(&key).into_owned(), item))
                        .collect();
                }
                object.values_mut().for_each(|item| self.json(item));
            }
            _ => {}
        }
    }

    /// Like [`Self::json`], for a value whose keys are a format's own. They stay, whatever a secret's value is.
    pub fn json_strings(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.json_strings(item)),
            Value::Object(object) => object.values_mut().for_each(|item| self.json_strings(item)),
            _ => self.json(value),
        }
    }

    /// Where secrets lie in `bytes`. Those that overlap make one span, so that no part of either shows.
    fn spans(&self, bytes: &[u8]) -> Vec<Span> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        // A few values are ruled out many times faster one by one, and nearly always they are absent.
        let is_absent = |value: &String| memchr::memmem::find(bytes, value.as_bytes()).is_none();
        if known.values.len() <= Self::FEW_VALUES && known.values.iter().all(is_absent) {
            return Vec::new();
        }
        let mut spans: Vec<Span> = Vec::new();
        // They come in the order of their ends. A span has the name of the longest among those that start first.
        for found in known.searcher.iter().flat_map(|searcher| searcher.find_overlapping_iter(bytes)) {
            let mut span =
                Span { start: found.start(), end: found.end(), name: known.names[found.pattern()].clone() };
            while let Some(earlier) = spans.pop_if(|earlier| span.start < earlier.end) {
                if earlier.start < span.start {
                    span = Span { end: span.end, ..earlier };
                }
            }
            spans.push(span);
        }
        spans
    }

    /// Where the longest end of `bytes` starts that could be the beginning of a secret.
    fn open_end(&self, bytes: &[u8]) -> usize {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let start = |value: &String| {
            (bytes.len().saturating_sub(value.len() - 1)..bytes.len())
                .find(|at| value.as_bytes().starts_with(&bytes[*at..]))
        };
        known.values.iter().filter_map(start).min().unwrap_or(bytes.len())
    }
}

struct Span {
    start: usize,
    end: usize,
    name: Arc<str>,
}

fn replace(bytes: &[u8], spans: &[Span]) -> Vec<u8> {
    let (mut result, mut at) = (Vec::with_capacity(bytes.len()), 0);
    for span in spans {
        result.extend_from_slice(&bytes[at..span.start]);
        result.extend_from_slice(format!("[secret:{}]", span.name).as_bytes());
        at = span.end;
    }
    result.extend_from_slice(&bytes[at..]);
    result
}

/// Redacts a stream, however it is cut into chunks. It holds back only what could yet become a secret.
#[derive(Debug)]
pub struct RedactedStream {
    redactor: Arc<Redactor>,
    held: Vec<u8>,
}

impl RedactedStream {
    /// A secret that overlaps itself without end is let go in pieces of this size, each redacted.
    const MAX_HELD_BYTES: usize = 1 << 20;

    /// A stream at its start.
    pub fn new(redactor: Arc<Redactor>) -> Self {
        Self { redactor, held: Vec::new() }
    }

    /// Takes the next chunk, and returns what can be let go, redacted.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(chunk);
        let mut spans = self.redactor.spans(&self.held);
        let mut ready = self.redactor.open_end(&self.held);
        if let Some(open) = spans.iter().position(|span| span.end > ready) {
            if self.held.len() > Self::MAX_HELD_BYTES {
                return self.finish();
            }
            ready = ready.min(spans[open].start);
            spans.truncate(open);
        }
        let redacted = replace(&self.held[..ready], &spans);
        self.held.drain(..ready);
        redacted
    }

    /// Redacts all of `from` into `to`.
    pub fn copy(
        mut self,
        from: &mut impl std::io::Read,
        to: &mut impl std::io::Write,
    ) -> std::io::Result<()> {
        let mut chunk = vec![0; 64 << 10];
        while let length @ 1.. = from.read(&mut chunk)? {
            to.write_all(&self.push(&chunk[..length]))?;
        }
        to.write_all(&self.finish())
    }

    /// Returns what was still held back, redacted.
    pub fn finish(&mut self) -> Vec<u8> {
        self.redactor.bytes(&std::mem::take(&mut self.held)).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_stream_reads_as_the_whole_text_does(text in "(abababab|ababababXY|XY123456|ab|X|-){0,12}", piece in 1..9_usize) {
            let redactor = Arc::new(Redactor::default());
            let secrets = [("A", "abababab"), ("B", "ababababXY"), ("C", "XY123456")];
            secrets.iter().for_each(|(name, value)| redactor.hide(name, value));
            let mut stream = RedactedStream::new(redactor.clone());
            let mut streamed: Vec<u8> = text.as_bytes().chunks(piece).flat_map(|chunk| stream.push(chunk)).collect();
            streamed.extend(stream.finish());
            let streamed = String::from_utf8(streamed).unwrap();
            prop_assert!(secrets.iter().all(|(_, value)| !streamed.contains(value)));
            prop_assert_eq!(streamed, redactor.text(&text));
        }
    }
}
