//! An entry of `network.credentials`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Credential;

/// A header that the proxy adds to one host's requests. No sandbox sees its value. It grants no host.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HostCredential {
    /// `host` or `host:port`, under TLS. With `http://` before it, the header is sent without TLS instead.
    pub(crate) host: String,
    pub(crate) value: Credential,
    #[serde(default = "authorization")]
    pub(crate) header: String,
    /// The word before the value, unless it is empty or null. With `Basic`, the value is `user:password` or a token.
    #[serde(default = "bearer")]
    pub(crate) scheme: Option<String>,
    /// For `Basic`, where the value is the password alone. The default is `x-access-token`.
    #[serde(default)]
    pub(crate) username: Option<String>,
    /// The default is `agent` and `verification`.
    #[serde(default = "after_setup")]
    pub(crate) phases: Vec<CredentialPhase>,
    /// The requests that get it, as in `GET /v1/*`. The default is all.
    #[serde(default)]
    pub(crate) allow: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CredentialPhase {
    Setup,
    Agent,
    Verification,
}

fn authorization() -> String {
    "Authorization".to_owned()
}

fn bearer() -> Option<String> {
    Some("Bearer".to_owned())
}

fn after_setup() -> Vec<CredentialPhase> {
    vec![CredentialPhase::Agent, CredentialPhase::Verification]
}
