//! The `jern` tools' side of a sandbox. What each tool does, and how policy judges it, is in `jern-mcp`.

mod files;
mod hints;
mod kit;
mod machine;
pub(crate) mod other_servers;
mod project_browsers;
mod question;

pub(crate) use self::kit::{Session, Toolkit, Workplace};
pub(crate) use self::machine::{Allowance, Tools};
