//! `policy_check`: it judges another call as the gate would, and drops that call's work.

use serde_json::{Map, json};

use super::*;
use crate::server::MAX_VALUES;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// The tool's name.
    name: String,
    /// Its arguments, or just the command, path or url among them.
    #[schemars(with = "Option<Map<String, Value>>")]
    input: Option<Value>,
}

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new("policy_check", "Ask whether policy would allow a tool call, without making it.", run)
            .that(Effect::Reads),
    ]
}

async fn run(context: Arc<Context>, Arguments { name, input }: Arguments) -> Answer {
    Ok(match decide(&context, &name, input.unwrap_or_default()).await {
        Ok(grant) => format!("allowed by {}", grant.by),
        Err(denial) => format!("denied: {denial}"),
    })
}

async fn decide(context: &Arc<Context>, name: &str, mut input: Value) -> Decision {
    if let Some(verdict) = crate::others::judge(context, name, &Value::Null) {
        return verdict.decision;
    }
    let tool = named(name).map_err(Denial::by_runner)?;
    if let Value::String(text) = &input {
        let is_small = jern_json::count_values(text.as_bytes()) <= MAX_VALUES;
        let object = is_small.then(|| serde_json::from_str(text).ok()).flatten().filter(Value::is_object);
        input = object.unwrap_or_else(|| json!({tool.subject: text}));
    }
    let grant = judge(context, name, &input).await.decision?;
    (tool.foresee)(context, &input)?;
    Ok(grant)
}
