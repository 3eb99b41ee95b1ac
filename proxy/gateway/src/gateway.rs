//! The gateway's server: who may call, what is sent on, and when it stops.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use jern_proxy::{Body, ConnectError, Connector, Pool, Server, full};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use crate::budget::{Budget, Stop};
use crate::history::History;
use crate::relay::Call;
use crate::request::ModelRequest;
use crate::route::{Refusal, Route};
use crate::usage::Meter;
use crate::{Prefix, Usage, lock};

const MAX_REQUEST_BYTES: usize = 32 << 20;
/// What requests may take together until they are answered. One that would exceed it waits.
const MAX_HELD_BYTES: usize = 4 * MAX_REQUEST_BYTES;
/// A parsed request can be many times its size.
const MAX_PARSED_AT_ONCE: usize = 2;
const MAX_CONNECTIONS: usize = 32;
const MAX_REPORTED_REFUSALS: u64 = 200;
const IDLE_TIME: Duration = Duration::from_secs(60);
const API_KEY: &str = "x-api-key";
const NOT_PASSED_ON: [&str; 12] = [
    "host",
    "authorization",
    API_KEY,
    "cookie",
    "connection",
    "keep-alive",
    "proxy-authorization",
    "content-length",
    "transfer-encoding",
    "expect",
    "te",
    "accept-encoding",
];

/// Gives the real key, afresh for each call.
pub type KeySource = Box<dyn Fn() -> BoxFuture<'static, Result<Option<String>, String>> + Send + Sync>;

/// Where a gateway sends calls, and what it allows.
pub struct Config {
    /// An origin with an optional prefix. A request's path is appended.
    pub url: String,
    /// The provider's key, which the sandbox never sees.
    pub key: KeySource,
    /// The key that the sandbox has in the real one's place.
    pub stand_in: String,
    /// The only model that may be asked for.
    pub model: Option<String>,
    /// The most tokens that may be counted.
    pub cap: u64,
    /// Whether a request may have the provider reach the network, as by a web search.
    pub allows_provider_tools: bool,
    /// What dials the provider.
    pub connector: Arc<Connector>,
}

/// What a gateway reports.
#[derive(Debug)]
pub enum Event {
    /// A call is about to be sent. `request` lacks what `prefix` says that an earlier call holds.
    Called {
        /// The call's number, from 1.
        id: u64,
        /// The request's path and query.
        path: String,
        /// The request's JSON.
        request: Value,
        /// What is left out of `request`.
        prefix: Option<Prefix>,
    },
    /// A call has ended.
    Replied(Reply),
    /// The gateway answered a request with an error of its own.
    Refused {
        /// The error's message.
        why: String,
    },
    /// The token cap has stopped the calls. This is reported once.
    CapReached {
        /// The cap.
        limit: u64,
        /// What had been counted.
        tokens: u64,
    },
}

/// How one call ended.
#[derive(Debug)]
pub struct Reply {
    /// The call's number.
    pub id: u64,
    /// The model that was asked for, or else the one that answered.
    pub model: Option<String>,
    /// 0 if the client left, or the connection broke, before the provider answered.
    pub status: u16,
    /// False if the reply was cut off.
    pub is_complete: bool,
    /// Absent if the provider gave none.
    pub usage: Option<Usage>,
    /// The reply as far as it came, with the key redacted.
    pub body: String,
    /// The tokens of all calls that count towards the cap, with this one's.
    pub counted_so_far: u64,
}

/// The gateway of one attempt.
pub struct Gateway {
    config: Config,
    report: Box<dyn Fn(Event) -> bool + Send + Sync>,
    budget: Arc<Budget>,
    provider: Pool,
    room: Semaphore,
    parsing: Semaphore,
    /// With the number of calls so far.
    history: Mutex<(u64, History)>,
    refusals: AtomicU64,
    has_reported_cap: AtomicBool,
    turned_away: CancellationToken,
    pub(crate) server: Server,
}

