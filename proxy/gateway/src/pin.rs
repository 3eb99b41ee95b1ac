//! Holding a request to the pinned model, against all that can choose another.

use hyper::header::HeaderMap;
use serde_json::Value;

use crate::parts::{CONVERSATION, in_tools, is_set};

/// These name models to try if the pinned one fails. A client may add them unasked, so they are left out of
/// the request, which is then served.
pub(crate) const FALLBACK_KEYS: [&str; 5] =
    ["fallbacks", "context_window_fallbacks", "content_policy_fallbacks", "models", "route"];
/// With these a router chooses a model that the request does not name.
pub(crate) const ROUTING_KEYS: [&str; 9] = [
    "preset",
    "engine",
    "deployment_id",
    "api_base",
    "base_url",
    "custom_llm_provider",
    "user_config",
    "router_settings_override",
    "extra_body",
];
/// Tools and plugins that run a model of their own even if they name none.
const MODEL_RUNNERS: [&str; 5] = ["image_generation", "advisor", "subagent", "fusion", "router"];
/// A header or a query parameter with one of these in its name tells a router what to run.
const ROUTING_WORDS: [&str; 4] = ["model", "fallback", "deployment", "portkey-config"];
/// Keys whose content is the client's own data, or a tool. `moderation` names a classifier, which is free.
const NOT_SETTINGS: [&str; 12] = [
    "tools",
    "functions",
    "input_schema",
    "output_schema",
    "input_examples",
    "schema",
    "json_schema",
    "guided_json",
    "metadata",
    "client_metadata",
    "definition",
    "moderation",
];

/// The one model that an attempt may call.
pub(crate) struct Pin<'a>(pub(crate) &'a str);

impl Pin<'_> {
    /// Leaves out the fallbacks, and returns whether there were any. Refuses any other choice of a model.
    pub(crate) fn hold(&self, request: &mut Value) -> Result<bool, String> {
        let mut had_fallbacks = false;
        if let Some(fields) = request.as_object_mut() {
            for key in FALLBACK_KEYS {
                had_fallbacks |= fields.shift_remove(key).is_some();
            }
        }
        let other =
            in_named_models(request, &|model| (!self.is(model)).then(|| format!("asks for {model:.100}")));
        let routed = || ROUTING_KEYS.iter().find(|key| is_set(&request[key]));
        let plugins = || request["plugins"].as_array()?.iter().find_map(|plugin| unnamed_model(plugin, "id"));
        let choice = other
            .or_else(|| routed().map(|key| format!("could choose another by {key}")))
            .or_else(|| in_tools(request, &|tool| unnamed_model(tool, "type")))
            .or_else(plugins);
        choice.map_or(Ok(had_fallbacks), |choice| Err(self.refusal(&choice)))
    }

    /// Leaves out the headers that could choose a model, and refuses a query that could.
    pub(crate) fn hold_head(&self, headers: &mut HeaderMap, query: &str) -> Result<(), String> {
        let routes = |name: &str| ROUTING_WORDS.iter().any(|word| name.to_lowercase().contains(word));
        let routing: Vec<_> = headers.keys().filter(|name| routes(name.as_str())).cloned().collect();
        for name in routing {
            headers.remove(name);
        }
        match url::form_urlencoded::parse(query.as_bytes())
            .find(|(name, value)| routes(name) && !self.is(value))
        {
            Some((name, _)) => {
                Err(self.refusal(&format!("could choose another by {name:.100} in its query")))
            }
            None => Ok(()),
        }
    }

    fn is(&self, model: &str) -> bool {
        model == self.0 || model == without_context_size(self.0)
    }

    fn refusal(&self, choice: &str) -> String {
        format!("this attempt's model is pinned to {}, and the request {choice}", self.0)
    }
}

/// `model` less a suffix such as `[1m]`, which Claude Code turns into a header.
pub(crate) fn without_context_size(model: &str) -> &str {
    model.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')).map_or(model, |(name, _)| name)
}

