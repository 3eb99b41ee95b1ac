//! Starts, populates, bounds and seals a Linux confinement. It knows nothing of Jern.
//!
//! The program re-executes itself as *init*: pid 1 of new mount, pid, net, ipc and uts namespaces.
//! Init builds the file system, hands out sockets that it made inside, drops every privilege,
//! checks from inside what [`Held`], and then starts processes on request.
//!
//! ```no_run
//! use jern_sandbox::{Command, Plan, Sandbox};
//!
//! // `main` must call `jern_sandbox::become_init_if_asked()` before anything else.
//! async fn build(plan: Plan) -> Result<(), Box<dyn std::error::Error>> {
//!     let (sandbox, _sockets) = Sandbox::start(plan).await?;
//!     let (_output, writer) = sandbox.pipe()?;
//!     let mut make = sandbox.spawn(Command::new(["make"]).output(writer)).await?;
//!     println!("make {}", make.wait().await?);
//!     println!("used {:?}", sandbox.seal().await?);
//!     Ok(())
//! }
//! ```
#![allow(unsafe_code)]
#![warn(missing_docs)]

mod allocator;
mod cgroup;
mod error;
mod handle;
mod identity;
mod init;
mod own_mounts;
mod pid_one;
mod plan;
mod process;
mod remedy;
mod toolchains;
mod view;
mod watchdog;
mod wire;

pub use allocator::return_large_blocks;
pub use cgroup::{machine_memory, remove_leftover_cgroups};
pub use error::{Error, Layer};
pub use handle::{Sandbox, Usage};
pub use identity::Identity;
pub use init::become_init_if_asked;
pub use own_mounts::{OwnerMap, enter_own_mounts};
pub use pid_one::step_aside_if_pid_one;
pub use plan::{Bounds, Endpoint, Held, Landlock, Plan};
pub use process::{Command, Exit, Process};
pub use toolchains::Toolchains;
pub use view::View;
pub use watchdog::Bound;

/// The work tree, as every confined process sees it.
pub const WORKSPACE: &str = "/workspace";
/// The confined user's home.
pub const HOME: &str = "/home/agent";
/// The confined user's name.
pub const USER: &str = "agent";
/// A folder that holds this program alone, for `PATH`.
pub const BIN: &str = "/sandbox/bin";
/// The one writable folder of a process that is started [`Command::apart`]. No other can open it.
pub const APART_HOME: &str = "/sandbox/apart";

const HOST_NAME: &str = "sandbox";
