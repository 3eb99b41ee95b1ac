//! What can go wrong with the tree as a whole, and with one file.

use std::fmt::Display;
use std::io;

use jern_policy::RepoPath;

const LONGEST_GIST: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {step}: {cause}")]
    Io { step: String, cause: io::Error },
    #[error("git {command} failed: {message}")]
    Git { command: String, message: String },
    #[error("git is not installed, or not on PATH; install it with `sudo apt-get install git`")]
    NoGit,
    #[error("{repository} has no commit, branch or tag called {reference:?}")]
    NoSuchRef { repository: String, reference: String },
    #[error("{0} is not the root of a git repository, so it has no refs")]
    NotARepository(String),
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
    #[error("{0} is outside the work tree; these tools reach only the files in it")]
    Outside(String),
    #[error("{0} is inside a .git folder, which these tools do not touch")]
    InGit(String),
    #[error("{path}: {cause}")]
    Io { path: RepoPath, cause: io::Error },
    #[error("{path}: {why}")]
    Unfit { path: RepoPath, why: String },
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
