//! Where a secret value is to be had. It is read again at each use, so it may be rotated meanwhile.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use jern_evidence::Redactor;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt};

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
    /// Reads the value, less the newline that ends it, and has `redactor` hide it from now on.
    pub(crate) async fn read(&self, name: &str, redactor: &Redactor) -> Result<String, String> {
        let value = tokio::time::timeout(TIME_LIMIT, self.fetch())
            .await
            .unwrap_or_else(|_| Err("it took more than 30 s".to_owned()));
        let value = value
            .map_err(|why| format!("cannot read {name}: {why}"))?
            .trim_end_matches(['\r', '\n'])
            .to_owned();
        if value.is_empty() || value.contains('\0') {
            return Err(format!("{name} is empty, or holds a NUL character"));
        }
        redactor.hide(name, &value);
        Ok(value)
    }

    async fn fetch(&self) -> Result<String, String> {
        match (&self.env, &self.file, self.command.as_deref()) {
            (Some(variable), ..) => {
                std::env::var(variable).map_err(|_| format!("the variable {variable} is not set"))
            }
            (_, Some(file), _) => {
                let (path, failed) = (file.clone(), |cause: &dyn ToString| {
                    format!("{}: {}", file.display(), cause.to_string())
                });
                let bytes = crate::blocking(move || super::load::read_at_most(&path, MAX_BYTES + 1))
                    .await
                    .map_err(|cause| failed(&cause))?;
                bounded(&bytes[..]).await.map_err(|why| failed(&why))
            }
            (.., Some([program, arguments @ ..])) => {
                let failed = |why: &dyn ToString| format!("{program}: {}", why.to_string());
                let mut command = tokio::process::Command::new(program);
                command
                    .args(arguments)
                    .stdin(Stdio::null())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::null())
                    .process_group(0)
                    .kill_on_drop(true);
                let mut child = command.spawn().map_err(|cause| failed(&cause))?;
                let value = bounded(child.stdout.take().ok_or("it has no output")?)
                    .await
                    .map_err(|why| failed(&why))?;
                let status = child.wait().await.map_err(|cause| failed(&cause))?;
                if status.success() { Ok(value) } else { Err(failed(&status)) }
            }
            _ => Err("it names no source".to_owned()),
        }
    }
}

async fn bounded(source: impl AsyncRead + Unpin) -> Result<String, String> {
    let mut value = String::new();
    let length =
        source.take(MAX_BYTES + 1).read_to_string(&mut value).await.map_err(|cause| cause.to_string())?;
    if length as u64 > MAX_BYTES { Err("it is larger than 64 KiB".to_owned()) } else { Ok(value) }
}

pub(crate) async fn read_optional(
    credential: Option<&Credential>,
    name: &str,
    redactor: &Redactor,
) -> Result<Option<String>, String> {
    match credential {
        Some(credential) => credential.read(name, redactor).await.map(Some),
        None => Ok(None),
    }
}
