//! A tool's reply, and keeping it within the size that every agent accepts whole.

/// As JSON, leaving room for the envelope within 40 KB.
const MAX_BYTES: usize = 39_000;
/// What a text may take if remarks are to follow it.
pub(crate) const ROOM: usize = 36_000;

/// What a tool call returns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// Words for the agent.
    pub text: String,
    /// The call was refused, or could not be carried out.
    pub is_error: bool,
}

impl From<Result<String, String>> for Reply {
    fn from(result: Result<String, String>) -> Self {
        let is_error = result.is_err();
        let (Ok(mut text) | Err(mut text)) = result;
        let kept = head(&text, MAX_BYTES).len();
        if kept < text.len() {
            let cut = text.len() - kept;
            text.replace_range(kept.., &format!("\n[cut: {cut} more bytes]"));
        }
        Self { text, is_error }
    }
}

/// The longest beginning of `text` that takes at most `room` bytes as JSON.
pub(crate) fn head(text: &str, room: usize) -> &str {
    &text[..fitting(text.chars(), room)]
}

/// The same of its end.
pub(crate) fn tail(text: &str, room: usize) -> &str {
    &text[text.len() - fitting(text.chars().rev(), room)..]
}

/// Like [`head`], but it ends with a whole line, if one fits.
pub(crate) fn first_lines(text: &str, room: usize) -> &str {
    let shown = head(text, room);
    match shown.rfind('\n') {
        Some(end) if shown.len() < text.len() => &shown[..=end],
        _ => shown,
    }
}

/// Whether a reply would be given whole.
pub(crate) fn fits(text: &str) -> bool {
    head(text, MAX_BYTES).len() == text.len()
}

/// `text` with `remark` after it, on a line of its own.
pub(crate) fn with_line(text: &str, remark: &str) -> String {
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    format!("{text}{gap}{remark}")
}

/// `text`, or `instead` if it is empty.
pub(crate) fn or_else(text: String, instead: &str) -> String {
    if text.is_empty() { instead.to_owned() } else { text }
}

/// How many bytes of these characters fit.
fn fitting(characters: impl Iterator<Item = char>, mut room: usize) -> usize {
    let mut bytes = 0;
    for c in characters {
        let as_json = match c {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            '\0'..' ' => 6,
            _ => c.len_utf8(),
        };
        let Some(left) = room.checked_sub(as_json) else { break };
        room = left;
        bytes += c.len_utf8();
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_reply_exceeds_40_kb_even_as_json() {
        for unit in ["a", "😀", "\u{1}", "\""] {
            let reply = Reply::from(Ok(unit.repeat(50_000)));
            assert!(reply.text.starts_with(unit) && reply.text.contains("[cut: "));
            assert!(serde_json::to_string(&reply.text).unwrap().len() < 39_500);
        }
    }
}
