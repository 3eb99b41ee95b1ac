//! Which window is the one page. A new window takes that place, and its opener has it back afterwards.

use chromiumoxide_cdp::cdp::browser_protocol::{emulation, log, network, page, target};
use chromiumoxide_cdp::cdp::js_protocol::runtime;
use serde_json::Value;

use crate::Detail;
use crate::devtools::{BROWSER, DevTools};
use crate::events::{Page, Phase, State, auto_attach, text};
use crate::journal::Journal;

const NEW_WINDOW: &str = "the page opened a new window, which is now the one page. \
    Its opener is back when it closes, or after browser_close";
const OPENER_IS_BACK: &str = "the window closed, and its opener is the one page again";
/// The most windows that stay open behind the one page.
const MAX_OPENERS: usize = 4;

impl State {
    /// Makes a new page the one page. It waits, paused, until it has been set up.
    pub(crate) fn adopt(&mut self, params: &Value, devtools: &DevTools, journal: &mut Journal) {
        let session = text(&params["sessionId"]);
        let info = &params["targetInfo"];
        self.set_up(&session, devtools);
        let page = Page { session, target: text(&info["targetId"]), ..Page::default() };
        let before = std::mem::replace(&mut self.page, page);
        if !before.target.is_empty() {
            self.openers.push(before);
        }
        let popup = self.popup.take();
        if popup.is_none() && !info["openerId"].is_string() {
            return self.close_openers(devtools);
        }
        if self.openers.len() > MAX_OPENERS {
            // The first is the page that the agent opened itself.
            close(self.openers.remove(1), devtools);
        }
        let url = popup.unwrap_or_else(|| "about:blank".to_owned());
        self.page.awaits_document = url.starts_with("http");
        self.page.url = "about:blank".to_owned();
        self.page.enter(if self.page.awaits_document { Phase::Fetching } else { Phase::Requested });
        self.note(NEW_WINDOW.to_owned());
        journal.record_detail(Detail::WindowOpened { url });
    }

    fn set_up(&self, session: &str, devtools: &DevTools) {
        devtools.send(session, page::EnableParams::default());
        devtools.send(session, runtime::EnableParams {});
        devtools.send(session, log::EnableParams {});
        let unbuffered =
            network::EnableParams::builder().max_total_buffer_size(0).max_resource_buffer_size(0);
        devtools.send(session, unbuffered.max_post_data_size(0).build());
        devtools.send(session, network::SetCacheDisabledParams::new(true));
        devtools.send(session, page::SetInterceptFileChooserDialogParams::new(true));
        devtools.send(session, emulation::SetFocusEmulationEnabledParams::new(true));
        devtools.send(session, self.screen.size_command());
        if self.screen.is_dark {
            devtools.send(session, self.screen.scheme_command());
        }
        devtools.send(session, auto_attach("worker"));
        devtools.send(session, runtime::RunIfWaitingForDebuggerParams {});
    }

    /// The window that a session belongs to. A worker's requests count as the one page's.
    pub(crate) fn page_of(&mut self, session: &str) -> &mut Page {
        self.openers.iter_mut().find(|opener| opener.session == session).unwrap_or(&mut self.page)
    }

    /// Takes note that a window, or a worker, has gone.
    pub(crate) fn forget(&mut self, session: &str, devtools: &DevTools, journal: &mut Journal) {
        self.openers.retain(|opener| opener.session != session);
        if self.page.session == session && !self.return_to_opener(devtools, journal) {
            self.page.lose("the page closed itself");
        }
    }

    /// Closes the one page in favour of its opener. Returns whether it has one.
    pub(crate) fn return_to_opener(&mut self, devtools: &DevTools, journal: &mut Journal) -> bool {
        let Some(opener) = self.openers.pop() else { return false };
        let window = std::mem::replace(&mut self.page, opener);
        devtools.send(&self.page.session, page::BringToFrontParams {});
        self.notes.retain(|note| note != NEW_WINDOW);
        if !window.awaits_document {
            self.note(OPENER_IS_BACK.to_owned());
        }
        journal.record_detail(Detail::WindowClosed { url: window.url.clone() });
        close(window, devtools);
        true
    }

    /// Goes back to the opener if its new window never got a document, as after a link to a download.
    pub(crate) fn drop_empty_window(&mut self, devtools: &DevTools, journal: &mut Journal) {
        if self.page.awaits_document && self.page.phase == Phase::Idle {
            self.return_to_opener(devtools, journal);
        }
    }

    pub(crate) fn close_openers(&mut self, devtools: &DevTools) {
        for opener in self.openers.drain(..) {
            close(opener, devtools);
        }
    }
}

fn close(window: Page, devtools: &DevTools) {
    devtools.send(BROWSER, target::CloseTargetParams::new(window.target));
}
