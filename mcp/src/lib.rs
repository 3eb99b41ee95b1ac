//! The `jern` MCP server: the tools, the one policy gate before it, and the ways in.
//!
//! Every call, however it arrives, goes through [`Gate::call`]. The gate reaches the machine only
//! through the [`Machine`] trait, and reports each step as an [`Event`].
//!
//! ```no_run
//! use jern_mcp::{Gate, Machine};
//! use std::sync::Arc;
//!
//! # async fn example(policy: Arc<jern_policy::Policy>, machine: Arc<dyn Machine>, listener: tokio::net::TcpListener) {
//! let gate = Gate::new(policy, machine, |event| {
//!     println!("{event:?}");
//!     true
//! });
//! jern_mcp::serve(&gate, listener, "/mcp/an-unguessable-path");
//! let reply = gate.call("read_file", serde_json::json!({"path": "README.md"})).await;
//! gate.close().await;
//! # }
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod bridge;
mod cancellations;
mod client;
mod context;
mod gate;
mod instructions;
mod machine;
mod others;
mod outputs;
mod reply;
mod request;
mod server;
mod subject;
mod tool;
mod tools;

pub use bridge::bridge;
pub use client::{Client, ClientError};
pub use context::Event;
pub use gate::Gate;
pub use machine::{CommandEnd, GitHubRead, Machine, PlannedEdit, Ran, Rewrite, Unresolved};
pub use others::{OtherServer, check_server_name, name_in_policy, split_other_tool};
pub use reply::Reply;
pub use request::{Execution, Location, Removal, Search, Selection, Sink, Standing};
pub use server::serve;
pub use tools::{check_call, check_name};
