//! Host names, and the entries of `network_allow`.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

/// The ports that an entry without one allows.
pub const WEB_PORTS: [u16; 2] = [80, 443];

const LONGEST_NAME: usize = 253;
const LONGEST_LABEL: usize = 63;

/// A DNS name in its one spelling: lower-case ASCII with no trailing dot. Never an IP address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Host(String);

/// Why a text is no [`Host`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostError {
    /// It is an IP address, in any spelling.
    #[error("it is an IP address, and hosts are allowed by name only")]
    Address,
    /// It is not a valid DNS name.
    #[error("it is not a host name")]
    Malformed,
}

impl Host {
    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether the name means the asker's own machine.
    pub fn is_localhost(&self) -> bool {
        self.0 == "localhost" || self.0.ends_with(".localhost")
    }
}

impl FromStr for Host {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        if text.starts_with('[') || text.matches(':').count() > 1 {
            return Err(HostError::Address);
        }
        let ascii = idna::domain_to_ascii(text).map_err(|_| HostError::Malformed)?;
        let name = ascii.strip_suffix('.').unwrap_or(&ascii);
        let is_label = |label: &str| {
            (1..=LONGEST_LABEL).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
        };
        if name.len() > LONGEST_NAME || !name.split('.').all(is_label) {
            return Err(HostError::Malformed);
        }
        // Resolvers read `2130706433`, `0x7f.1` and `0177.0.0.1` as addresses. All end in a number.
        let last = name.rsplit('.').next().unwrap_or(name);
        let is_number = match last.strip_prefix("0x") {
            Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
            None => last.bytes().all(|byte| byte.is_ascii_digit()),
        };
        if is_number { Err(HostError::Address) } else { Ok(Self(name.to_owned())) }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// `docs.example.com`, `*.example.com` or `*`, with an optional `:port`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostPattern {
    names: Names,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Names {
    Exactly(Host),
    Beneath(Host),
    Any,
}

impl HostPattern {
    /// The one host that the entry names, unless it is a wildcard.
    pub fn host(&self) -> Option<&Host> {
        match &self.names {
            Names::Exactly(host) => Some(host),
            Names::Beneath(_) | Names::Any => None,
        }
    }

    /// The entry's port, or else [`WEB_PORTS`].
    pub fn ports(&self) -> &[u16] {
        if self.port.is_some() { self.port.as_slice() } else { &WEB_PORTS }
    }

    /// The port that the entry names, if it names one.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// Whether this key of `network_rules` bears on anything that `allowed` covers.
    pub(crate) fn restricts(&self, allowed: &Self) -> bool {
        let shares_a_name = match (&self.names, &allowed.names) {
            (Names::Any, _) | (_, Names::Any) => true,
            (Names::Exactly(host), _) => allowed.names(host),
            (_, Names::Exactly(host)) => self.names(host),
            (Names::Beneath(ours), Names::Beneath(theirs)) => {
                ours == theirs || self.names(theirs) || allowed.names(ours)
            }
        };
        shares_a_name && self.port.is_none_or(|port| allowed.ports().contains(&port))
    }

    /// Whether the entry covers `host`, on whichever port.
    pub fn names(&self, host: &Host) -> bool {
        match &self.names {
            Names::Exactly(allowed) => allowed == host,
            Names::Beneath(parent) => host.0.strip_suffix(&parent.0).is_some_and(|rest| rest.ends_with('.')),
            Names::Any => true,
        }
    }

    /// Whether the entry covers every host.
    pub fn is_any(&self) -> bool {
        self.names == Names::Any
    }

    /// Whether this is a wildcard whose apex, which it does not cover, is `host`.
    pub(crate) fn has_apex(&self, host: &Host) -> bool {
        matches!(&self.names, Names::Beneath(parent) if parent == host)
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(entry: String) -> Result<Self, String> {
        let nothing = |why: &dyn fmt::Display| format!("{entry:?} could match nothing: {why}");
        if entry.is_empty() {
            return Err("an empty string is not a host name".to_owned());
        }
        if entry.contains('/') {
            let rest = entry.split_once("://").map_or(entry.as_str(), |(_, rest)| rest);
            let host = rest.split('/').next().unwrap_or(rest);
            return Err(nothing(&format!("an entry is a host name, not a URL; did you mean {host:?}?")));
        }
        let (name, port) = match entry.rsplit_once(':').filter(|(name, _)| !name.contains([':', '['])) {
            Some((name, port)) => match port.parse() {
                Ok(port @ 1..) => (name, Some(port)),
                _ => return Err(nothing(&"a port is a number from 1 to 65535")),
            },
            None => (entry.as_str(), None),
        };
        let parent = name.strip_prefix("*.");
        if name != "*" && parent.unwrap_or(name).contains('*') {
            return Err(nothing(&"`*` is allowed only as the whole first label, as in \"*.example.com\""));
        }
        let names = match parent {
            _ if name == "*" => Names::Any,
            Some(parent) => Names::Beneath(parent.parse().map_err(|why| nothing(&why))?),
            None => Names::Exactly(name.parse().map_err(|why| nothing(&why))?),
        };
        match &names {
            Names::Exactly(host) | Names::Beneath(host) if host.is_localhost() => {
                Err(nothing(&"the sandbox's own loopback is always reachable and needs no entry"))
            }
            Names::Exactly(host) if !host.0.contains('.') => Err(nothing(&"a host name needs a dot")),
            _ => Ok(Self { names, port }),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.names {
            Names::Exactly(host) => write!(f, "{host}")?,
            Names::Beneath(parent) => write!(f, "*.{parent}")?,
            Names::Any => f.write_str("*")?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
