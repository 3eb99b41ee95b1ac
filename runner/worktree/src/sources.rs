//! Where to get what a commit refers to and the history lacks: submodules, LFS content, and filtered objects.

use std::cell::OnceCell;

use base64::Engine;
use percent_encoding::percent_decode_str;

use crate::Remote;
use crate::git::Call;
use crate::repository::Repository;

/// So many of a local repository's remotes are tried.
const MAX_REMOTES: usize = 3;

/// The places that the operator chose, never one that the repository's files name.
pub(crate) struct Sources<'a> {
    /// The operator's own repository, if the origin is one.
    pub(crate) local: Option<&'a Repository>,
    named: Vec<&'a Remote>,
    all: OnceCell<Vec<Remote>>,
}

impl<'a> Sources<'a> {
    pub(crate) fn new(local: Option<&'a Repository>, named: impl IntoIterator<Item = &'a Remote>) -> Self {
        Self { local, named: named.into_iter().collect(), all: OnceCell::new() }
    }

    /// The remotes of the spec, and then those of the local repository.
    pub(crate) fn remotes(&self) -> &[Remote] {
        self.all.get_or_init(|| {
            let configured = self.local.map(configured_remotes).unwrap_or_default();
            let mut all: Vec<Remote> = Vec::new();
            for remote in self.named.iter().copied().chain(&configured) {
                if all.iter().all(|known| known.url != remote.url) {
                    all.push(remote.clone());
                }
            }
            all
        })
    }
}

fn configured_remotes(repository: &Repository) -> Vec<Remote> {
    let list = Call::new(&["config", "-z", "--get-regexp", r"^remote\..*\.url$"]).in_folder(&repository.top);
    // It exits 1 when there is none.
    let list = list.text().unwrap_or_default();
    let urls = list.split('\0').filter_map(|setting| Some(setting.split_once('\n')?.1));
    let remote = |url: &str| {
        if url.starts_with('.') {
            return Remote { url: repository.top.join(url).display().to_string(), authorization: None };
        }
        without_login(url).unwrap_or_else(|| Remote { url: url.to_owned(), authorization: None })
    };
    urls.take(MAX_REMOTES).map(remote).collect()
}

/// Moves the login of an HTTP URL to a header, so that no argument or message holds it.
fn without_login(url: &str) -> Option<Remote> {
    let (scheme, rest) = url.split_once("://").filter(|(scheme, _)| scheme.starts_with("http"))?;
    let (authority, path) = rest.split_once('/')?;
    let (login, host) = authority.rsplit_once('@')?;
    // A name alone leaves the password to the operator's credential helper.
    let authorization = login.contains(':').then(|| {
        let login: Vec<u8> = percent_decode_str(login).collect();
        format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(login))
    });
    Some(Remote { url: format!("{scheme}://{host}/{path}"), authorization })
}
