//! The gateway's server: who may call, what is sent on, and when it stops.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header;
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use jern_proxy::{Body, ConnectError, Pool, Server, full, longest, read_whole};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use crate::budget::{Budget, Stop};
use crate::call::{Asked, Call};
use crate::encoding::{Encoding, UnpackError};
use crate::history::History;
use crate::onward::{self, API_KEY};
use crate::pin::Pin;
use crate::request::ModelRequest;
use crate::route::{Refusal, Route};
use crate::{Bill, Config, Dialect, Event, lock};

const MAX_REQUEST_BYTES: usize = 32 << 20;
/// What requests may take together until they are answered. One that would exceed it waits.
const MAX_HELD_BYTES: usize = MAX_REQUEST_BYTES + (16 << 20);
const MAX_CONNECTIONS: usize = 32;
const MAX_REPORTED_REFUSALS: u64 = 200;
const IDLE_TIME: Duration = Duration::from_secs(60);

type Report = Box<dyn Fn(Event, &Bill) -> bool + Send + Sync>;

/// The gateway of one attempt.
pub struct Gateway {
    config: Config,
    dialect: Dialect,
    pub(crate) report: Report,
    budget: Arc<Budget>,
    provider: Pool,
    room: Semaphore,
    /// One request at a time is held as a tree, which can be several times its size.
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
        Self::with_bills(config, Dialect::default(), move |event, _| report(event))
    }

    /// Like [`Self::new`], and `report` also gets the bill of each [`Event::Replied`]. Other events have an empty one.
    pub fn with_bills(
        config: Config,
        dialect: Dialect,
        report: impl Fn(Event, &Bill) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            budget: Budget::new(config.cap),
            provider: Pool::new(config.connector.clone()),
            room: Semaphore::new(MAX_HELD_BYTES),
            parsing: Semaphore::new(1),
            config,
            dialect,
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

    /// The tokens that may still be used before the cap.
    pub fn tokens_left(&self) -> u64 {
        self.budget.left()
    }

    /// Why the attempt fails, if the cap was exceeded or could not be held.
    pub fn failure(&self) -> Option<String> {
        self.budget.stop().map(|stop| stop.to_string())
    }

    /// Ends the calls in flight, each of which is recorded as it stands.
    pub async fn shut_down(&self) {
        self.server.shut_down().await;
    }

    fn report(&self, event: Event) -> bool {
        (self.report)(event, &Bill::default())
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
        let (mut head, body) = request.into_parts();
        let encoding = Encoding::take_from(&mut head.headers);
        // A refusal waits for the whole request, since a client that is still sending would not hear it.
        let (body, mut room) = self.read_body(body, encoding == Ok(Encoding::Identity)).await?;
        let route = self.route(&head)?;
        let encoding = encoding.map_err(|why| unread(StatusCode::UNSUPPORTED_MEDIA_TYPE, why))?;
        if let Some(pinned) = &self.config.model {
            Pin(pinned)
                .hold_head(&mut head.headers, head.uri.query().unwrap_or_default())
                .map_err(Refusal::bad)?;
        }

        let turn = self.parsing.acquire().await;
        let body = encoding.unpack(body, MAX_REQUEST_BYTES).map_err(|why| match why {
            UnpackError::TooLong(_) => unread(StatusCode::PAYLOAD_TOO_LARGE, why),
            UnpackError::Damaged(_) => unread(StatusCode::BAD_REQUEST, why),
        })?;
        drop(room.split(room.num_permits().saturating_sub(body.len())));
        let (onward, mut call, key) = self.admit(route, head, body).await?;
        drop(turn);

        match self.provider.send(onward).await {
            Ok(response) => {
                drop(room);
                self.relay(response, call, key.as_deref()).await
            }
            Err(why) => {
                // Only a call that never left is known to have cost nothing.
                if let Some(call) = call.as_mut().filter(|_| !matches!(why, ConnectError::Unanswered(_))) {
                    call.status = Some(StatusCode::BAD_GATEWAY);
                }
                Err(Refusal::new(StatusCode::BAD_GATEWAY, why))
            }
        }
    }

    /// Judges a request, and records it if it is a call. Returns what is to be sent, that call, and the key.
    async fn admit(
        self: &Arc<Self>,
        route: Route,
        head: Parts,
        body: Vec<u8>,
    ) -> Result<(Request<Body>, Option<Call>, Option<String>), Refusal> {
        let request = ModelRequest::read(route, body, &self.config)?;
        let ticket = self.budget.admit(request.worst_case()).await.map_err(|stop| {
            self.report_stop();
            self.turned_away.cancel();
            Refusal::new(route.final_status(), stop)
        })?;
        let key = (self.config.key)().await.map_err(|why| Refusal::new(StatusCode::BAD_GATEWAY, why))?;

        let ModelRequest { json, bytes } = request;
        let request_bytes = bytes.len();
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let url = onward::url(&self.config.url, path, self.dialect);
        let mut onward = Request::post(url).body(full(bytes)).map_err(Refusal::bad)?;
        *onward.headers_mut() = onward::headers(head.headers, key.as_deref(), self.dialect)?;
        if route == Route::CountTokens {
            return Ok((onward, None, key));
        }
        let model = json["model"].as_str().map(str::to_owned);
        let id = self.record_call(route, path, json)?;
        let call = Call::new(self.clone(), ticket, Asked { id, route, model, request_bytes });
        Ok((onward, Some(call), key))
    }

    /// Reads a request, and returns it with the share of [`MAX_HELD_BYTES`] that it may need once unpacked.
    async fn read_body(
        &self,
        body: Incoming,
        is_plain: bool,
    ) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let too_long = |why: String| unread(StatusCode::PAYLOAD_TOO_LARGE, why);
        let most = if is_plain { longest(&body, MAX_REQUEST_BYTES) } else { MAX_REQUEST_BYTES };
        let room = self.room.acquire_many(most as u32).await.map_err(|why| too_long(why.to_string()))?;
        let bytes = read_whole(body, MAX_REQUEST_BYTES).await.map_err(|why| too_long(why.to_string()))?;
        Ok((bytes, room))
    }

    fn route(&self, head: &Parts) -> Result<Route, Refusal> {
        let given = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
        let login = given("authorization").and_then(|value| value.split_once(' '));
        let bearer =
            login.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token);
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

fn unread(status: StatusCode, why: impl std::fmt::Display) -> Refusal {
    Refusal::new(status, format!("the request cannot be read: {why}"))
}
