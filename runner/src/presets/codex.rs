//! Codex. The project's trust is left unset, so it reads `AGENTS.md` and not `.codex/`.

use super::definition::{Brief, Definition, Launch, Summary, TOOL_TIMEOUT_S, events_from_last, text, words};
use super::provider::Provider;
use crate::variables::{self, MCP_URL};

pub(super) struct Codex;

impl Definition for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn install(&self) -> &'static str {
        "install it with `npm install -g @openai/codex`"
    }

    fn provider(&self) -> Option<Provider> {
        Some(Provider::OpenAi)
    }

    fn launch(&self, brief: &Brief) -> Launch {
        // Without the read-only sandbox, its own `apply_patch` would still write.
        let config = format!(
            r#"model_provider = "jern"
approval_policy = "never"
sandbox_mode = "read-only"
web_search = "disabled"
check_for_update_on_startup = false
developer_instructions = "Your own tools are read-only here. Read, edit and run commands with the tools of the jern MCP server."

[features]
shell_tool = false
plugins = false

[analytics]
enabled = false

[model_providers.jern]
name = "jern"
base_url = "{}"
env_key = "OPENAI_API_KEY"
wire_api = "responses"

[mcp_servers.jern]
url = "{}"
required = true
tool_timeout_sec = {TOOL_TIMEOUT_S}
default_tools_approval_mode = "approve"
omit_tools_from = ["deferred", "code_mode"]
"#,
            brief.variable("OPENAI_BASE_URL"),
            brief.variable(MCP_URL),
        );
        let mut arguments = words("exec --strict-config --ephemeral --json");
        if let Some(model) = brief.model {
            arguments.extend(["--model", model].map(str::to_owned));
        }
        arguments.extend(["--", brief.task].map(str::to_owned));
        let variables = variables::of([("CODEX_HOME", brief.settings_folder().as_str())]);
        Launch { arguments, variables, files: vec![(format!("{}/config.toml", brief.settings_name), config)] }
    }

    fn summary(&self, output: &str) -> Option<Summary> {
        events_from_last(output).find_map(|event| match event["type"].as_str()? {
            "turn.failed" => Some(Summary::GaveUp(text(&event["error"]["message"]))),
            "item.completed" if event["item"]["type"] == "agent_message" => {
                Some(Summary::Done(text(&event["item"]["text"])))
            }
            _ => None,
        })
    }
}
