//! The one place that dials. The address check is inside it, so no caller can skip it.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;
use std::time::Duration;

use base64::Engine;
use hyper::header::HeaderValue;
use ipnet::IpNet;
use jern_policy::Host;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::address::{self, ChosenBy};

const LOOKUP_TIME: Duration = Duration::from_secs(15);
const DIAL_TIME: Duration = Duration::from_secs(10);
const UPSTREAM_TIME: Duration = Duration::from_secs(30);
const MAX_ADDRESSES: usize = 4;
const MAX_UPSTREAM_HEAD: usize = 16 << 10;

/// Each lookup holds a thread.
static LOOKUPS: Semaphore = Semaphore::const_new(32);

/// Dials hosts, and checks each address first. The default dials only public ones for a sandbox.
#[derive(Debug, Default)]
pub struct Connector {
    /// Where to dial instead of a host and port, as `address:port` or `name:port`. It grants nothing.
    pub resolve: HashMap<(Host, u16), String>,
    /// Ranges that may be dialled although they are not public.
    pub allow_private: Vec<IpNet>,
    /// A company proxy. It gets every name, and the addresses are its to check.
    pub upstream: Option<Upstream>,
}

/// A company's HTTP proxy, with its login.
#[derive(Debug)]
pub struct Upstream {
    authority: String,
    pub(crate) authorization: Option<HeaderValue>,
}

/// Why a host was not reached, or did not answer.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// Its address is of a class that is not dialled.
    #[error("{0}")]
    Refused(String),
    /// The lookup, the connection or TLS failed, so no request was sent.
    #[error("{0}")]
    Failed(String),
    /// The request may have arrived, and have been acted on.
    #[error("{0}")]
    Unanswered(String),
}

/// A host and port to reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    /// A name. Only the operator's may be an address, with brackets if it is IPv6.
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) chosen_by: ChosenBy,
}

impl Target {
    pub(crate) fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    fn is_loopback(&self) -> bool {
        self.host == "localhost"
            || self.authority().parse().is_ok_and(|address: SocketAddr| address.ip().is_loopback())
    }
}

impl Upstream {
    /// Reads `http://[user:password@]host[:port]`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let url = url::Url::parse(text).ok().filter(|url| url.scheme() == "http");
        let url = url.ok_or("an upstream proxy is written http://host:port")?;
        let authority = format!("{}:{}", url.host_str().unwrap_or_default(), url.port().unwrap_or(80));
        let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let credentials: Vec<u8> = percent_encoding::percent_decode_str(&credentials).collect();
        let basic = format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(credentials));
        let mut authorization = HeaderValue::try_from(basic).ok().filter(|_| !url.username().is_empty());
        if let Some(value) = &mut authorization {
            value.set_sensitive(true);
        }
        Ok(Self { authority, authorization })
    }

    /// Its host and port, without credentials.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    async fn open_tunnel(&self, stream: &mut TcpStream, authority: &str) -> std::io::Result<String> {
        let login = self.authorization.as_ref().and_then(|value| value.to_str().ok());
        let login = login.map(|value| format!("Proxy-Authorization: {value}\r\n")).unwrap_or_default();
        stream
            .write_all(format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{login}\r\n").as_bytes())
            .await?;
        // A byte at a time, since what follows the head belongs to the tunnel.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if head.len() == MAX_UPSTREAM_HEAD {
                return Err(std::io::Error::other("its answer is too long"));
            }
            head.push(stream.read_u8().await?);
        }
        Ok(String::from_utf8_lossy(&head).lines().next().unwrap_or_default().to_owned())
    }
}

impl Connector {
    /// A byte stream to the target itself.
    pub(crate) async fn tunnel(&self, target: &Target) -> Result<TcpStream, ConnectError> {
        let mut stream = self.first_hop(target).await?;
        let Some(upstream) = self.upstream_for(target) else { return Ok(stream) };
        let failed = |why: String| {
            ConnectError::Failed(format!("the upstream proxy did not connect to {}: {why}", target.host))
        };
        match timeout(UPSTREAM_TIME, upstream.open_tunnel(&mut stream, &target.authority())).await {
            Ok(Ok(status)) if status.split(' ').nth(1).is_some_and(|code| code.starts_with('2')) => {
                Ok(stream)
            }
            Ok(Ok(status)) => Err(failed(status.chars().take(100).collect())),
            Ok(Err(error)) => Err(failed(error.to_string())),
            Err(elapsed) => Err(failed(elapsed.to_string())),
        }
    }

    /// A connection to the upstream proxy if the target lies beyond one, else to the target.
    pub(crate) async fn first_hop(&self, target: &Target) -> Result<TcpStream, ConnectError> {
        let mapped = || self.resolve.get(&(target.host.parse().ok()?, target.port));
        match self.upstream_for(target).map(|upstream| &upstream.authority).or_else(mapped) {
            Some(authority) => self.dial(authority, ChosenBy::Operator).await,
            None => self.dial(&target.authority(), target.chosen_by).await,
        }
    }

    /// Connects to a `host:port` that the operator supplied, and that no proxy stands before.
    pub async fn connect_directly(&self, authority: &str) -> Result<TcpStream, ConnectError> {
        self.dial(authority, ChosenBy::Operator).await
    }

    pub(crate) fn upstream_for(&self, target: &Target) -> Option<&Upstream> {
        self.upstream.as_ref().filter(|_| !target.is_loopback())
    }

    /// Resolves once, and dials only addresses that passed the check.
    async fn dial(&self, authority: &str, chosen_by: ChosenBy) -> Result<TcpStream, ConnectError> {
        let lookup = async {
            let _turn = LOOKUPS.acquire().await;
            lookup_host(authority).await
        };
        let addresses = timeout(LOOKUP_TIME, lookup).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let addresses = addresses
            .map_err(|error| ConnectError::Failed(format!("cannot resolve {authority}: {error}")))?;

        let mut outcome = ConnectError::Failed(format!("{authority} has no address"));
        let mut permitted = Vec::new();
        for address in addresses {
            match address::judge(address.ip(), chosen_by, &self.allow_private, own_addresses()) {
                Ok(()) => permitted.push(address),
                Err(class) => {
                    outcome = ConnectError::Refused(format!(
                        "{authority} resolves to {class}, which is not dialled"
                    ))
                }
            }
        }
        // A machine without IPv6 must not spend all its tries there.
        permitted.sort_by_key(SocketAddr::is_ipv6);
        for address in permitted.into_iter().take(MAX_ADDRESSES) {
            let dialled = timeout(DIAL_TIME, TcpStream::connect(address)).await;
            match dialled.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(stream) => {
                    let _ = stream.set_nodelay(true);
                    return Ok(stream);
                }
                Err(error) => {
                    outcome = ConnectError::Failed(format!("cannot connect to {authority}: {error}"))
                }
            }
        }
        Err(outcome)
    }
}

fn own_addresses() -> &'static [IpAddr] {
    static OWN: OnceLock<Vec<IpAddr>> = OnceLock::new();
    OWN.get_or_init(|| {
        let addresses =
            nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|interface| interface.address);
        let ip = |address: nix::sys::socket::SockaddrStorage| {
            address
                .as_sockaddr_in()
                .map(|v4| v4.ip().into())
                .or_else(|| Some(address.as_sockaddr_in6()?.ip().into()))
        };
        addresses.filter_map(ip).collect()
    })
}