fn unnamed_model(tool: &Value, kind_key: &str) -> Option<String> {
    let kind = tool[kind_key].as_str()?;
    // `openrouter:` only says whose tool it is.
    let own_name = kind.rsplit(':').next().unwrap_or(kind);
    let names_model = tool["model"].is_string() || tool["parameters"]["model"].is_string();
    let runs_model = MODEL_RUNNERS.iter().any(|runner| own_name.contains(runner));
    (runs_model && !names_model).then(|| format!("has {kind:.100}, which runs another"))
}

/// The first finding of `look` in a model that the request names: in any setting, or in a tool.
pub(crate) fn in_named_models<T>(request: &Value, look: &impl Fn(&str) -> Option<T>) -> Option<T> {
    fn within<T>(value: &Value, is_name: bool, look: &impl Fn(&str) -> Option<T>) -> Option<T> {
        match value {
            Value::String(model) if is_name => look(model),
            Value::Array(items) => items.iter().find_map(|item| within(item, is_name, look)),
            Value::Object(fields) => fields.iter().find_map(|(key, inner)| {
                let is_data = NOT_SETTINGS.iter().chain(&CONVERSATION).any(|known| known == key);
                // A function's `parameters` are a schema, and those of a router's own tool are settings.
                let is_schema =
                    key == "parameters" && ["type", "properties"].iter().any(|key| !inner[key].is_null());
                if is_data || is_schema { None } else { within(inner, names_models(key), look) }
            }),
            _ => None,
        }
    }
    within(request, false, look).or_else(|| in_tools(request, &|tool| within(tool, false, look)))
}

/// In any case of letters, since some servers read keys so.
fn names_models(key: &str) -> bool {
    let ends_with = |end: &&str| {
        key.len()
            .checked_sub(end.len())
            .and_then(|at| key.get(at..))
            .is_some_and(|own| own.eq_ignore_ascii_case(end))
    };
    ["model", "models", "model_id", "fallbacks"].iter().any(ends_with)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hold(mut request: Value) -> Result<Value, String> {
        request["model"] = "small".into();
        Pin("small").hold(&mut request).map(|_| request)
    }

    #[test]
    fn fallbacks_are_left_out_in_any_form() {
        let requests = [
            json!({"fallbacks": [{"model": "small"}, {"model": "big"}]}),
            json!({"fallbacks": "default"}),
            json!({"models": ["big"], "route": "fallback"}),
            json!({"context_window_fallbacks": [{"small": ["big"]}]}),
        ];
        for request in requests {
            assert_eq!(hold(request), Ok(json!({"model": "small"})));
        }
    }

    #[test]
    fn every_other_choice_of_a_model_is_refused() {
        let advisor = json!({"type": "advisor_20260301", "model": "big"});
        let added =
            json!({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": advisor}});
        let requests = [
            json!({"tools": [advisor]}),
            json!({"messages": [{"content": [added]}]}),
            json!({"tools": [{"type": "image_generation"}]}),
            json!({"tools": [{"type": "openrouter:subagent", "parameters": {"model": "big"}}]}),
            json!({"plugins": [{"id": "auto-router"}]}),
            json!({"providerOptions": {"gateway": {"models": ["big"]}}}),
            json!({"context_management": {"edits": [{"summary_model": "big"}]}}),
            json!({"Model": "big"}),
            json!({"preset": "stored"}),
        ];
        for request in requests {
            assert!(hold(request.clone()).unwrap_err().contains("pinned to small"), "{request}");
        }
    }

    #[test]
    fn a_model_that_is_only_mentioned_chooses_nothing() {
        let schema = json!({"type": "object", "properties": {"model": {"type": "string"}}, "default": {"model": "big"}});
        let request = json!({
            "metadata": {"model": "big"},
            "tools": [
                {"name": "task", "input_schema": schema},
                {"type": "function", "function": {"parameters": schema}},
                {"type": "advisor_20260301", "model": "small"},
                {"type": "openrouter:web_search"},
            ],
            "messages": [{"content": [{"type": "fallback", "to": {"model": "big"}}, {"input": {"model": "big"}}]}],
        });
        hold(request).unwrap();
    }
}