impl Gateway {
    /// Makes a gateway. `report` returns whether it recorded the event, and an unrecorded call is not made.
    pub fn new(config: Config, report: impl Fn(Event) -> bool + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            budget: Budget::new(config.cap),
            provider: Pool::new(config.connector.clone()),
            room: Semaphore::new(MAX_HELD_BYTES),
            parsing: Semaphore::new(MAX_PARSED_AT_ONCE),
            config,
            report: Box::new(report),
            history: Mutex::default(),
            refusals: 0.into(),
            has_reported_cap: false.into(),
            turned_away: CancellationToken::new(),
            server: Server::new(MAX_CONNECTIONS, CancellationToken::new()),
        })
    }

    /// Serves the sandbox's model clients until it is shut down.
    pub fn serve(self: &Arc<Self>, listener: TcpListener) {
        let gateway = self.clone();
        self.server.accept_http(listener, IDLE_TIME, move |request| gateway.clone().answer(request));
    }

    /// Resolves once a call has been refused for good, so that the agent can do no more.
    pub async fn has_turned_away(&self) {
        self.turned_away.cancelled().await;
    }

    /// Why the attempt fails, if the cap was exceeded or could not be held.
    pub fn failure(&self) -> Option<String> {
        self.budget.stop().map(|stop| stop.to_string())
    }

    /// Ends the calls in flight, each of which is recorded as it stands.
    pub async fn shut_down(&self) {
        self.server.shut_down().await;
    }

    pub(crate) fn report(&self, event: Event) -> bool {
        (self.report)(event)
    }

    pub(crate) fn report_stop(&self) {
        if let Some(Stop::Cap { limit, tokens }) = self.budget.stop()
            && !self.has_reported_cap.swap(true, Ordering::Relaxed)
        {
            self.report(Event::CapReached { limit, tokens });
        }
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        self.forward(request).await.unwrap_or_else(|refusal| {
            if self.refusals.fetch_add(1, Ordering::Relaxed) < MAX_REPORTED_REFUSALS {
                self.report(Event::Refused { why: refusal.message.clone() });
            }
            refusal.into_response()
        })
    }

    async fn forward(self: &Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, Refusal> {
        let (head, body) = request.into_parts();
        let (body, _room) = self.read_body(body).await?;
        let route = self.route(&head)?;
        let turn = self.parsing.acquire().await;
        let request = ModelRequest::read(route, body, &self.config)?;
        let ticket = self.budget.admit(request.worst_case()).await.map_err(|stop| {
            self.report_stop();
            self.turned_away.cancel();
            Refusal::new(route.final_status(), stop)
        })?;
        let ModelRequest { json, bytes } = request;
        let key = (self.config.key)().await.map_err(|why| Refusal::new(StatusCode::BAD_GATEWAY, why))?;

        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let mut onward = Request::post(format!("{}{path}", self.config.url.trim_end_matches('/')))
            .body(full(bytes.clone()))
            .map_err(Refusal::bad)?;
        *onward.headers_mut() = onward_headers(head.headers, key.as_deref())?;
        let mut call = None;
        if route == Route::CountTokens {
            drop(json);
        } else {
            let model = json["model"].as_str().map(str::to_owned);
            let id = self.record_call(route, path, json)?;
            call = Some(Call {
                gateway: self.clone(),
                id,
                ticket,
                model,
                request_bytes: bytes.len(),
                meter: Meter::new(route),
                status: None,
                body: Vec::new(),
                is_complete: false,
            });
        }
        drop(turn);
        match self.provider.send(onward).await {
            Ok(response) => self.relay(response, call, key.as_deref()).await,
            Err(why) => {
                // Only a call that never left is known to have cost nothing.
                if let Some(call) = call.as_mut().filter(|_| !matches!(why, ConnectError::Unanswered(_))) {
                    call.status = Some(StatusCode::BAD_GATEWAY);
                }
                Err(Refusal::new(StatusCode::BAD_GATEWAY, why))
            }
        }
    }

    /// Reads a request, and returns it with its share of [`MAX_HELD_BYTES`].
    async fn read_body(&self, body: Incoming) -> Result<(Bytes, SemaphorePermit<'_>), Refusal> {
        let unread = |why: &dyn std::fmt::Display| {
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the request cannot be read: {why}"))
        };
        let most = body.size_hint().upper().unwrap_or(u64::MAX).min(MAX_REQUEST_BYTES as u64) as usize;
        let mut room = self.room.acquire_many(most as u32).await.map_err(|why| unread(&why))?;
        let bytes = Limited::new(body, most).collect().await.map_err(|why| unread(&why))?.to_bytes();
        drop(room.split(most - bytes.len()));
        Ok((bytes, room))
    }

    fn route(&self, head: &hyper::http::request::Parts) -> Result<Route, Refusal> {
        let given = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = given("authorization").and_then(|value| value.strip_prefix("Bearer "));
        if ![given(API_KEY), bearer].contains(&Some(&self.config.stand_in)) {
            let why = "the key is not this run's; use the one in ANTHROPIC_API_KEY or OPENAI_API_KEY";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, why));
        }
        if head.headers.contains_key(header::UPGRADE) {
            return Err(Refusal::new(
                StatusCode::UPGRADE_REQUIRED,
                "WebSocket is not served; use plain HTTP",
            ));
        }
        Route::of(head.uri.path()).filter(|_| head.method == Method::POST).ok_or_else(|| {
            let why = format!("{} {:.100} is not a model route", head.method, head.uri.path());
            Refusal::new(StatusCode::NOT_FOUND, why)
        })
    }

    fn record_call(&self, route: Route, path: &str, mut request: Value) -> Result<u64, Refusal> {
        let (calls, history) = &mut *lock(&self.history);
        *calls += 1;
        let prefix = history.shorten(*calls, &mut request, route.conversation());
        if !self.report(Event::Called { id: *calls, path: path.to_owned(), request, prefix }) {
            return Err(Refusal::new(route.final_status(), "the trace cannot be written"));
        }
        Ok(*calls)
    }
}

/// The client's headers, with the real key wherever it put the stand-in.
fn onward_headers(mut headers: HeaderMap, key: Option<&str>) -> Result<HeaderMap, Refusal> {
    let keyed: Vec<_> = [(API_KEY, ""), ("authorization", "Bearer ")]
        .into_iter()
        .filter(|(name, _)| headers.contains_key(*name))
        .collect();
    for name in NOT_PASSED_ON {
        headers.remove(name);
    }
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let Some(key) = key else { return Ok(headers) };
    let unsendable = |_| Refusal::new(StatusCode::BAD_GATEWAY, "gateway.key cannot be sent as a header");
    for (name, scheme) in keyed {
        headers.insert(name, HeaderValue::try_from(format!("{scheme}{key}")).map_err(unsendable)?);
    }
    Ok(headers)
}
