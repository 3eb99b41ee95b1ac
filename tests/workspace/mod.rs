//! The workspace tools as an agent uses them for real work.

mod editing;
mod encodings;
mod git;
mod jobs;
mod protocol;
mod reading;

use crate::harness::*;

/// For an agent in Python: `call(tool, **arguments)` returns the reply as it is.
const CALLER: &str = r#"
import json, os, re, urllib.request

def post(message: dict) -> bytes:
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    return urllib.request.urlopen(urllib.request.Request(os.environ["JERN_MCP_URL"], body, headers)).read()

def call(tool: str, **arguments: object) -> str:
    message = {"id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return json.loads(post(message))["result"]["content"][0]["text"]
"#;

/// An attempt whose agent is `program`, which can choose each call from the reply before.
fn python(world: &World, program: &str) -> Run {
    world.run(json!({"agent": {"command": ["python3", "-c", format!("{CALLER}\n{program}")]}}))
}
