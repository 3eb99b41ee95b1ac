//! Where the repository comes from.

use std::path::{Path, PathBuf};

use base64::Engine;
use jern_worktree::{Origin, Remote};
use percent_encoding::percent_decode_str;

use crate::fault::{Fault, require};
use crate::record::redactor;
use crate::spec::{Credential, Repo, local_folder};

pub(crate) struct Source {
    address: Address,
    /// A branch, tag or commit. Without one, a folder is taken as it is on disk.
    pub(crate) reference: Option<String>,
}

/// A repository, as the operator named it.
#[derive(Clone)]
pub(super) enum Address {
    Folder(PathBuf),
    Url { url: String, token: Option<Credential> },
}

impl Source {
    pub(crate) fn new(repo: &Repo) -> Result<Self, Fault> {
        let is_reference = |name: &String| !name.is_empty() && !name.starts_with('-');
        require(repo.reference.iter().all(is_reference), "repo.ref: it is not a branch, tag or commit")?;
        let source = repo.source.as_deref().unwrap_or(".");
        require(!source.is_empty(), "repo.source: it is empty")?;
        Ok(Self { address: Address::new(source, repo.token.clone()), reference: repo.reference.clone() })
    }

    /// The source, unless it is a URL.
    pub(crate) fn folder(&self) -> Option<&Path> {
        match &self.address {
            Address::Folder(folder) => Some(folder),
            Address::Url { .. } => None,
        }
    }

    /// The folder, if its files are taken as they are on disk and not from a commit.
    pub(crate) fn as_on_disk(&self) -> Option<&Path> {
        self.folder().filter(|folder| self.reference.is_none() && !is_bare(folder))
    }

    /// The source as it may be shown: an absolute path, or a URL without its login.
    pub(crate) fn shown(&self) -> String {
        self.address.shown()
    }

    /// What the work tree is made from, with `commit` in place of its ref. A copy of a folder leaves out what is `private`.
    pub(crate) async fn origin_at(
        &self,
        commit: Option<&str>,
        private: Vec<PathBuf>,
    ) -> Result<Origin, Fault> {
        let reference = commit.map(str::to_owned).or(self.reference.clone());
        let Some(folder) = self.folder().filter(|folder| !is_bare(folder)) else {
            return Ok(Origin::Remote { remote: self.address.remote("repo.token").await?, reference });
        };
        require(folder.is_dir(), format!("{} is neither a folder nor a git URL", folder.display()))?;
        Ok(match reference {
            None => Origin::Folder { path: folder.to_owned(), private },
            Some(reference) => Origin::Commit { path: folder.to_owned(), reference },
        })
    }
}

fn is_bare(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir() && folder.join("refs").is_dir()
}

impl Address {
    pub(super) fn new(text: &str, token: Option<Credential>) -> Self {
        match local_folder(text) {
            Some(folder) => Self::Folder(folder.to_owned()),
            None => Self::Url { url: text.to_owned(), token },
        }
    }

    fn shown(&self) -> String {
        match self {
            Self::Folder(folder) => {
                folder.canonicalize().unwrap_or_else(|_| folder.clone()).display().to_string()
            }
            Self::Url { url, .. } => without_login(url).0,
        }
    }

    /// With the token as it is now. That, or the login in the URL, travels in a header, and is redacted in both
    /// forms as `name`.
    pub(super) async fn remote(&self, name: &str) -> Result<Remote, Fault> {
        let mut remote = Remote { url: self.shown(), authorization: None };
        let login = match self {
            Self::Folder(_) => None,
            Self::Url { token: Some(token), .. } => {
                Some(("x-access-token".to_owned(), token.read(name).await?))
            }
            Self::Url { url, .. } => without_login(url).1,
        };
        if let Some((user, password)) = login.filter(|_| remote.url.starts_with("http")) {
            let encoded = base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"));
            redactor().hide(name, &password);
            redactor().hide(name, &encoded);
            remote.authorization = Some(format!("Basic {encoded}"));
        }
        Ok(remote)
    }
}

fn without_login(text: &str) -> (String, Option<(String, String)>) {
    let url = url::Url::parse(text).ok().filter(|url| url.scheme().starts_with("http"));
    let Some(mut url) = url.filter(|url| !url.username().is_empty() || url.password().is_some()) else {
        return (text.to_owned(), None);
    };
    let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let login = (decode(url.username()), decode(url.password().unwrap_or_default()));
    // An http URL has a host, which is all that these need.
    let _ = (url.set_username(""), url.set_password(None));
    (url.into(), Some(login))
}
