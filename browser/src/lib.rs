//! Ten browser operations and their log, over a DevTools connection that the caller provides.
//!
//! There is one browser and one page. The browser starts on the first operation that needs it, and
//! again if it dies. No operation waits for more than 30 s, and each answers in text.
//!
//! ```no_run
//! use jern_browser::{Browser, Evidence, Launcher, Operation};
//!
//! # async fn example(launcher: Box<dyn Launcher>, evidence: Box<dyn Evidence>) -> Result<(), String> {
//! let browser = Browser::new(launcher, evidence);
//! let page = browser.perform(Operation::Open { url: "http://127.0.0.1:8080/".into() }).await?;
//! assert!(page.starts_with("Title: "));
//! browser.finish().await;
//! # Ok(()) }
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod browser;
mod certificate;
mod devtools;
mod dialog;
mod evaluate;
mod events;
mod failure;
mod journal;
mod keys;
mod launch;
mod mouse;
mod navigate;
mod operation;
mod read;
mod request;
mod screen;
mod screenshot;
mod session;
mod settle;
mod typing;
mod upload;
mod windows;
mod worlds;

pub use browser::Browser;
pub use journal::{Counts, Detail, Entry, Evidence, Visit};
pub use launch::{Channel, Launcher, PREFERENCES, arguments};
pub use operation::Operation;
pub use request::{Answer, Content, Gesture, Request, Upload};
pub use screen::Screen;

/// What an operation comes to. Both sides are words for the agent.
type Reply<T = String> = Result<T, String>;

/// `text` up to `limit` characters, and whether any were dropped.
fn cut(text: &str, limit: usize) -> (&str, bool) {
    text.char_indices().nth(limit).map_or((text, false), |(at, _)| (&text[..at], true))
}

/// `text` on one line of at most `limit` characters, with any cut marked.
fn line(text: &str, limit: usize) -> String {
    let (kept, is_cut) = cut(text, limit);
    kept.replace(char::is_control, " ") + if is_cut { "…" } else { "" }
}

/// A lock's data is as good after another thread's panic as before it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
