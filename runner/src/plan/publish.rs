//! Where an attempt's work goes.

use std::sync::Arc;

use jern_proxy::Connector;
use jern_worktree::Remote;

use super::source::Address;
use crate::fault::{Fault, require};
use crate::forge::{self, Forge};
use crate::spec::{Spec, local_folder};

#[derive(Clone)]
pub(crate) struct Target {
    remote: Address,
    pub(crate) branch: String,
    /// The pull request's base, unless that is left to the remote.
    pub(crate) base: Option<String>,
    pub(crate) withholds_workflows: bool,
    pub(crate) shows_screenshots: bool,
    pub(crate) forge: Option<Arc<dyn Forge>>,
}

impl Target {
    pub(super) fn new(spec: &Spec, run_id: &str, connector: &Arc<Connector>) -> Result<Option<Self>, Fault> {
        let Some(publish) = &spec.publish else { return Ok(None) };
        let source_url = spec.repo.source.as_ref().filter(|source| local_folder(source).is_none());
        let Some(remote) = publish.remote.as_ref().or(source_url) else {
            return Err(Fault::bad("publish.remote: it is missing, and the source is no URL"));
        };
        for (key, name) in [("branch", &publish.branch), ("base", &publish.base)] {
            let is_valid = name.as_deref().is_none_or(jern_worktree::is_branch_name);
            require(is_valid, format!("publish.{key}: it is not a branch's name"))?;
        }
        let mut token = publish.token.clone();
        if token.is_none() && Some(remote) == spec.repo.source.as_ref() {
            token.clone_from(&spec.repo.token);
        }
        let forge = forge::connect(publish, token.as_ref(), connector)?;
        require(forge.is_some() || !publish.screenshots, "publish.screenshots: it needs publish.github")?;
        Ok(Some(Self {
            remote: Address::new(remote, token),
            branch: publish.branch.clone().unwrap_or_else(|| format!("jern/{run_id}")),
            base: publish.base.clone(),
            withholds_workflows: !publish.workflows,
            shows_screenshots: publish.screenshots,
            forge,
        }))
    }

    /// With the token as it is now.
    pub(crate) async fn remote(&self) -> Result<Remote, Fault> {
        self.remote.remote("publish.token").await
    }
}
