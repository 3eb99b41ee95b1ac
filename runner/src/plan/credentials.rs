//! `network.credentials`: the headers that the proxy adds, and how their values are read.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jern_evidence::{Phase, Redactor};
use jern_policy::RequestPattern;
use jern_proxy::{Token, TokenSource};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::fault::{Fault, require};
use crate::record::redactor;
use crate::spec::{Credential, CredentialPhase, HostCredential};
use crate::support::lock;

const MAX_CREDENTIALS: usize = 50;
/// Where only a token is given for `Basic`. GitHub asks for this name, and most other hosts ignore it.
const TOKEN_USER: &str = "x-access-token";
/// A command that takes longer is not run for every request.
const QUICK: Duration = Duration::from_millis(200);
/// How long such a command's value is used, unless the origin refuses it first.
const KEPT_FOR: Duration = Duration::from_secs(30);
const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(crate) struct PlannedCredential {
    pub(crate) phases: Vec<Phase>,
    pub(crate) credential: Arc<jern_proxy::Credential>,
}

pub(super) fn credentials(written: &[HostCredential]) -> Result<Vec<PlannedCredential>, Fault> {
    require(
        written.len() <= MAX_CREDENTIALS,
        format!("network.credentials: there may be {MAX_CREDENTIALS} at most"),
    )?;
    let plan = |(index, each)| credential(format!("network.credentials[{index}]"), each);
    written.iter().enumerate().map(plan).collect()
}

fn credential(key: String, written: &HostCredential) -> Result<PlannedCredential, Fault> {
    let scheme = written.scheme.clone().unwrap_or_default();
    require(
        scheme.bytes().all(|byte| byte.is_ascii_graphic()),
        format!("{key}.scheme: it is one word, such as Bearer or Basic, or empty"),
    )?;
    require(
        written.username.is_none() || is_basic(&scheme),
        format!("{key}.username: it is for the scheme Basic"),
    )?;
    require(!written.phases.is_empty(), format!("{key}.phases: with none, no request would get it"))?;
    let source = Source {
        name: format!("{key}.value"),
        value: written.value.clone(),
        username: written.username.clone(),
        scheme,
        kept: Mutex::default(),
        turn: tokio::sync::Mutex::default(),
    };
    let mut credential = jern_proxy::Credential::new(&written.host, &written.header, Box::new(source))
        .map_err(|fault| Fault::bad(format!("{key}.{fault}")))?;
    if let Some(allow) = &written.allow {
        require(!allow.is_empty(), format!("{key}.allow: with none, no request would get it"))?;
        let patterns: Result<_, _> = allow.iter().cloned().map(RequestPattern::try_from).collect();
        credential.allow = Some(patterns.map_err(|fault| Fault::bad(format!("{key}.allow: {fault}")))?);
    }
    let phase = |phase: &CredentialPhase| match phase {
        CredentialPhase::Setup => Phase::Setup,
        CredentialPhase::Agent => Phase::Agent,
        CredentialPhase::Verification => Phase::Verification,
    };
    Ok(PlannedCredential {
        phases: written.phases.iter().map(phase).collect(),
        credential: credential.into(),
    })
}

struct Source {
    /// Its key in the spec.
    name: String,
    value: Credential,
    scheme: String,
    username: Option<String>,
    /// The value of a slow command, and when it was read.
    kept: Mutex<Option<(Token, Instant)>>,
    /// One command runs at a time, however many requests the sandbox makes.
    turn: tokio::sync::Mutex<()>,
}

#[async_trait::async_trait]
impl TokenSource for Source {
    async fn read(&self) -> Result<Token, String> {
        if self.value.command.is_none() {
            return self.read_afresh().await;
        }
        let _turn = self.turn.lock().await;
        if let Some((token, _)) = lock(&self.kept).as_ref().filter(|(_, since)| since.elapsed() < KEPT_FOR) {
            return Ok(token.clone());
        }
        let began = Instant::now();
        let token = self.read_afresh().await?;
        *lock(&self.kept) = (began.elapsed() > QUICK).then(|| (token.clone(), Instant::now()));
        Ok(token)
    }

