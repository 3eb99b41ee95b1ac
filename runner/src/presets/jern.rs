//! The `jern` runtime. It keeps its own tools, since it enforces the same baseline on them itself.

use jern_policy::{Document, Kind, Policy};
use jern_sandbox::{BIN, HOME};
use serde_json::{Value, json};

use super::definition::{Brief, Definition, Launch, Summary};
use crate::fault::{Fault, require};
use crate::variables::{self, MCP_URL};

const BASELINE: &str = ".config/jern/baseline.json";

pub(super) struct Jern;

impl Definition for Jern {
    fn name(&self) -> &'static str {
        "jern"
    }

    fn install(&self) -> &'static str {
        "install the runtime from the releases of jern-ai/jern"
    }

    fn is_runtime(&self) -> bool {
        true
    }

    fn check(&self, policy: &Policy) -> Result<(), Fault> {
        let settings: Option<Value> =
            jern_json(policy).and_then(|file| serde_json::from_str(&file.text).ok());
        require(
            settings.unwrap_or_default()["mcp_servers"]["jern"].is_null(),
            "jern.json has an mcp_servers entry called \"jern\", which would take the place of the runner's; rename it",
        )
    }

    fn launch(&self, brief: &Brief) -> Launch {
        // Never `--auto`, which approves what has no grant.
        let mut arguments =
            vec!["run".to_owned(), "--policy-baseline".to_owned(), format!("{HOME}/{BASELINE}")];
        if let Some(file) = jern_json(brief.policy).filter(|file| file.grants_tools()) {
            arguments.extend(["--policy-trust".to_owned(), file.digest.to_string()]);
        }
        if let Some(model) = brief.qualified_model() {
            arguments.extend(["--model".to_owned(), model]);
        }
        // It has no `--`, and a task must not read as a flag.
        arguments.push(format!("{}{}", if brief.task.starts_with('-') { " " } else { "" }, brief.task));

        let server = json!({"command": format!("{BIN}/jern-runner"), "args": ["mcp"], "env": {MCP_URL: brief.variable(MCP_URL)}});
        Launch {
            arguments,
            variables: variables::of([
                ("JERN_CLOUD_RUN_ID", brief.run_id),
                ("JERN_CLOUD_TOKEN_CAP", &brief.token_cap.to_string()),
            ]),
            files: vec![
                (BASELINE.to_owned(), brief.policy.pinned().as_baseline()),
                (".config/jern/config.json".to_owned(), json!({"mcp_servers": {"jern": server}}).to_string()),
            ],
        }
    }

    fn summary(&self, output: &str) -> Option<Summary> {
        Some(Summary::Done(output.trim().rsplit("\n\n").next()?.to_owned()))
    }
}

fn jern_json(policy: &Policy) -> Option<&Document> {
    policy.sources().find(|source| source.kind == Kind::JernJson)
}
