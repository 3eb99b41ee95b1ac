//! The `jern` runtime. It keeps its own tools, since it enforces the same baseline on them itself.

use jern_policy::Kind;
use jern_sandbox::{BIN, HOME};
use serde_json::json;

use super::{Brief, Launch};
use crate::variables::{self, MCP_URL};

pub(super) const INSTALL: &str = "install the runtime from the releases of jern-ai/jern";
const BASELINE: &str = ".config/jern/baseline.json";

pub(super) fn launch(brief: &Brief) -> Result<Launch, String> {
    let policy = brief.policy;
    let jern_json = policy.sources().find(|source| source.kind == Kind::JernJson);
    let settings = jern_json
        .and_then(|file| serde_json::from_str::<serde_json::Value>(&file.text).ok())
        .unwrap_or_default();
    if !settings["mcp_servers"]["jern"].is_null() {
        return Err("jern.json has an mcp_servers entry called \"jern\", which would take the place of the runner's; rename it".to_owned());
    }
    // Never `--auto`, which approves what has no grant.
    let mut arguments = vec!["run".to_owned(), "--policy-baseline".to_owned(), format!("{HOME}/{BASELINE}")];
    let trusted = jern_json
        .filter(|file| file.grants_tools())
        .map(|file| ["--policy-trust".to_owned(), file.digest.to_string()]);
    arguments.extend(
        trusted
            .into_iter()
            .chain(brief.qualified_model().map(|model| ["--model".to_owned(), model]))
            .flatten(),
    );
    // It has no `--`, and a task must not read as a flag.
    arguments.push(format!("{}{}", if brief.task.starts_with('-') { " " } else { "" }, brief.task));

    let server = json!({"command": format!("{BIN}/jern-runner"), "args": ["mcp"], "env": {MCP_URL: brief.variable(MCP_URL)}});
    Ok(Launch {
        arguments,
        variables: variables::of([
            ("JERN_CLOUD_RUN_ID", brief.run_id),
            ("JERN_CLOUD_TOKEN_CAP", &brief.token_cap.to_string()),
        ]),
        files: vec![
            (BASELINE.to_owned(), policy.pinned().as_baseline()),
            (".config/jern/config.json".to_owned(), json!({"mcp_servers": {"jern": server}}).to_string()),
        ],
    })
}
