//! A tree of bounded size, for a message whose many parts are each wanted only in brief.

use serde_json::Value;

use crate::Raw;

/// Deeper values become null. Each level is one more pass over its text.
const MAX_DEPTH: usize = 12;
const LONGEST_KEY: usize = 256;

/// How much of a value is kept.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    values: usize,
    items: usize,
    longest_text: usize,
}

impl Bounds {
    /// `values` in all, the first `items` of each list or object, and `longest_text` bytes of each string.
    pub const fn new(values: usize, items: usize, longest_text: usize) -> Self {
        Self { values, items, longest_text }
    }
}

impl Raw<'_> {
    /// The value as a tree, less what is beyond `bounds`.
    pub fn abridged(self, mut bounds: Bounds) -> Value {
        abridge(self, &mut bounds, 0)
    }
}

fn abridge(raw: Raw, left: &mut Bounds, depth: usize) -> Value {
    left.values = left.values.saturating_sub(1);
    match raw.0.first() {
        Some(b'[' | b'{') if depth == MAX_DEPTH => Value::Null,
        Some(b'[') => {
            let items = raw.items().take(left.items);
            items.map_while(|item| (left.values > 0).then(|| abridge(item, left, depth + 1))).collect()
        }
        Some(b'{') => {
            let fields = raw.fields().take(left.items);
            let kept = fields.map_while(|(key, value)| {
                let key = key.text(LONGEST_KEY).filter(|_| left.values > 0)?;
                Some((key, abridge(value, left, depth + 1)))
            });
            kept.collect()
        }
        Some(b'"') => raw.text(left.longest_text).into(),
        _ => serde_json::from_slice(raw.0).unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::count_values;

    fn any_json() -> impl Strategy<Value = Value> {
        let text = "[a\"\\\\,:{}\\[\\] \né😀]{0,6}";
        let scalar = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            text.prop_map(Value::from),
        ];
        scalar.prop_recursive(4, 40, 5, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    fn values_in(value: &Value) -> usize {
        1 + match value {
            Value::Array(items) => items.iter().map(values_in).sum(),
            Value::Object(fields) => fields.values().map(values_in).sum(),
            _ => 0,
        }
    }

    #[test]
    fn a_long_list_leaves_room_for_the_keys_after_it() {
        let text = json!({"list": vec![1; 1000], "after": "abcdef"}).to_string();
        let kept = Raw::new(text.as_bytes()).unwrap().abridged(Bounds::new(100, 2, 3));
        assert_eq!(kept, json!({"list": [1, 1], "after": "abc"}));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn within_its_bounds_a_value_is_read_as_any_parser_reads_it(value in any_json(), is_pretty: bool) {
            let text = if is_pretty { format!("{value:#}") } else { value.to_string() };
            prop_assert_eq!(Raw::new(text.as_bytes()).unwrap().abridged(Bounds::new(10_000, 10, 100)), value);
        }

        #[test]
        fn no_more_values_are_kept_than_were_allowed(value in any_json(), most in 1..10_usize) {
            let text = value.to_string();
            prop_assert!(values_in(&Raw::new(text.as_bytes()).unwrap().abridged(Bounds::new(most, 10, 100))) <= most);
        }

        #[test]
        fn the_count_is_between_the_values_and_twice_as_many(value in any_json()) {
            let values = values_in(&value);
            prop_assert!((values..=2 * values).contains(&count_values(value.to_string().as_bytes())));
        }
    }
}
