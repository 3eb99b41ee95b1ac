//! SHA-256 digests, and the canonical form of a policy that Jern digests.

use std::fmt::{self, Write};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest as _, Sha256};

/// A SHA-256 value, written as lower-case hex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest([u8; 32]);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Digests a valid `policy` object: compact JSON, keys sorted, absent and empty fields dropped.
    pub(crate) fn of_policy(policy: &Map<String, Value>) -> Self {
        let present =
            |value: &Value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty());
        let mut fields: Vec<_> = policy.iter().filter(|(_, value)| present(value)).collect();
        fields.sort_by_key(|(key, _)| *key);
        let fields: Vec<_> =
            fields.iter().map(|(key, value)| format!("{}:{}", quote(key), canonical(value))).collect();
        Self::of(format!("{{{}}}", fields.join(",")).as_bytes())
    }
}

fn canonical(value: &Value) -> String {
    match value {
        Value::String(text) => quote(text),
        Value::Array(items) => format!("[{}]", items.iter().map(canonical).collect::<Vec<_>>().join(",")),
        other => other.to_string(),
    }
}

/// Jern's string escapes. They differ from serde_json's, which has `\b` and `\f`.
fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(c.escape_default()),
            '\0'..='\x1f' => _ = write!(quoted, "\\u{:04x}", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(text.strip_prefix("sha256:").unwrap_or(text), &mut bytes)
            .map_err(|_| format!("{text:?} is not a SHA-256 digest, which has 64 hex digits"))?;
        Ok(Self(bytes))
    }
}

impl TryFrom<String> for Digest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_escaped_as_jern_does() {
        assert_eq!(super::quote("a\"\\\n\r\t\u{8}\u{c}\u{1f}é/'"), r#""a\"\\\n\r\t\u0008\u000c\u001fé/'""#);
    }
}
