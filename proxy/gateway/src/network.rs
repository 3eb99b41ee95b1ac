//! Requests that would have the provider reach the network, around the sandbox's proxy.

use serde_json::Value;

use crate::parts::{in_conversation, in_tools, is_set};
use crate::pin::in_named_models;

/// Tools that the client runs, by how their type begins. Any other may be the provider's, and new ones keep coming.
const CLIENT_TOOLS: [&str; 12] = [
    "custom",
    "function",
    "namespace",
    "local_shell",
    "apply_patch",
    "tool_search",
    "bash_",
    "text_editor_",
    "computer",
    "browser_toolset_",
    "memory_",
    "wait_",
];
/// Of the providers, and of the routers that speak their APIs. A stored `prompt` or `preset` can hold tools.
pub(crate) const NETWORK_KEYS: [&str; 9] = [
    "mcp_servers",
    "container",
    "web_search_options",
    "web_search",
    "search_parameters",
    "enable_search",
    "plugins",
    "prompt",
    "preset",
];
/// Words in a model's name that mean that it searches by itself.
const SEARCHING_WORDS: [&str; 5] = ["search", "websearch", "online", "sonar", "compound"];
/// Where a piece of content may give an address in place of its bytes.
const ADDRESSES: [&[&str]; 8] = [
    &["source", "url"],
    &["image_url"],
    &["image_url", "url"],
    &["video_url"],
    &["video_url", "url"],
    &["audio_url", "url"],
    &["file_url"],
    &["file", "file_url"],
];

/// What in `request` would reach the network, in words.
pub(crate) fn way_around_the_proxy(request: &Value) -> Option<String> {
    let key = NETWORK_KEYS.iter().find(|key| is_set(&request[key]));
    key.map(|key| (*key).to_owned())
        .or_else(|| {
            in_named_models(request, &|model| searches(model).then(|| format!("the model {model:.100}")))
        })
        .or_else(|| in_tools(request, &provider_tool))
        .or_else(|| {
            in_conversation(request, &|part| is_fetched(part).then(|| "content given by URL".to_owned()))
        })
}

fn searches(model: &str) -> bool {
    // What stands before a slash is the maker's name. After `@preset` it is any stored configuration.
    let name = model.rsplit('/').next().unwrap_or(model).to_lowercase();
    model.contains("@preset")
        || name.contains("deep-research")
        || name.split(|c: char| !c.is_alphanumeric()).any(|word| SEARCHING_WORDS.contains(&word))
}

fn provider_tool(tool: &Value) -> Option<String> {
    let kind = tool["type"].as_str()?;
    let is_local_shell = kind == "shell" && tool["environment"]["type"] == "local";
    let is_clients = is_local_shell || CLIENT_TOOLS.iter().any(|known| kind.starts_with(known));
    (!is_clients).then(|| format!("the tool {kind:.100}"))
}

fn is_fetched(part: &Value) -> bool {
    let text_at = |keys: &[&str]| keys.iter().fold(part, |value, key| &value[key]).as_str();
    // A file's data is Base64, with or without `data:`. Some routers take an address there too.
    let is_address = |data: &str| data.bytes().take(8).any(|byte| byte == b':') && !data.starts_with("data:");
    ADDRESSES.iter().filter_map(|keys| text_at(keys)).any(|address| !address.starts_with("data:"))
        || text_at(&["file", "file_data"]).is_some_and(is_address)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_model_searches_by_a_word_of_its_name_and_not_by_its_letters() {
        let searching = [
            "gpt-4o-search-preview",
            "gpt-5-search-api",
            "o3-deep-research",
            "openai/gpt-5:online",
            "openai/gpt-oss-20b:free:ONLINE",
            "perplexity/sonar-pro",
            "groq/compound-mini",
            "openai/gpt-5@preset/mine",
        ];
        for model in searching {
            assert!(searches(model), "{model}");
        }
        for model in ["nousresearch/hermes-4-70b", "gpt-rosalind-research", "search-labs/coder", "a/b:free"] {
            assert!(!searches(model), "{model}");
        }
    }

    #[test]
    fn each_way_to_the_network_is_found() {
        let inline = json!({"type": "tool_definition", "definition": {"type": "web_fetch_20260318"}});
        let requests = [
            json!({"plugins": [{"id": "web"}]}),
            json!({"prompt": {"id": "stored"}}),
            json!({"models": ["a", "b:online"]}),
            json!({"fallbacks": [{"model": "b:online"}]}),
            json!({"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}),
            json!({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
            json!({"messages": [{"content": [{"type": "tool_addition", "tool": inline}]}]}),
            json!({"messages": [{"content": [{"file": {"file_data": "https://a.test/a.pdf"}}]}]}),
        ];
        for request in requests {
            assert!(way_around_the_proxy(&request).is_some(), "{request}");
        }
    }

    #[test]
    fn what_only_the_client_acts_on_is_no_way_to_the_network() {
        let request = json!({
            "enable_search": false,
            "plugins": [],
            "tools": [{"name": "search"}, {"type": "shell", "environment": {"type": "local"}}],
            "messages": [{"content": [
                {"type": "tool_use", "input": {"image_url": "https://a.test/", "model": "b:online"}},
                {"file": {"file_data": "aGk="}},
                {"image_url": {"url": "data:image/png;base64,aGk="}},
            ]}],
        });
        assert_eq!(way_around_the_proxy(&request), None);
    }
}
