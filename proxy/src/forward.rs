//! Plain HTTP. Every request is judged on its own, so a kept-alive connection cannot change hosts unseen.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use jern_policy::{Denial, Host};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Mutex;

use crate::connector::Target;
use crate::ledger::{Contact, printable};
use crate::meter::Meter;
use crate::origin::{Connection, Scheme};
use crate::proxy::{HANDSHAKE_TIME, Rejection};
use crate::tunnel::Dialled;
use crate::{Body, BoxError, Proxy, Via, full};

/// How long a connection is kept between requests.
pub(crate) const IDLE_TIME: Duration = Duration::from_secs(300);
pub(crate) const MAX_HEAD_BYTES: usize = 64 << 10;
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

/// How a client came in, which decides how its requests name their host.
#[derive(Clone)]
pub(crate) enum Entrance {
    /// By an absolute URI, or `CONNECT`.
    Proxy,
    /// By the name service's address, and `Host`.
    Direct { port: u16 },
    /// Within a tunnel, which is the one contact for all of them.
    Tunnel { target: Target, meter: Arc<Meter> },
}

/// What one client connection keeps between requests.
#[derive(Default)]
struct Session {
    origin: Option<Connection>,
    /// What the connection turns into once its last response is written.
    sequel: Option<Sequel>,
}

pub(crate) enum Sequel {
    Tunnel { client: OnUpgrade, dialled: Dialled },
    WebSocket { client: OnUpgrade, origin: OnUpgrade, _contact: Option<Contact> },
}

impl Proxy {
    /// Serves a client that cannot ask for a tunnel.
    pub(crate) async fn serve_requests(
        self: Arc<Self>,
        client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        entrance: Entrance,
        origin: Option<Connection>,
    ) {
        Box::pin(self.converse(client, entrance, origin)).await;
    }

