//! The client that runs inside a sandbox, for `jern-runner call` and the stdio bridge.

use bytes::Bytes;
use futures_util::StreamExt;
use http_body_util::{BodyExt, Full};
use hyper::header::{ACCEPT, CONTENT_TYPE, HOST, USER_AGENT};
use hyper::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::Reply;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The server could not be reached, or gave no tool result.
#[derive(Debug, thiserror::Error)]
#[error("the jern server did not answer: {0}")]
pub struct ClientError(#[from] BoxError);

/// A client of the `jern` server. Each request has a connection of its own.
#[derive(Clone, Debug)]
pub struct Client {
    url: String,
}

impl Client {
    /// A client of the server at `url`. It connects to nothing yet.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into() }
    }

    /// Makes one tool call. The server keeps no session, so there is none to open first.
    pub async fn call(&self, tool: &str, input: Value) -> Result<Reply, ClientError> {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": input}});
        let mut answer = Value::Null;
        self.exchange(&request, |message| answer = message).await?;
        let text = answer["result"]["content"][0]["text"]
            .as_str()
            .ok_or_else(|| BoxError::from(answer["error"]["message"].to_string()))?;
        Ok(Reply { text: text.to_owned(), is_error: answer["result"]["isError"] == true })
    }

    /// Posts one message, and hands each that comes back to `receive`.
    pub(crate) async fn exchange(
        &self,
        message: &Value,
        mut receive: impl FnMut(Value),
    ) -> Result<(), BoxError> {
        let url: Uri = self.url.parse()?;
        let authority = url.authority().ok_or("its URL has no host")?.as_str();
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(TcpStream::connect(authority).await?)).await?;
        tokio::spawn(connection);

        let mut request = Request::post(url.path())
            .header(HOST, authority)
            .header(USER_AGENT, "jern-runner")
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, text/event-stream");
        // Newer revisions of the protocol want these repeated as headers.
        let params = &message["params"];
        if let Some(version) = params["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str() {
            let repeated = [
                ("MCP-Protocol-Version", Some(version)),
                ("Mcp-Method", message["method"].as_str()),
                ("Mcp-Name", params["name"].as_str()),
            ];
            for (name, value) in repeated {
                if let Some(value) = value {
                    request = request.header(name, value);
                }
            }
        }
        let response =
            sender.send_request(request.body(Full::new(Bytes::from(message.to_string())))?).await?;

        let status = response.status();
        let kind = response.headers().get(CONTENT_TYPE);
        if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            let mut events = sse_stream::SseStream::new(response.into_body());
            while let Some(event) = events.next().await {
                if let Some(message) = event?.data.and_then(|data| serde_json::from_str(&data).ok()) {
                    receive(message);
                }
            }
        } else if status != StatusCode::ACCEPTED {
            let body = response.into_body().collect().await?.to_bytes();
            let not_json = |_| format!("{status} {}", String::from_utf8_lossy(&body));
            receive(serde_json::from_slice(&body).map_err(not_json)?);
        }
        Ok(())
    }
}
