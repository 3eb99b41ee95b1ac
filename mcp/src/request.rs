//! What the workspace tools ask of a [`Machine`](crate::Machine), beyond a plain path or command.

use std::fmt;
use std::time::Duration;

use jern_policy::{RepoPath, Totals};
use tokio_util::sync::CancellationToken;

/// A file or folder that can be read: in the work tree, or elsewhere in the sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// From the work tree's root, or else from the sandbox's.
    pub path: RepoPath,
    /// Which of the two.
    pub is_in_tree: bool,
}

impl Location {
    /// `path` is from the work tree's root.
    pub fn in_tree(path: RepoPath) -> Self {
        Self { path, is_in_tree: true }
    }

    /// `path` is from the sandbox's root.
    pub fn in_sandbox(path: RepoPath) -> Self {
        Self { path, is_in_tree: false }
    }
}

/// As a tool takes it.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.is_in_tree { "" } else { "/" }, self.path)
    }
}

/// The files that a search goes through.
#[derive(Debug)]
#[non_exhaustive]
pub struct Selection {
    /// A file, or a folder with all beneath it.
    pub location: Location,
    /// What their names or paths have to match.
    pub glob: Option<String>,
    /// Whether to take what git ignores.
    pub takes_ignored: bool,
}

/// A search for lines.
#[derive(Debug)]
#[non_exhaustive]
pub struct Search {
    /// Where.
    pub files: Selection,
    /// A regular expression.
    pub pattern: String,
    /// How many lines to give on each side of a match.
    pub context: usize,
    /// How many matches to pass over.
    pub skip: usize,
    /// How many to give after those.
    pub limit: usize,
}

/// Takes a command's output as it comes.
pub type Sink = Box<dyn FnMut(&[u8]) + Send>;

/// A shell command to run in the sandbox.
#[non_exhaustive]
pub struct Execution {
    /// What the shell is given.
    pub line: String,
    /// Where it starts, if not at the work tree's root.
    pub folder: Option<Location>,
    /// When it is ended, with all that it started.
    pub limit: Duration,
    /// Ends it like the limit, and sooner.
    pub stop: CancellationToken,
    /// A job lasts until all that it started has ended too.
    pub is_job: bool,
    /// Gets standard output and standard error together, with no secret in them.
    pub output: Sink,
}

/// What is to become of a file or folder.
#[derive(Debug)]
#[non_exhaustive]
pub struct Removal {
    /// A link stands for itself.
    pub path: RepoPath,
    /// Where it is moved to. Without this, it is deleted.
    pub to: Option<RepoPath>,
    /// Whether a folder may be deleted with the files in it.
    pub is_recursive: bool,
}

/// How an attempt stands against its limits.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Standing {
    /// The time that is left, and the limit.
    pub time: Option<(Duration, Duration)>,
    /// The tokens that are left, and the cap. Absent where none are metered.
    pub tokens: Option<(u64, u64)>,
    /// The size of the change so far.
    pub change: Totals,
}
