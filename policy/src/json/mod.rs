//! The one reader for JSON that people write: policies, specs, script steps and tool arguments.
//!
//! It accepts byte-order marks, UTF-16 and `"//"` comment keys, refuses duplicate keys,
//! and words each error for the person who has to fix it.

mod tree;
mod typed;

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use typed::Mismatch;

/// The largest policy or spec that is read.
pub const MAX_BYTES: usize = 1024 * 1024;

/// A fault in a named file.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {fault}")]
pub struct Error {
    file: String,
    fault: String,
}

impl Error {
    /// An error that reads `file: fault`.
    pub fn new(file: &str, fault: impl ToString) -> Self {
        Self { file: file.to_owned(), fault: fault.to_string() }
    }
}

/// Reads a whole file into `T`.
pub fn read<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T, Error> {
    from_value(&read_value(file, bytes)?).map_err(|mismatch| Error::new(file, mismatch))
}

/// Reads a whole file into a tree, less its comments.
pub fn read_value(file: &str, bytes: &[u8]) -> Result<Value, Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::new(file, "the file is larger than the limit of 1 MiB"));
    }
    tree::parse(&decode(file, bytes)?, 1).map_err(|fault| Error::new(file, fault))
}

/// Reads JSON Lines into `T`s, each with its line number. Blank and comment-only lines are skipped.
pub fn read_lines<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<Vec<(usize, T)>, Error> {
    let mut items = Vec::new();
    let text = decode(file, bytes)?;
    if text.trim_start().starts_with('[') {
        return Err(Error::new(
            file,
            "line 1: this is a JSON list; write one object a line, with no brackets or commas between",
        ));
    }
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        if line.trim().is_empty() {
            continue;
        }
        let value = tree::parse(line, number).map_err(|fault| Error::new(file, fault))?;
        if value.as_object().is_some_and(serde_json::Map::is_empty) && line.contains("\"//\"") {
            continue;
        }
        let item = from_value(&value).map_err(|fault| Error::new(file, format!("line {number}: {fault}")))?;
        items.push((number, item));
    }
    Ok(items)
}

/// Converts a tree into `T`. The error names the key at fault.
pub fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, Mismatch> {
    T::deserialize(typed::Node(value))
}

/// The candidate that `word` was most likely meant to be.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_WORD: usize = 100;
    if word.len() > LONGEST_WORD {
        return None;
    }
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(&word, candidate), candidate))
        .filter(|(distance, candidate)| {
            *distance <= (candidate.len() / 4).clamp(1, 3) || word.len() > 3 && candidate.starts_with(&word)
        })
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

fn decode<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Error> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    let Some(at) = text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER) else {
        return Ok(text);
    };
    let line = text[..at].matches('\n').count() + 1;
    let fault = format!(
        "line {line}: this is not {} text; save the file as UTF-8, or as UTF-16 with a byte-order mark",
        encoding.name()
    );
    Err(Error::new(file, fault))
}
