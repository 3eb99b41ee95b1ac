//! Jern policy: parse it, compose it, digest it, and ask it questions. No I/O.
//!
//! A [`Document`] is one parsed file. [`Sources::pin`] composes the documents that apply to an
//! attempt into a [`Policy`], which answers each question with a [`Decision`].
//!
//! ```
//! use jern_policy::{Document, Kind, Sources};
//!
//! let text = br#"{"policy": {"shell_allow": ["python3"]}}"#;
//! let baseline = Document::parse(Kind::Baseline, ".jern/baseline.json", text)?;
//! let policy = Sources { baseline: Some(baseline), ..Sources::default() }.pin()?;
//!
//! assert!(policy.command("python3 -m unittest").is_ok());
//! assert!(policy.command("python3 x.py; rm -r src").is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod amend;
mod command;
mod decide;
mod decision;
mod digest;
mod document;
mod explain;
mod host;
pub mod json;
mod line;
mod path;
mod pin;
mod readings;
mod request;
mod rules;
mod schema;
mod service;
mod tool;

pub use decide::{Policy, Totals};
pub use decision::{Decision, Denial, Grant, Remedy};
pub use digest::Digest;
pub use document::{Document, Kind};
pub use explain::Rule;
pub use host::{Host, HostError, HostPattern, WEB_PORTS};
pub use path::{PathError, RepoPath};
pub use pin::{BASELINE_PATH, JERN_JSON_PATH, PinError, Sources};
pub use request::{Request, RequestPattern};
pub use schema::baseline_schema;
pub use service::Service;
pub use tool::{BROWSER_TOOLS, policy_name, served_name};
