//! `browser_open`.

use chromiumoxide_cdp::cdp::browser_protocol::page::NavigateParams;
use chromiumoxide_cdp::cdp::js_protocol::runtime::EvaluateParams;
use url::Url;

use crate::events::Phase;
use crate::session::Session;
use crate::{Reply, line};

/// Checks an address before any browser is started for it.
pub(crate) fn web_address(text: &str) -> Reply<Url> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err(format!(
            "only http and https addresses can be opened, as in http://127.0.0.1:8080/; {:?} is not one",
            line(text, 200)
        )),
    }
}

impl Session {
    pub(crate) async fn open(&self, url: &Url) -> Reply {
        self.make_ready().await?;
        self.begin_action();
        let began = self.state().page.phase_began;
        let answer = self.call(NavigateParams::new(url.as_str())).await?;
        if answer["errorText"] == "net::ERR_ABORTED" {
            let mut state = self.state();
            state.page.enter(Phase::Idle);
            state.notes.clear();
            return Err(match state.page.status {
                _ if answer["isDownload"] == true => {
                    format!("{url} is a download, not a page; nothing was saved")
                }
                status @ (204 | 205) => {
                    format!("{url} answered {status} (no content), so there is no page to show")
                }
                _ => format!("the load of {url} was abandoned before a page arrived"),
            });
        }
        if answer["loaderId"].is_string() {
            self.until(|state| state.page.phase_began != began).await?;
        }
        self.settle().await?;
        self.read_back().await
    }

    /// Leaves a page that answers, and that has been set up.
    async fn make_ready(&self) -> Reply<()> {
        let is_lost = self.state().page.lost.is_some();
        let is_blank = self.state().page.url.is_empty();
        if is_lost {
            self.replace_page().await?;
        } else if !is_blank {
            if self.is_responsive().await {
                return Ok(());
            }
            self.kill_page().await;
            self.replace_page().await?;
            self.state().note("the page before did not answer, and was closed".to_owned());
        }
        // A navigation that overtakes a new page's set-up loses its events, and can crash the renderer.
        self.call(EvaluateParams::new("0")).await.map(drop)
    }
}

/// Chromium's name for a failed load, with what to do about it.
pub(crate) fn explain_failure(url: &str, failure: &str, status: u64) -> String {
    let hint = match failure.trim_start_matches("net::") {
        "ERR_CONNECTION_REFUSED" => "; nothing listens there, so start the server first".to_owned(),
        "ERR_TUNNEL_CONNECTION_FAILED" => {
            "; the sandbox's proxy refused this host, or could not reach it. Only hosts in network_allow pass, by name".to_owned()
        }
        "ERR_UNSAFE_REDIRECT" | "ERR_UNKNOWN_URL_SCHEME" => "; only http and https are allowed".to_owned(),
        "ERR_UNSAFE_PORT" => "; Chromium refuses this port, so serve on another".to_owned(),
        "ERR_HTTP_RESPONSE_CODE_FAILURE" => format!("; the server answered {status}, with no page"),
        _ => String::new(),
    };
    format!("{url} did not load: {failure}{hint}")
}
