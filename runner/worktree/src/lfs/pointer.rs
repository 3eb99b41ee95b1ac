//! The small text that stands for an LFS file in git.

use std::fmt;

use bstr::ByteSlice;

/// Git LFS takes nothing longer for a pointer.
pub(super) const MAX_POINTER_BYTES: usize = 1024;
const VERSION: &str = "version https://git-lfs.github.com/spec/v1";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pointer {
    /// The content's SHA-256, in lower-case hex.
    pub(super) oid: String,
    pub(super) size: u64,
}

impl Pointer {
    /// Whether `text` is a pointer, or was one before somebody edited it.
    pub(super) fn is_like(text: &[u8]) -> bool {
        text.starts_with(VERSION.as_bytes())
            || text.contains_str(VERSION) && text.contains_str("\noid sha256:")
    }

    /// Reads a plain pointer. One with extensions needs programs of the repository's choice, and is none.
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let [VERSION, oid, size] = text.to_str().ok()?.lines().collect::<Vec<_>>()[..] else { return None };
        let oid = oid.strip_prefix("oid sha256:")?;
        let is_digest = oid.len() == 64 && oid.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let size = size.strip_prefix("size ")?.parse().ok()?;
        is_digest.then(|| Self { oid: oid.to_owned(), size })
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{VERSION}\noid sha256:{}\nsize {}\n", self.oid, self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_digest_can_name_an_object() {
        let parse = |oid: String| Pointer::parse(Pointer { oid, size: 1 }.to_string().as_bytes());
        assert!(parse("a".repeat(64)).is_some());
        assert_eq!(parse(format!("../../{}", "a".repeat(58))), None);
        assert_eq!(parse("a".repeat(63)), None);
    }
}
