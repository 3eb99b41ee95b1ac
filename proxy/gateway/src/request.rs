//! Reading a model request, and refusing one that would get round the pinned model, the meter or the proxy.

use bytes::Bytes;

use serde_json::Value;

use crate::Config;
use crate::route::{Refusal, Route};

/// Tools that the client runs. Any other type may be the provider's to run, and new ones keep coming.
const CLIENT_TOOLS: [&str; 10] = [
    "custom",
    "function",
    "namespace",
    "local_shell",
    "apply_patch",
    "tool_search",
    "bash_",
    "text_editor_",
    "computer",
    "memory_",
];
const NETWORK_KEYS: [&str; 3] = ["mcp_servers", "web_search_options", "container"];

pub(crate) struct ModelRequest {
    pub(crate) json: Value,
    /// What is sent on: the client's own bytes, unless usage had to be asked for.
    pub(crate) bytes: Bytes,
}

impl ModelRequest {
    pub(crate) fn read(route: Route, bytes: Bytes, config: &Config) -> Result<Self, Refusal> {
        let mut json = crate::json::read(&bytes)
            .map_err(|fault| Refusal::bad(format!("the request is not plain JSON: {fault}")))?;
        let model = json["model"].as_str().ok_or_else(|| Refusal::bad("the request names no model"))?;
        if let Some(pinned) = config.model.as_ref().filter(|pinned| *pinned != model) {
            return Err(Refusal::bad(format!(
                "this attempt's model is pinned to {pinned}, and the request asks for {model:.100}"
            )));
        }
        if json["background"] == true {
            return Err(Refusal::bad("a background response cannot be metered"));
        }
        if let Some(what) = way_around_the_proxy(&json).filter(|_| !config.allows_provider_tools) {
            return Err(Refusal::bad(format!(
                "{what:.100} would have the provider reach the network around the proxy, which this policy does not allow"
            )));
        }
        if route == Route::Chat && json["stream"] == true && json["stream_options"]["include_usage"] != true {
            let mut options = json["stream_options"].as_object().cloned().unwrap_or_default();
            options.insert("include_usage".to_owned(), true.into());
            json["stream_options"] = options.into();
            return Ok(Self { bytes: json.to_string().into(), json });
        }
        Ok(Self { json, bytes })
    }

    /// More than the call can cost: a token takes at least a byte, and what a provider remembers fits a context.
    pub(crate) fn worst_case(&self) -> u64 {
        const CONTEXT_TOKENS: u64 = 200_000;
        let output = ["max_tokens", "max_output_tokens", "max_completion_tokens"]
            .iter()
            .find_map(|key| self.json[key].as_u64());
        (self.bytes.len() as u64).saturating_add(output.unwrap_or(CONTEXT_TOKENS)).max(CONTEXT_TOKENS)
    }
}

fn way_around_the_proxy(request: &Value) -> Option<String> {
    let is_set = |key: &&&str| {
        request
            .get(**key)
            .is_some_and(|value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()))
    };
    let searching_model = request["model"].as_str().filter(|model| model.contains("search"));
    let named = NETWORK_KEYS.iter().find(is_set).copied().or(searching_model).map(str::to_owned);
    named
        .or_else(|| provider_tool(&request["tools"]))
        .or_else(|| ["messages", "input", "system"].iter().find_map(|key| fetched_content(&request[key])))
}

fn provider_tool(tools: &Value) -> Option<String> {
    tools.as_array()?.iter().find_map(|tool| match tool["type"].as_str() {
        Some(kind) if !CLIENT_TOOLS.iter().any(|known| kind.starts_with(known)) => {
            Some(format!("the tool {kind}"))
        }
        _ => provider_tool(&tool["tools"]),
    })
}

/// An image or a document that is given by its address, or tools that are declared within the conversation.
fn fetched_content(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => items.iter().find_map(fetched_content),
        Value::Object(part) => {
            let addresses = [
                &value["source"]["url"],
                &value["image_url"],
                &value["image_url"]["url"],
                &value["file_url"],
            ];
            let is_fetched = addresses
                .iter()
                .filter_map(|address| address.as_str())
                .any(|address| !address.starts_with("data:"));
            // A tool call's `input` is the model's own data.
            let within = || {
                part.iter()
                    .filter(|(key, _)| !["input", "tools"].contains(&key.as_str()))
                    .find_map(|(_, inner)| fetched_content(inner))
            };
            is_fetched
                .then(|| "content given by URL".to_owned())
                .or_else(|| provider_tool(&value["tools"]))
                .or_else(within)
        }
        _ => None,
    }
}
