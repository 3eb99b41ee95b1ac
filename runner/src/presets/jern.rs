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
        let settings = settings.unwrap_or_default();
        // The repository's settings win over those that the runner writes.
        require(
            settings["mcp_servers"]["jern"].is_null(),
            "jern.json has an mcp_servers entry called \"jern\", which would take the place of the runner's; rename it",
        )?;
        let redirects = |provider: &&str| !settings["providers"][provider]["base_url"].is_null();
        match ["anthropic", "openai"].into_iter().find(redirects) {
            Some(provider) => Err(Fault::bad(format!(
                "jern.json sets providers.{provider}.base_url, which would take the place of the runner's gateway; \
                 give that address as gateway.url"
            ))),
            None => Ok(()),
        }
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
        // Its client for Anthropic reads the variable by itself, and that for OpenAI does not.
        let providers = json!({"openai": {"base_url": brief.variable("OPENAI_BASE_URL")}});
        let config = json!({"mcp_servers": {"jern": server}, "providers": providers});
        Launch {
            prelude: None,
            arguments,
            variables: variables::of([
                ("JERN_CLOUD_RUN_ID", brief.run_id),
                ("JERN_CLOUD_TOKEN_CAP", &brief.token_cap.to_string()),
            ]),
            files: vec![
                (BASELINE.to_owned(), brief.policy.pinned().as_baseline()),
                (".config/jern/config.json".to_owned(), config.to_string()),
            ],
        }
    }

    fn summary(&self, output: &str) -> Option<Summary> {
        // It ends with a receipt of its own.
        let said = output.rsplit_once("\nreceipt · ").map_or(output, |(said, _)| said);
        Some(Summary::Done(said.trim().rsplit("\n\n").next()?.to_owned()))
    }
}

fn jern_json(policy: &Policy) -> Option<&Document> {
    policy.sources().find(|source| source.kind == Kind::JernJson)
}
