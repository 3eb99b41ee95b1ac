//! The one place that judges where a sandbox's traffic may go: a tunnel by its host, and an HTTP request by
//! its [`Destination`], whether hyper serves it, it is passed on verbatim, or `fetch_page` makes it.
//!
//! Judging reports nothing. Whoever turns the client away reports the [`Refusal`].

use std::sync::Arc;

use hyper::header::{self, HeaderMap};
use hyper::http::uri::Authority;
use hyper::{Method, Uri};
use jern_policy::{Denial, Host, Request};

use crate::Proxy;
use crate::connector::Target;
use crate::ledger::printable;
use crate::meter::Meter;
use crate::origin::{Protocol, Scheme};

/// With one of these, some servers act on another method or path than the request's own.
const REDIRECTING_HEADERS: [&str; 6] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
    "x-original-uri",
];

/// How a client came in, which decides how its requests name their host.
#[derive(Clone)]
pub(crate) enum Entrance {
    /// By an absolute URI, or `CONNECT`.
    Proxy,
    /// By the name service's address, and `Host`.
    Direct { port: u16 },
    /// Within a tunnel, which is the one contact for all of them.
    Tunnel { target: Target, meter: Arc<Meter> },
    /// The same, where the tunnel's TLS has been opened.
    Opened { target: Target, meter: Arc<Meter>, protocol: Protocol },
}

impl Entrance {
    /// The meter of the tunnel that the client is in, if it is in one.
    pub(crate) fn tunnels_meter(&self) -> Option<&Arc<Meter>> {
        match self {
            Self::Tunnel { meter, .. } | Self::Opened { meter, .. } => Some(meter),
            Self::Proxy | Self::Direct { .. } => None,
        }
    }
}

/// Where a request is to go.
#[derive(Debug)]
pub(crate) struct Destination<'a> {
    pub(crate) scheme: Scheme,
    pub(crate) to: To<'a>,
    /// Every place in the request that names a host.
    pub(crate) claims: Vec<Authority>,
    /// Absent for a request that is not read so far. A host with rules takes no such request.
    pub(crate) action: Option<Action<'a>>,
}

/// What a request asks its host to do.
#[derive(Debug)]
pub(crate) struct Action<'a> {
    pub(crate) method: &'a Method,
    pub(crate) path: &'a str,
    pub(crate) redirecting_header: Option<&'static str>,
}

pub(crate) fn redirecting_header(headers: &HeaderMap) -> Option<&'static str> {
    // A CGI server reads `_` in a name as `-`.
    let mut names = headers
        .keys()
        .filter(|name| name.as_str().starts_with('x'))
        .map(|name| name.as_str().replace('_', "-"));
    names.find_map(|name| REDIRECTING_HEADERS.into_iter().find(|known| *known == name))
}

#[derive(Debug)]
pub(crate) enum To<'a> {
    /// A host and a port, as the client wrote them.
    Named(String, u16),
    /// The far end of a tunnel, which was admitted when it was opened.
    Admitted(&'a Target),
}

pub(crate) struct Refusal {
    /// The name to count it under.
    pub(crate) host: String,
    pub(crate) denial: Box<Denial>,
}

impl Refusal {
    pub(crate) fn by_runner(host: &str, why: impl Into<String>) -> Self {
        Self { host: host.to_owned(), denial: Denial::by_runner(why).into() }
    }
}

impl<'a> Destination<'a> {
    pub(crate) fn of(
        method: &'a Method,
        uri: &'a Uri,
        headers: &HeaderMap,
        entrance: &'a Entrance,
    ) -> Result<Self, &'static str> {
        let hosts = headers.get_all(header::HOST).iter().map(|value| Authority::try_from(value.as_bytes()));
        let hosts: Vec<_> = hosts.collect::<Result<_, _>>().map_err(|_| "the Host header is not a host")?;
        let claims: Vec<_> = uri.authority().cloned().into_iter().chain(hosts).collect();
        let first = claims.first().map(|claim| claim.host().to_owned()).ok_or("the request names no host");
        let (scheme, to) = match entrance {
            Entrance::Proxy => {
                let scheme = uri.scheme_str().and_then(Scheme::parse);
                let scheme = scheme.ok_or("this is a proxy; ask it for an absolute http URL")?;
                (scheme, To::Named(first?, uri.port_u16().unwrap_or(scheme.port())))
            }
            Entrance::Direct { port } => (Scheme::Http, To::Named(first?, *port)),
            Entrance::Tunnel { target, .. } => (Scheme::Http, To::Admitted(target)),
            Entrance::Opened { target, .. } => (Scheme::Https, To::Admitted(target)),
        };
        let action = Action { method, path: uri.path(), redirecting_header: redirecting_header(headers) };
        Ok(Self { scheme, to, claims, action: Some(action) })
    }
}

