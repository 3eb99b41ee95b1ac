//! The pieces that the receipt's rows are worded with.

/// A list names this many, and no item or reason is longer than this. So the rows have a bounded size.
const MAX_LISTED: usize = 12;
const LONGEST_ITEM: usize = 160;
pub(crate) const LONGEST_REASON: usize = 600;

/// A name or a path, cut to fit in a list.
pub(crate) fn item(text: &str) -> String {
    clip(text, LONGEST_ITEM)
}

pub(crate) fn note_clauses(notes: &[String]) -> impl Iterator<Item = Option<String>> {
    let more = (notes.len() > MAX_LISTED).then(|| "receipt.json has more notes".to_owned());
    notes.iter().take(MAX_LISTED).map(|note| Some(clip(note, LONGEST_REASON))).chain([more])
}

pub(crate) fn clauses(clauses: impl IntoIterator<Item = Option<String>>) -> String {
    clauses.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// `None` for no items.
pub(crate) fn listed(items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    let count = items.len() as u64;
    listed_of(items, count)
}

/// The same, where `items` are the first of `count`.
pub(crate) fn listed_of(items: impl Iterator<Item = String>, count: u64) -> Option<String> {
    let shown = items.take(MAX_LISTED).collect::<Vec<_>>().join(", ");
    match count.saturating_sub(MAX_LISTED as u64) {
        _ if count == 0 => None,
        0 => Some(shown),
        more => Some(format!("{shown} and {} more", grouped(more))),
    }
}

/// As in `refused: a, b`, or `None` for no items.
pub(crate) fn labelled(label: &str, items: impl ExactSizeIterator<Item = String>) -> Option<String> {
    listed(items).map(|list| format!("{label}: {list}"))
}

/// At most `bytes` of a text, with any cut marked.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(bytes)])
    }
}

/// As in `1 page` and `2 pages`.
pub fn plural(count: u64, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

/// As in `1,234,567`.
pub(crate) fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

pub(crate) fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.0001 {
        "under $0.0001".to_owned()
    } else if amount < 0.1 {
        format!("${amount:.4}")
    } else {
        format!("${amount:.2}")
    }
}
