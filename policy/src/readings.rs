//! The ways in which a server may read a request's path.
//!
//! Servers differ on encoded slashes, backslashes, `;parameters` and doubled slashes, and a request may pass
//! through several. So a rule has to hold for every reading, and a path that could climb is never matched.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;

const LONGEST_PATH: usize = 8192;
const MAX_READINGS: usize = 64;
/// Decoding one of these can change a path's structure, so a server may leave it encoded.
const DELIMITERS: &[u8] = b"/\\%;?#";

/// One thing that some servers do to a path, and others do not.
type Step = fn(&str) -> Result<String, &'static str>;

const STEPS: [Step; 6] = [
    |path| percent_decode_str(path).decode_utf8().map(String::from).map_err(|_| NOT_TEXT),
    |path| Ok(path.replace('\\', "/")),
    |path| Ok(path.split('/').map(|segment| before(segment, &[';'])).collect::<Vec<_>>().join("/")),
    |path| Ok(before(path, &['?', '#']).to_owned()),
    |path| Ok(merge_slashes(path)),
    |path| Ok(without_host(path).to_owned()),
];
const NOT_TEXT: &str = "it is not UTF-8";

#[derive(Clone, Debug)]
pub(crate) struct Readings {
    /// The path with nothing decoded that could change its structure.
    pub(crate) strict: String,
    /// That one, and every other.
    pub(crate) all: BTreeSet<String>,
}

impl Readings {
    /// The error says why no rule can be trusted to hold for `path`.
    pub(crate) fn of(path: &str) -> Result<Self, &'static str> {
        if !path.starts_with('/') {
            return Err("it does not begin with a slash");
        }
        if path.len() > LONGEST_PATH {
            return Err("it is longer than 8 KiB");
        }
        let strict = strict(path)?;
        let mut all = BTreeSet::new();
        let mut pending = vec![strict.clone()];
        while let Some(reading) = pending.pop() {
            if all.contains(&reading) {
                continue;
            }
            check(&reading)?;
            if all.len() == MAX_READINGS {
                return Err("it can be read in too many ways");
            }
            for step in STEPS {
                pending.push(step(&reading)?);
            }
            all.insert(reading);
        }
        Ok(Self { strict, all })
    }
}

fn check(reading: &str) -> Result<(), &'static str> {
    if reading.contains(char::is_control) {
        return Err("it has a control character");
    }
    // Windows drops the spaces that end a name.
    if reading.split('/').any(|segment| matches!(segment.trim_end(), "." | "..")) {
        return Err("it has a dot segment");
    }
    Ok(())
}

fn strict(path: &str) -> Result<String, &'static str> {
    let mut pieces = path.split('%');
    let mut read = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let mut byte = [0];
        let escape = piece.split_at_checked(2);
        let (_, rest) = escape
            .filter(|(digits, _)| hex::decode_to_slice(digits, &mut byte).is_ok())
            .ok_or("it has a `%` that encodes nothing")?;
        let [byte] = byte;
        if DELIMITERS.contains(&byte) && !(byte == b'/' && ends_in_scope(&read)) {
            read.extend(format!("%{byte:02X}").bytes());
        } else {
            read.push(byte);
        }
        read.extend(rest.bytes());
    }
    String::from_utf8(read).map_err(|_| NOT_TEXT)
}

/// npm asks for `@scope/name` as `@scope%2fname`, and its registries read the two alike.
fn ends_in_scope(path: &[u8]) -> bool {
    let segment = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    segment.starts_with(b"@")
}

fn before<'a>(text: &'a str, ends: &[char]) -> &'a str {
    text.split(ends).next().unwrap_or(text)
}

fn merge_slashes(path: &str) -> String {
    let mut merged = String::with_capacity(path.len());
    for c in path.chars() {
        if c != '/' || !merged.ends_with('/') {
            merged.push(c);
        }
    }
    merged
}

/// A URL parser takes `//a/b` for the path `/b` of the host `a`.
fn without_host(path: &str) -> &str {
    match path.strip_prefix("//") {
        Some(rest) => rest.find('/').map_or("/", |slash| &rest[slash..]),
        None => path,
    }
}
