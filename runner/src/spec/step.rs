//! One tool call of a script or of an acceptance criterion.

use jern_mcp::Reply;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub(crate) tool: String,
    #[serde(default)]
    input: Map<String, Value>,
    /// Text that the reply must hold.
    pub(crate) expect: Option<String>,
}

impl Step {
    pub(crate) fn input(&self) -> Value {
        self.input.clone().into()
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
