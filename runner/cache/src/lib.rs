//! Saving what setup made, and restoring it so that the result equals a fresh install.
//!
//! An entry is a tar stream under zstd: a manifest of everything, and then each regular file. An entry
//! is as untrusted as the setup that made it, so the same rules are applied on saving and on restoring.
//! Both run while no sandbox has the folders.
//!
//! ```no_run
//! use jern_cache::{Roots, Snapshot};
//!
//! # fn example(roots: Roots, fresh: Roots, entry: std::fs::File) -> Result<(), jern_cache::Error> {
//! let before = Snapshot::take(&roots)?;
//! // ... setup runs, and is sealed ...
//! jern_cache::save(&roots, &before, "key", &entry)?;
//! jern_cache::restore(&fresh, "key", &entry, |_done, _total| {})?;
//! # Ok(()) }
//! ```
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod apart;
mod batch;
mod manifest;
mod restore;
mod rules;
mod save;
mod stream;
mod unpack;

use std::path::PathBuf;

pub use apart::{Footing, unpack_apart};
pub use restore::restore;
use rustix::fs::{Gid, Uid};
pub use save::{Snapshot, save};

/// The format of an entry.
pub const VERSION: u32 = 1;

/// The two folders that setup writes to.
#[derive(Clone, Debug)]
pub struct Roots {
    /// The work tree.
    pub workspace: Root,
    /// The confined user's home.
    pub home: Root,
    /// Who is to own what is restored, if not us.
    pub owner: Option<(Uid, Gid)>,
    /// The environment's declared tools by real path, each with its name. A link may lead out to these alone.
    pub tools: Vec<(String, PathBuf)>,
}

/// A folder that setup writes to.
#[derive(Clone, Debug)]
pub struct Root {
    /// Where it is on this machine.
    pub path: PathBuf,
    /// Where the sandbox sees it.
    pub seen_at: &'static str,
}

/// Why an entry was not saved or restored.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A path, as the sandbox sees it, and the rule that it breaks.
    #[error("{0} {1}")]
    Unfit(String, &'static str),
    /// The entry cannot be read, or does not match its manifest.
    #[error("the entry is damaged: {0}")]
    Damaged(String),
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A restore failed, and what it had made could not be removed either.
    #[error("a failed restore could not be undone: {0}")]
    Leftovers(std::io::Error),
}

impl Roots {
    fn both(&self) -> [&Root; 2] {
        [&self.workspace, &self.home]
    }

    /// The root that a path of the sandbox's lies in, and the way down from there.
    fn split<'a>(&self, seen: &'a str) -> Option<(&Root, &'a str)> {
        self.both().into_iter().find_map(|root| {
            let rest = seen.strip_prefix(root.seen_at)?;
            Some((root, if rest.is_empty() { rest } else { rest.strip_prefix('/')? }))
        })
    }

    fn real(&self, seen: &str) -> Result<PathBuf, Error> {
        let (root, rest) = self
            .split(seen)
            .ok_or_else(|| Error::Unfit(seen.to_owned(), "lies outside the work tree and the home"))?;
        Ok(root.path.join(rest))
    }
}
