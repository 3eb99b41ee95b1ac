//! Tunnels. Nothing of the client's is passed on until its first bytes agree with the allowed host.

use std::io::Cursor;
use std::sync::Arc;

use jern_policy::Host;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Chain, Join};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::timeout;

use crate::connector::Target;
use crate::greeting::{self, Greeting};
use crate::judge::{Entrance, Refusal};
use crate::ledger::Ledger;
use crate::meter::Meter;
use crate::origin::Connection;
use crate::proxy::{HANDSHAKE_TIME, Rejection};
use crate::verbatim::{self, Then};
use crate::{Proxy, Via, relay};

/// A longer head is no simple one.
const FIRST_READ_BYTES: usize = 8 << 10;
/// A fatal TLS alert, `access_denied`: the nearest thing to a 403 that a TLS client can show.
pub(crate) const ACCESS_DENIED: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 49];

/// A client, and what has been read of it so far.
pub(crate) struct Client {
    pub(crate) stream: TcpStream,
    pub(crate) read: Vec<u8>,
}

pub(crate) type Rewound = Join<Chain<Cursor<Vec<u8>>, OwnedReadHalf>, OwnedWriteHalf>;

impl Client {
    /// The client as a stream, from its first byte again.
    pub(crate) fn rewound(self) -> Rewound {
        let (reader, writer) = self.stream.into_split();
        tokio::io::join(Cursor::new(self.read).chain(reader), writer)
    }

    /// The client again, once `unused` has been read of it as a stream.
    pub(crate) fn resumed(unused: &[u8], stream: Rewound) -> Option<Self> {
        let (reader, writer) = stream.into_inner();
        let (first, reader) = reader.into_inner();
        let read = [unused, first.get_ref().get(first.position() as usize..)?].concat();
        Some(Self { stream: reader.reunite(writer).ok()?, read })
    }
}

/// A connection to an admitted target, which has carried nothing yet.
pub(crate) struct Dialled {
    origin: TcpStream,
    target: Target,
    unreported: Unreported,
}

/// A dialled tunnel is a contact however it ends, unless it is refused.
struct Unreported(Option<(Arc<Ledger>, Target)>);

impl Drop for Unreported {
    fn drop(&mut self) {
        if let Some((ledger, target)) = &self.0 {
            ledger.contact(&target.host, target.port, Via::Tunnel, ledger.meter());
        }
    }
}

impl Proxy {
    pub(crate) async fn dial_tunnel(&self, host: &str, port: u16) -> Result<Dialled, Rejection> {
        let target = self.judge_host(host, port).map_err(|refusal| self.refuse(refusal, Via::Tunnel))?;
        let origin = Box::pin(self.connector.tunnel(&target))
            .await
            .map_err(|error| self.unreached(&target, Via::Tunnel, error))?;
        Ok(Dialled { origin, unreported: Unreported(Some((self.ledger.clone(), target.clone()))), target })
    }

    pub(crate) async fn carry(self: Arc<Self>, mut client: Client, dialled: Dialled) {
        let Dialled { mut origin, target, mut unreported } = dialled;
        let is_web = jern_policy::WEB_PORTS.contains(&target.port);
        let first_to_speak = async {
            let mut byte = [0];
            tokio::select! {
                biased;
                greeting = greeting::read(&mut client.stream, &mut client.read) => greeting,
                // SSH and many databases speak first. No web server does.
                _ = origin.peek(&mut byte), if !is_web => Greeting::Other,
            }
        };
        let Ok(greeting) = timeout(HANDSHAKE_TIME, first_to_speak).await else { return };
        unreported.0 = None;

        if let Err(why) = check(&greeting, &target) {
            let name = if let Greeting::Tls(Some(name)) = &greeting { name } else { &target.host };
            self.refuse(Refusal::by_runner(name, why), Via::Tunnel);
            if matches!(greeting, Greeting::Tls(_)) {
                let _ = client.stream.write_all(&ACCESS_DENIED).await;
            }
            return;
        }
        let meter = self.ledger.meter();
        let _contact = self.ledger.contact(&target.host, target.port, Via::Tunnel, meter.clone());
        match greeting {
            Greeting::Nothing if is_web => {}
            Greeting::Http | Greeting::Other if greeting == Greeting::Http || is_web => {
                self.clone().carry_http(client, origin, target.clone(), meter).await
            }
            _ => {
                let first = std::mem::take(&mut client.read);
                if meter.will_send(first.len()).is_ok() && origin.write_all(&first).await.is_ok() {
                    drop(first);
                    // Either side may break off at any time, and the other then sees its socket close.
                    let _ = relay::relay(&client.stream, &origin, &meter).await;
                }
            }
        }
    }

    /// Simple requests go straight through. From the first that is not, hyper serves the client.
    async fn carry_http(
        self: Arc<Self>,
        mut client: Client,
        mut origin: TcpStream,
        target: Target,
        meter: Arc<Meter>,
    ) {
        if let Ok(Then::Serve) = verbatim::relay(&self, &mut client, &mut origin, &target, &meter).await
            && let Ok(connection) = Box::pin(Connection::over(origin, target.clone(), meter.clone())).await
        {
            self.serve_requests(client.rewound(), Entrance::Tunnel { target, meter }, Some(connection)).await;
        }
    }
}

/// Waits for bytes, or their end, and only then makes room for them.
pub(crate) async fn read_some(stream: &TcpStream, bytes: &mut Vec<u8>) -> std::io::Result<()> {
    loop {
        stream.readable().await?;
        let mut chunk = [0; FIRST_READ_BYTES];
        match stream.try_read(&mut chunk) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            length => return length.map(|length| bytes.extend(&chunk[..length])),
        }
    }
}

fn check(greeting: &Greeting, target: &Target) -> Result<(), String> {
    let authority = target.authority();
    match greeting {
        Greeting::Tls(Some(name)) if name.parse().is_ok_and(|name: Host| name.as_str() == target.host) => {
            Ok(())
        }
        Greeting::Tls(Some(name)) => {
            Err(format!("a tunnel to {authority} asked TLS for another server, {name}"))
        }
        Greeting::Tls(None) => Err(format!("a tunnel to {authority} gave TLS no server name")),
        Greeting::Http | Greeting::Other if target.port == 443 => {
            Err(format!("a tunnel to {authority} must carry TLS"))
        }
        Greeting::Http | Greeting::Other | Greeting::Nothing => Ok(()),
    }
}
