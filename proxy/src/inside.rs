//! The sandbox's own servers. Many clients read no ranges in `no_proxy`, and so ask the proxy for an address
//! such as 127.0.0.2. It leads them back inside, and never to the machine's loopback. That is not egress.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;

use tokio::net::TcpStream;

use crate::Proxy;

/// The addresses on which the proxy itself listens.
const OWN_PREFIX: [u8; 2] = [127, 77];

pub(crate) type Dial =
    Box<dyn Fn(SocketAddr) -> Pin<Box<dyn Future<Output = io::Result<TcpStream>> + Send>> + Send + Sync>;

impl Proxy {
    /// Lets clients reach the sandbox's own servers through the proxy. `dial` has to connect within the sandbox.
    pub fn reach_inside<F>(&self, dial: impl Fn(SocketAddr) -> F + Send + Sync + 'static)
    where
        F: Future<Output = io::Result<TcpStream>> + Send + 'static,
    {
        self.inside.get_or_init(|| Box::new(move |address| Box::pin(dial(address))));
    }

    /// `None` unless a server of the sandbox's own answers there. The request is then judged as any other.
    pub(crate) async fn dial_inside(&self, host: &str, port: u16) -> Option<TcpStream> {
        self.inside.get()?((own_server(host)?, port).into()).await.ok()
    }
}

/// `no_proxy` names 127.0.0.1 itself, and the proxy listens there.
pub(crate) fn own_server(host: &str) -> Option<Ipv4Addr> {
    let address: Ipv4Addr = host.parse().ok()?;
    let is_proxys = address == Ipv4Addr::LOCALHOST || address.octets().starts_with(&OWN_PREFIX);
    (address.is_loopback() && !is_proxys).then_some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_addresses_that_are_not_the_proxys_lead_inside() {
        for host in ["127.0.0.2", "127.255.255.254"] {
            assert_eq!(own_server(host), host.parse().ok());
        }
        for host in ["127.0.0.1", "127.77.0.1", "10.0.0.2", "127.0.0.2.test", "0x7f.2", "[::1]"] {
            assert_eq!(own_server(host), None, "{host}");
        }
    }
}
