//! GitHub, and GitHub Enterprise Server.

mod api;
mod check;
mod error;
mod publish;
mod pull;
mod read;
mod trust;

use std::sync::Arc;

use jern_evidence::Receipt;
use jern_mcp::GitHubRead;
use jern_proxy::Connector;
use serde_json::Value;

use self::api::GitHub;
use super::interface::{Forge, Proposal};
use crate::fault::{Fault, require};
use crate::spec::{self, Credential, Publish, ServiceUrl};

const LONGEST_LABEL: usize = 50;

pub(super) fn connect(
    publish: &Publish,
    settings: &spec::GitHub,
    token: Option<&Credential>,
    connector: &Arc<Connector>,
) -> Result<impl Forge + use<>, Fault> {
    let is_name = |part: &str| {
        !part.is_empty()
            && part != ".."
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let is_repository =
        |text: &str| text.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name));
    require(is_repository(&settings.repository), "publish.github.repository: write owner/name")?;
    require(
        settings.head_repository.as_deref().is_none_or(is_repository),
        "publish.github.head_repository: write owner/name",
    )?;
    require(
        settings.labels.iter().all(|label| (1..=LONGEST_LABEL).contains(&label.trim().chars().count())),
        format!("publish.github.labels: a label has 1 to {LONGEST_LABEL} characters"),
    )?;
    Ok(GitHub {
        token: token.cloned().ok_or_else(|| Fault::bad("publish.token: GitHub needs one"))?,
        api: ServiceUrl::parse(
            "publish.github.api",
            settings.api.as_deref().unwrap_or("https://api.github.com"),
        )?,
        settings: settings.clone(),
        is_base_named: publish.base.is_some(),
        connector: connector.clone(),
    })
}

#[async_trait::async_trait]
impl Forge for GitHub {
    async fn propose(&self, proposal: &Proposal<'_>) -> Result<Value, Fault> {
        self.put_pull_request(proposal).await.map_err(Fault::broken)
    }

    async fn create_check(&self, commit: &str, receipt: &Receipt) -> Result<Value, Fault> {
        self.put_check(commit, receipt).await.map_err(Fault::broken)
    }

    async fn read(&self, what: GitHubRead) -> Result<String, Fault> {
        self.read_as_text(what).await.map_err(Fault::broken)
    }
}
