//! The proxy of one sandbox: its listeners, its refusals, and its end.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use jern_policy::Remedy;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use crate::connector::Target;
use crate::inside::Dial;
use crate::judge::Refusal;
use crate::ledger::Ledger;
use crate::meter::Meter;
use crate::{Body, ConnectError, Connector, Event, Opening, Reach, Server, Via, full};

const MAX_CONNECTIONS: u64 = 4096;
/// A connection holds two sockets, and at times a pipe.
const DESCRIPTORS_A_CONNECTION: u64 = 3;
const SPARE_DESCRIPTORS: u64 = 256;
/// How long a client may take over a request's head, or a TLS greeting.
pub(crate) const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
/// RFC 9209. It tells a client that the answer is ours, not the origin's.
const PROXY_STATUS: &str = "jern-runner";
const BUSY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 26\r\nConnection: close\r\n\r\ntoo many open connections\n";

/// The way out of one sandbox.
pub struct Proxy {
    pub(crate) reach: Reach,
    pub(crate) connector: Arc<Connector>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) server: Server,
    pub(crate) inside: OnceLock<Dial>,
    /// Bound to direct addresses, and not yet listening.
    pub(crate) dormant: Mutex<Vec<OwnedFd>>,
    pub(crate) opening: Option<Opening>,
}

/// Why a request was not carried, once that has been reported.
#[derive(Debug)]
pub(crate) struct Rejection {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl Proxy {
    /// Makes a proxy through which at most `egress_bytes` may leave. It refuses TLS to a host that has rules.
    pub fn new(
        reach: Reach,
        connector: Arc<Connector>,
        egress_bytes: u64,
        report: impl Fn(Event) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Self::with_opening(reach, connector, egress_bytes, None, report)
    }

    /// As [`Self::new`]. With an `opening`, TLS is opened for each host that has rules or a credential.
    pub fn with_opening(
        reach: Reach,
        connector: Arc<Connector>,
        egress_bytes: u64,
        opening: Option<Opening>,
        report: impl Fn(Event) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let descriptors =
            getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).saturating_sub(SPARE_DESCRIPTORS);
        let connections = (descriptors / DESCRIPTORS_A_CONNECTION).clamp(1, MAX_CONNECTIONS);
        let mut server = Server::new(connections as usize, CancellationToken::new());
        server.busy_answer = Some(BUSY);
        Arc::new(Self {
            reach,
            connector,
            ledger: Ledger::new(egress_bytes, report).into(),
            server,
            opening,
            inside: OnceLock::new(),
            dormant: Mutex::default(),
        })
    }

    /// Serves clients that know that this is a proxy.
    pub fn serve(self: &Arc<Self>, listener: TcpListener) {
        self.accept(listener, Self::serve_http);
    }

    /// Carries each connection to `authority`, a sidecar of the operator's. That is not egress.
    pub fn serve_sidecar(self: &Arc<Self>, listener: TcpListener, authority: String) {
        self.accept(listener, move |proxy, client| {
            let authority = authority.clone();
            async move {
                if let Ok(sidecar) = proxy.connector.connect_directly(&authority).await {
                    let _ = crate::relay::relay(&client, &sidecar, &Meter::default()).await;
                }
            }
        });
    }

    /// Closes every connection, and reports what is still unreported.
    pub async fn shut_down(&self) {
        self.server.shut_down().await;
        self.ledger.close();
    }

    /// A few of the hosts that were refused, for a message.
    pub fn refused_hosts(&self) -> Vec<String> {
        self.ledger.refused_hosts()
    }

    /// Whether the sandbox has tried to send more than its `egress_bytes`.
    pub fn is_egress_exceeded(&self) -> bool {
        self.ledger.budget.is_exceeded()
    }

    /// Reports a refusal, and words it for the client.
    pub(crate) fn refuse(&self, Refusal { host, denial }: Refusal, via: Via) -> Rejection {
        self.ledger.refused(&host, via, &denial);
        let line = match &denial.remedy {
            Some(Remedy::Add { key, entry }) => {
                format!(
                    "\nA person can allow it in the baseline: \"environment\": {{ \"{key}\": [\"{entry}\"] }}"
                )
            }
            _ => String::new(),
        };
        Rejection {
            status: StatusCode::FORBIDDEN,
            message: format!("refused by the sandbox's proxy: {denial}{line}"),
        }
    }

    /// Reports that an admitted target was not reached.
    pub(crate) fn unreached(&self, target: &Target, via: Via, error: ConnectError) -> Rejection {
        match error {
            ConnectError::Refused(why) => {
                let why =
                    format!("{why}; only the spec's network.allow_private or network.resolve can except it");
                self.refuse(Refusal::by_runner(&target.host, why), via)
            }
            ConnectError::Failed(why) | ConnectError::Unanswered(why) => {
                self.ledger.failed(&target.host, &why);
                Rejection { status: StatusCode::BAD_GATEWAY, message: why }
            }
        }
    }

    pub(crate) fn accept<F>(
        self: &Arc<Self>,
        listener: TcpListener,
        serve: impl Fn(Arc<Self>, TcpStream) -> F + Send + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let proxy = self.clone();
        self.server.accept(listener, move |client| serve(proxy.clone(), client));
    }
}

impl Rejection {
    pub(crate) fn bad_request(message: &str) -> Self {
        Self { status: StatusCode::BAD_REQUEST, message: message.to_owned() }
    }

    /// For a connection that hyper does not serve, and that then closes.
    pub(crate) fn as_last_response(&self) -> String {
        let (status, body) = (self.status, format!("{}\n", self.message));
        let headers =
            format!("Content-Type: {PLAIN_TEXT}\r\nProxy-Status: {PROXY_STATUS}\r\nConnection: close");
        format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
    }

    pub(crate) fn into_response(self) -> Response<Body> {
        let mut response = Response::new(full(format!("{}\n", self.message)));
        *response.status_mut() = self.status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(PLAIN_TEXT));
        response.headers_mut().insert("proxy-status", HeaderValue::from_static(PROXY_STATUS));
        response
    }
}
