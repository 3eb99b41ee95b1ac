//! Asking the machine's own package managers where their registries are, so that a mirror works unedited.

mod cargo;
mod inquiry;
mod maven;
mod nuget;
mod pip;

use jern_policy::{HostPattern, WEB_PORTS};
use serde::{Deserialize, Serialize};

pub(crate) use self::inquiry::{Answer, Inquiry};
use crate::operator::ask;
use crate::variables::Variables;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Registry {
    Pip,
    Npm,
    Cargo,
    Go,
    Maven,
    NuGet,
}

/// What setup needs in order to use a registry. None of it is a credential.
#[derive(Default)]
struct Access {
    /// URLs, or host patterns.
    addresses: Vec<String>,
    variables: Variables,
    /// Within the home, each with its content.
    files: Vec<(&'static str, String)>,
}

impl Registry {
    /// `None` if the package manager is missing, or cannot say.
    async fn access(self) -> Option<Access> {
        match self {
            Self::Pip => pip::access().await,
            Self::Npm => npm().await,
            Self::Cargo => cargo::access().await,
            Self::Go => go().await,
            Self::Maven => Some(maven::access()),
            Self::NuGet => Some(nuget::access()),
        }
    }

    fn may_give_files(self) -> bool {
        matches!(self, Self::Cargo | Self::Maven | Self::NuGet)
    }
}

/// Every manager of Node.js uses npm's registry, and each is told in its own way.
async fn npm() -> Option<Access> {
    let registry = without_login(&ask(&["npm", "config", "get", "registry"]).await?);
    let mut access = Access::default();
    for variable in ["npm_config_registry", "pnpm_config_registry"] {
        access.set(variable, &registry);
    }
    access.set("YARN_NPM_REGISTRY_SERVER", registry.trim_end_matches('/'));
    if let Some(url) = url::Url::parse(&registry).ok().filter(|url| url.scheme() == "http") {
        access.set("YARN_UNSAFE_HTTP_WHITELIST", url.host_str()?);
    }
    access.addresses.push(registry);
    Some(access)
}

async fn go() -> Option<Access> {
    let answer = ask(&["go", "env", "GOPROXY", "GOSUMDB"]).await?;
    let (proxies, sums) = answer.split_once('\n')?;
    let proxies = proxies.split([',', '|']).filter(|proxy| proxy.contains("://")).map(without_login);
    let mut access = Access { addresses: proxies.collect(), ..Access::default() };
    access.set("GOPROXY", &access.addresses.join(","));
    access.set("GOSUMDB", sums);
    if sums.contains('.') && !sums.contains(['+', ' ']) {
        access.addresses.push(sums.to_owned());
    }
    Some(access)
}

impl Access {
    fn set(&mut self, variable: &str, value: &str) {
        if !value.is_empty() {
            self.variables.insert(variable.to_owned(), value.to_owned());
        }
    }

    fn hosts(&self) -> Result<Vec<HostPattern>, String> {
        let entry = |address: &String| match url::Url::parse(address) {
            Ok(url) => {
                let port = url.port().filter(|port| !WEB_PORTS.contains(port)).map(|port| format!(":{port}"));
                Some(url.host_str()?.to_owned() + &port.unwrap_or_default())
            }
            Err(_) => Some(address.clone()),
        };
        self.addresses.iter().filter_map(entry).map(HostPattern::try_from).collect()
    }
}

fn without_login(text: &str) -> String {
    let Ok(mut url) = url::Url::parse(text) else { return text.to_owned() };
    // A URL that cannot have a login has none to lose.
    let _ = (url.set_username(""), url.set_password(None));
    url.into()
}

/// One of the operator's settings files, by its path within their home.
fn operators_settings(name: &str) -> Option<String> {
    let bytes = std::fs::read(std::path::Path::new(&std::env::var_os("HOME")?).join(name)).ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Text for an XML element or attribute.
fn xml_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}
