//! A header that the proxy adds to a host's requests, so that the sandbox uses a token and never sees it.

use std::collections::VecDeque;
use std::sync::Mutex;

use hyper::header::{HeaderName, HeaderValue};
use jern_policy::{Host, Request, RequestPattern};

use crate::connector::Target;
use crate::forward::HOP_BY_HOP;
use crate::lock;
use crate::origin::Scheme;

/// The texts of a few renewals. An origin may echo an old one.
const MAX_SECRETS: usize = 32;
/// With those of one hop, the headers that the proxy sets itself.
const OWN_HEADERS: [&str; 4] = ["host", "content-length", "transfer-encoding", "accept-encoding"];

/// Where a credential's value comes from.
#[async_trait::async_trait]
pub trait TokenSource: Send + Sync {
    /// The value as it is now. This is asked for each request that gets it.
    async fn read(&self) -> Result<Token, String>;

    /// The origin has refused a request that had it, so a value that was kept should be read again.
    fn was_refused(&self);
}

/// A credential's value at one time.
#[derive(Clone)]
pub struct Token {
    header: HeaderValue,
    secrets: Vec<String>,
}

impl Token {
    /// `header` is sent, and each of `secrets` is masked in replies. `None` if a header cannot hold that text.
    pub fn new(header: &str, secrets: Vec<String>) -> Option<Self> {
        let mut header = HeaderValue::from_str(header).ok()?;
        header.set_sensitive(true);
        Some(Self { header, secrets })
    }
}

/// A header, and the requests that get it.
#[non_exhaustive]
pub struct Credential {
    /// The requests that get it. With `None`, all do.
    pub allow: Option<Vec<RequestPattern>>,
    host: Host,
    scheme: Scheme,
    port: u16,
    pub(crate) header: HeaderName,
    pub(crate) source: Box<dyn TokenSource>,
    secrets: Mutex<VecDeque<String>>,
}

impl Credential {
    /// `origin` is `host` or `host:port`, under TLS. Only with `http://` before it is the header sent in the clear.
    /// An error begins with `host` or `header`.
    pub fn new(origin: &str, header: &str, source: Box<dyn TokenSource>) -> Result<Self, String> {
        let (scheme, authority) = match origin.strip_prefix("http://") {
            Some(authority) => (Scheme::Http, authority),
            None => (Scheme::Https, origin),
        };
        let entry = jern_policy::HostPattern::try_from(authority.to_owned());
        let entry = entry.map_err(|fault| format!("host: {fault}"))?;
        let host = entry.host().ok_or("host: a credential is for one host, so it takes no `*`")?;
        let is_free = |name: &HeaderName| !OWN_HEADERS.iter().chain(&HOP_BY_HOP).any(|own| name == own);
        let name = HeaderName::try_from(header).ok().filter(is_free);
        Ok(Self {
            allow: None,
            host: host.clone(),
            scheme,
            port: entry.port().unwrap_or(scheme.port()),
            header: name.ok_or_else(|| format!("header: {header:?} cannot carry a credential"))?,
            source,
            secrets: Mutex::default(),
        })
    }

    /// The host that it is for.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The port that it is for.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Reads the value, to learn whether it can be had.
    pub async fn check(&self) -> Result<(), String> {
        self.value().await.map(drop)
    }

    pub(crate) fn is_for(&self, scheme: Scheme, target: &Target) -> bool {
        self.scheme == scheme && self.port == target.port && self.host.as_str() == target.host
    }

    pub(crate) fn covers(&self, method: &str, path: &str) -> bool {
        let Some(patterns) = &self.allow else { return true };
        let request = Request::new(method, path);
        patterns.iter().any(|pattern| pattern.matches(&request))
    }

    /// Reads the value. From now on it is among the [`Self::secrets`].
    pub(crate) async fn value(&self) -> Result<HeaderValue, String> {
        let Token { header, secrets } = self.source.read().await?;
        let mut known = lock(&self.secrets);
        for secret in secrets {
            known.retain(|known| *known != secret);
            if known.len() == MAX_SECRETS {
                known.pop_front();
            }
            known.push_back(secret);
        }
        Ok(header)
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        lock(&self.secrets).iter().cloned().collect()
    }
}
