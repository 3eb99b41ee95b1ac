//! HTTP that the proxy reads. Every request is judged on its own, so a kept-alive connection cannot change hosts unseen.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use crate::address::ChosenBy;
use crate::client::{Client, IDLE_TIME, MAX_HEAD_BYTES};
use crate::connector::Target;
use crate::dial::Dialled;
use crate::judge::{Destination, Entrance, To};
use crate::ledger::Contact;
use crate::mask::Mask;
use crate::origin::{Connection, Protocol, Scheme};
use crate::proxy::{HANDSHAKE_TIME, Rejection};
use crate::socket::{HalfClose, Socket};
use crate::{Body, BoxError, Proxy, Via, echo, full, websocket};

pub(crate) const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "proxy-connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-authenticate",
    "te",
    "upgrade",
    "expect",
];

/// What one client connection keeps between requests.
pub(crate) struct Session {
    pub(crate) origin: Option<Connection>,
    /// What the connection turns into once its last response is written.
    sequel: Option<Sequel>,
}

impl Session {
    pub(crate) fn with(origin: Option<Connection>) -> Self {
        Self { origin, sequel: None }
    }
}

pub(crate) enum Sequel {
    Tunnel { client: OnUpgrade, dialled: Dialled },
    Inside { client: OnUpgrade, server: TcpStream },
    WebSocket { client: OnUpgrade, origin: OnUpgrade, mask: Option<Mask>, _contact: Option<Contact> },
}

impl Proxy {
    /// Serves a client that cannot ask for a tunnel.
    pub(crate) async fn serve_requests(
        self: Arc<Self>,
        client: Client,
        entrance: Entrance,
        origin: Option<Connection>,
    ) {
        Box::pin(self.converse(client, entrance, origin)).await;
    }

    /// Answers requests until the client has finished. Returns the tunnel that it asked for, if any.
    pub(crate) async fn converse(
        self: Arc<Self>,
        client: Client,
        entrance: Entrance,
        origin: Option<Connection>,
    ) -> Option<Sequel> {
        let (client, socket) = client.rewound();
        self.converse_over(client, Some(socket), entrance, origin).await
    }

    /// The same on any stream. With the `socket` that it is, the client's half-close is passed on.
    pub(crate) async fn converse_over(
        self: Arc<Self>,
        client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        socket: Option<Socket>,
        entrance: Entrance,
        origin: Option<Connection>,
    ) -> Option<Sequel> {
        let session = Mutex::new(Session::with(origin));
        let half_close = HalfClose::default();
        let has_asked = AtomicBool::new(false);
        let service = service_fn(|request| async {
            has_asked.store(true, Ordering::Relaxed);
            let response = self.answer(request, &entrance, &half_close, &mut *session.lock().await).await;
            Ok::<_, Infallible>(response.unwrap_or_else(Rejection::into_response))
        });
        let mut server = Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME).max_header_size(MAX_HEAD_BYTES);
        server
            .half_close(socket.is_some())
            .preserve_header_case(true)
            .title_case_headers(true)
            .auto_date_header(false);
        let is_silent = async {
            tokio::time::sleep(HANDSHAKE_TIME).await;
            !has_asked.load(Ordering::Relaxed)
        };
        let pass_on_end = async {
            half_close.watch(socket.as_ref()?).await;
            Some(())
        };
        tokio::select! {
            // A client that breaks off, or sends nonsense, has had whatever answer hyper could give.
            _ = server.serve_connection(TokioIo::new(client), service).with_upgrades() => {}
            true = is_silent => {}
            Some(()) = pass_on_end => {}
        }

