//! Where an attempt's work goes.

use jern_evidence::Redactor;
use jern_worktree::Remote;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Credential, Repo, Spec};

super::sections! {
    pub(crate) struct Publish {
        /// A git URL. The default is the repository's source, if that is one.
        pub(crate) remote: Option<String>,
        /// The default is `jern/` and the run's id. If it exists, the attempt continues from it.
        pub(crate) branch: Option<String>,
        /// The pull request's base. The default is the remote's default branch.
        pub(crate) base: Option<String>,
        /// The default is `repo.token`, where the remote is the source.
        pub(crate) token: Option<Credential>,
        /// Whether changes under `.github/workflows/` may be published.
        pub(crate) workflows: bool,
        /// Whether to show the screenshots in the pull request, from a branch of their own.
        pub(crate) screenshots: bool,
        pub(crate) github: Option<GitHub>,
    }

    pub(crate) struct GitHub {
        pub(crate) api: Option<String>,
        /// `owner/name`
        pub(crate) repository: String,
        /// A token that can write checks and nothing else. The default is `publish.token`.
        pub(crate) checks_token: Option<Credential>,
        pub(crate) details_url: Option<String>,
    }
}

impl Spec {
    pub(crate) fn withholds_workflows(&self) -> bool {
        self.publish.as_ref().is_some_and(|publish| !publish.workflows)
    }

    /// Fills in what `publish` leaves to its defaults, but for the base, which the remote knows.
    pub(crate) fn complete_publish(&mut self, run_id: &str) {
        let Some(publish) = &mut self.publish else { return };
        publish.branch.get_or_insert_with(|| format!("jern/{run_id}"));
        publish.remote = publish.remote.take().or(self.repo.source.clone());
        if publish.token.is_none() && publish.remote == self.repo.source {
            publish.token.clone_from(&self.repo.token);
        }
    }
}

impl Publish {
    pub(crate) fn branch(&self) -> &str {
        self.branch.as_deref().unwrap_or_default()
    }

    /// With the token as it is now.
    pub(crate) async fn remote(&self, redactor: &Redactor) -> Result<Remote, String> {
        let named = Repo { source: self.remote.clone(), ..Repo::default() };
        let url = if named.folder().is_some() { named.shown() } else { named.source.unwrap_or_default() };
        super::repo::remote(&url, self.token.as_ref(), "publish.token", redactor).await
    }

    pub(super) fn check(&self, repo: &Repo) -> Result<(), String> {
        use super::check::{check_service_url, require};
        require(
            self.remote.is_some() || repo.folder().is_none(),
            "publish.remote: it is missing, and the source is no URL",
        )?;
        for (key, name) in [("branch", &self.branch), ("base", &self.base)] {
            require(
                name.iter().all(|name| jern_worktree::is_branch_name(name)),
                &format!("publish.{key}: it is not a branch's name"),
            )?;
        }
        let Some(github) = &self.github else {
            return require(!self.screenshots, "publish.screenshots: it needs publish.github");
        };
        let is_name = |part: &str| {
            !part.is_empty()
                && part != ".."
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        require(
            github.repository.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)),
            "publish.github.repository: write owner/name",
        )?;
        let is_source = self.remote.is_none() || self.remote == repo.source;
        require(
            self.token.is_some() || is_source && repo.token.is_some(),
            "publish.token: GitHub needs one",
        )?;
        check_service_url("publish.github.api", github.api())
    }
}

impl GitHub {
    pub(crate) fn api(&self) -> &str {
        self.api.as_deref().unwrap_or("https://api.github.com").trim_end_matches('/')
    }
}
