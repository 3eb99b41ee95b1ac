//! Text to tree: drops comment keys, refuses duplicate keys, and names the cause of a syntax error.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

const COMMENT_KEY: &str = "//";

/// Parses `text`, whose first line is line `first_line` of its file.
pub(super) fn parse(text: &str, first_line: usize) -> Result<Value, String> {
    if text.trim().is_empty() {
        return Err("the file is empty; it must hold a JSON object".to_owned());
    }
    serde_json::from_str(text).map(|Strict(value)| value).map_err(|error| {
        let line = error.line() + first_line - 1;
        format!("line {line}, column {}: {}", error.column(), cause(text, &error))
    })
}

fn cause(text: &str, error: &serde_json::Error) -> String {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(head, _)| head);
    let culprit = text
        .lines()
        .nth(error.line().saturating_sub(1))
        .and_then(|line| line.get(error.column().saturating_sub(1)..))
        .and_then(|rest| rest.chars().next());
    let remedy = match culprit {
        _ if message == "trailing comma" => "; remove the comma before the closing bracket",
        _ if error.is_eof() => "; the text ends too soon, so a closing bracket or quote is missing",
        _ if error.is_data() => "",
        _ if message == "trailing characters" => "; only one JSON value may stand here",
        Some('`') => "; remove the Markdown fence around the JSON",
        Some('/' | '#') => r#"; JSON has no comments, so write a "//": "..." key instead"#,
        Some('\'' | '‘' | '’' | '“' | '”') => r#"; JSON needs plain double quotes (")"#,
        Some(c) if c.is_whitespace() && !c.is_ascii() => "; replace the non-breaking space with a plain one",
        _ => "",
    };
    format!("{message}{remedy}")
}

struct Strict(Value);

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StrictVisitor).map(Strict)
    }
}

struct StrictVisitor;

impl<'de> Visitor<'de> for StrictVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Strict(item)) = seq.next_element()? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            if object.contains_key(&key) {
                return Err(de::Error::custom(format!("duplicate key {key:?}; keep one of the two")));
            }
            let Strict(value) = map.next_value()?;
            if key != COMMENT_KEY {
                object.insert(key, value);
            }
        }
        Ok(Value::Object(object))
    }
}