impl Proxy {
    /// Judges a host as a client wrote it.
    pub(crate) fn judge_host(&self, host: &str, port: u16) -> Result<Target, Refusal> {
        let malformed = |why| Refusal::by_runner(host, format!("{} is refused: {why}", printable(host)));
        let host: Host = host.parse().map_err(malformed)?;
        let target = self.reach.admit(&host, port);
        self.within_budget(
            target.map_err(|denial| Refusal { host: host.to_string(), denial: denial.into() })?,
        )
    }

    pub(crate) fn judge_request(&self, request: &Destination) -> Result<Target, Refusal> {
        let target = match request.to {
            To::Named(ref host, port) => self.judge_host(host, port)?,
            To::Admitted(target) => self.within_budget(target.clone())?,
        };
        if request.scheme == Scheme::Http && target.port == Scheme::Https.port() {
            let why = format!("{} takes only TLS; write https://", target.authority());
            return Err(Refusal::by_runner(&target.host, why));
        }
        if let Some(claim) = request.claims.iter().find(|claim| !agrees(claim, &target)) {
            let other = printable(claim.as_str());
            let why = format!("a request to {} named another host, {other}", target.authority());
            return Err(Refusal::by_runner(&claim.host().to_lowercase(), why));
        }
        if self.reach.has_rules_for(&target) {
            self.judge_action(&target, request.action.as_ref())?;
        }
        Ok(target)
    }

    fn judge_action(&self, target: &Target, action: Option<&Action>) -> Result<(), Refusal> {
        let refusal = |why: &str| {
            Refusal::by_runner(&target.host, format!("{} is held to network_rules, and {why}", target.host))
        };
        let action = action.ok_or_else(|| refusal("a request was not read"))?;
        let admitted = self.reach.admit_request(target, &Request::new(action.method.as_str(), action.path));
        admitted.map_err(|denial| Refusal { host: target.host.clone(), denial: denial.into() })?;
        match action.redirecting_header {
            Some(name) => Err(refusal(&format!("the header {name} could change a request's method or path"))),
            None => Ok(()),
        }
    }

    fn within_budget(&self, target: Target) -> Result<Target, Refusal> {
        if self.is_egress_exceeded() {
            let why = format!("limits.egress_mb ({}) is used up", self.ledger.budget.limit >> 20);
            return Err(Refusal::by_runner(&target.host, why));
        }
        Ok(target)
    }
}

fn agrees(claim: &Authority, target: &Target) -> bool {
    let is_host = claim.host().parse().is_ok_and(|host: Host| host.as_str() == target.host);
    is_host && claim.port().is_none_or(|port| port == target.port)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::address::ChosenBy;

    const AUTHORITY: &str = "((docs|evil)\\.test@)?(docs\\.test|DOCS\\.TEST\\.|evil\\.test|docs\\.test\\.evil\\.test|\\[::1\\])(:(80|81|))?";

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_request_agrees_only_if_every_host_in_it_is_the_target(
            in_uri in proptest::option::of(AUTHORITY),
            in_headers in proptest::collection::vec(AUTHORITY, 0..3),
        ) {
            let target = Target { host: "docs.test".to_owned(), port: 80, chosen_by: ChosenBy::Sandbox };
            let uri: Uri = in_uri.as_ref().map_or("/".to_owned(), |authority| format!("http://{authority}/")).parse().unwrap();
            let headers: HeaderMap = in_headers.iter().map(|host| (header::HOST, host.parse().unwrap())).collect();
            let entrance = Entrance::Tunnel { target: target.clone(), meter: Arc::default() };

            let agreed = Destination::of(&Method::GET, &uri, &headers, &entrance).unwrap().claims.iter().all(|claim| agrees(claim, &target));
            let is_target = |text: &String| {
                let url = url::Url::parse(&format!("http://{text}/")).unwrap();
                url.host_str().unwrap().trim_end_matches('.') == "docs.test" && url.port().is_none()
            };
            prop_assert_eq!(agreed, in_uri.iter().chain(&in_headers).all(is_target));
        }
    }
}
