//! A sandbox's way out: the egress proxy, a name service for clients that ignore proxies, and page fetch.
//!
//! All three go through one [`Proxy`], which asks its [`Reach`] about each name, has the one
//! [`Connector`] check each address that it dials, and reports every [`Event`]. With an [`Opening`], it
//! also reads the TLS of a host that has rules or a [`Credential`].
//!
//! ```no_run
//! use jern_proxy::{Connector, Proxy, Reach};
//!
//! # async fn example(policy: std::sync::Arc<jern_policy::Policy>, listener: tokio::net::TcpListener) {
//! let proxy = Proxy::new(Reach::Policy(policy), Connector::default().into(), 1 << 30, |event| println!("{event:?}"));
//! proxy.serve(listener);
//! println!("{:?}", proxy.fetch_page("https://docs.example.com/").await);
//! proxy.shut_down().await;
//! # }
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]
#![allow(unexpected_cfgs, reason = "cargo-fuzz sets `fuzzing`")]

mod abrupt;
mod address;
mod authority;
mod body;
mod client;
mod connect;
mod connector;
mod credential;
mod dial;
mod direct;
mod dns;
mod echo;
mod fetch;
mod forward;
#[cfg(fuzzing)]
pub mod fuzz;
mod greeting;
mod head;
mod html;
mod inside;
mod judge;
mod ledger;
mod mask;
mod meter;
mod opened;
mod opening;
mod origin;
mod page;
mod pool;
mod proxy;
mod reach;
mod relay;
mod server;
mod socket;
mod streams;
mod tunnel;
mod verbatim;
mod websocket;

pub use authority::Authority;
pub use body::{Unread, longest, read_whole};
pub use connector::{ConnectError, Connector, Upstream};
pub use credential::{Credential, Token, TokenSource};
pub use ledger::{Event, Via};
pub use opening::Opening;
pub use origin::{Body, BoxError, full};
pub use pool::Pool;
pub use proxy::Proxy;
pub use reach::Reach;
pub use server::Server;

/// A lock's data is as good after another thread's panic as before it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
