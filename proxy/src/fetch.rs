//! `fetch_page`: a GET by the runner, under the same checks as the sandbox's own requests.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, HeaderName, LOCATION, USER_AGENT,
};
use hyper::{Method, Request, Response};
use url::{Position, Url};

use crate::judge::{Action, Destination, To};
use crate::ledger::Contact;
use crate::meter::Meter;
use crate::origin::{Connection, Scheme};
use crate::page::{self, Download, MAX_PAGE_BYTES};
use crate::{Proxy, Via, full};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
const LONGEST_URL: usize = 8192;

/// One fetch is one contact with each host that it reaches.
type Contacts = HashMap<String, (Arc<Meter>, Contact)>;

impl Proxy {
    /// Returns the page as readable text, or why not, both in words for the agent.
    pub async fn fetch_page(&self, url: &str) -> Result<String, String> {
        let fetch = tokio::time::timeout(TIME_LIMIT, self.follow(url)).await;
        fetch.map_err(|_| format!("the page did not arrive within {} s", TIME_LIMIT.as_secs()))?
    }

    async fn follow(&self, url: &str) -> Result<String, String> {
        let mut url =
            Url::parse(url).map_err(|why| format!("that is not a URL ({why}); start it with https://"))?;
        let mut contacts = Contacts::new();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.get(&url, &mut contacts).await?;
            let header = |name: HeaderName| {
                Some(String::from_utf8_lossy(response.headers().get(name)?.as_bytes()).into_owned())
            };
            if let Some(location) = header(LOCATION).filter(|_| response.status().is_redirection()) {
                url = url
                    .join(&location)
                    .map_err(|why| format!("the page redirects to something that is not a URL: {why}"))?;
                continue;
            }
            let status = response.status();
            let content_type = header(CONTENT_TYPE);
            let encoding = header(CONTENT_ENCODING);
            let download = Download { content_type, encoding, bytes: read_body(response.into_body()).await? };
            let page = format!("Address: {url}\nStatus: {status}\n\n{}", page::to_text(download).await?);
            let page = self.masked_page(&url, page);
            return if status.is_success() { Ok(page) } else { Err(page) };
        }
        Err(format!("the page redirects more than {MAX_REDIRECTS} times"))
    }

    /// A host may show a credential that it was sent with another request.
    fn masked_page(&self, url: &Url, page: String) -> String {
        let mask = self.mask_for(url.host_str().unwrap_or_default().trim_end_matches('.'));
        let masked = mask.and_then(|mask| mask.whole(page.as_bytes()));
        masked.map_or(page, |masked| String::from_utf8_lossy(&masked).into_owned())
    }

    /// Sends no cookie, and none of the credentials that a URL may hold.
    async fn get(&self, url: &Url, contacts: &mut Contacts) -> Result<Response<Incoming>, String> {
        let scheme = Scheme::parse(url.scheme())
            .ok_or_else(|| format!("only http and https are fetched, not {}", url.scheme()))?;
        if url.as_str().len() > LONGEST_URL {
            return Err(format!("the URL is longer than {LONGEST_URL} bytes"));
        }
        let port = url.port().unwrap_or(scheme.port());
        let to = To::Named(url.host_str().unwrap_or_default().to_owned(), port);
        let action = Action { method: &Method::GET, path: url.path(), redirecting_header: None };
        let target =
            self.judge_request(&Destination { scheme, to, claims: Vec::new(), action: Some(action) });
        let target = target.map_err(|refusal| self.refuse(refusal, Via::Fetch).message)?;
        let meter =
            contacts.get(&target.host).map_or_else(|| self.ledger.meter(), |(meter, _)| meter.clone());
        let connection = Connection::open(&self.connector, scheme, target.clone(), meter.clone()).await;
        let mut connection =
            connection.map_err(|error| self.unreached(&target, Via::Fetch, error).message)?;
        contacts
            .entry(target.host)
            .or_insert_with_key(|host| (meter.clone(), self.ledger.contact(host, port, Via::Fetch, meter)));

        let request = Request::get(&url[Position::BeforePath..Position::AfterQuery])
            .header(USER_AGENT, concat!("jern-runner/", env!("CARGO_PKG_VERSION")))
            .header(ACCEPT, "text/html, text/*;q=0.9, application/json;q=0.9, */*;q=0.1")
            .header(ACCEPT_ENCODING, "gzip")
            .body(full(""));
        connection
            .send(request.map_err(|why| format!("that URL cannot be requested: {why}"))?)
            .await
            .map_err(|error| error.to_string())
    }
}

/// Reads up to one byte past the limit, so that a cut can be told.
async fn read_body(mut body: Incoming) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_PAGE_BYTES
        && let Some(frame) = body.frame().await
    {
        let frame = frame.map_err(|why| format!("the page broke off: {why}"))?;
        bytes.extend(frame.data_ref().into_iter().flatten());
    }
    Ok(bytes)
}
