//! Clients that ignore proxy variables. The name service sends them to loopback addresses on which
//! the proxy listens, and each connection then says, by TLS name or `Host`, where it is going.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use jern_policy::{Host, WEB_PORTS};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::client::Client;
use crate::greeting::{self, Greeting};
use crate::judge::{Entrance, Refusal};
use crate::proxy::HANDSHAKE_TIME;
use crate::tunnel::ACCESS_DENIED;
use crate::{Proxy, Reach, Via, lock};

const SHARED_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 1);
/// Hosts past this many share the one address, and so need to speak TLS or HTTP.
const MAX_OWN_ADDRESSES: usize = 40;
const MAX_LISTENERS: usize = 200;
const BACKLOG: i32 = 4096;
/// A client that is silent for this long is waiting for its server to speak first.
const SILENCE: Duration = Duration::from_millis(200);

impl Reach {
    /// The addresses on which to [`Proxy::serve_direct`].
    pub fn direct_addresses(&self) -> Vec<SocketAddr> {
        let own = self.hosts_with_own_address();
        let mut addresses = BTreeSet::new();
        for entry in self.entries() {
            let sharing = entry.host().is_none_or(|host| !own.contains(&host)).then_some(SHARED_ADDRESS);
            let named = own.iter().filter(|host| entry.names(host)).map(|host| self.address_of(host));
            for address in named.chain(sharing) {
                addresses.extend(entry.ports().iter().map(|port| SocketAddr::from((address, *port))));
            }
        }
        addresses.into_iter().take(MAX_LISTENERS).collect()
    }

    pub(crate) fn address_of(&self, host: &Host) -> Ipv4Addr {
        let own = (1..).zip(self.hosts_with_own_address()).find(|(_, own)| *own == host);
        own.map_or(SHARED_ADDRESS, |(number, _)| Ipv4Addr::new(127, 77, 1, number))
    }

    /// The hosts that are allowed on other ports than the web's. Such a protocol may never name its server,
    /// so the address that the client dials has to identify it.
    fn hosts_with_own_address(&self) -> Vec<&Host> {
        let entries = self
            .entries()
            .into_iter()
            .filter(|entry| !entry.ports().iter().all(|port| WEB_PORTS.contains(port)));
        entries
            .filter_map(|entry| entry.host())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .take(MAX_OWN_ADDRESSES)
            .collect()
    }
}

impl Proxy {
    /// Serves one of [`Reach::direct_addresses`].
    pub fn serve_direct(self: &Arc<Self>, listener: TcpListener) {
        self.accept(listener, Self::serve_direct_client);
    }

    /// As [`Self::serve_direct`], for a socket that is only bound. It listens from the first lookup of an allowed
    /// name, so that until then a server of the sandbox's own can take that port on every address.
    pub fn serve_direct_once_asked(&self, socket: OwnedFd) {
        lock(&self.dormant).push(socket);
    }

    /// A socket whose port is taken is tried again at the next lookup.
    pub(crate) fn wake_direct(self: &Arc<Self>) {
        let mut dormant = lock(&self.dormant);
        for socket in dormant.extract_if(.., |socket| rustix::net::listen(socket, BACKLOG).is_ok()) {
            if let Ok(listener) = TcpListener::from_std(socket.into()) {
                self.serve_direct(listener);
            }
        }
    }

    async fn serve_direct_client(self: Arc<Self>, stream: TcpStream) {
        let Ok(SocketAddr::V4(asked)) = stream.local_addr() else { return };
        let is_at =
            |host: &&Host| self.reach.address_of(host) == *asked.ip() && !WEB_PORTS.contains(&asked.port());
        let own = self.reach.hosts_with_own_address().into_iter().find(is_at).map(Host::to_string);
        let mut client = Client { stream, read: Vec::new() };
        let patience = if own.is_some() { SILENCE } else { HANDSHAKE_TIME };
        let greeting = timeout(patience, greeting::read(&mut client.stream, &mut client.read)).await;

        let host = match (greeting, own) {
            (Ok(Greeting::Http), _) | (Ok(Greeting::Other), None) if asked.port() != 443 => {
                return self.serve_requests(client, Entrance::Direct { port: asked.port() }, None).await;
            }
            (_, Some(host)) | (Ok(Greeting::Tls(Some(host))), None) => host,
            (Ok(Greeting::Nothing) | Err(_), None) => return,
            (Ok(Greeting::Http2), None) => {
                let why = "HTTP/2 without TLS passes only to a host that is allowed by its exact name, \
                           on a port other than 80 and 443";
                return drop(self.refuse(Refusal::by_runner("(no name)", why), Via::Tunnel));
            }
            (Ok(_), None) => {
                let refusal = Refusal::by_runner("(no name)", "a connection did not name its server in TLS");
                self.refuse(refusal, Via::Tunnel);
                return drop(client.stream.write_all(&ACCESS_DENIED).await);
            }
        };
        match self.dial_tunnel(&host, asked.port()).await {
            Ok(dialled) => self.carry(client, dialled).await,
            Err(_) => drop(client.stream.write_all(&ACCESS_DENIED).await),
        }
    }
}
