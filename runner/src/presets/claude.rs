//! Claude Code.

use serde_json::{Value, json};

use super::definition::{
    Brief, Definition, Guidance, Launch, Memory, Mode, Summary, TOOL_TIMEOUT_S, events_from_last, text, words,
};
use super::provider::Provider;
use crate::variables::{self, MCP_URL};

pub(super) struct Claude;

impl Definition for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn install(&self) -> &'static str {
        "install it with `npm install -g @anthropic-ai/claude-code`"
    }

    fn provider(&self) -> Option<Provider> {
        Some(Provider::Anthropic)
    }

    fn launch(&self, brief: &Brief) -> Launch {
        let servers = json!({"mcpServers": {"jern": {"type": "http", "url": brief.variable(MCP_URL), "timeout": TOOL_TIMEOUT_S * 1000}}});
        let mut arguments = words("--strict-mcp-config --allowedTools mcp__jern --permission-mode dontAsk");
        let mut files = Vec::new();
        match brief.mode {
            Mode::Unattended => arguments.extend(words("-p --output-format json")),
            Mode::Watched => arguments.extend(words("-p --output-format stream-json --verbose")),
            Mode::Interactive => files.push(brief.setting(".claude.json", first_answers(brief))),
        }
        if brief.resumes {
            arguments.push("--continue".to_owned());
        }
        // Its interface may send the first message before it has our tools. The model can then wait for them.
        let own_tools = if brief.mode == Mode::Interactive { "WaitForMcpServers" } else { "" };
        // No settings of the repository's, which could redirect it or run commands, and no other tool of its own.
        arguments.extend(
            ["--setting-sources", "", "--tools", own_tools, "--mcp-config", &servers.to_string()]
                .map(str::to_owned),
        );
        // With its settings go its instruction files and skills, so they are put back.
        let Guidance { agents, claude, nested } = brief.guidance;
        let root = claude.as_deref().or(agents.as_deref()).unwrap_or_default();
        files.push(brief.setting("guidance.md", format!("{root}\n{nested}")));
        arguments.extend([
            "--append-system-prompt-file".to_owned(),
            format!("{}/guidance.md", brief.settings_folder()),
        ]);
        let mut variables = variables::of([
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("DISABLE_AUTOUPDATER", "1"),
            ("CLAUDE_CONFIG_DIR", &brief.settings_folder()),
        ]);
        if let Some(model) = brief.model {
            arguments.extend(["--model", model].map(str::to_owned));
            // It would otherwise ask a smaller model for its chores, and be refused.
            variables.extend(variables::of([("ANTHROPIC_DEFAULT_HAIKU_MODEL", model)]));
        }
        arguments.extend(brief.last_argument());
        Launch { prelude: None, arguments, variables, files }
    }

    fn memory(&self) -> Option<Memory> {
        Some(Memory { folder: "projects", extension: "jsonl", export: None })
    }

    fn says(&self, event: &Value) -> Option<String> {
        let parts = event["message"]["content"].as_array().filter(|_| event["type"] == "assistant")?;
        Some(parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"))
    }

    fn summary(&self, output: &str) -> Option<Summary> {
        let event = events_from_last(output).find(|event| event["type"] == "result")?;
        let words = text(event.get("result").unwrap_or(&event["subtype"]));
        Some(if event["is_error"] == true { Summary::GaveUp(words) } else { Summary::Done(words) })
    }
}

/// To the questions that its interface asks at a first start. It knows a key by its last 20 characters.
fn first_answers(brief: &Brief) -> Value {
    let key = brief.variable("ANTHROPIC_API_KEY");
    json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": [key.get(key.len().saturating_sub(20)..)]},
        "projects": {(jern_sandbox::WORKSPACE): {"hasTrustDialogAccepted": true}},
    })
}
