//! The proxy's own port, and the `CONNECT` with which most of its clients begin.

use std::sync::Arc;

use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::client::{Client, Rewound, read_some};
use crate::dial::Dialled;
use crate::forward::Sequel;
use crate::inside::own_server;
use crate::judge::Entrance;
use crate::proxy::{HANDSHAKE_TIME, Rejection};
use crate::{Proxy, head};

const TUNNEL_IS_OPEN: &str = "HTTP/1.1 200 OK\r\n\r\n";

impl Proxy {
    /// Serves a client that knows that this is a proxy.
    pub(crate) async fn serve_http(self: Arc<Self>, stream: TcpStream) {
        let mut client = Client { stream, read: Vec::new() };
        let Ok(Ok(())) = timeout(HANDSHAKE_TIME, read_some(&client.stream, &mut client.read)).await else {
            return;
        };
        let simple = head::simple_connect(&client.read).filter(|(_, (host, _))| own_server(host).is_none());
        let tunnel = match simple {
            Some((length, (host, port))) => {
                client.read = client.read.split_off(length);
                self.open_tunnel(client, &host, port).await
            }
            None => Box::pin(self.clone().converse_until_tunnel(client)).await,
        };
        if let Some((client, dialled)) = tunnel {
            self.carry(client, dialled).await;
        }
    }

    async fn open_tunnel(&self, mut client: Client, host: &str, port: u16) -> Option<(Client, Dialled)> {
        let dialled = self.dial_tunnel(host, port).await;
        let answer = dialled.as_ref().map_or_else(Rejection::as_last_response, |_| TUNNEL_IS_OPEN.to_owned());
        client.stream.write_all(answer.as_bytes()).await.ok()?;
        Some((client, dialled.ok()?))
    }

    async fn converse_until_tunnel(self: Arc<Self>, client: Client) -> Option<(Client, Dialled)> {
        let Sequel::Tunnel { client, dialled } = self.converse(client, Entrance::Proxy, None).await? else {
            return None;
        };
        let parts = client.await.ok()?.downcast::<TokioIo<Rewound>>().ok()?;
        Some((Client::resumed(&parts.read_buf, parts.io.into_inner())?, dialled))
    }
}
