//! Kinds of text that several of the spec's fields hold.

use std::net::IpAddr;
use std::path::Path;

use crate::fault::{Fault, require};

/// The address of a service that gets a key, and so is private on the way. It does not end in `/`.
#[derive(Clone, Debug)]
pub(crate) struct ServiceUrl(String);

impl ServiceUrl {
    /// `key` is the spec's, for the error.
    pub(crate) fn parse(key: &str, text: &str) -> Result<Self, Fault> {
        let url =
            url::Url::parse(text).map_err(|fault| Fault::bad(format!("{key}: it is not a URL ({fault})")))?;
        let host = url.host_str().unwrap_or_default();
        let is_loopback = host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        require(
            url.scheme() == "https" || url.scheme() == "http" && is_loopback,
            format!("{key}: it must be https, or http on loopback"),
        )?;
        let has_login = !url.username().is_empty() || url.password().is_some();
        require(
            !has_login && url.query().is_none() && url.fragment().is_none(),
            format!("{key}: it is an origin with an optional prefix, and has no login or query"),
        )?;
        Ok(Self(text.trim_end_matches('/').to_owned()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// A port of the agent's, and the port of the machine's loopback that leads to it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Forward {
    pub(crate) port: u16,
    pub(crate) local: u16,
}

impl std::str::FromStr for Forward {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (port, local) = text.split_once(':').unwrap_or((text, text));
        match (port.parse(), local.parse()) {
            (Ok(port @ 1..), Ok(local @ 1..)) => Ok(Self { port, local }),
            _ => Err("write a port from 1 to 65535, or two, as in 5173 or 80:8080"),
        }
    }
}

/// `source` as a folder, unless it is a URL. As for git, a colon before any slash makes it one.
pub(crate) fn local_folder(source: &str) -> Option<&Path> {
    let looks_like_url = source.split('/').next().is_some_and(|first| first.contains(':'));
    let path = Path::new(source);
    (!looks_like_url || path.exists()).then_some(path)
}

pub(crate) fn is_run_id(text: &str) -> bool {
    text.strip_prefix("run_")
        .is_some_and(|hex| hex.len() == 32 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
