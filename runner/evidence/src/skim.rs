//! Shortening the bulk of a long line of the trace before it is parsed, which would take many times its size.

use std::borrow::Cow;

use jern_json::{Bounds, Raw};

/// A line up to this long is parsed as it is.
const SHORT_LINE_BYTES: usize = 64 << 10;
/// More than the report shows of a tool's input.
const KEPT: Bounds = Bounds::new(1000, 100, 4000);

/// `line` with only the beginning of a model's request or a tool's input. The receipt depends on neither.
pub(crate) fn skim(line: &[u8]) -> Cow<'_, [u8]> {
    let event =
        Some(line).filter(|line| line.len() > SHORT_LINE_BYTES).and_then(Raw::new).unwrap_or_default();
    let [kind, request, call] = event.pick(["event", "request", "call"]);
    let (bulk, kept) = if kind.is("llm-call") {
        (request, "null".to_owned())
    } else if kind.is("tool-call") {
        let input = call.get("input");
        (input, input.abridged(KEPT).to_string())
    } else {
        return line.into();
    };
    match bulk.place_in(line) {
        Some(place) => [&line[..place.start], kept.as_bytes(), &line[place.end..]].concat().into(),
        None => line.into(),
    }
}
