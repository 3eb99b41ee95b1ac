//! What the browser opened. Verification's counts are shown in its own row.

use super::*;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct BrowserFacts {
    /// Page loads.
    pub pages: u64,
    pub hosts: Vec<String>,
    pub screenshots: u64,
    pub console_errors: u64,
    pub failed_requests: u64,
}

#[derive(Default)]
pub(super) struct BrowserSection {
    /// What a browser opens after that is proof's, and may be of the starting tree. It counts for neither.
    is_verified: bool,
}

impl Section for BrowserSection {
    fn add(&mut self, receipt: &mut Receipt, event: &Event) {
        match event {
            Event::Verification { .. } => self.is_verified = true,
            Event::Phase { name: Phase::Agent } => self.is_verified = false,
            _ if self.is_verified => {}
            Event::BrowserPage { phase, host, .. } => add_once(&mut facts(receipt, phase).hosts, host),
            Event::BrowserScreenshot { phase, .. } => facts(receipt, phase).screenshots += 1,
            Event::BrowserCounts { phase, pages, console_errors, failed_requests } => {
                let browser = facts(receipt, phase);
                add(&mut browser.pages, *pages);
                add(&mut browser.console_errors, *console_errors);
                add(&mut browser.failed_requests, *failed_requests);
            }
            _ => {}
        }
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let browser = &receipt.browser;
        if [browser.pages, browser.screenshots, browser.failed_requests] == [0; 3] {
            return vec![("Browser", "no page opened".to_owned())];
        }
        let hosts = listed(browser.hosts.iter().map(|host| item(host)));
        let text = format!(
            "{}{}; {} kept as evidence; {}, {}",
            plural(browser.pages, "page"),
            hosts.map(|hosts| format!(" on {hosts}")).unwrap_or_default(),
            plural(browser.screenshots, "screenshot"),
            plural(browser.console_errors, "console error"),
            plural(browser.failed_requests, "failed request")
        );
        vec![("Browser", text)]
    }
}

fn facts<'a>(receipt: &'a mut Receipt, phase: &Phase) -> &'a mut BrowserFacts {
    if *phase == Phase::Verification { &mut receipt.verification.browser } else { &mut receipt.browser }
}
