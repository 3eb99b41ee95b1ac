//! Why a command could not do its work, and the exit statuses.

use std::process::ExitCode;

use jern_evidence::Outcome;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// Nothing ran.
    #[error("{0}")]
    BadInput(String),
    #[error("this machine cannot confine: {0}. `jern-runner doctor` tries each layer")]
    CannotConfine(#[from] jern_sandbox::Error),
    #[error("interrupted before anything ran")]
    Interrupted,
    #[error("{0}")]
    Broken(String),
}

impl Failure {
    pub(crate) fn bad(fault: impl ToString) -> Self {
        Self::BadInput(fault.to_string())
    }

    pub(crate) fn broken(cause: impl ToString) -> Self {
        Self::Broken(cause.to_string())
    }

    pub(crate) fn exit_code(&self) -> ExitCode {
        match self {
            Self::Broken(_) => ExitCode::FAILURE,
            Self::BadInput(_) => 2.into(),
            Self::CannotConfine(_) => CANNOT_CONFINE.into(),
            Self::Interrupted => exit_code(Outcome::Interrupted),
        }
    }
}

pub(crate) const CANNOT_CONFINE: u8 = 3;

pub(crate) fn exit_code(outcome: Outcome) -> ExitCode {
    match outcome {
        Outcome::Success | Outcome::Unchanged => ExitCode::SUCCESS,
        Outcome::Failure | Outcome::Abandoned => ExitCode::FAILURE,
        Outcome::TimedOut => 124.into(),
        Outcome::Interrupted => 130.into(),
    }
}

impl From<jern_policy::json::Error> for Failure {
    fn from(fault: jern_policy::json::Error) -> Self {
        Self::bad(fault)
    }
}

impl From<jern_evidence::Error> for Failure {
    fn from(cause: jern_evidence::Error) -> Self {
        Self::broken(cause)
    }
}

impl From<jern_worktree::Error> for Failure {
    fn from(cause: jern_worktree::Error) -> Self {
        Self::broken(cause)
    }
}

impl From<std::io::Error> for Failure {
    fn from(cause: std::io::Error) -> Self {
        Self::broken(cause)
    }
}
