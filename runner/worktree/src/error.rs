//! What can go wrong with the tree as a whole, and with one file.

use std::fmt::Display;
use std::io;

use jern_policy::RepoPath;

const LONGEST_GIST: usize = 200;

/// Why the tree could not be made, measured or pushed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A system call failed.
    #[error("cannot {step}: {cause}")]
    Io {
        /// What was being done, as in "read the diff".
        step: String,
        /// What the system said.
        cause: io::Error,
    },
    /// A git command failed, or took too long.
    #[error("git {command} failed: {message}")]
    Git {
        /// Its first word, as in `push`.
        command: String,
        /// What git said, without its hints.
        message: String,
    },
    /// There is no `git` program.
    #[error("git is not installed, or not on PATH; install it with `sudo apt-get install git`")]
    NoGit,
    /// The origin lacks the commit to start from.
    #[error("{repository} has no commit, branch or tag called {reference:?}")]
    NoSuchRef {
        /// Its path or URL.
        repository: String,
        /// The name that was asked for.
        reference: String,
    },
    /// A ref was asked of this folder, which is no repository's root.
    #[error("{0} is not the root of a git repository, so it has no refs")]
    NotARepository(String),
    /// A [`Cancel`](crate::Cancel) stopped the work.
    #[error("the work was cancelled")]
    Cancelled,
}

impl Error {
    /// The cause in one short line, for a note. A cancellation is nothing to go on from, and is returned.
    pub(crate) fn gist(self) -> Result<String, Self> {
        let message = match self {
            Self::Cancelled => return Err(self),
            Self::Git { message, .. } => message,
            other => other.to_string(),
        };
        let mut lines = message.lines().map(str::trim).filter(|line| !line.is_empty());
        let line = lines.find(|line| !line.starts_with("warning:")).unwrap_or_default();
        let line = line.trim_start_matches("fatal: ").trim_start_matches("error: ").trim_end_matches('.');
        Ok(line.chars().filter(|c| !c.is_control()).take(LONGEST_GIST).collect())
    }
}

/// Why a file could not be read or edited, in words for the agent.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// This path leads out of the work tree.
    #[error("{0} is outside the work tree; give a path within it")]
    Outside(String),
    /// This path leads into a git directory.
    #[error(
        "{0} is inside a .git folder, which these tools do not touch; use git_status, git_diff, git_log or git_blame"
    )]
    InGit(String),
    /// A system call failed.
    #[error("{path}: {cause}")]
    Io {
        /// The file or folder.
        path: RepoPath,
        /// What the system said.
        cause: io::Error,
    },
    /// The file does not suit what was asked of it.
    #[error("{path}: {why}")]
    Unfit {
        /// The file.
        path: RepoPath,
        /// What is wrong, and how to do better.
        why: String,
    },
}

impl FileError {
    pub(crate) fn io(path: &RepoPath) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.clone(), cause }
    }

    pub(crate) fn unfit(path: &RepoPath, why: impl Display) -> Self {
        Self::Unfit { path: path.clone(), why: why.to_string() }
    }
}

/// Names the step that an operation belongs to.
pub(crate) trait Step<T> {
    fn step(self, step: impl Display) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Step<T> for Result<T, E> {
    fn step(self, step: impl Display) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { step: step.to_string(), cause: cause.into() })
    }
}
