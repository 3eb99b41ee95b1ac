//! The ten operations: starting the browser when one needs it, and keeping each from hanging.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use chromiumoxide_cdp::cdp::browser_protocol::browser::GetVersionParams;
use chromiumoxide_cdp::cdp::browser_protocol::page::CrashParams;
use tokio::time::timeout;

use crate::devtools::{BROWSER, ENDED};
use crate::journal::Journal;
use crate::keys::Chord;
use crate::navigate::web_address;
use crate::read::LONGEST_WAIT;
use crate::session::Session;
use crate::{Evidence, Launcher, Operation, Reply, Request, lock};

/// With the checks that follow it, a refusal then arrives at about 30 s.
const TIME_LIMIT: Duration = Duration::from_secs(28);
const READING_TIME: Duration = Duration::from_secs(3);
const NO_PAGE: &str = "no page is open; call browser_open first";

/// One browser with one page. It is started when an operation first needs it.
pub struct Browser {
    launcher: Box<dyn Launcher>,
    journal: Arc<Mutex<Journal>>,
    /// Also makes operations take turns.
    session: tokio::sync::Mutex<Option<Session>>,
}

impl Browser {
    /// Makes a browser, and starts nothing yet.
    pub fn new(launcher: Box<dyn Launcher>, evidence: Box<dyn Evidence>) -> Self {
        Self { launcher, journal: Arc::new(Journal::new(evidence).into()), session: None.into() }
    }

    /// Does one operation. Returns the reply, or a refusal that says what to do next.
    pub async fn perform(&self, operation: Operation) -> Result<String, String> {
        self.carry_out(operation.into()).await
    }

    /// Like [`Self::perform`], with every argument.
    pub async fn carry_out(&self, request: Request) -> Result<String, String> {
        let mut session = self.session.lock().await;
        let limit =
            if matches!(request, Request::Wait { .. }) { LONGEST_WAIT + READING_TIME } else { TIME_LIMIT };
        let reply = match timeout(limit, self.attempt(request, &mut session)).await {
            Ok(reply) => reply,
            Err(_) => Err(recover(&mut session).await),
        };
        lock(&self.journal).report_counts();
        reply
    }

    /// What is in view now: as the JPEG that a screenshot would keep, and exactly, as a PNG. Nothing is recorded.
    pub async fn capture(&self) -> Result<[Vec<u8>; 2], String> {
        let session = self.session.lock().await;
        let captured = timeout(TIME_LIMIT, with_page(session.as_ref())?.capture()).await;
        captured.unwrap_or_else(|_| Err("the page did not answer".to_owned()))
    }

    /// Ends the browser, and completes the record.
    pub async fn finish(&self) {
        self.session.lock().await.take();
        lock(&self.journal).close();
    }

    async fn attempt(&self, request: Request, session: &mut Option<Session>) -> Reply {
        let page = || with_page(session.as_ref());
        match request {
            Request::Open { url, screen } => {
                let url = web_address(&url)?;
                self.running(session).await?.open(&url, screen).await
            }
            Request::Read { selector, offset } => {
                let page = page()?.read_part(selector.as_deref(), offset).await?;
                let is_quiet = lock(&self.journal).errors_waiting() == 0;
                Ok(if is_quiet {
                    page.replacen("\nElements:", "\nConsole: 0 errors waiting\nElements:", 1)
                } else {
                    page
                })
            }
            Request::Click { selector, gesture, answer } => page()?.click(&selector, &gesture, answer).await,
            Request::Type { selector, content, submit } => {
                page()?.fill(selector.as_deref(), content, submit).await
            }
            Request::Press { key } => {
                let chord = Chord::parse(&key)?;
                page()?.press(&key, &chord).await
            }
            Request::Wait { selector, ms } => page()?.wait(selector.as_deref(), ms).await,
            Request::Evaluate { expression } => page()?.evaluate(&expression).await,
            Request::Screenshot { name, full_page } => {
                page()?.screenshot(&name.unwrap_or_default(), full_page).await
            }
            Request::Console => Ok(lock(&self.journal).take_waiting()),
            Request::Close => match session.as_ref() {
                Some(session) if page().is_ok() || session.has_opener() => session.close().await,
                _ => Ok("No page was open.".to_owned()),
            },
        }
    }

    async fn running<'a>(&self, slot: &'a mut Option<Session>) -> Reply<&'a Session> {
        let mut has_died = false;
        if let Some(session) = slot.take() {
            // Its end may be too recent to have been noticed, so ask.
            if session.devtools.call(BROWSER, GetVersionParams {}).await.is_ok() {
                return Ok(slot.insert(session));
            }
            has_died = true;
        }
        let session = Session::start(self.launcher.launch().await?, self.journal.clone()).await;
        let session =
            session.map_err(|_| format!("the browser did not start. {}", self.launcher.last_words()))?;
        if has_died {
            session
                .state()
                .note("the browser had ended, and was started again without its cookies".to_owned());
        }
        Ok(slot.insert(session))
    }
}

fn with_page(session: Option<&Session>) -> Reply<&Session> {
    let session = session.ok_or(NO_PAGE)?;
    let state = session.state();
    match &state.page.lost {
        _ if state.has_ended => Err(ENDED.to_owned()),
        Some(why) => Err(why.clone()),
        None if state.page.url.is_empty() => Err(NO_PAGE.to_owned()),
        None => Ok(session),
    }
}

/// After an operation ran out of time: leaves things so that the next can work, and says what was done.
async fn recover(slot: &mut Option<Session>) -> String {
    let Some(session) = slot else {
        return "the browser did not answer within 30 s; try browser_open again".to_owned();
    };
    if session.is_responsive().await {
        session.state().page.enter(crate::events::Phase::Idle);
        return "there was no answer within 30 s: a server did not reply, or a promise did not settle. \
                Loading was stopped, and the page can still be used"
            .to_owned();
    }
    let why = "the page did not answer within 30 s, probably because a script never yields. It was closed; browser_open opens a new one";
    session.state().page.lost = Some(why.to_owned());
    drop(session.call(CrashParams {}));
    why.to_owned()
}
