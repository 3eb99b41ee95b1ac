//! Scripts: tool calls to replay, each with the text that its reply should hold.

use std::io::Read;
use std::path::Path;

use jern_mcp::Reply;
use jern_policy::json;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::failure::Failure;

const MAX_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub(crate) tool: String,
    #[serde(default)]
    input: Map<String, Value>,
    /// Text that the reply must hold.
    expect: Option<String>,
}

impl Step {
    pub(crate) fn input(&self) -> Value {
        self.input.clone().into()
    }

    /// Checks that the tool exists, and that the input fits it.
    pub(crate) fn check(&self) -> Result<(), String> {
        jern_mcp::check_call(&self.tool, &self.input())
    }

    /// Why `reply` is not what was expected, if it is not. The reply itself belongs to the trace.
    pub(crate) fn missed_by(&self, reply: &Reply) -> Option<String> {
        let expected = self.expect.as_ref().filter(|expected| !reply.text.contains(*expected))?;
        Some(format!(
            "expected {expected:?} in the {} of {}",
            if reply.is_error { "refusal" } else { "reply" },
            self.tool
        ))
    }
}

/// Reads a script's steps, each with its line number.
pub(crate) fn read(file: &Path) -> Result<Vec<(usize, Step)>, Failure> {
    let (name, mut bytes) = (file.display().to_string(), Vec::new());
    let read =
        std::fs::File::open(file).and_then(|script| script.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| Failure::bad(format!("cannot read {name}: {cause}")))? as u64 > MAX_BYTES {
        return Err(Failure::bad(format!(
            "{name}: the file is larger than the limit of {} MiB",
            MAX_BYTES >> 20
        )));
    }
    let steps: Vec<(usize, Step)> = json::read_lines(&name, &bytes)?;
    if steps.is_empty() {
        return Err(Failure::bad(format!("{name}: the script has no steps")));
    }
    // Wrong arguments are left for the tool to refuse, since a script may expect just that.
    for (line, step) in steps.iter().filter(|(_, step)| step.expect.is_none()) {
        jern_mcp::check_name(&step.tool)
            .map_err(|fault| Failure::bad(format!("{name}: line {line}: {fault}")))?;
    }
    Ok(steps)
}
