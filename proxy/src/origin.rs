//! HTTP connections that the runner makes, plain or under TLS, through the connector.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Response, Uri};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::abrupt::MayEndAbruptly;
use crate::address::ChosenBy;
use crate::connector::Target;
use crate::meter::{Meter, Metered};
use crate::socket::Socket;
use crate::{ConnectError, Connector};

/// Any error of a [`Body`].
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
/// The body of a request or a response.
pub type Body = UnsyncBoxBody<Bytes, BoxError>;

const TLS_TIME: Duration = Duration::from_secs(15);
/// rustls reads 4 KiB at a time, and each read would be a system call.
pub(crate) const TLS_BUFFER_BYTES: usize = 64 << 10;

/// Where operators name a private CA's file, beside `SSL_CERT_FILE` and `SSL_CERT_DIR`.
const CA_FILES: [&str; 6] = [
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
];

/// A body that is all in memory.
pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(BoxError::from).boxed_unsync()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scheme {
    Http,
    Https,
}

impl Scheme {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        match name {
            "http" => Some(Self::Http),
            "https" => Some(Self::Https),
            _ => None,
        }
    }

    pub(crate) fn port(self) -> u16 {
        if self == Self::Http { 80 } else { 443 }
    }
}

/// The version of HTTP within TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Protocol {
    Http1,
    Http2,
}

impl Protocol {
    const HTTP1: &[u8] = b"http/1.1";
    pub(crate) const HTTP2: &[u8] = b"h2";

    /// Both names for ALPN, with this one's first.
    pub(crate) fn offers(self) -> Vec<Vec<u8>> {
        match self {
            Self::Http1 => vec![Self::HTTP1.into(), Self::HTTP2.into()],
            Self::Http2 => vec![Self::HTTP2.into(), Self::HTTP1.into()],
        }
    }

    pub(crate) fn agreed(name: Option<&[u8]>) -> Self {
        if name == Some(Self::HTTP2) { Self::Http2 } else { Self::Http1 }
    }
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

/// One open connection to one origin.
pub(crate) struct Connection {
    pub(crate) target: Target,
    pub(crate) scheme: Scheme,
    pub(crate) meter: Arc<Meter>,
    sender: Sender,
    /// Absent under TLS, where no half-close is passed on.
    pub(crate) socket: Option<Socket>,
    /// Present if requests go to the upstream proxy, in absolute form, with its login if it has one.
    upstream: Option<Option<HeaderValue>>,
}

impl Connection {
    pub(crate) async fn open(
        connector: &Connector,
        scheme: Scheme,
        target: Target,
        meter: Arc<Meter>,
    ) -> Result<Self, ConnectError> {
        if scheme == Scheme::Http {
            let upstream = connector.upstream_for(&target).map(|upstream| upstream.authorization.clone());
            let stream = connector.first_hop(&target).await?;
            return Ok(Self { upstream, ..Self::over(stream, target, meter).await? });
        }
        let stream = Metered::new(Socket::new(connector.tunnel(&target).await?), meter.clone());
        let sender = handshake(secure(stream, &target, Vec::new()).await?).await?;
        Ok(Self { sender, target, scheme, meter, socket: None, upstream: None })
    }

    /// Speaks TLS for a client of the sandbox's, on a stream that has been dialled already.
    pub(crate) async fn opened(
        stream: TcpStream,
        target: Target,
        meter: Arc<Meter>,
        wanted: Protocol,
    ) -> Result<Self, ConnectError> {
        let stream =
            BufReader::with_capacity(TLS_BUFFER_BYTES, Metered::new(Socket::new(stream), meter.clone()));
        let mut offers = wanted.offers();
        offers.retain(|name| wanted == Protocol::Http2 || name != Protocol::HTTP2);
        let tls = secure(stream, &target, offers).await?;
        let sender = match Protocol::agreed(tls.get_ref().1.alpn_protocol()) {
            Protocol::Http1 => handshake(MayEndAbruptly(tls)).await?,
            Protocol::Http2 => handshake_http2(MayEndAbruptly(tls)).await?,
        };
        Ok(Self { sender, target, scheme: Scheme::Https, meter, socket: None, upstream: None })
    }

    pub(crate) fn protocol(&self) -> Protocol {
        match self.sender {
            Sender::Http1(_) => Protocol::Http1,
            Sender::Http2(_) => Protocol::Http2,
        }
    }

    /// Another handle on this connection, if it carries several requests at once.
    pub(crate) fn shared(&self) -> Option<Self> {
        let Sender::Http2(sender) = &self.sender else { return None };
        Some(Self {
            sender: Sender::Http2(sender.clone()),
            target: self.target.clone(),
            scheme: self.scheme,
            meter: self.meter.clone(),
            socket: None,
            upstream: None,
        })
    }

    /// Speaks plain HTTP on a stream that has been dialled already.
    pub(crate) async fn over(
        stream: TcpStream,
        target: Target,
        meter: Arc<Meter>,
    ) -> Result<Self, ConnectError> {
        let socket = Socket::new(stream);
        let sender = handshake(Metered::new(socket.clone(), meter.clone())).await?;
        Ok(Self { target, scheme: Scheme::Http, meter, sender, socket: Some(socket), upstream: None })
    }

