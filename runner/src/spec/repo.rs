//! Where the repository comes from.

use std::path::{Path, PathBuf};

use base64::Engine;
use jern_evidence::Redactor;
use jern_worktree::{Origin, Remote};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Credential;

super::sections! {
    pub(crate) struct Repo {
        /// A folder or a git URL. The default is the current folder.
        pub(crate) source: Option<String>,
        /// A branch, tag or commit. Without one, a folder is taken as it is on disk.
        #[serde(rename = "ref")]
        pub(crate) reference: Option<String>,
        pub(crate) token: Option<Credential>,
    }
}

impl Repo {
    /// The source, unless it is a URL. As for git, a colon before any slash makes it one.
    pub(crate) fn folder(&self) -> Option<&Path> {
        let source = self.source.as_deref().unwrap_or(".");
        let is_url =
            source.split('/').next().is_some_and(|first| first.contains(':')) && !Path::new(source).exists();
        (!is_url).then_some(Path::new(source))
    }

    /// The source as it may be shown: an absolute path, or a URL without its login.
    pub(crate) fn shown(&self) -> String {
        match self.folder() {
            Some(folder) => folder.canonicalize().unwrap_or_else(|_| folder.to_owned()).display().to_string(),
            None => without_login(self.source.as_deref().unwrap_or_default()).0,
        }
    }

    pub(crate) async fn origin(&self, private: Vec<PathBuf>, redactor: &Redactor) -> Result<Origin, String> {
        let is_bare = |folder: &Path| {
            folder.join("HEAD").is_file() && folder.join("objects").is_dir() && folder.join("refs").is_dir()
        };
        Ok(match (self.folder(), self.reference.clone()) {
            (Some(folder), _) if !folder.is_dir() => {
                return Err(format!("{} is neither a folder nor a git URL", folder.display()));
            }
            (Some(folder), reference) if is_bare(folder) => {
                Origin::Remote { remote: Remote { url: self.shown(), authorization: None }, reference }
            }
            (Some(folder), None) => Origin::Folder { path: folder.to_owned(), private },
            (Some(folder), Some(reference)) => Origin::Commit { path: folder.to_owned(), reference },
            (None, reference) => {
                let remote = remote(
                    self.source.as_deref().unwrap_or_default(),
                    self.token.as_ref(),
                    "repo.token",
                    redactor,
                )
                .await?;
                Origin::Remote { remote, reference }
            }
        })
    }
}

/// A remote whose token, or the login in its URL, travels in a header, and is hidden in both forms.
pub(crate) async fn remote(
    url: &str,
    token: Option<&Credential>,
    name: &str,
    redactor: &Redactor,
) -> Result<Remote, String> {
    let (url, login) = without_login(url);
    let login = match token {
        Some(token) => Some(("x-access-token".to_owned(), token.read(name, redactor).await?)),
        None => login,
    };
    let authorization = login.filter(|_| url.starts_with("http")).map(|(user, password)| {
        let encoded = base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"));
        [&password, &encoded].into_iter().for_each(|value| redactor.hide(name, value));
        format!("Basic {encoded}")
    });
    Ok(Remote { url, authorization })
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