    /// Answers requests until the client has finished. Returns the tunnel that it asked for, if any.
    pub(crate) async fn converse(
        self: Arc<Self>,
        client: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        entrance: Entrance,
        origin: Option<Connection>,
    ) -> Option<Sequel> {
        let session = Mutex::new(Session { origin, sequel: None });
        let (proxy, entrance, shared, has_asked) = (&*self, &entrance, &session, &AtomicBool::new(false));
        let service = service_fn(|request| async move {
            has_asked.store(true, Ordering::Relaxed);
            let response = proxy.answer(request, entrance, &mut *shared.lock().await).await;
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
        }

        match session.into_inner().sequel? {
            Sequel::WebSocket { client, origin, _contact } => {
                let (client, origin) = tokio::try_join!(client, origin).ok()?;
                let _ =
                    tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(origin)).await;
                None
            }
            tunnel => Some(tunnel),
        }
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        entrance: &Entrance,
        session: &mut Session,
    ) -> Result<Response<Body>, Rejection> {
        if request.method() == Method::CONNECT {
            let asked = request
                .uri()
                .host()
                .zip(request.uri().port_u16())
                .filter(|_| matches!(entrance, Entrance::Proxy));
            let (host, port) = asked
                .ok_or_else(|| Rejection::bad_request("CONNECT takes host:port, and only at the proxy"))?;
            let dialled = self.dial_tunnel(host, port).await?;
            session.sequel = Some(Sequel::Tunnel { client: hyper::upgrade::on(&mut request), dialled });
            return Ok(Response::new(full("")));
        }
        let (scheme, target) = self.route(request.uri(), request.headers(), entrance)?;
        let mut origin = Box::pin(self.connection(scheme, &target, entrance, session.origin.take())).await?;
        let contact = (!matches!(entrance, Entrance::Tunnel { .. }))
            .then(|| self.ledger.contact(&target.host, target.port, Via::Http, origin.meter.clone()));

        let client = hyper::upgrade::on(&mut request);
        // Any other upgrade, such as h2c, could go on to name another host where we cannot see.
        let wants_socket = strip_hop_by_hop(request.headers_mut());
        *request.version_mut() = Version::HTTP_11;
        let response = origin.send(request.map(|body| body.map_err(BoxError::from).boxed_unsync())).await;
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

    fn route(
        &self,
        uri: &Uri,
        headers: &HeaderMap,
        entrance: &Entrance,
    ) -> Result<(Scheme, Target), Rejection> {
        let Destination { scheme, host, port, claims } =
            Destination::of(uri, headers, entrance).map_err(Rejection::bad_request)?;
        let target = self.admit_request(scheme, &host, port, Via::Http)?;
        match claims.iter().find(|claim| !agrees(claim, &target)) {
            None => Ok((scheme, target)),
            Some(claim) => {
                let why = format!(
                    "a request to {} named another host, {}",
                    target.authority(),
                    printable(claim.as_str())
                );
                Err(self.refuse(&claim.host().to_lowercase(), Via::Http, Denial::by_runner(why)))
            }
        }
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

/// Where a request is to go, and every place in it that names a host.
#[derive(Debug)]
struct Destination {
    scheme: Scheme,
    host: String,
    port: u16,
    claims: Vec<Authority>,
}

impl Destination {
    fn of(uri: &Uri, headers: &HeaderMap, entrance: &Entrance) -> Result<Self, &'static str> {
        let hosts = headers.get_all(header::HOST).iter().map(|value| Authority::try_from(value.as_bytes()));
        let hosts: Vec<_> = hosts.collect::<Result<_, _>>().map_err(|_| "the Host header is not a host")?;
        let claims: Vec<_> = uri.authority().cloned().into_iter().chain(hosts).collect();
        let first = claims.first().map(|claim| claim.host().to_owned());
        let (scheme, host, port) = match entrance {
            Entrance::Proxy => {
                let scheme = uri
                    .scheme_str()
                    .and_then(Scheme::parse)
                    .ok_or("this is a proxy; ask it for an absolute http URL")?;
                (scheme, first, uri.port_u16().unwrap_or(scheme.port()))
            }
            Entrance::Direct { port } => (Scheme::Http, first, *port),
            Entrance::Tunnel { target, .. } => (Scheme::Http, Some(target.host.clone()), target.port),
        };
        Ok(Self { scheme, host: host.ok_or("the request names no host")?, port, claims })
    }
}

fn agrees(claim: &Authority, target: &Target) -> bool {
    let is_host = claim.host().parse().is_ok_and(|host: Host| host.as_str() == target.host);
    is_host && claim.port().is_none_or(|port| port == target.port)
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::address::ChosenBy;

    const AUTHORITY: &str = "((docs|evil)\\.test@)?(docs\\.test|DOCS\\.TEST\\.|evil\\.test|docs\\.test\\.evil\\.test|\\[::1\\])(:(80|81|))?";

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_request_agrees_only_if_every_host_in_it_is_the_target(
            in_uri in proptest::option::of(AUTHORITY),
            in_headers in proptest::collection::vec(AUTHORITY, 0..3),
        ) {
            let target = Target { host: "docs.test".to_owned(), port: 80, chosen_by: ChosenBy::Sandbox };
            let uri: Uri = in_uri.as_ref().map_or("/".to_owned(), |authority| format!("http://{authority}/")).parse().unwrap();
            let headers: HeaderMap = in_headers.iter().map(|host| (header::HOST, host.parse().unwrap())).collect();
            let entrance = Entrance::Tunnel { target: target.clone(), meter: Arc::default() };

            let agreed = Destination::of(&uri, &headers, &entrance).unwrap().claims.iter().all(|claim| agrees(claim, &target));
            let is_target = |text: &String| {
                let url = url::Url::parse(&format!("http://{text}/")).unwrap();
                url.host_str().unwrap().trim_end_matches('.') == "docs.test" && url.port().is_none()
            };
            prop_assert_eq!(agreed, in_uri.iter().chain(&in_headers).all(is_target));
        }
    }
}
