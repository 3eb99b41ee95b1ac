//! The transit engine of HashiCorp Vault.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::Request;
use hyper::header::CONTENT_TYPE;
use jern_evidence::DataKey;
use jern_proxy::Connector;
use serde_json::{Value, json};

use super::{TOKEN_NAME, Wrapped, data_key_in, http, text_in};
use crate::fault::{Fault, require};
use crate::spec::{Credential, ServiceUrl};

pub(super) const SCHEME: &str = "hashivault://";

pub(crate) struct Vault {
    key: String,
    /// The engine's URL.
    engine: String,
    namespace: Option<String>,
    pub(super) token: Credential,
}

impl Vault {
    pub(super) fn new(key: &str, token: Option<&Credential>) -> Result<Self, Fault> {
        let is_name = key.starts_with(|first| first != '.')
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        require(is_name, "write hashivault:// and then a transit key's name")?;
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let address =
            variable("VAULT_ADDR").ok_or_else(|| Fault::bad("the variable VAULT_ADDR is not set"))?;
        let address = ServiceUrl::parse("VAULT_ADDR", &address)?;
        let mount = variable("TRANSIT_SECRET_ENGINE_PATH").unwrap_or_else(|| "transit".to_owned());
        let usual_token = Credential { env: Some("VAULT_TOKEN".to_owned()), ..Credential::default() };
        Ok(Self {
            key: key.to_owned(),
            engine: format!("{}/v1/{}", address.as_str(), mount.trim_matches('/')),
            namespace: variable("VAULT_NAMESPACE"),
            token: token.cloned().unwrap_or(usual_token),
        })
    }

    /// Unlike `encrypt`, this route makes no key of a name that was mistyped.
    pub(super) async fn new_data_key(
        &self,
        run_id: &str,
        connector: &Connector,
    ) -> Result<(DataKey, Wrapped), Fault> {
        let data = self.call("datakey/plaintext", json!({"bits": 256}), run_id, connector).await?;
        let wrapped =
            Wrapped { kms: format!("{SCHEME}{}", self.key), ciphertext: text_in(&data["ciphertext"])? };
        Ok((data_key_in(&data["plaintext"])?, wrapped))
    }

    pub(super) async fn unwrap_key(
        &self,
        ciphertext: &str,
        run_id: &str,
        connector: &Connector,
    ) -> Result<DataKey, Fault> {
        let data = self.call("decrypt", json!({"ciphertext": ciphertext}), run_id, connector).await?;
        data_key_in(&data["plaintext"])
    }

    async fn call(
        &self,
        route: &str,
        mut body: Value,
        run_id: &str,
        connector: &Connector,
    ) -> Result<Value, Fault> {
        // A key that was made with `derived` needs this, and any other ignores it.
        body["context"] = STANDARD.encode(run_id).into();
        let mut request = Request::post(format!("{}/{route}/{}", self.engine, self.key))
            .header(CONTENT_TYPE, "application/json")
            .header("X-Vault-Request", "true")
            .header("X-Vault-Token", self.token.read(TOKEN_NAME).await?);
        if let Some(namespace) = &self.namespace {
            request = request.header("X-Vault-Namespace", namespace);
        }
        let answer =
            http::call("Vault", request.body(body.to_string()).map_err(Fault::broken)?, connector).await?;
        Ok(answer["data"].clone())
    }
}
