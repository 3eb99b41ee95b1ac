//! Which addresses a repository's own files may send the runner to.
//!
//! `.gitmodules` and `.lfsconfig` are untrusted. An address in them is used only on the host of a remote that
//! the operator named, and with that remote's credentials only within the folder that holds that remote.

use crate::Remote;
use crate::git::Call;

/// A remote to fetch from, and how far it is trusted.
#[derive(Clone, Debug)]
pub(crate) struct Reach {
    pub(crate) remote: Remote,
    trust: Trust,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trust {
    /// The operator named it.
    Named,
    /// It lies beside a named remote, and is asked with the same credentials.
    Beside,
    /// It is elsewhere on that host, and is asked without them.
    Anonymous,
}

impl Reach {
    pub(crate) fn named(remote: &Remote) -> Self {
        Self { remote: remote.clone(), trust: Trust::Named }
    }

    pub(crate) fn call(&self, arguments: &[&str]) -> Call {
        let call = self.remote.call(arguments);
        match self.trust {
            Trust::Named => call,
            Trust::Beside => call.setting("http.followRedirects", "false"),
            Trust::Anonymous => call
                .setting("http.followRedirects", "false")
                .setting("credential.helper", "")
                .env("GIT_ASKPASS", ""),
        }
    }
}

/// A git URL, taken apart.
struct Address<'a> {
    /// All that comes before the path: `https://host/`, `git@host:`, or `/` on this machine.
    prefix: &'a str,
    /// Empty on this machine.
    host: String,
    port: Option<&'a str>,
    path: Vec<&'a str>,
}

impl<'a> Address<'a> {
    fn parse(url: &'a str) -> Option<Self> {
        let (authority, path) = match url.split_once("://") {
            Some(("file", path)) if path.starts_with('/') => ("", path),
            Some(("http" | "https" | "ssh" | "git", rest)) if !rest.starts_with('/') => {
                rest.split_once('/')?
            }
            Some(_) => return None,
            None if url.starts_with('/') => ("", url),
            None => url.split_once(':').filter(|(host, _)| !host.is_empty() && !host.contains('/'))?,
        };
        let path = path.trim_start_matches('/');
        let host = authority.rsplit('@').next().unwrap_or_default();
        let (host, port) = match host.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
            _ => (host, None),
        };
        Some(Self {
            prefix: url.strip_suffix(path)?,
            host: host.to_ascii_lowercase(),
            port,
            path: path.split('/').filter(|segment| !segment.is_empty()).collect(),
        })
    }

    fn is_http(&self) -> bool {
        self.prefix.starts_with("http://") || self.prefix.starts_with("https://")
    }
}

/// The URL that `written` means in the `.gitmodules` of the repository at `parent`.
pub(crate) fn resolve(parent: &str, written: &str) -> Option<String> {
    if !written.starts_with("./") && !written.starts_with("../") {
        return Some(written.to_owned());
    }
    let Address { prefix, mut path, .. } = Address::parse(parent)?;
    for segment in written.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = path.pop()?,
            name => path.push(name),
        }
    }
    Some(format!("{prefix}{}", path.join("/")))
}

/// How to reach `url`, which the repository at `named` refers to, or why it must not be reached.
/// `allows_local` is asked only about a path on this machine.
pub(crate) fn reach(named: &Remote, url: &str, allows_local: impl Fn() -> bool) -> Result<Reach, String> {
    let unknown = || "its address is not one that the runner follows".to_owned();
    let wanted = Address::parse(url).ok_or_else(unknown)?;
    let known = Address::parse(&named.url).ok_or_else(unknown)?;
    if wanted.host.is_empty() {
        if !known.host.is_empty() || !allows_local() {
            return Err("it names another repository on this machine".to_owned());
        }
        return Ok(Reach {
            remote: Remote { url: url.to_owned(), authorization: None },
            trust: Trust::Beside,
        });
    }
    if !is_plain(&wanted.host, "[]:") || !wanted.path.iter().all(|segment| is_plain(segment, "~+@")) {
        return Err(unknown());
    }
    if wanted.host != known.host || wanted.is_http() && known.is_http() && wanted.port != known.port {
        return Err(format!("it is on another host than the repository, {:.100}", wanted.host));
    }
    // The scheme, the login and the port are always the operator's, never the repository's.
    let path = wanted.path.join("/");
    let folder = known.path.split_last().map_or(&[][..], |(_, folder)| folder);
    if wanted.path.starts_with(folder) {
        let remote = Remote { url: format!("{}{path}", known.prefix), ..named.clone() };
        return Ok(Reach { remote, trust: Trust::Beside });
    }
    let url = if known.is_http() {
        format!("{}{path}", known.prefix)
    } else {
        format!("https://{}/{path}", known.host)
    };
    Ok(Reach { remote: Remote { url, authorization: None }, trust: Trust::Anonymous })
}

/// Whether nothing could take this for an option, an escape, a query or a step upward.
fn is_plain(text: &str, also: &str) -> bool {
    !text.starts_with('-')
        && !text.bytes().all(|byte| byte == b'.')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c) || also.contains(c))
}

/// Whether the operator's git lets a submodule be a path on this machine. By default it does not.
pub(crate) fn operator_allows_local() -> bool {
    let setting = Call::new(&["config", "protocol.file.allow"]).in_folder("/".as_ref()).text();
    setting.is_ok_and(|value| value == "always")
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "https://git.test/team/app.git";

    /// The URL that is asked, and whether the token goes with it.
    fn asked(source: &str, written: &str) -> Option<(String, bool)> {
        let named = Remote { url: source.to_owned(), authorization: Some("token".to_owned()) };
        let Reach { remote, .. } = reach(&named, &resolve(source, written)?, || false).ok()?;
        Some((remote.url, remote.authorization.is_some()))
    }

    #[test]
    fn a_repository_beside_the_source_is_asked_as_the_source_is() {
        for written in ["../lib.git", "git@git.test:team/lib.git", "http://x:y@GIT.test/team/lib.git"] {
            assert_eq!(asked(SOURCE, written), Some(("https://git.test/team/lib.git".to_owned(), true)));
        }
        assert_eq!(
            asked("git@git.test:team/app", "../lib"),
            Some(("git@git.test:team/lib".to_owned(), true))
        );
    }

    #[test]
    fn another_owners_repository_is_asked_without_the_token() {
        for source in [SOURCE, "git@git.test:team/app"] {
            assert_eq!(
                asked(source, "../../other/lib"),
                Some(("https://git.test/other/lib".to_owned(), false))
            );
        }
    }

    #[test]
    fn no_other_address_is_asked() {
        let refused = [
            "https://other.test/team/lib",
            "https://git.test:8443/team/lib",
            "https://git.test@other.test/team/lib",
            "https://git.test/team/../other/lib",
            "https://git.test/team/%2e%2e/other/lib",
            "https://git.test/team/lib?to=other",
            "../../../other.test/lib",
            "git@git.test:-oProxyCommand=x",
            "ext::sh -c x",
            "file:///srv/private",
            "/srv/private",
            "private",
            "",
        ];
        for written in refused {
            assert_eq!(asked(SOURCE, written), None, "{written}");
        }
        assert_eq!(asked("/srv/app", "../private"), None);
    }
}
