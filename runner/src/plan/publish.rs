//! Where an attempt's work goes.

use std::sync::Arc;

use jern_proxy::Connector;
use jern_worktree::{Committer, Remote};

use super::source::Address;
use crate::fault::{Fault, require};
use crate::forge::{self, Forge};
use crate::spec::{Author, Credential, GitHub, Spec, local_folder, read_optional};

#[derive(Clone)]
pub(crate) struct Target {
    remote: Address,
    pub(crate) branch: String,
    /// The pull request's base, unless that is left to the remote.
    pub(crate) base: Option<String>,
    pub(crate) withholds_workflows: bool,
    pub(crate) shows_screenshots: bool,
    pub(crate) forge: Option<Arc<dyn Forge>>,
    author: Option<Author>,
    signing_key: Option<Credential>,
}

impl Target {
    pub(super) fn new(spec: &Spec, run_id: &str, connector: &Arc<Connector>) -> Result<Option<Self>, Fault> {
        let Some(publish) = &spec.publish else { return Ok(None) };
        let source_url = spec.repo.source.as_ref().filter(|source| local_folder(source).is_none());
        let fork_url = source_url.zip(publish.github.as_ref()).and_then(|(url, github)| fork_of(url, github));
        let Some(remote) = publish.remote.as_ref().or(fork_url.as_ref()).or(source_url) else {
            return Err(Fault::bad("publish.remote: it is missing, and the source is no URL"));
        };
        for (key, name) in [("branch", &publish.branch), ("base", &publish.base)] {
            let is_valid = name.as_deref().is_none_or(jern_worktree::is_branch_name);
            require(is_valid, format!("publish.{key}: it is not a branch's name"))?;
        }
        if let Some(Author { name, email }) = &publish.author {
            for (key, text) in [("name", name), ("email", email)] {
                let is_plain = !text.contains(|c: char| c.is_control() || c == '<' || c == '>');
                require(
                    is_plain && text.contains(char::is_alphanumeric),
                    format!("publish.author.{key}: it is one line of text, without < or >"),
                )?;
            }
        }
        let mut token = publish.token.clone();
        if token.is_none() && [spec.repo.source.as_ref(), fork_url.as_ref()].contains(&Some(remote)) {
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
            author: publish.author.clone(),
            signing_key: publish.signing_key.clone(),
        }))
    }

    /// Reads the signing key.
    pub(crate) async fn committer(&self) -> Result<Committer, Fault> {
        let mut committer = Committer::default();
        if let Some(author) = &self.author {
            committer.name.clone_from(&author.name);
            committer.email.clone_from(&author.email);
        }
        committer.ssh_key = read_optional(self.signing_key.as_ref(), "publish.signing_key").await?;
        Ok(committer)
    }

    /// With the token as it is now.
    pub(crate) async fn remote(&self) -> Result<Remote, Fault> {
        self.remote.remote("publish.token").await
    }
}

/// The URL of `head_repository` on the same host, if `source` is the URL of `repository`.
fn fork_of(source: &str, github: &GitHub) -> Option<String> {
    let fork = github.head_repository.as_ref()?;
    let path = source.trim_end_matches('/');
    let (path, suffix) = path.strip_suffix(".git").map_or((path, ""), |path| (path, ".git"));
    let (host, name) = path.split_at_checked(path.len().checked_sub(github.repository.len())?)?;
    let is_repository = host.ends_with(['/', ':']) && name.eq_ignore_ascii_case(&github.repository);
    is_repository.then(|| format!("{host}{fork}{suffix}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forks_url_is_made_only_from_the_repositorys() {
        let github =
            GitHub { repository: "o/r".into(), head_repository: Some("me/f".into()), ..GitHub::default() };
        for (source, fork) in [
            ("https://git.test/o/r.git", Some("https://git.test/me/f.git")),
            ("https://git.test/O/R/", Some("https://git.test/me/f")),
            ("git@git.test:o/r.git", Some("git@git.test:me/f.git")),
            ("https://git.test/too/r.git", None),
            ("https://git.test/me/f.git", None),
        ] {
            assert_eq!(fork_of(source, &github).as_deref(), fork);
        }
    }
}
