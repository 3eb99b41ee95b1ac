//! GitHub's REST API, for one repository: patient with rate limits, and bounded in all that it reads.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LINK, USER_AGENT};
use hyper::{Method, Request, Response};
use jern_proxy::{Connector, full};
use serde_json::Value;

use super::error::Error;
use crate::record::redactor;
use crate::spec::{self, Credential, ServiceUrl};

/// Four tries in all.
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(3);
pub(super) const REQUEST_TIME: Duration = Duration::from_secs(30);
/// A rate limit that lasts longer than this is reported rather than waited out.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_PAGES: usize = 10;

pub(super) struct GitHub {
    pub(super) api: ServiceUrl,
    pub(super) settings: spec::GitHub,
    /// Whether the spec has `publish.base`.
    pub(super) is_base_named: bool,
    pub(super) token: Credential,
    pub(super) connector: Arc<Connector>,
}

impl GitHub {
    pub(super) fn url(&self, path: &str) -> String {
        let separator = if path.is_empty() { "" } else { "/" };
        format!("{}/repos/{}{separator}{path}", self.api.as_str(), self.settings.repository)
    }

    pub(super) async fn get(&self, path: &str) -> Result<Value, Error> {
        retry(|| async {
            json(self.send(Method::GET, &self.url(path), Some(&self.token), None).await?).await
        })
        .await
    }

    pub(super) async fn post(&self, path: &str, token: &Credential, body: &Value) -> Result<Value, Error> {
        retry(|| async {
            json(self.send(Method::POST, &self.url(path), Some(token), Some(body)).await?).await
        })
        .await
    }

    /// The items of every page, up to a bound.
    pub(super) async fn list(&self, path: &str) -> Result<Vec<Value>, Error> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let mut next = Some(self.url(&format!("{path}{separator}per_page=100")));
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            // The token goes to the API alone, wherever a link points.
            let Some(url) = next.take().filter(|url| url.starts_with(&format!("{}/", self.api.as_str())))
            else {
                break;
            };
            let page;
            (next, page) = retry(|| async {
                let response = self.send(Method::GET, &url, Some(&self.token), None).await?;
                let links =
                    response.headers().get(LINK).and_then(|links| links.to_str().ok()).unwrap_or_default();
                let next = links
                    .split(',')
                    .find(|link| link.contains("rel=\"next\""))
                    .and_then(|link| link.split(['<', '>']).nth(1));
                Ok((next.map(str::to_owned), json(response).await?))
            })
            .await?;
            items.extend(page.as_array().cloned().unwrap_or_default());
        }
        Ok(items)
    }

    /// One try. A status of 400 or above is an error.
    pub(super) async fn send(
        &self,
        method: Method,
        url: &str,
        token: Option<&Credential>,
        body: Option<&Value>,
    ) -> Result<Response<Incoming>, Error> {
        let mut request = Request::builder()
            .method(method)
            .uri(url)
            .header(USER_AGENT, "jern-runner")
            .header(ACCEPT, "application/vnd.github+json")
            .header(CONTENT_TYPE, "application/json")
            .header("X-GitHub-Api-Version", "2022-11-28");
        if let Some(token) = spec::read_optional(token, "publish.token").await.map_err(Error::lasting)? {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let body = body.cloned().map(|mut body| {
            redactor().json_strings(&mut body);
            body.to_string()
        });
        let request = request.body(full(body.unwrap_or_default())).map_err(Error::lasting)?;
        let response = tokio::time::timeout(REQUEST_TIME, self.connector.send(request))
            .await
            .map_err(Error::passing)?
            .map_err(Error::passing)?;
        let status = response.status();
        tracing::debug!(%status, url = url.split('?').next(), "GitHub answers");
        if status.as_u16() < 400 {
            return Ok(response);
        }
        let headers = response.headers().clone();
        Err(Error::answered(status, &headers, &json(response).await.unwrap_or_default()))
    }
}

pub(super) async fn retry<T, F: Future<Output = Result<T, Error>>>(
    attempt: impl Fn() -> F,
) -> Result<T, Error> {
    let mut limits = 0;
    let as_asked = |error: &Error, pause: Option<Duration>| {
        let asked = error.wait(limits).filter(|asked| *asked <= LONGEST_WAIT)?;
        limits += u32::from(error.is_unnamed_limit());
        Some(asked.max(pause?))
    };
    attempt.retry(PAUSES).adjust(as_asked).await
}

pub(super) async fn json(response: Response<Incoming>) -> Result<Value, Error> {
    if response.status().is_redirection() {
        return Err(Error::lasting(
            "GitHub says that the repository has moved; mend publish.github.repository",
        ));
    }
    let body = http_body_util::Limited::new(response.into_body(), MAX_REPLY_BYTES).collect();
    let bytes = tokio::time::timeout(REQUEST_TIME, body)
        .await
        .map_err(Error::passing)?
        .map_err(Error::passing)?
        .to_bytes();
    serde_json::from_slice(&bytes).map_err(Error::passing)
}
