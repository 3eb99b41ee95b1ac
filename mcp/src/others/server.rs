//! One other MCP server: its start, its tools, and calls to them.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::Tool;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::timeout;

use super::link::Link;
use super::{SEPARATOR, is_plain};
use crate::reply::{head, or_else};
use crate::tool::Answer;

const PROTOCOL_VERSION: &str = "2025-06-18";
/// A further call fails at once, so that a server which hangs cannot take all of the gate's turns.
const MAX_CALLS_AT_ONCE: usize = 8;
const MAX_TOOLS: usize = 200;
const MAX_PAGES: usize = 20;
const MAX_TOOL_BYTES: usize = 32 << 10;
const MAX_DESCRIPTION_BYTES: usize = 4000;
const LONGEST_TOOL_NAME: usize = 128;

/// An MCP server of the operator's, which speaks over its standard input and output.
pub struct OtherServer {
    pub(super) name: String,
    link: Link,
    call_limit: Duration,
    turns: Semaphore,
    /// Each under the name that it is listed by. Or why the server did not start.
    tools: SetOnce<Result<Vec<Tool>, String>>,
}

impl OtherServer {
    /// Begins to talk to a server over `stream`. Its start, and each call, may take `call_limit`.
    ///
    /// `last_words` is called once the server is of no more use. It should end it, and return the end of its log.
    pub fn connect(
        name: &str,
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
        call_limit: Duration,
        last_words: impl FnOnce() -> String + Send + 'static,
    ) -> Arc<Self> {
        let (link, unsent) = Link::new();
        let turns = Semaphore::new(MAX_CALLS_AT_ONCE);
        let server = Arc::new(Self { name: name.to_owned(), link, call_limit, turns, tools: SetOnce::new() });
        let this = server.clone();
        tokio::spawn(async move {
            let fail_to_start = async {
                let tools = this.in_time(this.list_tools()).await?;
                let _ = this.tools.set(Ok(tools));
                Ok(())
            };
            let mut why = tokio::select! {
                why = this.link.carry(stream, unsent) => why,
                Err::<(), String>(why) = fail_to_start => why,
            };
            let words = last_words();
            if !words.is_empty() {
                why += &format!("; its log ends: {words}");
            }
            this.link.end(why.clone());
            let _ = this.tools.set(Err(why));
        });
        server
    }

    /// Waits until it has listed its tools, or has failed to. Returns how many of them `policy` grants.
    pub async fn granted_tools(&self, policy: &jern_policy::Policy) -> Result<usize, String> {
        let tools = self.tools.wait().await.as_ref().map_err(String::clone)?;
        Ok(tools.iter().filter(|tool| super::grant(policy, &tool.name).is_ok()).count())
    }

    /// Those that it has listed by now.
    pub(super) fn tools(&self) -> &[Tool] {
        self.tools.get().and_then(|tools| tools.as_deref().ok()).unwrap_or_default()
    }

    /// `tool` is the server's own name for it.
    pub(super) async fn call(&self, tool: &str, input: Value) -> Answer {
        let call = async {
            let busy = |_| format!("{MAX_CALLS_AT_ONCE} calls to it are still under way");
            let _turn = self.turns.try_acquire().map_err(busy)?;
            let tools = self.tools.wait().await.as_ref().map_err(String::clone)?;
            if !tools.iter().any(|known| known.name == self.listed_name(tool)) {
                return Err(format!("it has no tool called {tool:?}"));
            }
            let arguments = if input.is_null() { json!({}) } else { input };
            self.link.request("tools/call", json!({"name": tool, "arguments": arguments})).await
        };
        let result =
            self.in_time(call).await.map_err(|why| format!("the MCP server {} failed: {why}", self.name))?;
        if result["isError"] == true { Err(text_of(&result)) } else { Ok(text_of(&result)) }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
        let late = |_| format!("it did not answer within {} s", self.call_limit.as_secs());
        timeout(self.call_limit, work).await.map_err(late)?
    }

    async fn list_tools(&self) -> Result<Vec<Tool>, String> {
        let client = json!({"name": "jern-runner", "version": env!("CARGO_PKG_VERSION")});
        let greeting = json!({"protocolVersion": PROTOCOL_VERSION, "capabilities": {}, "clientInfo": client});
        self.link.request("initialize", greeting).await?;
        self.link.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;

        let mut tools: Vec<Tool> = Vec::new();
        let mut params = json!({});
        for _ in 0..MAX_PAGES {
            let page = self.link.request("tools/list", params).await?;
            for tool in page["tools"].as_array().into_iter().flatten().filter_map(|tool| self.relisted(tool))
            {
                if tools.len() < MAX_TOOLS && !tools.iter().any(|known| known.name == tool.name) {
                    tools.push(tool);
                }
            }
            let Some(cursor) = page["nextCursor"].as_str() else { break };
            params = json!({"cursor": cursor});
        }
        Ok(tools)
    }

    /// `None` for a tool that a client might refuse the whole list for. A server's annotations are its own
    /// claims, and are not passed on as ours.
    fn relisted(&self, tool: &Value) -> Option<Tool> {
        let name =
            tool["name"].as_str().filter(|name| name.len() <= LONGEST_TOOL_NAME && is_plain(name, "-_."))?;
        let mut schema = tool["inputSchema"].as_object()?.clone();
        if *schema.entry("type").or_insert("object".into()) != "object"
            || tool["inputSchema"].to_string().len() > MAX_TOOL_BYTES
        {
            return None;
        }
        let description = head(tool["description"].as_str().unwrap_or_default(), MAX_DESCRIPTION_BYTES);
        Some(Tool::new(self.listed_name(name), description.to_owned(), schema))
    }

    fn listed_name(&self, tool: &str) -> String {
        format!("{}{SEPARATOR}{tool}", self.name)
    }
}

/// A reply is text alone, so that the trace has all that the agent was told.
fn text_of(result: &Value) -> String {
    let part_as_text = |part: &Value| {
        let text = part["text"].as_str().or(part["resource"]["text"].as_str()).or(part["uri"].as_str());
        let kind = part["mimeType"].as_str().or(part["type"].as_str()).unwrap_or("data");
        text.map_or_else(|| format!("[{kind:.100} is left out: replies are text]"), str::to_owned)
    };
    let parts: Vec<_> = result["content"].as_array().into_iter().flatten().map(part_as_text).collect();
    match result.get("structuredContent") {
        Some(data) if parts.is_empty() => data.to_string(),
        _ => or_else(parts.join("\n"), "(no content)"),
    }
}
