//! Plain HTTP. Every request is judged on its own, so a kept-alive connection cannot change hosts unseen.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use crate::address::ChosenBy;
use crate::client::{Client, IDLE_TIME, MAX_HEAD_BYTES};
use crate::connector::Target;
use crate::dial::Dialled;
use crate::judge::{Destination, Entrance, To};
use crate::ledger::Contact;
use crate::origin::{Connection, Scheme};
use crate::proxy::{HANDSHAKE_TIME, Rejection};
use crate::socket::HalfClose;
use crate::{Body, BoxError, Proxy, Via, full};

const HOP_BY_HOP: [&str; 8] = [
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
#[derive(Default)]
struct Session {
    origin: Option<Connection>,
    /// What the connection turns into once its last response is written.
    sequel: Option<Sequel>,
}

pub(crate) enum Sequel {
    Tunnel { client: OnUpgrade, dialled: Dialled },
    Inside { client: OnUpgrade, server: TcpStream },
    WebSocket { client: OnUpgrade, origin: OnUpgrade, _contact: Option<Contact> },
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
        let session = Mutex::new(Session { origin, sequel: None });
        let (client, socket) = client.rewound();
        let half_close = HalfClose::default();
        let has_asked = AtomicBool::new(false);
        let service = service_fn(|request| async {
            has_asked.store(true, Ordering::Relaxed);
            let response = self.answer(request, &entrance, &half_close, &mut *session.lock().await).await;
            Ok::<_, Infallible>(response.unwrap_or_else(Rejection::into_response))
        });
        let mut server = Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME).max_header_size(MAX_HEAD_BYTES);
        server.half_close(true).preserve_header_case(true).title_case_headers(true).auto_date_header(false);
        let is_silent = async {
            tokio::time::sleep(HANDSHAKE_TIME).await;
            !has_asked.load(Ordering::Relaxed)
        };
        tokio::select! {
            // A client that breaks off, or sends nonsense, has had whatever answer hyper could give.
            _ = server.serve_connection(TokioIo::new(client), service).with_upgrades() => {}
            true = is_silent => {}
            () = half_close.watch(&socket) => {}
        }

        match session.into_inner().sequel? {
            Sequel::WebSocket { client, origin, _contact } => {
                let (client, origin) = tokio::try_join!(client, origin).ok()?;
                let _ =
                    tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(origin)).await;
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

    async fn answer(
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
        let to =
            Destination::of(request.uri(), request.headers(), entrance).map_err(Rejection::bad_request)?;
        let (mut origin, contact) = match Box::pin(self.connection_inside(&to, entrance)).await {
            Some(inside) => (inside, None),
            None => {
                let target = self.judge_request(&to).map_err(|refusal| self.refuse(refusal, Via::Http))?;
                let origin =
                    Box::pin(self.connection(to.scheme, &target, entrance, session.origin.take())).await?;
                let contact = (!matches!(entrance, Entrance::Tunnel { .. }))
                    .then(|| self.ledger.contact(&target.host, target.port, Via::Http, origin.meter.clone()));
                (origin, contact)
            }
        };

        let client = hyper::upgrade::on(&mut request);
        // Any other upgrade, such as h2c, could go on to name another host where we cannot see.
        let wants_socket = strip_hop_by_hop(request.headers_mut());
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
        let is_socket = strip_hop_by_hop(response.headers_mut());
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            if !(wants_socket && is_socket) {
                return Err(Rejection {
                    status: StatusCode::BAD_GATEWAY,
                    message: "only WebSocket upgrades are carried".to_owned(),
                });
            }
            session.sequel = Some(Sequel::WebSocket {
                client,
                origin: hyper::upgrade::on(&mut response),
                _contact: contact,
            });
            return Ok(response.map(|_| full("")));
        }
        session.origin = Some(origin);
        *response.version_mut() = Version::HTTP_11;
        // The contact lasts as long as the body does.
        let hold_contact = move |error: hyper::Error| {
            let _held = &contact;
            BoxError::from(error)
        };
        Ok(response.map(|body| body.map_err(hold_contact).boxed_unsync()))
    }

    async fn connection_inside(&self, request: &Destination<'_>, entrance: &Entrance) -> Option<Connection> {
        let (To::Named(host, port), Scheme::Http, Entrance::Proxy) = (&request.to, request.scheme, entrance)
        else {
            return None;
        };
        let target = Target { host: host.clone(), port: *port, chosen_by: ChosenBy::Sandbox };
        Connection::over(self.dial_inside(host, *port).await?, target, Arc::default()).await.ok()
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
        let meter =
            if let Entrance::Tunnel { meter, .. } = entrance { meter.clone() } else { self.ledger.meter() };
        Connection::open(&self.connector, scheme, target.clone(), meter)
            .await
            .map_err(|error| self.unreached(target, Via::Http, error))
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
