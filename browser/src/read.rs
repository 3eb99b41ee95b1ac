//! Reading the page back as text, and waiting for an element.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::navigate::explain_failure;
use crate::session::{Session, is_overtaken};
use crate::{Entry, Reply, cut, line};

const MAX_TEXT_CHARS: usize = 12_000;
const MAX_ELEMENTS: usize = 80;
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(25);
/// How often a page may navigate under a reader.
const MAX_TRIES: usize = 5;

/// What `page/read.js` returns.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reading {
    pub(crate) title: String,
    pub(crate) address: String,
    elements: Vec<String>,
    has_more_elements: bool,
    unreadable_frames: Vec<String>,
    text: String,
}

impl Session {
    pub(crate) async fn read_back(&self) -> Reply {
        let reading = self.read().await?;
        let errors = self.journal().errors_waiting();
        let mut state = self.state();
        let page = &state.page;
        if let Some(failure) = &page.failure {
            return Err(explain_failure(&page.url, failure, page.status));
        }
        if page.is_from_proxy {
            return Err(format!("{} did not load: {}", page.url, cut(reading.text.trim(), 1000).0));
        }
        let status = (page.status >= 400).then(|| format!("the server answered {}", page.status));
        let frames = reading
            .unreadable_frames
            .iter()
            .map(|frame| format!("a frame cannot be read from this page: {}", line(frame, 200)));
        let notes = status.into_iter().chain(state.notes.drain(..)).chain(frames);

        let mut lines = vec![format!("Title: {}", reading.title), format!("Address: {}", reading.address)];
        lines.extend(notes.map(|note| format!("Note: {note}")));
        if errors > 0 {
            let plural = if errors == 1 { "" } else { "s" };
            lines.push(format!("Console: {errors} error{plural} waiting; browser_console shows them"));
        }
        lines.push("Elements:".to_owned());
        lines.extend(reading.elements.iter().map(|element| format!("  {element}")));
        if reading.has_more_elements {
            lines.push(format!("  [cut: the page has more than {MAX_ELEMENTS} elements]"));
        }
        let (text, is_cut) = cut(&reading.text, MAX_TEXT_CHARS);
        lines.extend(["Text:".to_owned(), text.to_owned()]);
        if is_cut {
            lines.push(format!("[cut: the page has more than {MAX_TEXT_CHARS} characters of text]"));
        }
        Ok(lines.join("\n"))
    }

    pub(crate) async fn read(&self) -> Reply<Reading> {
        let value = self.helper_despite_navigation("read", json!([MAX_ELEMENTS, MAX_TEXT_CHARS])).await?;
        let reading: Reading =
            serde_json::from_value(value).map_err(|why| format!("the page could not be read: {why}"))?;
        let reading =
            Reading { title: line(&reading.title, 300), address: line(&reading.address, 2000), ..reading };
        let is_new = {
            let page = &mut self.state().page;
            page.failure.is_none()
                && page.title.replace(reading.title.clone()).as_ref() != Some(&reading.title)
        };
        if is_new {
            let url = self.state().page.url.clone();
            self.journal().record(Entry::Title { url, title: reading.title.clone() });
        }
        Ok(reading)
    }

    pub(crate) async fn wait(&self, selector: Option<&str>, ms: Option<u64>) -> Reply {
        let asked = ms.map_or(LONGEST_WAIT, Duration::from_millis);
        let limit = asked.min(LONGEST_WAIT);
        if asked > limit {
            self.state().note(format!("a wait lasts {} s at most", LONGEST_WAIT.as_secs()));
        }
        let began = Instant::now();
        match selector {
            None if ms.is_none() => return Err("give a selector to wait for, or a time in ms".to_owned()),
            None => tokio::time::sleep(limit).await,
            Some(selector) => {
                while self.helper_despite_navigation("isShown", json!([selector])).await? != true {
                    if began.elapsed() >= limit {
                        return Err(format!(
                            "no visible element matched {selector} within {} ms",
                            limit.as_millis()
                        ));
                    }
                    tokio::time::sleep(POLL).await;
                }
            }
        }
        self.read_back().await
    }

    async fn helper_despite_navigation(&self, name: &str, arguments: Value) -> Reply<Value> {
        for _ in 0..MAX_TRIES {
            self.finish_navigation().await?;
            match self.helper(name, arguments.clone()).await {
                Err(error) if is_overtaken(&error) => {}
                result => return result,
            }
        }
        Err("the page keeps navigating, and cannot be read; open another".to_owned())
    }
}
