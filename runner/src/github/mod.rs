//! GitHub's REST API, for one repository: patient with rate limits, and bounded in all that it reads.

mod publish;
mod read;

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LINK, RETRY_AFTER, USER_AGENT};
use hyper::{Method, Request, Response, StatusCode};
use jern_evidence::Redactor;
use jern_proxy::{Connector, full};
use serde_json::Value;

pub(crate) use self::publish::Proposal;
use crate::spec::{self, Credential};

const MAX_TRIES: u32 = 4;
const REQUEST_TIME: Duration = Duration::from_secs(30);
/// A rate limit that lasts longer than this is reported rather than waited out.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_PAGES: usize = 10;

pub(crate) struct GitHub {
    settings: spec::GitHub,
    token: Credential,
    connector: Arc<Connector>,
    redactor: Arc<Redactor>,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Error {
    message: String,
    /// Present if another try might work: how long GitHub asked us to wait, or zero.
    retry_after: Option<Duration>,
}

impl Error {
    fn lasting(message: impl ToString) -> Self {
        Self { message: message.to_string(), retry_after: None }
    }

    fn passing(message: impl ToString) -> Self {
        Self {
            message: format!("GitHub did not answer: {}", message.to_string()),
            retry_after: Some(Duration::ZERO),
        }
    }
}

impl GitHub {
    pub(crate) fn of(
        spec: &spec::Spec,
        connector: &Arc<Connector>,
        redactor: &Arc<Redactor>,
    ) -> Option<Self> {
        let publish = spec.publish.as_ref()?;

        Some(Self {
            settings: publish.github.clone()?,
            token: publish.token.clone()?,
            connector: connector.clone(),
            redactor: redactor.clone(),
        })
    }

    fn url(&self, path: &str) -> String {
        format!("{}/repos/{}/{path}", self.settings.api(), self.settings.repository)
    }

    async fn get(&self, path: &str) -> Result<Value, Error> {
        retry(|| async {
            json(self.send(Method::GET, &self.url(path), Some(&self.token), None).await?).await
        })
        .await
    }

    /// The items of every page, up to a bound.
    async fn list(&self, path: &str) -> Result<Vec<Value>, Error> {
        let (mut items, mut next) = (
            Vec::new(),
            Some(self.url(&format!("{path}{}per_page=100", if path.contains('?') { '&' } else { '?' }))),
        );
        for _ in 0..MAX_PAGES {
            // The token goes to the API alone, wherever a link points.
            let Some(url) = next.take().filter(|url| url.starts_with(&format!("{}/", self.settings.api())))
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
    async fn send(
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
        if let Some(token) =
            spec::read_optional(token, "publish.token", &self.redactor).await.map_err(Error::lasting)?
        {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let mut body = body.cloned();
        body.iter_mut().for_each(|body| self.redactor.json(body));
        let request = request
            .body(full(body.map(|body| body.to_string()).unwrap_or_default()))
            .map_err(Error::lasting)?;
        let response = tokio::time::timeout(REQUEST_TIME, self.connector.send(request))
            .await
            .map_err(Error::passing)?
            .map_err(Error::passing)?;
        let status = response.status();
        if status.as_u16() < 400 {
            return Ok(response);
        }
        let number = |name: &str| response.headers().get(name)?.to_str().ok()?.parse::<u64>().ok();
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let until_reset =
            reset.map(|at| at.saturating_sub(jiff::Timestamp::now().as_second().unsigned_abs()) + 1);
        let asked = number(RETRY_AFTER.as_str()).or(until_reset).map(Duration::from_secs);
        let retry_after = asked
            .or((status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS)
                .then_some(Duration::ZERO));
        let said = json(response).await.unwrap_or_default();
        let said = [&said["message"], &said["errors"][0]["message"]]
            .map(|text| text.as_str().unwrap_or_default())
            .join(" ");
        Err(Error { message: format!("GitHub answered {status}: {:.300}", said.trim()), retry_after })
    }
}

async fn retry<T, F: Future<Output = Result<T, Error>>>(attempt: impl Fn() -> F) -> Result<T, Error> {
    let mut tries = 1;
    loop {
        match attempt().await {
            Err(Error { retry_after: Some(asked), .. }) if tries < MAX_TRIES && asked <= LONGEST_WAIT => {
                tokio::time::sleep(asked.max(Duration::from_millis(250 << tries))).await;
                tries += 1;
            }
            result => return result,
        }
    }
}

async fn json(response: Response<Incoming>) -> Result<Value, Error> {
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
