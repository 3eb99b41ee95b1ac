//! HTTP requests, and the rules that match them: the entries of `network_rules`.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use crate::readings::Readings;
use crate::{Denial, Document, Host, HostPattern, Policy};

const METHODS: [&str; 18] = [
    "GET",
    "HEAD",
    "POST",
    "PUT",
    "PATCH",
    "DELETE",
    "OPTIONS",
    "TRACE",
    "QUERY",
    "PROPFIND",
    "PROPPATCH",
    "MKCOL",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
    "REPORT",
    "SEARCH",
];
/// So much of a refused request is quoted.
const QUOTED_CHARS: usize = 200;

/// A request's method and path, ready to be matched.
#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    path: String,
    readings: Result<Readings, &'static str>,
}

impl Request {
    /// `target` is the path as it is sent. Its query, if it has one, plays no part.
    pub fn new(method: &str, target: &str) -> Self {
        let path = target.split('?').next().unwrap_or(target);
        Self { method: method.to_owned(), path: path.to_owned(), readings: Readings::of(path) }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let whole = format!("{} {}", self.method, self.path);
        let shown = whole.chars().take(QUOTED_CHARS).map(|c| if c.is_control() { '?' } else { c });
        f.write_str(&shown.collect::<String>())
    }
}

/// A method and a path, as in `GET /v1/items/*`. `*` is any method, or any run of characters.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct RequestPattern {
    method: String,
    path: String,
    readings: Readings,
}

impl RequestPattern {
    /// Whether this covers `request`, however a server reads its path. `GET` covers `HEAD`.
    pub fn matches(&self, request: &Request) -> bool {
        let Ok(asked) = &request.readings else { return false };
        let is_method = self.method == "*"
            || self.method == request.method
            || self.method == "GET" && request.method == "HEAD";
        let is_covered = |path: &String| self.readings.all.iter().any(|pattern| fits(pattern, path));
        is_method && fits(&self.readings.strict, &asked.strict) && asked.all.iter().all(is_covered)
    }
}

fn fits(pattern: &str, path: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(mut rest) = pieces.next().and_then(|first| path.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    for piece in pieces {
        match rest.split_once(piece) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}

impl TryFrom<String> for RequestPattern {
    type Error = String;

    fn try_from(entry: String) -> Result<Self, String> {
        let nothing = |why: &str| format!("{entry:?} could match nothing: {why}");
        let [method, path] = entry.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(nothing("a rule is a method and a path, as in \"GET /v1/items/*\""));
        };
        if method != "*" && !METHODS.contains(&method) {
            return Err(nothing("a method is `*`, or one of HTTP's in capitals, such as GET"));
        }
        if path.contains(['?', '#']) {
            return Err(nothing("only the path is matched, and not the query"));
        }
        if path.contains("//") {
            return Err(nothing("a path has no host, and no doubled slash"));
        }
        let rooted = if path.starts_with('*') { format!("/{path}") } else { path.to_owned() };
        let readings = Readings::of(&rooted).map_err(|why| nothing(&format!("look at its path: {why}")))?;
        if readings.all.iter().any(|reading| reading.matches('*').count() > path.matches('*').count()) {
            return Err(format!("{entry:?} has an encoded `*`, which cannot be told from a wildcard"));
        }
        Ok(Self { method: method.to_owned(), path: path.to_owned(), readings })
    }
}

impl fmt::Display for RequestPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

/// One source's `network_rules`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Vec<RequestPattern>>")]
pub(crate) struct NetworkRules(pub(crate) Vec<(HostPattern, Vec<RequestPattern>)>);

impl TryFrom<BTreeMap<String, Vec<RequestPattern>>> for NetworkRules {
    type Error = String;

    fn try_from(written: BTreeMap<String, Vec<RequestPattern>>) -> Result<Self, String> {
        let mut rules = Vec::new();
        for (host, patterns) in written {
            if patterns.is_empty() {
                return Err(format!(
                    "the empty list of {host:?} could match nothing; to refuse a host, leave it out of network_allow"
                ));
            }
            rules.push((HostPattern::try_from(host)?, patterns));
        }
        Ok(Self(rules))
    }
}

impl Policy {
    /// Whether any source has `network_rules`.
    pub fn has_network_rules(&self) -> bool {
        self.sources().any(|source| !source.environment.network_rules.0.is_empty())
    }

    /// Whether the requests to `host` on `port` are held to rules, and so have to be read.
    pub fn has_rules_for(&self, host: &Host, port: u16) -> bool {
        self.rules_for(host, port).next().is_some()
    }

    /// May `request` be sent to a host that [`Self::host`] allows? Every list that covers the host must match it.
    pub fn request(&self, host: &Host, port: u16, request: &Request) -> Result<(), Denial> {
        for (source, key, patterns) in self.rules_for(host, port) {
            if patterns.iter().any(|pattern| pattern.matches(request)) {
                continue;
            }
            let listed = patterns.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let why = match request.readings {
                Ok(_) => String::new(),
                Err(why) => format!("; no rule matches this path, since {why}"),
            };
            let by = source.label();
            let message = format!("{request} is outside network_rules for {key} ({listed}) in {by}{why}");
            return Err(Denial { by, message, remedy: None });
        }
        Ok(())
    }

    fn rules_for(
        &self,
        host: &Host,
        port: u16,
    ) -> impl Iterator<Item = (&Document, &HostPattern, &[RequestPattern])> {
        let lists = self.sources().flat_map(|source| {
            source.environment.network_rules.0.iter().map(move |(key, patterns)| (source, key, &patterns[..]))
        });
        lists.filter(move |(_, key, _)| key.names(host) && key.port().is_none_or(|only| only == port))
    }
}
