//! Reading JSON in which no key comes twice. The provider might take the one that was not checked.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::map::Entry;
use serde_json::{Map, Value};

pub(crate) fn read(bytes: &[u8]) -> serde_json::Result<Value> {
    // Checking the encoding once is much quicker than for each string.
    let text = str::from_utf8(bytes).map_err(de::Error::custom)?;
    serde_json::from_str(text).map(|Unambiguous(value)| value)
}

struct Unambiguous(Value);
struct Builder;

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder).map(Self)
    }
}

macro_rules! scalars {
    ($($visit:ident($kind:ty)),*) => { $(fn $visit<E>(self, value: $kind) -> Result<Value, E> { Ok(value.into()) })* };
}

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut array = Vec::new();
        while let Some(Unambiguous(item)) = items.next_element()? {
            array.push(item);
        }
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((key, Unambiguous(value))) = entries.next_entry::<String, _>()? {
            match object.entry(key) {
                Entry::Vacant(place) => place.insert(value),
                Entry::Occupied(twin) => {
                    return Err(de::Error::custom(format!("duplicate key {:?}", twin.key())));
                }
            };
        }
        Ok(object.into())
    }
}
