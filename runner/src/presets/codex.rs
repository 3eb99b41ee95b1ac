//! Codex. The project is not trusted, so it reads `AGENTS.md` and not `.codex/`.

use serde_json::Value;

use super::definition::{
    Brief, Definition, Launch, Memory, Mode, Summary, TOOL_TIMEOUT_S, events_from_last, text, words,
};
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
        let instructions = format!(
            "Your own tools are read-only here. Read, edit and run commands with the tools of the jern MCP server.\n{}\n{}",
            brief.guidance.claude.as_deref().filter(|_| brief.guidance.agents.is_none()).unwrap_or_default(),
            brief.guidance.nested
        );
        // JSON's escapes are TOML's too, but for the one control character that JSON leaves bare.
        let instructions = Value::from(instructions.trim_end().replace('\x7f', ""));
        // Its interface would otherwise ask.
        let trust = if brief.mode == Mode::Interactive {
            "[projects.\"/workspace\"]\ntrust_level = \"untrusted\""
        } else {
            ""
        };
        // Without the read-only sandbox, its own `apply_patch` would still write.
        let config = format!(
            r#"model_provider = "jern"
approval_policy = "never"
sandbox_mode = "read-only"
web_search = "disabled"
check_for_update_on_startup = false
developer_instructions = {instructions}

{trust}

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
        let mut arguments = words(match (brief.mode, brief.resumes) {
            (Mode::Interactive, false) => "--strict-config --no-daemon",
            (Mode::Interactive, true) => {
                "resume --last --include-non-interactive --strict-config --no-daemon"
            }
            (_, false) => "exec --strict-config --json",
            (_, true) => "exec resume --last --strict-config --json",
        });
        if let Some(model) = brief.model {
            arguments.extend(["--model", model].map(str::to_owned));
        }
        arguments.extend(brief.last_argument());
        let variables = variables::of([("CODEX_HOME", brief.settings_folder().as_str())]);
        Launch { prelude: None, arguments, variables, files: vec![brief.setting("config.toml", config)] }
    }

    fn memory(&self) -> Option<Memory> {
        Some(Memory { folder: "sessions", extension: "jsonl", export: None })
    }

    fn says(&self, event: &Value) -> Option<String> {
        (event["type"] == "item.completed" && event["item"]["type"] == "agent_message")
            .then(|| text(&event["item"]["text"]))
    }

    fn summary(&self, output: &str) -> Option<Summary> {
        events_from_last(output).find_map(|event| match event["type"].as_str()? {
            "turn.failed" => Some(Summary::GaveUp(text(&event["error"]["message"]))),
            _ => self.says(&event).map(Summary::Done),
        })
    }
}
