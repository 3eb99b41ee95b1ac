//! The model gateway: it relays a sandbox's model calls with the real key, meters them, and caps them.
//!
//! ```no_run
//! use jern_gateway::{Config, Gateway};
//!
//! # async fn example(config: Config, listener: tokio::net::TcpListener) {
//! let gateway = Gateway::new(config, |event| {
//!     println!("{event:?}");
//!     true
//! });
//! gateway.serve(listener);
//! // ... the agent runs ...
//! gateway.shut_down().await;
//! assert_eq!(gateway.failure(), None);
//! # }
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]
#![allow(unexpected_cfgs, reason = "cargo-fuzz sets `fuzzing`")]

mod budget;
mod call;
mod config;
mod encoding;
mod event;
#[cfg(fuzzing)]
pub mod fuzz;
mod gateway;
mod history;
mod json;
mod meter;
mod network;
mod onward;
mod parts;
mod pin;
mod prices;
mod relay;
mod request;
mod route;
mod sse;
mod usage;

pub use config::{Config, Dialect, KeySource};
pub use event::{Event, Reply};
pub use gateway::Gateway;
pub use history::Prefix;
pub use prices::{Cost, Extra, Prices, Rates};
pub use usage::{Bill, Usage};

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
