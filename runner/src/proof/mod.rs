//! Proof: what the runs of the checks show about a change. Nothing here starts a sandbox.
//!
//! `files` tells a change's tests from its code. `runners` gets each test's result out of a run, through a `listener`.
//! `compare` and `verdict` say what the runs come to, and `picture` compares pages.

mod compare;
mod files;
mod listener;
mod picture;
mod results;
mod runners;
mod verdict;

pub(crate) use self::compare::{Comparison, Runs, TestRun};
pub(crate) use self::files::TestFiles;
pub(crate) use self::listener::Listener;
pub(crate) use self::picture::{Likeness, Picture, Shot};
pub(crate) use self::results::Results;
pub(crate) use self::runners::{Launch, hook_files};
pub(crate) use self::verdict::verdict;
