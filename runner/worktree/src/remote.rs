//! A git remote, and how to reach it without its token showing anywhere.

use std::fmt;

use crate::git::{Call, Git};

/// A repository to fetch from or push to.
#[derive(Clone)]
pub struct Remote {
    /// A URL or path, with no credential in it.
    pub url: String,
    /// The value of an HTTP `Authorization` header.
    pub authorization: Option<String>,
}

impl Remote {
    /// A git call that may talk to this remote. Arguments are public; the environment is not.
    pub(crate) fn call(&self, arguments: &[&str]) -> Call {
        let call =
            Call::new(arguments).env("GIT_HTTP_LOW_SPEED_LIMIT", "1").env("GIT_HTTP_LOW_SPEED_TIME", "120");
        let Some(authorization) = &self.authorization else { return call };
        call.setting(&format!("http.{}.extraHeader", self.url), format!("Authorization: {authorization}"))
    }

    /// A call that fetches `wanted`, and nothing that it refers to, into the runner's git directory.
    pub(crate) fn fetch_into(&self, git: &Git, options: &[&str], wanted: &[&str]) -> Call {
        let fetch = ["fetch", "--quiet", "--no-tags", "--recurse-submodules=no"];
        self.call(&[&fetch, options, &["--", &self.url], wanted].concat()).env("GIT_DIR", &git.dir)
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.url)
    }
}