        match session.into_inner().sequel? {
            Sequel::WebSocket { client, origin, mask, _contact } => {
                let (client, origin) = tokio::try_join!(client, origin).ok()?;
                let mut client = TokioIo::new(client);
                let mut origin = TokioIo::new(origin);
                let _ = match mask {
                    Some(mask) => websocket::carry(client, origin, mask).await,
                    None => tokio::io::copy_bidirectional(&mut client, &mut origin).await.map(drop),
                };
                None
            }
            Sequel::Inside { client, mut server } => {
                let _ =
                    tokio::io::copy_bidirectional(&mut TokioIo::new(client.await.ok()?), &mut server).await;
                None
            }
            tunnel => Some(tunnel),
        }
    }

    pub(crate) async fn answer(
        &self,
        mut request: Request<Incoming>,
        entrance: &Entrance,
        half_close: &HalfClose,
        session: &mut Session,
    ) -> Result<Response<Body>, Rejection> {
        half_close.pass_to(None);
        if request.method() == Method::CONNECT {
            let asked = request
                .uri()
                .host()
                .zip(request.uri().port_u16())
                .filter(|_| matches!(entrance, Entrance::Proxy));
            let (host, port) = asked
                .ok_or_else(|| Rejection::bad_request("CONNECT takes host:port, and only at the proxy"))?;
            session.sequel = Some(match self.dial_inside(host, port).await {
                Some(server) => Sequel::Inside { client: hyper::upgrade::on(&mut request), server },
                None => Sequel::Tunnel {
                    dialled: self.dial_tunnel(host, port).await?,
                    client: hyper::upgrade::on(&mut request),
                },
            });
            return Ok(Response::new(full("")));
        }
        let to = Destination::of(request.method(), request.uri(), request.headers(), entrance)
            .map_err(Rejection::bad_request)?;
        let (mut origin, contact) = match Box::pin(self.connection_inside(&to, entrance)).await {
            Some(inside) => (inside, None),
            None => Box::pin(self.connection_outside(&to, entrance, session.origin.take())).await?,
        };
        let scheme = origin.scheme;
        let target = origin.target.clone();

        let client = hyper::upgrade::on(&mut request);
        // Any other upgrade, such as h2c, could go on to name another host where we cannot see.
        let takes_trailers = request.headers().get(header::TE).is_some_and(|value| value == "trailers");
        let wants_socket = strip_hop_by_hop(request.headers_mut());
        // gRPC's servers insist on this.
        if takes_trailers && origin.protocol() == Protocol::Http2 {
            request.headers_mut().insert(header::TE, HeaderValue::from_static("trailers"));
        }
        // A server that ignores such a body would read it as the next request, which nobody has judged.
        let takes_body = [Method::POST, Method::PUT, Method::PATCH].contains(request.method());
        if !takes_body && !request.body().is_end_stream() && self.reads_requests(scheme, &target) {
            request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        let credentials = self.add_credentials(scheme, &target, &mut request).await?;
        *request.version_mut() = Version::HTTP_11;
        let mut request = request.map(|body| body.map_err(BoxError::from).boxed_unsync());
        // A WebSocket's bytes follow its request, and its end is passed on with them.
        if let Some(socket) = origin.socket.as_ref().filter(|_| !wants_socket) {
            request = request.map(|body| socket.follow(body));
            half_close.pass_to(Some(socket.clone()));
        }
        let response = origin.send(request).await;
        let mut response = response
            .map_err(|error| Rejection { status: StatusCode::BAD_GATEWAY, message: error.to_string() })?;
        if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&response.status()) {
            credentials.iter().for_each(|credential| credential.source.was_refused());
        }
        let mask = self.mask_for(&target.host);
        let is_socket = strip_hop_by_hop(response.headers_mut());
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            if !(wants_socket && is_socket) {
                return Err(Rejection {
                    status: StatusCode::BAD_GATEWAY,
                    message: "only WebSocket upgrades are carried".to_owned(),
                });
            }
            let origin = hyper::upgrade::on(&mut response);
            let response = self.without_secrets(response.map(|_| full("")), mask.clone(), &target)?;
            session.sequel = Some(Sequel::WebSocket { client, origin, mask, _contact: contact });
            return Ok(response);
        }
        session.origin = Some(origin);
        *response.version_mut() = Version::HTTP_11;
        // The contact lasts as long as the body does.
        let hold_contact = move |error: hyper::Error| {
            let _held = &contact;
            BoxError::from(error)
        };
        self.without_secrets(response.map(|body| body.map_err(hold_contact).boxed_unsync()), mask, &target)
    }

    fn without_secrets(
        &self,
        response: Response<Body>,
        mask: Option<Mask>,
        target: &Target,
    ) -> Result<Response<Body>, Rejection> {
        let Some(mask) = mask else { return Ok(response) };
        echo::masked(response, mask).map_err(|why| {
            let message = format!("a reply of {} cannot be searched for its credential: {why}", target.host);
            self.ledger.failed(&target.host, &message);
            Rejection { status: StatusCode::BAD_GATEWAY, message }
        })
    }

    async fn connection_inside(&self, request: &Destination<'_>, entrance: &Entrance) -> Option<Connection> {
        let (To::Named(host, port), Scheme::Http, Entrance::Proxy) = (&request.to, request.scheme, entrance)
        else {
            return None;
        };
        let target = Target { host: host.clone(), port: *port, chosen_by: ChosenBy::Sandbox };
        Connection::over(self.dial_inside(host, *port).await?, target, Arc::default()).await.ok()
    }

    /// Judges a request, and connects for it. Unless it is within a tunnel, it is a contact of its own.
    async fn connection_outside(
        &self,
        request: &Destination<'_>,
        entrance: &Entrance,
        kept: Option<Connection>,
    ) -> Result<(Connection, Option<Contact>), Rejection> {
        let target = self.judge_request(request).map_err(|refusal| self.refuse(refusal, Via::Http))?;
        // A client may also ask the proxy for an https URL, and leave TLS to it.
        if let (Some(opening), Entrance::Proxy, Scheme::Https) = (&self.opening, entrance, request.scheme)
            && self.reads_requests(request.scheme, &target)
        {
            opening.report(&target.host);
        }
        let origin = self.connection(request.scheme, &target, entrance, kept).await?;
        let contact = entrance
            .tunnels_meter()
            .is_none()
            .then(|| self.ledger.contact(&target.host, target.port, Via::Http, origin.meter.clone()));
        Ok((origin, contact))
    }

    async fn connection(
        &self,
        scheme: Scheme,
        target: &Target,
        entrance: &Entrance,
        kept: Option<Connection>,
    ) -> Result<Connection, Rejection> {
        if let Some(mut kept) = kept.filter(|kept| kept.scheme == scheme && kept.target == *target)
            && kept.is_reusable().await
        {
            return Ok(kept);
        }
        let meter = entrance.tunnels_meter().map_or_else(|| self.ledger.meter(), Arc::clone);
        let open = async {
            let Entrance::Opened { protocol, .. } = entrance else {
                return Connection::open(&self.connector, scheme, target.clone(), meter).await;
            };
            Connection::opened(self.connector.tunnel(target).await?, target.clone(), meter, *protocol).await
        };
        open.await.map_err(|error| self.unreached(target, Via::Http, error))
    }
}

/// Removes the headers that concern one hop alone. Returns whether a WebSocket upgrade was kept.
fn strip_hop_by_hop(headers: &mut HeaderMap) -> bool {
    let is_socket =
        headers.get(header::UPGRADE).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"websocket"));
    let listed = headers
        .get_all(header::CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','));
    let listed: Vec<HeaderName> = listed.filter_map(|name| name.trim().parse().ok()).collect();
    // How a body is framed is hyper's to say, whatever a peer lists.
    for name in listed
        .iter()
        .map(HeaderName::as_str)
        .filter(|name| !["content-length", "transfer-encoding"].contains(name))
        .chain(HOP_BY_HOP)
    {
        headers.remove(name);
    }
    if is_socket {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
    is_socket
}
