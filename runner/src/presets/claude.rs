//! Claude Code.

use serde_json::json;

use super::definition::{Brief, Definition, Launch, Summary, TOOL_TIMEOUT_S, events_from_last, text, words};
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
        let mut arguments = words(
            "-p --output-format json --no-session-persistence --strict-mcp-config --allowedTools mcp__jern --permission-mode dontAsk",
        );
        // No settings of the repository's, which could redirect it or run commands, and no tools of its own.
        arguments.extend(
            ["--setting-sources", "", "--tools", "", "--mcp-config", &servers.to_string()].map(str::to_owned),
        );
        // With its settings go its instruction files, so one is put back.
        if let Some(file) = brief.instructions(&["CLAUDE.md", "AGENTS.md"]) {
            arguments.extend(["--append-system-prompt-file".to_owned(), file]);
        }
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
        arguments.extend(["--", brief.task].map(str::to_owned));
        Launch { arguments, variables, files: Vec::new() }
    }

    fn summary(&self, output: &str) -> Option<Summary> {
        let event = events_from_last(output).find(|event| event["type"] == "result")?;
        let words = text(event.get("result").unwrap_or(&event["subtype"]));
        Some(if event["is_error"] == true { Summary::GaveUp(words) } else { Summary::Done(words) })
    }
}
