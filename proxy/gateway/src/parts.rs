//! Finding the parts of a request that a guard has to see, wherever the three APIs let them stand.

use serde_json::Value;

/// The keys under which a request holds its conversation.
pub(crate) const CONVERSATION: [&str; 4] = ["messages", "input", "system", "instructions"];

/// Whether a field asks for something.
pub(crate) fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

/// The first finding of `look` in an object of the conversation.
pub(crate) fn in_conversation<T>(request: &Value, look: &impl Fn(&Value) -> Option<T>) -> Option<T> {
    fn within<T>(value: &Value, look: &impl Fn(&Value) -> Option<T>) -> Option<T> {
        match value {
            Value::Array(items) => items.iter().find_map(|item| within(item, look)),
            Value::Object(part) => look(value).or_else(|| {
                // A tool call's `input` is the model's own data, and a tool's schema is the client's.
                let is_data = |key: &str| ["input", "tools", "definition"].contains(&key);
                part.iter().filter(|(key, _)| !is_data(key)).find_map(|(_, inner)| within(inner, look))
            }),
            _ => None,
        }
    }
    CONVERSATION.iter().find_map(|key| within(&request[key], look))
}

/// The first finding of `look` in a tool: one of `tools`, of a namespace, or one that the conversation adds.
pub(crate) fn in_tools<T>(request: &Value, look: &impl Fn(&Value) -> Option<T>) -> Option<T> {
    fn declared_by<T>(holder: &Value, look: &impl Fn(&Value) -> Option<T>) -> Option<T> {
        let listed = holder["tools"].as_array().into_iter().flatten();
        listed.chain(holder.get("definition")).find_map(|tool| look(tool).or_else(|| declared_by(tool, look)))
    }
    declared_by(request, look).or_else(|| in_conversation(request, &|part| declared_by(part, look)))
}
