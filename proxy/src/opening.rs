//! What a proxy needs in order to open TLS, and which hosts it opens: those with a rule or a credential.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use hyper::header::HeaderValue;
use hyper::{HeaderMap, Request, StatusCode};

use crate::connector::Target;
use crate::judge::redirecting_header;
use crate::mask::Mask;
use crate::origin::Scheme;
use crate::proxy::Rejection;
use crate::{Authority, Credential, Proxy, echo, lock};

/// Past this many, a host is reported each time that it is opened.
const MAX_REMEMBERED: usize = 1000;

/// The authority and the credentials of one sandbox's proxy.
pub struct Opening {
    pub(crate) authority: Arc<Authority>,
    credentials: Vec<Arc<Credential>>,
    report: Box<dyn Fn(&str) + Send + Sync>,
    reported: Mutex<BTreeSet<String>>,
}

impl Opening {
    /// `report` gets the name of each host whose TLS is opened, before any request to it is read.
    pub fn new(
        authority: Arc<Authority>,
        credentials: Vec<Arc<Credential>>,
        report: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        Self { authority, credentials, report: Box::new(report), reported: Mutex::default() }
    }

    pub(crate) fn report(&self, host: &str) {
        let mut reported = lock(&self.reported);
        if !reported.contains(host) {
            (self.report)(host);
            if reported.len() < MAX_REMEMBERED {
                reported.insert(host.to_owned());
            }
        }
    }
}

impl Proxy {
    /// Whether each request to `target` has to be read.
    pub(crate) fn reads_requests(&self, scheme: Scheme, target: &Target) -> bool {
        self.credentials().any(|credential| credential.is_for(scheme, target))
            || self.reach.has_rules_for(target)
    }

    /// What masks the replies of `host`, on any port, if it has a credential.
    pub(crate) fn mask_for(&self, host: &str) -> Option<Mask> {
        let mut its_own =
            self.credentials().filter(|credential| credential.host().as_str() == host).peekable();
        its_own.peek()?;
        Some(Mask::new(its_own.flat_map(Credential::secrets)))
    }

    pub(crate) fn has_credential(&self, host: &str) -> bool {
        self.credentials().any(|credential| credential.host().as_str() == host)
    }

    /// Gives a judged request its credentials, in place of any header of the same name. Returns those that it got.
    pub(crate) async fn add_credentials<B>(
        &self,
        scheme: Scheme,
        target: &Target,
        request: &mut Request<B>,
    ) -> Result<Vec<&Credential>, Rejection> {
        let is_redirected = redirecting_header(request.headers()).is_some();
        let mut added: Vec<&Credential> = Vec::new();
        for credential in self.credentials().filter(|credential| credential.is_for(scheme, target)) {
            let is_covered = credential.covers(request.method().as_str(), request.uri().path())
                && !(is_redirected && credential.allow.is_some());
            if is_covered && !added.iter().any(|earlier| earlier.header == credential.header) {
                let value = self.read(credential, target).await?;
                request.headers_mut().insert(credential.header.clone(), value);
                added.push(credential);
            }
        }
        if !added.is_empty() {
            remove_other_hosts(request.headers_mut());
        }
        if self.has_credential(&target.host) {
            echo::ask_for_searchable(request.headers_mut());
        }
        Ok(added)
    }

    async fn read(&self, credential: &Credential, target: &Target) -> Result<HeaderValue, Rejection> {
        credential.value().await.map_err(|why| {
            self.ledger.failed(&target.host, &why);
            let message = format!("the sandbox's proxy could not read its credential for {}", target.host);
            Rejection { status: StatusCode::BAD_GATEWAY, message }
        })
    }

    fn credentials(&self) -> impl Iterator<Item = &Credential> {
        self.opening.iter().flat_map(|opening| &opening.credentials).map(|credential| &**credential)
    }
}

/// A front end that trusts one of these would pass the credential on to another site.
fn remove_other_hosts(headers: &mut HeaderMap) {
    for name in ["forwarded", "x-forwarded-host", "x-host"] {
        headers.remove(name);
    }
}
