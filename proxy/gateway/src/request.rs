//! Reading a model request, and refusing one that would get round the pinned model, the meter or the proxy.

use bytes::Bytes;
use serde_json::Value;

use crate::Config;
use crate::network::{NETWORK_KEYS, way_around_the_proxy};
use crate::parts::{CONVERSATION, is_set};
use crate::pin::{FALLBACK_KEYS, Pin, ROUTING_KEYS};
use crate::route::{Refusal, Route};

pub(crate) const LONGEST_MODEL_NAME: usize = 1024;
/// No key that a guard reads is longer, in any spelling.
const LONGEST_GUARDED_KEY: usize = 100;

pub(crate) struct ModelRequest {
    pub(crate) json: Value,
    /// What is sent on: the client's own bytes, unless `json` had to be changed.
    pub(crate) bytes: Bytes,
}

impl ModelRequest {
    pub(crate) fn read(route: Route, bytes: Vec<u8>, config: &Config) -> Result<Self, Refusal> {
        let mut json = crate::json::read(&bytes)
            .map_err(|fault| Refusal::bad(format!("the request is not plain JSON: {fault}")))?;
        let is_changed = judge(&mut json, config).map_err(Refusal::bad)? | ask_for_usage(route, &mut json);
        if !is_changed {
            return Ok(Self { json, bytes: bytes.into() });
        }
        // The client's bytes are written over, so that a long request is not held twice.
        let mut rewritten = bytes;
        rewritten.clear();
        serde_json::to_writer(&mut rewritten, &json).map_err(Refusal::bad)?;
        Ok(Self { json, bytes: rewritten.into() })
    }

    /// More than the call can cost: a token takes at least a byte, and what a provider remembers fits a context.
    pub(crate) fn worst_case(&self) -> u64 {
        const CONTEXT_TOKENS: u64 = 200_000;
        let each_output = ["max_tokens", "max_output_tokens", "max_completion_tokens"]
            .iter()
            .find_map(|key| self.json[key].as_u64());
        let choices = self.json["n"].as_u64().unwrap_or(1).max(1);
        let output = each_output.unwrap_or(CONTEXT_TOKENS).saturating_mul(choices);
        (self.bytes.len() as u64).saturating_add(output).max(CONTEXT_TOKENS)
    }
}

/// Returns whether the request had to be changed to pass.
fn judge(request: &mut Value, config: &Config) -> Result<bool, String> {
    match request["model"].as_str() {
        None => return Err("the request names no model".to_owned()),
        Some(model) if model.len() > LONGEST_MODEL_NAME => {
            return Err(format!("the model's name is longer than {LONGEST_MODEL_NAME} bytes"));
        }
        Some(_) => {}
    }
    if let Some(key) = disguised_key(request) {
        return Err(format!("the request has the key {key:?}, which has to be written in lower case"));
    }
    let is_changed = match &config.model {
        Some(pinned) => Pin(pinned).hold(request)?,
        None => false,
    };
    if is_set(&request["background"]) {
        return Err("a background response cannot be metered".to_owned());
    }
    if !config.allows_provider_tools
        && let Some(what) = way_around_the_proxy(request)
    {
        return Err(format!(
            "{what} would have the provider reach the network around the proxy, which this policy does not allow"
        ));
    }
    Ok(is_changed)
}

/// A key that no guard would read, and that a server which ignores case takes for one that they do.
fn disguised_key(request: &Value) -> Option<&String> {
    let lists: [&[&str]; 5] =
        [&["model", "tools", "background"], &CONVERSATION, &FALLBACK_KEYS, &ROUTING_KEYS, &NETWORK_KEYS];
    request.as_object()?.keys().filter(|key| key.len() <= LONGEST_GUARDED_KEY).find(|key| {
        // By way of upper case, which also folds such letters as the long s.
        let folded = key.to_uppercase().to_lowercase();
        folded != **key && lists.iter().any(|list| list.contains(&folded.as_str()))
    })
}

/// A Chat stream has no usage unless it is asked for. Returns whether it had to be.
fn ask_for_usage(route: Route, request: &mut Value) -> bool {
    if route != Route::Chat || request["stream"] != true || request["stream_options"]["include_usage"] == true
    {
        return false;
    }
    if !request["stream_options"].is_object() {
        request["stream_options"] = Value::Null;
    }
    request["stream_options"]["include_usage"] = true.into();
    true
}
