//! Redacting a value while it is serialised.
//!
//! Only what the value holds is redacted: its strings, and the keys of its maps. The names of fields and
//! variants are the format's own, and reading depends on them, so they stay whatever a secret's value is.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::ser::{self, Serialize, Serializer};

use crate::{RedactedStream, Redactor};

/// Fields whose text is the runner's own too: the kind of a line, and the names of the evidence's files.
const OWN_FIELDS: [(Option<&str>, &str); 3] =
    [(None, "event"), (Some("Event"), "file"), (Some("Event"), "files")];
/// A longer string is redacted in pieces of this size, and so is never copied whole.
const PIECE_BYTES: usize = 64 << 10;

impl Redactor {
    /// `value`, to be serialised without a secret in anything that it quotes.
    pub fn redacted<'a>(self: &'a Arc<Self>, value: &'a (impl Serialize + ?Sized)) -> impl Serialize + 'a {
        Redacting { inner: value, redactor: self, type_name: "" }
    }
}

/// A value, a serialiser, or one of its parts for a compound value.
struct Redacting<'a, T> {
    inner: T,
    redactor: &'a Arc<Redactor>,
    /// Of the struct that is being written.
    type_name: &'static str,
}

fn wrap<T>(inner: T, redactor: &Arc<Redactor>) -> Redacting<'_, T> {
    Redacting { inner, redactor, type_name: "" }
}

impl<T: Serialize + ?Sized> Serialize for Redacting<'_, &T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.inner.serialize(wrap(serializer, self.redactor))
    }
}

impl Display for Redacting<'_, &str> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut stream = RedactedStream::new(self.redactor.clone());
        let mut rest = self.inner;
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            f.write_str(&String::from_utf8_lossy(&stream.push(piece.as_bytes())))?;
            rest = after;
        }
        f.write_str(&String::from_utf8_lossy(&stream.finish()))
    }
}

/// Methods for what holds no text.
macro_rules! unchanged {
    ($($method:ident($($argument:ident: $kind:ty),*);)*) => {
        $(fn $method(self, $($argument: $kind),*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($argument),*)
        })*
    };
}

/// Methods that take one more value.
macro_rules! with_value {
    ($($method:ident($($argument:ident: $kind:ty),*);)*) => {
        $(fn $method<T: Serialize + ?Sized>(self, $($argument: $kind,)* value: &T) -> Result<S::Ok, S::Error> {
            self.inner.$method($($argument,)* &wrap(value, self.redactor))
        })*
    };
}

/// Methods that begin a compound value.
macro_rules! compound {
    ($($method:ident($($argument:ident: $kind:ty),*) -> $part:ident;)*) => {
        $(type $part = Redacting<'a, S::$part>;

        fn $method(self, $($argument: $kind),*) -> Result<Self::$part, S::Error> {
            Ok(wrap(self.inner.$method($($argument),*)?, self.redactor))
        })*
    };
}

type Name = &'static str;

impl<'a, S: Serializer> Serializer for Redacting<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeStruct = Redacting<'a, S::SerializeStruct>;

    unchanged! {
        serialize_bool(value: bool);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i32(value: i32);
        serialize_i64(value: i64);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u32(value: u32);
        serialize_u64(value: u64);
        serialize_f32(value: f32);
        serialize_f64(value: f64);
        serialize_char(value: char);
        serialize_none();
        serialize_unit();
        serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    with_value! {
        serialize_some();
        serialize_newtype_struct(name: Name);
        serialize_newtype_variant(name: Name, index: u32, variant: Name);
    }

    compound! {
        serialize_seq(length: Option<usize>) -> SerializeSeq;
        serialize_tuple(length: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Name, length: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeTupleVariant;
        serialize_map(length: Option<usize>) -> SerializeMap;
        serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeStructVariant;
    }

    fn serialize_struct(self, name: Name, length: usize) -> Result<Self::SerializeStruct, S::Error> {
        let inner = self.inner.serialize_struct(name, length)?;
        Ok(Redacting { inner, redactor: self.redactor, type_name: name })
    }

    fn serialize_str(self, text: &str) -> Result<S::Ok, S::Error> {
        if text.len() <= PIECE_BYTES {
            self.inner.serialize_str(&self.redactor.text(text))
        } else {
            self.inner.collect_str(&wrap(text, self.redactor))
        }
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<S::Ok, S::Error> {
        self.inner.serialize_bytes(&self.redactor.bytes(bytes))
    }
}

/// The parts for compound values: each method passes on its value, redacted.
macro_rules! parts {
    ($($part:ident { $($method:ident($($argument:ident: $kind:ty),*);)* })*) => {
        $(impl<S: ser::$part> ser::$part for Redacting<'_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($argument: $kind,)* value: &T) -> Result<(), S::Error> {
                self.inner.$method($($argument,)* &wrap(value, self.redactor))
            })*

            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        })*
    };
}

parts! {
    SerializeSeq { serialize_element(); }
    SerializeTuple { serialize_element(); }
    SerializeTupleStruct { serialize_field(); }
    SerializeTupleVariant { serialize_field(); }
    SerializeMap { serialize_key(); serialize_value(); }
    SerializeStructVariant { serialize_field(key: Name); }
}

impl<S: ser::SerializeStruct> ser::SerializeStruct for Redacting<'_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, key: Name, value: &T) -> Result<(), S::Error> {
        let is_this = |(owner, field): &(Option<&str>, &str)| {
            *field == key && owner.is_none_or(|owner| owner == self.type_name)
        };
        if OWN_FIELDS.iter().any(is_this) {
            self.inner.serialize_field(key, value)
        } else {
            self.inner.serialize_field(key, &wrap(value, self.redactor))
        }
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.inner.end()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{Event, Phase};

    fn redacted(secret: &str, value: &impl Serialize) -> Value {
        let redactor = Arc::new(Redactor::default());
        redactor.hide("KEY", secret);
        serde_json::from_slice(&serde_json::to_vec(&redactor.redacted(value)).unwrap()).unwrap()
    }

    #[test]
    fn a_secret_is_hidden_in_keys_and_within_nested_json() {
        let value =
            json!({"quote\"and\nline": [r#"{"a": "quote\"and\nline"}"#], "event": "quote\"and\nline"});
        assert_eq!(
            redacted("quote\"and\nline", &value),
            json!({"[secret:KEY]": [r#"{"a": "[secret:KEY]"}"#], "event": "[secret:KEY]"})
        );
    }

    #[test]
    fn the_formats_own_words_stay_when_a_secret_is_one_of_them() {
        for secret in ["sandbox-sealed", "verification", "bounds_hit"] {
            let phase = Phase::Verification;
            let event =
                Event::SandboxSealed { phase, cpu_ms: 1, peak_memory_mb: 1, bounds_hit: vec![secret.into()] };
            let mut expected = json!(event);
            expected["bounds_hit"][0] = "[secret:KEY]".into();
            assert_eq!(redacted(secret, &event), expected);
        }
    }

    #[test]
    fn a_secret_is_hidden_across_the_pieces_of_a_long_string() {
        let text = "-é-sécret-value".repeat(PIECE_BYTES / 4);
        assert_eq!(redacted("sécret-value", &text), text.replace("sécret-value", "[secret:KEY]"));
    }
}
