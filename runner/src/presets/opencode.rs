//! opencode.

use serde_json::{Value, json};

use super::definition::{
    Brief, Definition, Guidance, Launch, Memory, Mode, Summary, TOOL_TIMEOUT_S, events_from_last, text, words,
};
use crate::variables::{self, MCP_URL};

// It keeps its conversation in a database, in which no secret could be redacted.
const EXPORT: &str = r#"id=$("$0" session list --pure --format json -n 1 | sed -n 's/^ *"id": "\(ses_[^"]*\)".*/\1/p')
    [ -n "$id" ] && mkdir -p ~/conversation && "$0" export --pure "$id" >~/conversation/session.json"#;
const IMPORT: &str =
    r#""$0" import --pure ~/conversation/session.json >/dev/null && rm ~/conversation/session.json"#;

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
            "instructions": [format!("{}/guidance.md", brief.settings_folder())],
            "agent": {"title": {"disable": true}},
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
        let mut arguments = words(if brief.mode == Mode::Interactive {
            "--pure"
        } else {
            "run --pure --format json --title run"
        });
        if brief.resumes {
            arguments.push("--continue".to_owned());
        }
        match brief.mode {
            Mode::Interactive if brief.task.is_empty() => {}
            Mode::Interactive => arguments.push(format!("--prompt={}", brief.task)),
            _ => arguments.extend(brief.last_argument()),
        }
        let Guidance { agents, claude, nested } = brief.guidance;
        let root = agents.as_deref().or(claude.as_deref()).unwrap_or_default();
        let files = vec![brief.setting("guidance.md", format!("{root}\n{nested}"))];
        Launch { prelude: brief.resumes.then_some(IMPORT), arguments, variables, files }
    }

    fn memory(&self) -> Option<Memory> {
        Some(Memory { folder: "conversation", extension: "json", export: Some(EXPORT) })
    }

    fn says(&self, event: &Value) -> Option<String> {
        (event["type"] == "text").then(|| text(&event["part"]["text"]))
    }

    fn summary(&self, output: &str) -> Option<Summary> {
        events_from_last(output).find_map(|event| match event["type"].as_str()? {
            "error" => {
                Some(Summary::GaveUp(text(event.pointer("/error/data/message").unwrap_or(&event["error"]))))
            }
            _ => self.says(&event).map(Summary::Done),
        })
    }
}
