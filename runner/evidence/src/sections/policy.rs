//! The pinned policy, and its decisions on tool calls.

use super::*;
use crate::PolicySource;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PolicyFacts {
    /// `baseline`, `profile`, `jern.json` or `open`.
    pub source: String,
    pub path: String,
    pub digest: String,
    pub file_sha256: String,
    /// Decisions on tool calls.
    pub allowed: u64,
    pub denied: u64,
    /// Whether the agent could also run commands of its own, which `shell_allow` did not bind.
    pub tool_calls_only: bool,
}

#[derive(Default)]
pub(super) struct PolicySection;

impl Section for PolicySection {
    fn add(&mut self, receipt: &mut Receipt, event: &Event) {
        match event {
            Event::RunStarted(started) => {
                let PolicySource { source, path, digest, file_sha256, .. } =
                    started.policy.first().cloned().unwrap_or_default();
                let tool_calls_only = started.agent_is_ungated;
                receipt.policy =
                    PolicyFacts { source, path, digest, file_sha256, allowed: 0, denied: 0, tool_calls_only };
            }
            Event::PolicyDecision { decision, .. } if decision == "allow" => receipt.policy.allowed += 1,
            Event::PolicyDecision { .. } => receipt.policy.denied += 1,
            _ => {}
        }
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let policy = &receipt.policy;
        let mut text = match policy.source.as_str() {
            "open" => "the Open profile".to_owned(),
            source if source == policy.path => source.to_owned(),
            source => format!("{} ({source})", item(&policy.path)),
        };
        let allowed = plural(policy.allowed, "decision");
        text += &format!(", digest {}; {allowed} allowed, {} denied", policy.digest, policy.denied);
        if policy.tool_calls_only {
            text += "; shell_allow bound only the agent's tool calls, not the commands that it ran itself";
        }
        vec![("Policy", text)]
    }
}