    /// Whether another request can be sent, once the last has finished.
    pub(crate) async fn is_reusable(&mut self) -> bool {
        let ready = match &mut self.sender {
            Sender::Http1(sender) => sender.ready().await,
            Sender::Http2(sender) => sender.ready().await,
        };
        ready.is_ok() && self.socket.as_ref().is_none_or(Socket::begin_request)
    }

    /// Whether another request can be sent now.
    pub(crate) fn is_idle(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_ready(),
            Sender::Http2(sender) => sender.is_ready(),
        }
    }

    /// Sends a request to this connection's origin, whatever origin its URI names.
    pub(crate) async fn send(
        &mut self,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>, ConnectError> {
        let Target { host, port, .. } = &self.target;
        let authority = if *port == self.scheme.port() { host.clone() } else { format!("{host}:{port}") };
        let describe = |why: &dyn std::error::Error| {
            let cause = why.source().map(|cause| format!(": {cause}")).unwrap_or_default();
            format!("the request to {authority} failed: {why}{cause}")
        };
        let failed = |why: &dyn std::error::Error| ConnectError::Failed(describe(why));
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let path = if path.starts_with(['/', '*']) { path.to_owned() } else { format!("/{path}") };
        let uri = match self.sender {
            Sender::Http2(_) => format!("https://{authority}{path}"),
            Sender::Http1(_) if self.upstream.is_some() => format!("http://{authority}{path}"),
            Sender::Http1(_) => path,
        };
        *request.uri_mut() = Uri::try_from(uri).map_err(|error| failed(&error))?;
        request
            .headers_mut()
            .insert(HOST, HeaderValue::from_str(&authority).map_err(|error| failed(&error))?);
        if let Some(Some(login)) = &self.upstream {
            request.headers_mut().insert(PROXY_AUTHORIZATION, login.clone());
        }
        let sent = match &mut self.sender {
            Sender::Http1(sender) => sender.try_send_request(request).await,
            Sender::Http2(sender) => {
                request.headers_mut().remove(HOST);
                sender.try_send_request(request).await
            }
        };
        sent.map_err(|mut error| match error.take_message() {
            Some(_unsent) => failed(&error.into_error()),
            None => ConnectError::Unanswered(describe(&error.into_error())),
        })
    }
}

impl Connector {
    /// Sends one request of the runner's own, to an absolute URI that the operator supplied.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, ConnectError> {
        let (scheme, target) = operators_target(request.uri())?;
        Connection::open(self, scheme, target, Arc::default()).await?.send(request).await
    }
}

pub(crate) fn operators_target(uri: &Uri) -> Result<(Scheme, Target), ConnectError> {
    let parts = uri.scheme_str().and_then(Scheme::parse).zip(uri.host());
    let (scheme, host) =
        parts.ok_or_else(|| ConnectError::Failed(format!("{uri} is not an http or https URL")))?;
    let port = uri.port_u16().unwrap_or(scheme.port());
    Ok((scheme, Target { host: host.to_owned(), port, chosen_by: ChosenBy::Operator }))
}

/// Begins TLS, and verifies the origin's certificate. `offers` are for ALPN.
async fn secure<T: AsyncRead + AsyncWrite + Unpin>(
    stream: T,
    target: &Target,
    offers: Vec<Vec<u8>>,
) -> Result<TlsStream<T>, ConnectError> {
    let failed =
        |why: &dyn std::fmt::Display| ConnectError::Failed(format!("TLS with {} failed: {why}", target.host));
    let name = ServerName::try_from(target.host.trim_matches(['[', ']']).to_owned())
        .map_err(|error| failed(&error))?;
    let connector = TlsConnector::from(tls_config().map_err(|error| failed(&error))?);
    let tls = tokio::time::timeout(TLS_TIME, connector.with_alpn(offers).connect(name, stream)).await;
    tls.map_err(|error| failed(&error))?.map_err(|error| failed(&error))
}

async fn handshake_http2(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<Sender, ConnectError> {
    let handshake = http2::Builder::new(TokioExecutor::new()).handshake(TokioIo::new(stream)).await;
    let (sender, connection) = handshake.map_err(|error| ConnectError::Failed(error.to_string()))?;
    tokio::spawn(connection);
    Ok(Sender::Http2(sender))
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<Sender, ConnectError> {
    let handshake = http1::Builder::new()
        .preserve_header_case(true)
        .title_case_headers(true)
        .handshake(TokioIo::new(stream))
        .await;
    let (sender, connection) = handshake.map_err(|error| ConnectError::Failed(error.to_string()))?;
    // It ends when the sender and the last body are dropped.
    tokio::spawn(connection.with_upgrades());
    Ok(Sender::Http1(sender))
}

fn tls_config() -> Result<Arc<ClientConfig>, rustls::Error> {
    static CONFIG: OnceLock<Result<Arc<ClientConfig>, rustls::Error>> = OnceLock::new();
    let build = || {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let mut files: Vec<_> = CA_FILES.iter().filter_map(std::env::var_os).collect();
        files.dedup();
        for certificates in files.iter().filter_map(|file| CertificateDer::pem_file_iter(file).ok()) {
            roots.add_parsable_certificates(certificates.map_while(Result::ok));
        }
        let builder =
            ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        Ok(builder
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth()
            .into())
    };
    CONFIG.get_or_init(build).clone()
}
