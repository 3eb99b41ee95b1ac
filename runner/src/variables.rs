//! The variables that confined processes get. Nothing of the operator's is inherited but what is named here.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use jern_sandbox::{BIN, HOME, Toolchains, USER, View};

pub(crate) type Variables = BTreeMap<String, String>;

pub(crate) const MCP_URL: &str = "JERN_MCP_URL";
/// Why a check failed, in a round of repair.
pub(crate) const FEEDBACK: &str = "JERN_FEEDBACK";
/// Within the home, for a client that starts `jern-runner mcp` without its variables.
pub(crate) const MCP_URL_FILE: &str = ".config/jern-runner/mcp-url";

pub(crate) const TIME_ZONE: [&str; 2] = ["TZ", "TZDIR"];

/// Where operators name a private CA.
pub(crate) const CA_SETTINGS: [&str; 11] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "NPM_CONFIG_CAFILE",
    "AWS_CA_BUNDLE",
    "NIX_SSL_CERT_FILE",
];

pub(crate) fn is_reserved(name: &str) -> bool {
    [MCP_URL, "JERN_SANDBOX", "JERN_TASK"].contains(&name)
}

/// What every confined process gets. The files that the values name are shown in `view`.
pub(crate) async fn basics(view: &mut View) -> Variables {
    let toolchains = Toolchains::expose_path(view, crate::operator::path_past_shims().await);
    let path: Vec<_> = [Path::new(BIN)]
        .into_iter()
        .chain(toolchains.path.iter().map(PathBuf::as_path))
        .map(Path::to_string_lossy)
        .collect();
    let mut variables = of([
        ("PATH", path.join(":").as_str()),
        ("HOME", HOME),
        ("USER", USER),
        ("LOGNAME", USER),
        ("LANG", "C.UTF-8"),
        ("JERN_SANDBOX", "external"),
    ]);
    variables.extend(
        toolchains.variables.iter().map(|(name, path)| ((*name).to_owned(), path.display().to_string())),
    );
    for (name, value) in CA_SETTINGS.iter().filter_map(|name| Some((name, std::env::var(name).ok()?))) {
        if std::env::split_paths(&value).all(|path| view.show(path)) {
            variables.insert((*name).to_owned(), value);
        }
    }
    variables.extend(time_zone(view));
    variables
}

/// The operator's `TZ`, with the file that it names shown in `view`. Without it, the machine's own zone holds.
fn time_zone(view: &mut View) -> Variables {
    let set = TIME_ZONE.into_iter().filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
    let set: Variables = set.collect();
    for value in set.values() {
        view.show(value.trim_start_matches(':'));
    }
    set
}

/// In both cases, since clients differ in which they read.
pub(crate) fn proxy(address: SocketAddr) -> Variables {
    let url = format!("http://{address}");
    // With brackets around `::1`, httpx crashes.
    let direct = "127.0.0.1,localhost,::1,0.0.0.0,sandbox";
    let lower = of([("http_proxy", url.as_str()), ("https_proxy", &url), ("no_proxy", direct)]);
    lower.iter().map(|(name, value)| (name.to_uppercase(), value.clone())).chain(lower.clone()).collect()
}

pub(crate) fn of<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Variables {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}
