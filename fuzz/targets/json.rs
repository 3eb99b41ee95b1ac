//! JSON that is read in place. It has to agree with serde_json's tree.
#![no_main]

use jern_json::{Bounds, Raw, count_values};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let raw = Raw::new(bytes);
    raw.map(|raw| raw.abridged(Bounds::new(20, 5, 7)));
    if let Ok(tree) = serde_json::from_slice::<Value>(bytes) {
        assert!(count_values(bytes) >= compare(raw.unwrap(), &tree));
    }
});

/// Returns the number of values in `tree`.
fn compare(raw: Raw, tree: &Value) -> usize {
    assert_eq!(raw.as_u64(), tree.as_u64());
    assert_eq!(raw.text(usize::MAX).as_deref(), tree.as_str());
    let within: usize = match tree {
        Value::Array(items) => {
            assert_eq!(raw.items().count(), items.len());
            raw.items().zip(items).map(|(raw, item)| compare(raw, item)).sum()
        }
        Value::Object(fields) => fields.iter().map(|(key, value)| compare(raw.get(key), value)).sum(),
        Value::String(text) => {
            assert!(raw.is(text) && !raw.is(&format!("{text}x")));
            0
        }
        _ => 0,
    };
    1 + within
}
