//! Credentials that a profile's `credential_process` prints.

use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::sync::Mutex;

use super::require_printable;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_BYTES: u64 = 64 << 10;
/// The command is run again this long before its credentials expire.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug)]
pub(super) struct Process {
    line: String,
    last: Mutex<Option<(Arc<AwsCredential>, Timestamp)>>,
}

impl Process {
    pub(super) fn new(line: &str) -> Self {
        Self { line: line.to_owned(), last: Mutex::default() }
    }

    /// Returns the credentials, and when they expire.
    async fn run(&self) -> io::Result<(Arc<AwsCredential>, Timestamp)> {
        let words = shlex::split(&self.line).unwrap_or_default();
        let (program, arguments) =
            words.split_first().ok_or_else(|| io::Error::other("it is not a command"))?;
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.process_group(0).kill_on_drop(true).spawn()?;
        let mut output = Vec::new();
        child
            .stdout
            .take()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .take(MAX_BYTES)
            .read_to_end(&mut output)
            .await?;
        let status = child.wait().await?;
        if !status.success() {
            return Err(io::Error::other(status.to_string()));
        }
        let printed: Value = serde_json::from_slice(&output).unwrap_or_default();
        let text = |key: &str| printed[key].as_str().map(str::to_owned);
        let (Some(key_id), Some(secret_key)) = (text("AccessKeyId"), text("SecretAccessKey")) else {
            return Err(io::Error::other("it printed no AccessKeyId and SecretAccessKey"));
        };
        let token = text("SessionToken");
        require_printable([Some(key_id.as_str()), token.as_deref()])?;
        let expiry =
            text("Expiration").map_or(Ok(Timestamp::MAX), |time| time.parse()).map_err(io::Error::other)?;
        Ok((Arc::new(AwsCredential { key_id, secret_key, token }), expiry))
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Process {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        if let Some((credential, expiry)) = &*last
            && Timestamp::now().duration_until(*expiry) > MARGIN
        {
            return Ok(credential.clone());
        }
        let printed =
            tokio::time::timeout(TIME_LIMIT, self.run()).await.unwrap_or_else(|late| Err(late.into()));
        let printed = printed.map_err(|cause| object_store::Error::Generic {
            store: "AWS",
            source: format!("the profile's credential_process failed: {cause}").into(),
        })?;
        Ok(last.insert(printed).0.clone())
    }
}
