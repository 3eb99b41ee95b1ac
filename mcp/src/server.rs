//! The gate as an MCP server, over streamable HTTP. It keeps no sessions, and its path is its only key.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode};
use jern_proxy::{Server, longest, read_whole};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::cancellations::Cancellations;
use crate::tool::Effect;
use crate::{Gate, Reply};

pub(crate) const MAX_REQUEST_BYTES: usize = 8 << 20;
/// A request is copied several times on its way to a tool, and a value takes hundreds of bytes in each copy.
pub(crate) const MAX_VALUES: usize = 1000;
/// What requests may take together until they are answered. One that would exceed it waits.
const MAX_HELD_BYTES: usize = MAX_REQUEST_BYTES + (4 << 20);
const MAX_CONNECTIONS: usize = 64;
const CANCELLED: &str = "the call was cancelled";
const IDLE_TIME: Duration = Duration::from_secs(30);
/// A client that asked for progress hears this often that a long call is alive.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(20);

/// Serves `gate` at `path` until it is closed.
pub fn serve(gate: &Arc<Gate>, listener: TcpListener, path: &str) {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_REQUEST_BYTES)
        .with_cancellation_token(gate.closing.child_token());
    let cancellations = Cancellations::default();
    let handler = Handler { gate: gate.clone(), cancellations: cancellations.clone() };
    let mcp = StreamableHttpService::new(
        move || Ok(handler.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let path: Arc<str> = path.into();
    let room = Arc::new(Semaphore::new(MAX_HELD_BYTES));
    Server::new(MAX_CONNECTIONS, gate.closing.clone()).accept_http(listener, IDLE_TIME, move |request| {
        let refusal = refusal(&request, &path);
        let mcp = mcp.clone();
        let room = room.clone();
        let cancellations = cancellations.clone();
        async move {
            if let Some(status) = refusal {
                return response(status, Bytes::new());
            }
            let (head, body) = request.into_parts();
            match read_body(body, &room).await {
                Ok((body, _room)) => {
                    cancellations.hear(&head.headers, &body);
                    mcp.handle(Request::from_parts(head, Full::new(body))).await
                }
                Err(why) => too_large(&why),
            }
        }
    });
}

/// Reads a request that is safe to parse, and returns it with its share of [`MAX_HELD_BYTES`].
async fn read_body(body: Incoming, room: &Semaphore) -> Result<(Bytes, SemaphorePermit<'_>), String> {
    let most = longest(&body, MAX_REQUEST_BYTES);
    let mut share = room.acquire_many(most as u32).await.map_err(|why| why.to_string())?;
    let bytes = read_whole(body, MAX_REQUEST_BYTES).await.map_err(|why| why.to_string())?;
    drop(share.split(most.saturating_sub(bytes.len())));
    if jern_json::count_values(&bytes) > MAX_VALUES {
        return Err(format!("it has more than {MAX_VALUES} JSON values"));
    }
    Ok((bytes.into(), share))
}

fn too_large(why: &str) -> Response<BoxBody<Bytes, Infallible>> {
    let error = ErrorData::invalid_request(format!("the request cannot be read: {why}"), None);
    let message = json!({"jsonrpc": "2.0", "id": null, "error": error});
    let mut response = response(StatusCode::PAYLOAD_TOO_LARGE, message.to_string().into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn response(status: StatusCode, body: Bytes) -> Response<BoxBody<Bytes, Infallible>> {
    let mut response = Response::new(Full::new(body).boxed());
    *response.status_mut() = status;
    response
}

fn refusal(request: &Request<Incoming>, path: &str) -> Option<StatusCode> {
    let is_local = |origin: &str| {
        url::Url::parse(origin)
            .is_ok_and(|origin| matches!(origin.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")))
    };
    if request.uri().path() != path {
        return Some(StatusCode::NOT_FOUND);
    }
    let origin = request.headers().get(hyper::header::ORIGIN)?;
    if origin.to_str().is_ok_and(is_local) { None } else { Some(StatusCode::FORBIDDEN) }
}

fn describe(tool: &crate::tool::Tool) -> Tool {
    let effect = tool.effect;
    let is_read_only = matches!(effect, Effect::Reads | Effect::ReadsOutside);
    let annotations = ToolAnnotations::new()
        .read_only(is_read_only)
        .idempotent(is_read_only)
        .destructive(matches!(effect, Effect::Changes | Effect::Anything))
        .open_world(matches!(effect, Effect::ReadsOutside | Effect::Anything));
    Tool::new(tool.name, tool.description, (tool.schema)()).with_annotations(annotations)
}

#[derive(Clone)]
struct Handler {
    gate: Arc<Gate>,
    cancellations: Cancellations,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("jern", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.gate.instructions())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.gate.requests.fetch_add(1, Ordering::Relaxed);
        let ours = self.gate.listed().map(describe);
        let others = crate::others::listed(&self.gate.context).cloned();
        Ok(ListToolsResult::with_all_items(ours.chain(others).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.gate.requests.fetch_add(1, Ordering::Relaxed);
        let headers = context.extensions.get::<hyper::http::request::Parts>().map(|parts| &parts.headers);
        let call = self.cancellations.enter(headers, json!(context.id));
        let heartbeat = async {
            for beats in 1.. {
                tokio::time::sleep(HEARTBEAT).await;
                if let Some(token) = context.meta.get_progress_token() {
                    let _ = context
                        .peer
                        .notify_progress(ProgressNotificationParam::new(token, f64::from(beats)))
                        .await;
                }
            }
        };
        let Reply { text, is_error } = tokio::select! {
            reply = self.gate.call(&request.name, request.arguments.unwrap_or_default().into()) => reply,
            _ = context.ct.run_until_cancelled(heartbeat) => Err(CANCELLED.to_owned()).into(),
            () = call.cancelled() => Err(CANCELLED.to_owned()).into(),
        };
        let content = vec![ContentBlock::text(text)];
        Ok(if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}