    fn was_refused(&self) {
        *lock(&self.kept) = None;
    }
}

impl Source {
    async fn read_afresh(&self) -> Result<Token, String> {
        let name = &self.name;
        let value = self.value.read(name).await.map_err(|fault| fault.to_string())?;
        let value = value.trim();
        if value.len() < Redactor::SHORTEST {
            let shortest = Redactor::SHORTEST;
            return Err(format!("{name}: a value under {shortest} bytes cannot be told from ordinary text"));
        }
        let (header, secrets) = spell(&self.scheme, self.username.as_deref(), value);
        for secret in &secrets {
            redactor().hide(name, secret);
        }
        Token::new(&header, secrets)
            .ok_or_else(|| format!("{name} has a line break, or another control character"))
    }
}

fn is_basic(scheme: &str) -> bool {
    scheme.eq_ignore_ascii_case("basic")
}

/// The header's value, and each form in which a reply might give the secret away.
fn spell(scheme: &str, username: Option<&str>, value: &str) -> (String, Vec<String>) {
    let mut plain = vec![value.to_owned()];
    let mut sent = value.to_owned();
    if is_basic(scheme) {
        let login = login(username, value);
        sent = STANDARD.encode(&login);
        plain.extend(login.split_once(':').map(|(_, password)| password.to_owned()));
        plain.push(sent.clone());
    }
    let mut secrets = Vec::new();
    for text in plain.into_iter().filter(|text| text.len() >= Redactor::SHORTEST) {
        let quoted = serde_json::Value::from(text.as_str()).to_string();
        let in_json = &quoted[1..quoted.len() - 1];
        let in_url = utf8_percent_encode(&text, RESERVED_IN_URLS).to_string();
        // Without its padding, which a reply may drop or escape.
        let unpadded = Some(text.trim_end_matches('=')).filter(|rest| rest.len() >= Redactor::SHORTEST);
        secrets.extend([in_json.to_owned(), in_json.replace('/', "\\/"), in_url.replace("%2F", "/"), in_url]);
        secrets.push(unpadded.unwrap_or(&text).to_owned());
    }
    secrets.sort();
    secrets.dedup();
    (if scheme.is_empty() { sent } else { format!("{scheme} {sent}") }, secrets)
}

/// `user:password`, from a value that is that already, is that in Base64, or is a password alone.
fn login(username: Option<&str>, value: &str) -> String {
    let decoded = STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    match (username, decoded.filter(|text| text.contains(':') && !text.contains(char::is_control))) {
        (Some(username), _) => format!("{username}:{value}"),
        (None, Some(decoded)) => decoded,
        (None, None) if value.contains(':') => value.to_owned(),
        (None, None) => format!("{TOKEN_USER}:{value}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn basic_takes_a_login_in_each_usual_form() {
        let encoded = STANDARD.encode("bot:canary-1");
        for (username, value) in [(None, "bot:canary-1"), (None, &encoded), (Some("bot"), "canary-1")] {
            let (header, secrets) = spell("Basic", username, value);
            assert_eq!(header, format!("Basic {encoded}"));
            assert!(secrets.contains(&encoded) && secrets.contains(&"canary-1".to_owned()), "{secrets:?}");
        }
        assert_eq!(login(None, "canary-1"), "x-access-token:canary-1");
    }

    #[test]
    fn a_secret_is_known_as_json_and_urls_write_it() {
        let (header, secrets) = spell("", None, "can/ary+1==");
        assert_eq!(header, "can/ary+1==");
        for form in ["can/ary+1", "can\\/ary+1==", "can%2Fary%2B1%3D%3D"] {
            assert!(secrets.contains(&form.to_owned()), "{form}");
        }
    }
}
