//! The gate as an MCP server, over streamable HTTP. It keeps no sessions, and its path is its only key.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use jern_proxy::Server;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::net::TcpListener;

use crate::{Gate, Reply};

pub(crate) const MAX_REQUEST_BYTES: usize = 8 << 20;
const MAX_CONNECTIONS: usize = 64;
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
    let handler = Handler(gate.clone());
    let mcp = StreamableHttpService::new(
        move || Ok(handler.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let path: Arc<str> = path.into();
    Server::new(MAX_CONNECTIONS, gate.closing.clone()).accept_http(listener, IDLE_TIME, move |request| {
        let refusal = refusal(&request, &path);
        let mcp = mcp.clone();
        async move {
            let Some(status) = refusal else { return mcp.handle(request).await };
            let mut response = Response::new(Full::new(Bytes::new()).boxed());
            *response.status_mut() = status;
            response
        }
    });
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

#[derive(Clone)]
struct Handler(Arc<Gate>);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("jern", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.0.instructions())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.0.requests.fetch_add(1, Ordering::Relaxed);
        Ok(ListToolsResult::with_all_items(
            self.0.listed().map(|tool| Tool::new(tool.name, tool.description, (tool.schema)())).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.0.requests.fetch_add(1, Ordering::Relaxed);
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
            reply = self.0.call(&request.name, request.arguments.unwrap_or_default().into()) => reply,
            _ = context.ct.run_until_cancelled(heartbeat) => Err("the call was cancelled".to_owned()).into(),
        };
        let content = vec![ContentBlock::text(text)];
        Ok(if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}
