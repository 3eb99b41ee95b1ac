//! Digests, names and patterns.

use serde_json::Value;

pub(super) fn short_digest(parts: &Value) -> String {
    jern_evidence::sha256(parts.to_string())[..16].to_owned()
}

/// A name for a folder, made from any text. It needs no quoting, and two texts never share one.
pub(super) fn slug(text: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
    match text {
        "." => "_root".to_owned(),
        _ if text.chars().all(is_plain) => text.to_owned(),
        _ => {
            let readable: String =
                text.chars().take(40).map(|letter| if is_plain(letter) { letter } else { '_' }).collect();
            format!("{readable}_{}", &jern_evidence::sha256(text)[..6])
        }
    }
}

/// A regular expression of the runner's own.
#[expect(clippy::expect_used, reason = "each is a literal, and the tests use them all")]
pub(super) fn pattern(text: &'static str) -> regex::Regex {
    regex::Regex::new(text).expect("a literal pattern is valid")
}
