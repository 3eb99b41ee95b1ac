//! Reading JSON in which no key comes twice. The provider might take the one that was not checked.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Each takes up to a few hundred bytes once parsed, however short it is written.
const MAX_VALUES: usize = 250_000;

pub(crate) fn read(bytes: &[u8]) -> serde_json::Result<Value> {
    // Checking the encoding once is much quicker than for each string.
    let text = str::from_utf8(bytes).map_err(de::Error::custom)?;
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = Builder { room: &Cell::new(MAX_VALUES) }.deserialize(&mut reader)?;
    reader.end().map(|()| value)
}

#[derive(Clone, Copy)]
struct Builder<'a> {
    /// For how many more values.
    room: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        let too_many = || de::Error::custom(format!("it has more than {MAX_VALUES} values"));
        self.room.set(self.room.get().checked_sub(1).ok_or_else(too_many)?);
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($kind:ty)),*) => { $(fn $visit<E>(self, value: $kind) -> Result<Value, E> { Ok(value.into()) })* };
}

impl<'de> Visitor<'de> for Builder<'_> {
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
        while let Some(item) = items.next_element_seed(self)? {
            array.push(item);
        }
        array.shrink_to_fit();
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Vec::new();
        while let Some(field) = entries.next_entry_seed(PhantomData::<String>, self)? {
            fields.push(field);
        }
        // A map that grows by itself takes room for three fields at least, and most have fewer.
        let mut object = Map::with_capacity(fields.len());
        for (key, value) in fields {
            if object.contains_key(&key) {
                return Err(de::Error::custom(format!("duplicate key {:?}", format!("{key:.100}"))));
            }
            object.insert(key, value);
        }
        Ok(object.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_values_are_refused_however_few_bytes_they_take() {
        let list = |items: usize| format!("[{}0]", "0,".repeat(items - 1));
        assert!(read(list(MAX_VALUES - 1).as_bytes()).is_ok());
        assert!(read(list(MAX_VALUES).as_bytes()).unwrap_err().to_string().contains("more than"));
    }
}
