//! Asking the machine's own package managers where their registries are, so that a mirror works unedited.

use jern_policy::{HostPattern, WEB_PORTS};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::operator::ask;
use crate::variables::Variables;

/// Where Python has no pip of its own, a virtual environment's comes from one of these wheels. Only pip's
/// settings are loaded, since its commands take twice as long to import.
const ASK_PIP: &str = r#"
import ensurepip, glob, json, os, sys
sys.path += glob.glob(os.path.dirname(ensurepip.__file__) + "/_bundled/pip*.whl") + glob.glob("/usr/share/python-wheels/pip*.whl")
from pip._internal.configuration import Configuration, ConfigurationError
from pip._internal.models.index import PyPI
settings = Configuration(isolated=False)
settings.load()
def setting(name):
    for section in (":env:", "install", "global"):
        try:
            if value := settings.get_value(f"{section}.{name}"):
                return value
        except ConfigurationError:
            pass
    return ""
index = setting("index-url") or PyPI.simple_url
print(json.dumps([index, setting("extra-index-url").split(), setting("trusted-host").split(), PyPI.file_storage_domain]))
"#;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Registry {
    Pip,
    Npm,
    Cargo,
    Go,
}

/// What setup needs in order to use a registry. None of it is a credential.
#[derive(Default)]
pub(crate) struct Access {
    /// URLs, or bare host names.
    addresses: Vec<String>,
    pub(crate) variables: Variables,
    /// Within the home, each with its content.
    pub(crate) files: Vec<(&'static str, String)>,
}

impl Registry {
    /// `None` if the package manager is missing, or cannot say.
    pub(super) async fn access(self) -> Option<Access> {
        let mut access = Access::default();
        match self {
            Self::Pip => {
                let answer = ask(&["python3", "-c", ASK_PIP]).await?;
                let (index, extra, trusted, downloads): (String, Vec<String>, Vec<String>, String) =
                    serde_json::from_str(answer.lines().last()?).ok()?;
                access.set("PIP_INDEX_URL", &[index], " ");
                access.set("PIP_EXTRA_INDEX_URL", &extra, " ");
                access.variables.insert("PIP_TRUSTED_HOST".to_owned(), trusted.join(" "));
                access.addresses.push(downloads);
            }
            Self::Npm => {
                access.set("npm_config_registry", &[ask(&["npm", "config", "get", "registry"]).await?], "")
            }
            Self::Go => {
                let answer = ask(&["go", "env", "GOPROXY", "GOSUMDB"]).await?;
                let (proxies, sums) = answer.split_once('\n')?;
                access.set(
                    "GOPROXY",
                    &proxies
                        .split([',', '|'])
                        .filter(|proxy| proxy.contains("://"))
                        .map(str::to_owned)
                        .collect::<Vec<_>>(),
                    ",",
                );
                access.addresses.extend(
                    Some(sums.to_owned()).filter(|host| host.contains('.') && !host.contains(['+', ' '])),
                );
            }
            // Cargo reports a mirror, and keeps its default to itself.
            Self::Cargo => {
                let answer = ask(&[
                    "env",
                    "RUSTC_BOOTSTRAP=1",
                    "cargo",
                    "-Zunstable-options",
                    "config",
                    "get",
                    "--format",
                    "json",
                ])
                .await?;
                let config: Value = serde_json::from_str(answer.lines().next()?).ok()?;
                let mirror = config["source"]["crates-io"]["replace-with"].as_str()?;
                let index = without_login(
                    config["source"][mirror]["registry"]
                        .as_str()
                        .or(config["registries"][mirror]["index"].as_str())?,
                );
                let settings = format!(
                    "[source.crates-io]\nreplace-with = \"mirror\"\n[source.mirror]\nregistry = {}\n",
                    Value::from(index.as_str())
                );
                access.files.push((".cargo/config.toml", settings));
                access.addresses.push(index.trim_start_matches("sparse+").to_owned());
            }
        }
        Some(access)
    }
}

impl Access {
    fn set(&mut self, variable: &str, urls: &[String], separator: &str) {
        let urls: Vec<_> = urls.iter().map(|url| without_login(url)).collect();
        self.variables.insert(variable.to_owned(), urls.join(separator));
        self.addresses.extend(urls);
    }

    pub(super) fn hosts(&self) -> Result<Vec<HostPattern>, String> {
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
