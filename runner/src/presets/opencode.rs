//! opencode.

use serde_json::json;

use super::definition::{Brief, Definition, Launch, Summary, TOOL_TIMEOUT_S, events_from_last, text, words};
use crate::variables::{self, MCP_URL};

pub(super) struct Opencode;

impl Definition for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn install(&self) -> &'static str {
        "install it with `npm install -g opencode-ai`"
    }

    fn launch(&self, brief: &Brief) -> Launch {
        let provider = brief.provider.name();
        let mut config = json!({
            "enabled_providers": [provider],
            "provider": {provider: {"options": {"baseURL": brief.variable("OPENAI_BASE_URL"), "apiKey": brief.variable("OPENAI_API_KEY")}}},
            "mcp": {"jern": {"type": "remote", "url": brief.variable(MCP_URL), "timeout": TOOL_TIMEOUT_S * 1000, "oauth": false}},
            "permission": {"*": "deny", "jern_*": "allow"},
            "instructions": Vec::from_iter(brief.instructions(&["AGENTS.md", "CLAUDE.md"])),
            "autoupdate": false,
            "share": "disabled",
            "snapshot": false,
        });
        if let Some((model, qualified)) = brief.model.zip(brief.qualified_model()) {
            config["provider"][provider]["models"] = json!({model: {}});
            config["model"] = qualified.clone().into();
            config["small_model"] = qualified.into();
        }
        let variables = variables::of([
            ("OPENCODE_CONFIG_CONTENT", config.to_string().as_str()),
            ("OPENCODE_DISABLE_PROJECT_CONFIG", "1"),
            ("HOME", &brief.settings_folder()),
            ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
            // It installs a package for plugins at every start, and none is used.
            ("npm_config_offline", "true"),
        ]);
        Launch {
            arguments: [words("run --pure --format json --title run --"), vec![brief.task.to_owned()]]
                .concat(),
            variables,
            files: Vec::new(),
        }
    }

    fn summary(&self, output: &str) -> Option<Summary> {
        events_from_last(output).find_map(|event| match event["type"].as_str()? {
            "error" => {
                Some(Summary::GaveUp(text(event.pointer("/error/data/message").unwrap_or(&event["error"]))))
            }
            "text" => Some(Summary::Done(text(&event["part"]["text"]))),
            _ => None,
        })
    }
}
