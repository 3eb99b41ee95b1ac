//! `browser_open` and `browser_close`.

use chromiumoxide_cdp::cdp::browser_protocol::page::NavigateParams;
use chromiumoxide_cdp::cdp::js_protocol::runtime::EvaluateParams;
use url::Url;

use crate::events::Phase;
use crate::session::Session;
use crate::{Detail, Reply, Screen, line};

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
    pub(crate) async fn open(&self, url: &Url, screen: Screen) -> Reply {
        self.state().close_openers(&self.devtools);
        self.make_ready().await?;
        self.begin_action();
        self.show_on(screen);
        // To Chromium, the same address with a fragment is a place in the document that it has.
        let is_same_origin = Url::parse(&self.state().page.url).is_ok_and(|now| now.origin() == url.origin());
        if url.fragment().is_some() && is_same_origin {
            self.call(NavigateParams::new("about:blank")).await?;
            self.until(|state| state.page.url == "about:blank" || state.page.lost.is_some()).await?;
            self.finish_navigation().await?;
        }
        let began = self.state().page.phase_began;
        let answer = self.call(NavigateParams::new(url.as_str())).await?;
        if answer["errorText"] == "net::ERR_ABORTED" {
            let mut state = self.state();
            state.page.enter(Phase::Idle);
            state.notes.clear();
            if let Some(refusal) = state.refused_certificate.take() {
                return Err(refusal);
            }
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

    pub(crate) async fn close(&self) -> Reply {
        if !self.has_opener() {
            self.replace_page().await?;
            return Ok("Closed the page.".to_owned());
        }
        self.begin_action();
        self.state().return_to_opener(&self.devtools, &mut self.journal());
        self.settle().await?;
        self.read_back().await
    }

    fn show_on(&self, screen: Screen) {
        if std::mem::replace(&mut self.state().screen, screen) != screen {
            drop(self.call(screen.size_command()));
            drop(self.call(screen.scheme_command()));
            let Screen { width, height, is_dark } = screen;
            self.journal().record_detail(Detail::Screen { width, height, dark: is_dark });
        }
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
