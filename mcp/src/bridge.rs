//! `jern-runner mcp`: the server over stdio, by passing each line on to its HTTP side.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};

use crate::Client;
use crate::server::{HEARTBEAT, MAX_REQUEST_BYTES};

const MAX_CALLS_AT_ONCE: usize = 32;
const MAX_WAITING_CALLS: usize = 256;
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

/// Bridges until standard input ends and every request has been answered.
pub async fn bridge(client: &Client) -> io::Result<()> {
    let mut input = BufReader::new(tokio::io::stdin());
    let mut requests = JoinSet::new();
    let mut cancellable: HashMap<String, AbortHandle> = HashMap::new();
    let turns = Arc::new(Semaphore::new(MAX_CALLS_AT_ONCE));
    let mut is_skipping = false;
    loop {
        let mut line = Vec::new();
        if (&mut input).take(MAX_REQUEST_BYTES as u64).read_until(b'\n', &mut line).await? == 0 {
            while requests.join_next().await.is_some() {}
            return Ok(());
        }
        // The rest of an oversized line is dropped, and the line gets one error.
        let is_rest = std::mem::replace(&mut is_skipping, !line.ends_with(b"\n"));
        if is_rest || line.trim_ascii().is_empty() {
            continue;
        }
        let message: Value = match serde_json::from_slice(&line) {
            Ok(message) => message,
            Err(fault) => {
                say(&error(&Value::Null, PARSE_ERROR, format!("not JSON, or over 8 MiB: {fault}")));
                continue;
            }
        };
        cancellable.retain(|_, request| !request.is_finished());
        while requests.try_join_next().is_some() {}
        match message["method"].as_str() {
            // The server learns of a cancellation when the call's connection closes.
            Some("notifications/cancelled") => {
                if let Some(call) = cancellable.remove(&message["params"]["requestId"].to_string()) {
                    call.abort();
                }
            }
            // Waiting for room here would leave a cancellation behind it unread.
            Some("tools/call") if requests.len() >= MAX_WAITING_CALLS => {
                let why = format!("{MAX_WAITING_CALLS} calls are unanswered");
                say(&error(&message["id"], INVALID_REQUEST, why));
            }
            Some("tools/call") => {
                let id = message["id"].to_string();
                let client = client.clone();
                let turns = turns.clone();
                let call = async move {
                    let _turn = turns.acquire().await;
                    pass_on(client, message).await
                };
                cancellable.insert(id, requests.spawn(call));
            }
            // The rest are quick, and clients expect them in order.
            _ => pass_on(client.clone(), message).await,
        }
    }
}

async fn pass_on(client: Client, message: Value) {
    // Some clients give up on a silent server, even if they did not ask for progress.
    let heartbeat = async {
        loop {
            tokio::time::sleep(3 * HEARTBEAT).await;
            say(
                &json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "debug", "data": "still working"}}),
            );
        }
    };
    let result = tokio::select! {
        result = client.exchange(&message, |answer| say(&answer)) => result,
        never = heartbeat => never,
    };
    if let Err(fault) = result
        && (message.get("id").is_some() || !message.is_object())
    {
        say(&error(&message["id"], INVALID_REQUEST, fault.to_string()));
    }
}

fn error(id: &Value, code: i32, message: String) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

/// Writes one message. A failure is ignored: a client that has stopped reading will close our input too.
fn say(message: &Value) {
    let _ = writeln!(io::stdout().lock(), "{message}");
}
