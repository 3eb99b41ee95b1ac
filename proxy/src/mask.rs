//! Overwriting secrets in what an origin sends. Lengths do not change, so no framing has to.

use bytes::Bytes;
use memchr::memmem::Finder;

const MASK: u8 = b'*';

/// Masks one stream, however it is cut into chunks. It holds back only what could yet become a secret.
#[derive(Clone)]
pub(crate) struct Mask {
    secrets: Vec<Finder<'static>>,
    held: Vec<u8>,
    /// So many of the held bytes belong to a secret whose beginning has been let go.
    covered: usize,
}

impl Mask {
    pub(crate) fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
        Self {
            secrets: secrets.map(|secret| Finder::new(&secret).into_owned()).collect(),
            held: Vec::new(),
            covered: 0,
        }
    }

    /// `bytes` masked, as a whole text apart from the stream. `None` if they hold no secret.
    pub(crate) fn whole(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut masked: Option<Vec<u8>> = None;
        self.each_secret(bytes, |start, end| {
            masked.get_or_insert_with(|| bytes.to_vec())[start..end].fill(MASK)
        });
        masked
    }

    /// Whether `name` holds a secret, in any case.
    pub(crate) fn is_in_name(&self, name: &str) -> bool {
        let is_in_name = |secret: &[u8]| {
            name.as_bytes().windows(secret.len()).any(|part| part.eq_ignore_ascii_case(secret))
        };
        self.secrets.iter().any(|secret| is_in_name(secret.needle()))
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.held.len()
    }

    /// Takes the next chunk, and returns what can be let go. After the last, nothing is held.
    pub(crate) fn push(&mut self, chunk: Bytes, is_last: bool) -> Bytes {
        let bytes = if self.held.is_empty() { chunk } else { [&self.held[..], &chunk].concat().into() };
        let ready = if is_last { bytes.len() } else { self.open_end(&bytes) };
        let mut masked: Option<Vec<u8>> = None;
        let mut covered = 0;
        let mut cover = |start: usize, end: usize| {
            if start < ready {
                masked.get_or_insert_with(|| bytes[..ready].to_vec())[start..end.min(ready)].fill(MASK);
            }
            if start <= ready {
                covered = covered.max(end.saturating_sub(ready));
            }
        };
        if self.covered > 0 {
            cover(0, self.covered);
        }
        self.each_secret(&bytes, &mut cover);
        self.covered = covered;
        self.held = bytes[ready..].to_vec();
        masked.map_or_else(|| bytes.slice(..ready), Bytes::from)
    }

    fn each_secret(&self, bytes: &[u8], mut found: impl FnMut(usize, usize)) {
        for secret in &self.secrets {
            let mut from = 0;
            while let Some(offset) = secret.find(&bytes[from..]) {
                found(from + offset, from + offset + secret.needle().len());
                from += offset + 1;
            }
        }
    }

    /// Where the longest end of `bytes` starts that could be the beginning of a secret.
    fn open_end(&self, bytes: &[u8]) -> usize {
        let start = |secret: &[u8]| {
            (bytes.len().saturating_sub(secret.len() - 1)..bytes.len())
                .find(|at| secret.starts_with(&bytes[*at..]))
        };
        self.secrets.iter().filter_map(|secret| start(secret.needle())).min().unwrap_or(bytes.len())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SECRETS: [&str; 3] = ["abababab", "ababababXY", "XY123456"];

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_stream_is_masked_as_the_whole_text_is(text in "(abababab|ababababXY|XY123456|123456|ab|X|-){0,12}", piece in 1..12_usize) {
            let mut mask = Mask::new(SECRETS.map(str::to_owned));
            let mut streamed = Vec::new();
            for chunk in text.as_bytes().chunks(piece) {
                streamed.extend(mask.push(Bytes::copy_from_slice(chunk), false));
            }
            streamed.extend(mask.push(Bytes::new(), true));
            prop_assert!(SECRETS.iter().all(|secret| !String::from_utf8_lossy(&streamed).contains(secret)));
            prop_assert_eq!(streamed, mask.whole(text.as_bytes()).unwrap_or(text.into_bytes()));
        }
    }

    #[test]
    fn only_what_could_begin_a_secret_is_held_back() {
        let mut mask = Mask::new(SECRETS.map(str::to_owned));
        assert_eq!(mask.push("data: 1\n\n".into(), false), "data: 1\n\n");
        assert_eq!(mask.push("data: XY1".into(), false), "data: ");
    }
}
