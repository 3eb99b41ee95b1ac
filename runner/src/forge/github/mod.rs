//! GitHub, and GitHub Enterprise Server.

mod api;
mod publish;
mod read;

use std::sync::Arc;

use jern_evidence::Receipt;
use jern_mcp::GitHubRead;
use jern_proxy::Connector;
use serde_json::{Value, json};

use self::api::GitHub;
use super::interface::{Forge, Proposal};
use crate::fault::{Fault, require};
use crate::spec::{self, Credential, ServiceUrl};

pub(super) fn connect(
    settings: &spec::GitHub,
    token: Option<&Credential>,
    connector: &Arc<Connector>,
) -> Result<impl Forge + use<>, Fault> {
    let is_name = |part: &str| {
        !part.is_empty()
            && part != ".."
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    require(
        settings.repository.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)),
        "publish.github.repository: write owner/name",
    )?;
    Ok(GitHub {
        token: token.cloned().ok_or_else(|| Fault::bad("publish.token: GitHub needs one"))?,
        api: ServiceUrl::parse(
            "publish.github.api",
            settings.api.as_deref().unwrap_or("https://api.github.com"),
        )?,
        settings: settings.clone(),
        connector: connector.clone(),
    })
}

#[async_trait::async_trait]
impl Forge for GitHub {
    async fn propose(&self, proposal: &Proposal<'_>) -> Result<Value, Fault> {
        let pull = self.open_pull_request(proposal).await.map_err(Fault::broken)?;
        Ok(json!({"number": pull["number"], "url": pull["html_url"]}))
    }

    async fn create_check(&self, commit: &str, receipt: &Receipt) -> Result<Value, Fault> {
        let check = self.create_check_run(commit, receipt).await.map_err(Fault::broken)?;
        Ok(json!({"id": check["id"], "url": check["html_url"]}))
    }

    async fn read(&self, what: GitHubRead) -> Result<String, Fault> {
        self.read_as_text(what).await.map_err(Fault::broken)
    }
}
