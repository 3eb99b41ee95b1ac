//! Key management services. One makes a data key for each run's evidence, and alone can unwrap it again.

mod aws;
mod http;
mod vault;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jern_evidence::DataKey;
use jern_proxy::Connector;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::aws::AwsKms;
use self::vault::Vault;
use crate::fault::Fault;
use crate::spec::{Credential, read_optional};

const TOKEN_NAME: &str = "evidence.kms.token";

/// One key in a service.
pub(crate) enum Kms {
    Aws(Box<AwsKms>),
    Vault(Vault),
}

/// A data key as it is stored.
#[derive(Serialize, Deserialize)]
pub(crate) struct Wrapped {
    /// The URL of the key that unwraps it.
    pub(crate) kms: String,
    /// As the service gave it.
    pub(crate) ciphertext: String,
}

impl Kms {
    /// Checks `url` and the variables that it needs, and sends nothing.
    ///
    /// A URL may come from a store, so it names only a key. Where the service is, and so who gets the
    /// credentials, is for the operator's variables alone to say.
    pub(crate) fn new(url: &str, token: Option<&Credential>) -> Result<Self, Fault> {
        if let Some(key) = url.strip_prefix(aws::SCHEME) {
            Ok(Self::Aws(AwsKms::new(key, token)?.into()))
        } else if let Some(key) = url.strip_prefix(vault::SCHEME) {
            Ok(Self::Vault(Vault::new(key, token)?))
        } else {
            Err(Fault::bad("write awskms:///KEY or hashivault://KEY"))
        }
    }

    /// Fails if the token cannot be read. Nothing is sent.
    pub(crate) async fn try_token(&self) -> Result<(), Fault> {
        let token = match self {
            Self::Aws(service) => service.session_token.as_ref(),
            Self::Vault(service) => Some(&service.token),
        };
        read_optional(token, TOKEN_NAME).await.map(drop)
    }

    pub(crate) async fn new_data_key(
        &self,
        run_id: &str,
        connector: &Connector,
    ) -> Result<(DataKey, Wrapped), Fault> {
        match self {
            Self::Aws(service) => service.new_data_key(run_id, connector).await,
            Self::Vault(service) => service.new_data_key(run_id, connector).await,
        }
    }

    pub(crate) async fn unwrap_key(
        &self,
        ciphertext: &str,
        run_id: &str,
        connector: &Connector,
    ) -> Result<DataKey, Fault> {
        match self {
            Self::Aws(service) => service.unwrap_key(ciphertext, run_id, connector).await,
            Self::Vault(service) => service.unwrap_key(ciphertext, run_id, connector).await,
        }
    }
}

fn data_key_in(field: &Value) -> Result<DataKey, Fault> {
    let bytes = STANDARD.decode(text_in(field)?).ok().and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
    bytes
        .and_then(|bytes| DataKey::new(&bytes))
        .ok_or_else(|| Fault::broken("the service's data key is not 32 bytes"))
}

fn text_in(field: &Value) -> Result<String, Fault> {
    let text = field.as_str().filter(|text| !text.is_empty());
    text.map(str::to_owned).ok_or_else(|| Fault::broken("the service's answer has no data key"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_that_names_more_than_a_key_is_refused() {
        for url in [
            "awskms://kms.test/alias/a",
            "awskms:///",
            "awskms:///arn:aws:kms:kms.test/:1:key/a",
            "hashivault://",
            "hashivault://../../sys/seal",
            "hashivault://..",
            "hashivault://a?b",
            "gcpkms://a",
        ] {
            let fault = Kms::new(url, None).err().unwrap();
            assert!(
                matches!(&fault, Fault::BadInput(words) if words.starts_with("write ")),
                "{url}: {fault}"
            );
        }
    }
}
