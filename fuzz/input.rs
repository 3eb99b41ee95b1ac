//! How one input becomes several arguments. A file of the project's is a seed as it is.
#![allow(dead_code, reason = "each target uses some of these")]

/// The size of the pieces in which `bytes` are to arrive.
pub(crate) fn piece(bytes: &[u8]) -> usize {
    1 + bytes.len() % 23
}

/// The text before a line of `====`, and the text after it. Without such a line, the whole text is both.
pub(crate) fn two(text: &str) -> (&str, &str) {
    text.split_once("\n====\n").unwrap_or((text, text))
}
