//! The private copy of a repository: making it, reading and editing its files, and finding its change.
//!
//! The copy is the agent's to write, so nothing in it is trusted. Paths are opened only beneath its
//! root and through no link. Git never walks it: git is fed bytes that this crate opened, in a git
//! directory that the agent cannot reach.
//!
//! ```no_run
//! use jern_worktree::{Origin, Place, WorkTree};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (place, policy): (Place, jern_policy::Policy) = unreachable!();
//! let tree = WorkTree::create(place, &Origin::Folder { path: "app".into(), private: Vec::new() }, None)?;
//! let edit = tree.plan_replace(&tree.resolve("src/a.py")?, "1.8", "9 / 5")?;
//! tree.apply(&edit)?;
//! assert_eq!(tree.change(&policy)?.files.len(), 1);
//! # Ok(()) }
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod address;
mod agents_git;
mod apply;
mod blend;
mod carry;
mod change;
mod charset;
mod checkpoint;
mod committer;
mod content;
mod copy;
mod diff;
mod draft;
mod duplicate;
mod edit;
mod error;
mod excerpt;
mod expand;
mod extent;
mod extras;
mod fill;
mod git;
mod history;
mod ignore;
mod ignored;
mod layers;
mod layout;
mod lfs;
mod lineage;
mod listing;
mod newly_ignored;
mod other_folder;
mod overview;
mod partial;
mod past;
mod patch;
mod patches;
mod pristine;
mod process;
mod publish;
mod read;
mod refs;
mod relocation;
mod remote;
mod remove;
mod repository;
mod rescan;
mod resolve;
mod room;
mod root;
mod scan;
mod search;
mod secrets;
mod set_aside;
mod setup;
mod shield;
mod sources;
mod sparse;
mod staging;
mod start;
mod submodule;
mod surroundings;
mod text;
mod tree;
mod walk;
mod watch;
mod withhold;
mod written;

pub use apply::{Applied, apply, has_commit};
pub use blend::{ChangedPath, Version};
pub use carry::Carried;
pub use change::{Change, LeftOut};
pub use checkpoint::Checkpoint;
pub use committer::Committer;
pub use diff::FileChange;
pub use edit::Edit;
pub use error::{Error, FileError};
pub use extent::Extent;
pub use ignored::IgnoredWrites;
pub use layers::{Frozen, Layer, LayerStore, Layers, Pruned, Stack, Wanted};
pub use lineage::{Lineage, StartingPoint};
pub use other_folder::{read_plain_file, resolve_in, write_plain_file};
pub use overview::list_files;
pub use patches::{Patch, Redact};
pub use pristine::Pristine;
pub use process::Cancel;
pub use publish::{Branches, Heads, current_branch, is_branch_name, is_dirty, uncommitted_policy};
pub use read::Reader;
pub use relocation::Relocation;
pub use remote::Remote;
pub use remove::remove_tree;
pub use room::free_bytes;
pub use search::{Excerpt, Line, Scope};
pub use set_aside::{SetAside, Shelf};
pub use setup::copy_sealed;
pub use surroundings::Surroundings;
pub use tree::{Continued, Origin, Place, WorkTree};
pub use withhold::Withheld;
