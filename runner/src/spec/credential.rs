//! Where a secret value is to be had. It is read again at each use, so it may be rotated meanwhile.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::fault::{Fault, require};
use crate::record::redactor;
use crate::support::{blocking, read_at_most};

const MAX_BYTES: u64 = 64 << 10;
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Exactly one of the three.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = r#"{"env": NAME}, {"file": PATH} or {"command": [...]}"#)]
#[serde(remote = "Self")]
pub(crate) struct Credential {
    pub(crate) env: Option<String>,
    pub(crate) file: Option<PathBuf>,
    pub(crate) command: Option<Vec<String>>,
}

/// Where it is to be had, and never the value.
impl serde::Serialize for Credential {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let file = self.file.as_ref().and_then(|file| std::path::absolute(file).ok());
        match (&self.env, file) {
            (Some(name), _) => serde_json::json!({"env": name}),
            (_, Some(file)) => serde_json::json!({"file": file.to_string_lossy()}),
            _ => serde_json::json!({"command": self.command}),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Credential {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const FORMS: &str = r#"a credential is one of {"env": NAME}, {"file": PATH} and {"command": [...]}"#;
        // The usual message would quote a string, which here is likely the secret itself.
        let value = serde_json::Value::deserialize(deserializer)?;
        let object = Some(value).filter(|value| value.as_object().is_some_and(|object| object.len() == 1));
        let credential = Self::deserialize(object.ok_or_else(|| serde::de::Error::custom(FORMS))?);
        credential.map_err(|fault| serde::de::Error::custom(format!("{fault}; {FORMS}")))
    }
}

impl Credential {
    /// Reads the value, less the newline that ends it. From now on it is redacted, as `name`.
    pub(crate) async fn read(&self, name: &str) -> Result<String, Fault> {
        let fetched = tokio::time::timeout(TIME_LIMIT, self.fetch()).await;
        let fetched = fetched.unwrap_or_else(|_| Err(Fault::bad("it took more than 30 s")));
        let value = fetched.map_err(|fault| fault.about(format!("cannot read {name}")))?;
        let value = value.trim_end_matches(['\r', '\n']);
        require(
            !value.is_empty() && !value.contains('\0'),
            format!("{name} is empty, or holds a NUL character"),
        )?;
        redactor().hide(name, value);
        Ok(value.to_owned())
    }

    async fn fetch(&self) -> Result<String, Fault> {
        match (&self.env, &self.file, self.command.as_deref()) {
            (Some(variable), ..) => {
                std::env::var(variable).map_err(|_| Fault::bad(format!("the variable {variable} is not set")))
            }
            (_, Some(file), _) => {
                content_of(file.clone()).await.map_err(|cause| Fault::bad(cause).about(file.display()))
            }
            (.., Some([program, arguments @ ..])) => {
                output_of(program, arguments).await.map_err(|cause| Fault::bad(cause).about(program))
            }
            _ => Err(Fault::bad("it names no source")),
        }
    }
}

async fn content_of(file: PathBuf) -> io::Result<String> {
    bounded(&blocking(move || read_at_most(&file, MAX_BYTES + 1)).await?[..]).await
}

async fn output_of(program: &str, arguments: &[String]) -> io::Result<String> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.process_group(0).kill_on_drop(true).spawn()?;
    let value = bounded(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?).await?;
    let status = child.wait().await?;
    if status.success() { Ok(value) } else { Err(io::Error::other(status.to_string())) }
}

async fn bounded(source: impl AsyncRead + Unpin) -> io::Result<String> {
    let mut value = String::new();
    let length = source.take(MAX_BYTES + 1).read_to_string(&mut value).await?;
    if length as u64 > MAX_BYTES { Err(io::Error::other("it is larger than 64 KiB")) } else { Ok(value) }
}

pub(crate) async fn read_optional(
    credential: Option<&Credential>,
    name: &str,
) -> Result<Option<String>, Fault> {
    match credential {
        Some(credential) => credential.read(name).await.map(Some),
        None => Ok(None),
    }
}
