//! Who the operator is to AWS: the `AWS_` variables, a profile, or the machine's own role.

mod process;
mod profile;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequestBody;
use object_store::{ClientOptions, RetryConfig};

use self::process::Process;
use self::profile::Profile;
use crate::Error;
use crate::patience::PatientConnector;

const DEFAULT_REGION: &str = "us-east-1";

/// The operator's settings for AWS. Making one reads files, and sends nothing.
pub struct Aws(AmazonS3Builder);

impl Aws {
    /// As for AWS's own tools, keys in the variables come first, then the profile, then the machine's role.
    pub fn from_env() -> Result<Self, Error> {
        let mut aws = Self(AmazonS3Builder::from_env());
        let has_keys = aws.setting(Key::AccessKeyId).is_some();
        let mut has_credentials = has_keys || aws.setting(Key::WebIdentityTokenFile).is_some();
        if let Some(name) = variable("AWS_PROFILE") {
            let about = |why| io::Error::other(format!("AWS_PROFILE names the profile {name:?}, but {why}"));
            match Profile::read(&name) {
                Ok(profile) if has_keys => aws.take_place_from(&profile),
                Ok(profile) => {
                    let is_given = aws.take_credentials_from(&profile).map_err(about)?;
                    has_credentials |= is_given;
                    if !has_credentials {
                        return Err(
                            about(io::Error::other("it has no keys and no credential_process")).into()
                        );
                    }
                    aws.take_place_from(&profile);
                }
                Err(_) if has_keys => {}
                Err(why) => return Err(about(why).into()),
            }
        } else if !has_credentials
            && let Ok(profile) = Profile::read("default")
            && aws.take_credentials_from(&profile).unwrap_or(false)
        {
            has_credentials = true;
            aws.take_place_from(&profile);
        }
        let needs_no_role = has_credentials
            || aws.is_on(Key::SkipSignature)
            || aws.setting(Key::ContainerCredentialsRelativeUri).is_some()
            || aws.setting(Key::ContainerCredentialsFullUri).is_some();
        if !needs_no_role
            && variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        {
            return Err(io::Error::other(
                "there are no AWS credentials; set AWS_ACCESS_KEY_ID or AWS_PROFILE",
            )
            .into());
        }
        let in_headers = [Key::AccessKeyId, Key::Token, Key::Region].map(|key| aws.setting(key));
        require_printable(in_headers.iter().map(Option::as_deref))?;
        Ok(aws)
    }

    /// The region to use where nothing else names one.
    pub fn region(&self) -> String {
        self.setting(Key::Region).unwrap_or_else(|| DEFAULT_REGION.to_owned())
    }

    /// The address that the operator has set for a `service` such as `kms`, in place of AWS's own.
    pub fn endpoint(&self, service: &str) -> Option<String> {
        variable(&format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()))
            .or_else(|| self.setting(Key::Endpoint))
    }

    /// Adds the headers of Signature Version 4. A `session_token` takes the place of the credentials' own.
    pub async fn sign(
        &self,
        request: Request<String>,
        service: &str,
        region: &str,
        session_token: Option<&str>,
    ) -> Result<Request<String>, Error> {
        require_printable([Some(region), session_token])?;
        url::Url::parse(&request.uri().to_string()).map_err(io::Error::other)?;
        // The library finds credentials only for a bucket. None is ever asked for.
        let found = self.bucket("unused").build()?.credentials().get_credential().await?;
        let credential = AwsCredential {
            key_id: found.key_id.clone(),
            secret_key: found.secret_key.clone(),
            token: session_token.map(str::to_owned).or_else(|| found.token.clone()),
        };
        let body = request.body().clone();
        let mut request = request.map(HttpRequestBody::from);
        AwsAuthorizer::new(&credential, service, region).try_authorize(&mut request, None)?;
        Ok(request.map(|_| body))
    }

    pub(crate) fn bucket(&self, name: &str) -> AmazonS3Builder {
        let retry =
            RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
        let bucket = self.0.clone().with_bucket_name(name).with_retry(retry);
        bucket.with_client_options(client_options()).with_http_connector(PatientConnector)
    }

    pub(crate) fn setting(&self, key: Key) -> Option<String> {
        self.0.get_config_value(&key).filter(|value| !value.is_empty())
    }

    pub(crate) fn is_on(&self, key: Key) -> bool {
        self.setting(key)
            .is_some_and(|value| ["1", "true", "on", "yes", "y"].contains(&&*value.to_lowercase()))
    }

    fn set(&mut self, key: Key, value: Option<&str>) {
        if let Some(value) = value {
            self.0 = std::mem::take(&mut self.0).with_config(key, value);
        }
    }

    fn take_place_from(&mut self, profile: &Profile) {
        for (key, name) in [(Key::Region, "region"), (Key::Endpoint, "endpoint_url")] {
            if self.setting(key).is_none() {
                self.set(key, profile.get(name));
            }
        }
    }

    /// Returns whether the profile gives any. One that asks for a role must not get the keys beside it instead.
    fn take_credentials_from(&mut self, profile: &Profile) -> io::Result<bool> {
        let unsupported = |what: &str| {
            Err(io::Error::other(format!(
                "it uses {what}, which the runner cannot follow; use a profile whose credential_process is \
                 `aws configure export-credentials --profile NAME`"
            )))
        };
        let has = |key| profile.get(key).is_some();
        if has("role_arn") && has("web_identity_token_file") {
            self.set(Key::RoleArn, profile.get("role_arn"));
            self.set(Key::WebIdentityTokenFile, profile.get("web_identity_token_file"));
            self.set(Key::RoleSessionName, profile.get("role_session_name"));
        } else if has("role_arn") {
            return unsupported("role_arn");
        } else if has("sso_account_id") || has("sso_session") || has("sso_start_url") {
            return unsupported("SSO");
        } else if has("aws_access_key_id") && has("aws_secret_access_key") {
            self.set(Key::AccessKeyId, profile.get("aws_access_key_id"));
            self.set(Key::SecretAccessKey, profile.get("aws_secret_access_key"));
            self.set(Key::Token, profile.get("aws_session_token"));
        } else if let Some(line) = profile.get("credential_process") {
            self.0 = std::mem::take(&mut self.0).with_credentials(Arc::new(Process::new(line)));
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

/// Only an endpoint that the operator wrote can be plain HTTP. The other time limits are `PatientConnector`'s.
pub(crate) fn client_options() -> ClientOptions {
    let options = ClientOptions::new().with_allow_http(true).with_connect_timeout(Duration::from_secs(5));
    options.with_timeout_disabled().with_read_timeout_disabled()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The library that signs would panic at a value that no header can hold.
fn require_printable<'a>(values: impl IntoIterator<Item = Option<&'a str>>) -> io::Result<()> {
    if values.into_iter().flatten().any(|value| value.contains(char::is_control)) {
        return Err(io::Error::other("an AWS key id, session token or region holds a control character"));
    }
    Ok(())
}
