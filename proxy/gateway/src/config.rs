//! Where a gateway sends calls, and what it allows.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use jern_proxy::Connector;

/// Gives the real key, afresh for each call.
pub type KeySource = Box<dyn Fn() -> BoxFuture<'static, Result<Option<String>, String>> + Send + Sync>;

/// Where a gateway sends calls, and what it allows.
pub struct Config {
    /// An origin with an optional prefix. A request's path is appended, less its `/v1` if this ends in a version.
    pub url: String,
    /// The provider's key, which the sandbox never sees.
    pub key: KeySource,
    /// The key that the sandbox has in the real one's place.
    pub stand_in: String,
    /// The only model that may be asked for.
    pub model: Option<String>,
    /// The most tokens that may be counted.
    pub cap: u64,
    /// Whether a request may have the provider reach the network, as by a web search.
    pub allows_provider_tools: bool,
    /// What dials the provider.
    pub connector: Arc<Connector>,
}

/// How the provider expects to be called, where that is not as its clients call the gateway.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dialect {
    /// The URL takes the place of `/v1` however it ends, as `OPENAI_BASE_URL` does.
    pub is_url_versioned: bool,
    /// The key is sent as a Bearer token alone, in whichever header the client put the stand-in.
    pub wants_bearer: bool,
}
