//! A git remote, and how to reach it without its token showing anywhere.

use std::fmt;

use crate::git::Call;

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
        let next: usize =
            std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
        call.env("GIT_CONFIG_COUNT", (next + 1).to_string())
            .env(format!("GIT_CONFIG_KEY_{next}"), format!("http.{}.extraHeader", self.url))
            .env(format!("GIT_CONFIG_VALUE_{next}"), format!("Authorization: {authorization}"))
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.url)
    }
}
