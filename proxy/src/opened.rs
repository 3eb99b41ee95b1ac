//! A tunnel whose TLS is opened: the proxy is the server to the sandbox, and the client to the origin.

use std::io;
use std::sync::Arc;

use rustls::server::Acceptor;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::LazyConfigAcceptor;

use crate::client::Client;
use crate::connector::Target;
use crate::judge::{Entrance, Refusal};
use crate::meter::Meter;
use crate::origin::{Connection, Protocol, TLS_BUFFER_BYTES};
use crate::proxy::HANDSHAKE_TIME;
use crate::tunnel::ACCESS_DENIED;
use crate::{Proxy, Via};

impl Proxy {
    /// Serves a client whose TLS greeting has named `target`.
    pub(crate) async fn open_tls(
        self: Arc<Self>,
        mut client: Client,
        origin: TcpStream,
        target: Target,
        meter: Arc<Meter>,
    ) {
        let refuse = |why: &str| {
            let why = format!("requests to {} have to be read, and {why}", target.authority());
            self.refuse(Refusal::by_runner(&target.host, why), Via::Tunnel);
        };
        let Some(opening) = &self.opening else {
            refuse("this proxy has no authority to open TLS with");
            return drop(client.stream.write_all(&ACCESS_DENIED).await);
        };
        let stream = BufReader::with_capacity(TLS_BUFFER_BYTES, client.rewound().0);
        let Ok(greeted) = LazyConfigAcceptor::new(Acceptor::default(), stream).await else { return };
        let hello = greeted.client_hello();
        let wanted = hello.alpn().into_iter().flatten().any(|name| name == Protocol::HTTP2);
        let wanted = if wanted { Protocol::Http2 } else { Protocol::Http1 };

        // If this fails, the first request tries again, and its answer says why.
        let connection = Connection::opened(origin, target.clone(), meter.clone(), wanted).await.ok();
        // The client speaks what the origin does, unless it cannot.
        let preferred = connection.as_ref().map_or(Protocol::Http1, Connection::protocol);
        let config = match opening.authority.server(&target.host, preferred) {
            Ok(config) => config,
            Err(error) => return refuse(&format!("no certificate could be made: {error}")),
        };
        let stream = match timeout(HANDSHAKE_TIME, greeted.into_stream(config)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) => {
                if let Some(why) = why_not_opened(&error) {
                    refuse(&why);
                }
                return;
            }
            Err(_) => return,
        };
        opening.report(&target.host);

        let protocol = Protocol::agreed(stream.get_ref().1.alpn_protocol());
        let entrance = Entrance::Opened { target, meter, protocol };
        match protocol {
            Protocol::Http1 => drop(self.converse_over(stream, None, entrance, connection).await),
            Protocol::Http2 => self.serve_streams(stream, entrance, connection).await,
        }
    }
}

/// `None` for a client that only left.
fn why_not_opened(error: &io::Error) -> Option<String> {
    Some(match error.get_ref()?.downcast_ref()? {
        rustls::Error::NoApplicationProtocol => "a client offered neither HTTP/1.1 nor HTTP/2".to_owned(),
        rustls::Error::AlertReceived(alert) => {
            format!("a client refused the proxy's certificate ({alert:?}); it has to trust $SSL_CERT_FILE")
        }
        other => format!("TLS with a client failed: {other}"),
    })
}
