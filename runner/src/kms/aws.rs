//! AWS Key Management Service.

use hyper::Request;
use hyper::header::CONTENT_TYPE;
use jern_evidence::DataKey;
use jern_proxy::Connector;
use jern_store::Aws;
use serde_json::{Value, json};

use super::{TOKEN_NAME, Wrapped, data_key_in, http, text_in};
use crate::fault::{Fault, require};
use crate::spec::{Credential, ServiceUrl, read_optional};

pub(super) const SCHEME: &str = "awskms:///";

pub(crate) struct AwsKms {
    /// An id, an alias, or the ARN of either.
    key: String,
    region: String,
    endpoint: ServiceUrl,
    aws: Aws,
    pub(super) session_token: Option<Credential>,
}

impl AwsKms {
    pub(super) fn new(key: &str, session_token: Option<&Credential>) -> Result<Self, Fault> {
        let made_of = |text: &str, signs: &[u8]| {
            !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || signs.contains(&byte))
        };
        let arns_region = key.strip_prefix("arn:").map(|rest| rest.split(':').nth(2).unwrap_or_default());
        require(
            made_of(key, b"-_/:") && arns_region.is_none_or(|region| made_of(region, b"-")),
            "write awskms:/// and then a key's id, alias/NAME, or an ARN",
        )?;
        let aws = Aws::from_env().map_err(Fault::bad)?;
        let region = arns_region.map_or_else(|| aws.region(), str::to_owned);
        let country = if region.starts_with("cn-") { ".cn" } else { "" };
        let endpoint =
            aws.endpoint("kms").unwrap_or_else(|| format!("https://kms.{region}.amazonaws.com{country}"));
        Ok(Self {
            key: key.to_owned(),
            endpoint: ServiceUrl::parse("AWS_ENDPOINT_URL_KMS", &endpoint)?,
            session_token: session_token.cloned(),
            region,
            aws,
        })
    }

    pub(super) async fn new_data_key(
        &self,
        run_id: &str,
        connector: &Connector,
    ) -> Result<(DataKey, Wrapped), Fault> {
        let answer = self.call("GenerateDataKey", json!({"KeySpec": "AES_256"}), run_id, connector).await?;
        // The key's own ARN, since an alias may later be turned to another key.
        let kms = format!("{SCHEME}{}", answer["KeyId"].as_str().unwrap_or(&self.key));
        Ok((
            data_key_in(&answer["Plaintext"])?,
            Wrapped { kms, ciphertext: text_in(&answer["CiphertextBlob"])? },
        ))
    }

    pub(super) async fn unwrap_key(
        &self,
        ciphertext: &str,
        run_id: &str,
        connector: &Connector,
    ) -> Result<DataKey, Fault> {
        let answer = self.call("Decrypt", json!({"CiphertextBlob": ciphertext}), run_id, connector).await?;
        data_key_in(&answer["Plaintext"])
    }

    async fn call(
        &self,
        action: &str,
        mut body: Value,
        run_id: &str,
        connector: &Connector,
    ) -> Result<Value, Fault> {
        body["KeyId"] = self.key.as_str().into();
        // It binds the data key to its run, and names the run in CloudTrail.
        body["EncryptionContext"] = json!({"jern-run": run_id});
        let request = Request::post(format!("{}/", self.endpoint.as_str()))
            .header(CONTENT_TYPE, "application/x-amz-json-1.1")
            .header("X-Amz-Target", format!("TrentService.{action}"))
            .body(body.to_string())
            .map_err(Fault::broken)?;
        let token = read_optional(self.session_token.as_ref(), TOKEN_NAME).await?;
        let request = self.aws.sign(request, "kms", &self.region, token.as_deref()).await?;
        http::call(&format!("AWS KMS in {}", self.region), request, connector).await
    }
}
