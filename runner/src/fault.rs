//! All that can go wrong. A fault's kind decides its words, an attempt's outcome, and the exit status.

use std::process::ExitCode;
use std::time::Duration;

use jern_evidence::{Outcome, Verdict};

pub(crate) const CANNOT_CONFINE: u8 = 3;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// Something that the operator gave, and can mend.
    #[error("{0}")]
    BadInput(String),
    #[error("this machine cannot confine: {0}. `jern-runner doctor` tries each layer")]
    CannotConfine(#[from] jern_sandbox::Error),
    /// The runner could not do its own work.
    #[error("{0}")]
    Broken(String),
    #[error("interrupted before anything ran")]
    InterruptedAtStart,
    #[error("the runner received {0}")]
    Interrupted(&'static str),
    #[error("the agent reached the time limit of {} s", .0.as_secs())]
    TimedOut(Duration),
    /// The gateway stopped serving, as at the token cap.
    #[error("{0}")]
    Capped(String),
    #[error("setup failed: {0}")]
    Setup(String),
    /// The agent ended by itself, and not well.
    #[error("{0}")]
    Agent(String),
    /// A sandbox's end could not be confirmed.
    #[error("{0}")]
    Unsealed(String),
    #[error("egress went over limits.egress_mb ({0})")]
    Egress(u64),
    /// The change has too many files or lines.
    #[error("{0}")]
    OverRadius(String),
    /// A command or a step of a check did not do as it should.
    #[error("{0}")]
    Failed(String),
    #[error("verification failed: {check}: {why}")]
    Check { check: String, why: String },
    #[error("{} is required, and {}", .required.as_str(), match .verdict {
        Some(verdict) => format!("the verdict is {}", verdict.as_str()),
        None => "there is no verdict".to_owned(),
    })]
    Unproven { verdict: Option<Verdict>, required: Verdict },
    /// `changes.patch` lacks some of the change.
    #[error("{0}")]
    Unsaved(String),
    #[error("the final push failed, and the work is in changes.patch: {0}")]
    Unpushed(Box<Fault>),
}

impl Fault {
    pub(crate) fn bad(fault: impl ToString) -> Self {
        Self::BadInput(fault.to_string())
    }

    pub(crate) fn broken(cause: impl ToString) -> Self {
        Self::Broken(cause.to_string())
    }

    /// Puts `subject`, such as a file or a key, before the words of a fault that has no wording of its own.
    pub(crate) fn about(self, subject: impl std::fmt::Display) -> Self {
        match self {
            Self::BadInput(words) => Self::BadInput(format!("{subject}: {words}")),
            Self::Broken(words) => Self::Broken(format!("{subject}: {words}")),
            Self::Failed(words) => Self::Failed(format!("{subject}: {words}")),
            other => other,
        }
    }

    /// Whether an attempt in which nothing has run yet ends with this fault's exit status, and with no receipt.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::BadInput(_) | Self::CannotConfine(_))
    }

    /// Whether the work was stopped part of the way, so that what it left is not worth verifying.
    pub(crate) fn cuts_short(&self) -> bool {
        !matches!(
            self,
            Self::Agent(_)
                | Self::Unsealed(_)
                | Self::Egress(_)
                | Self::OverRadius(_)
                | Self::Check { .. }
                | Self::Unproven { .. }
                | Self::Unsaved(_)
                | Self::Unpushed(_)
        )
    }

    pub(crate) fn outcome(&self) -> Outcome {
        match self {
            Self::InterruptedAtStart | Self::Interrupted(_) => Outcome::Interrupted,
            Self::TimedOut(_) => Outcome::TimedOut,
            _ => Outcome::Failure,
        }
    }

    /// The exit status of a command that ends with this fault and no receipt.
    pub(crate) fn exit_code(&self) -> ExitCode {
        match self {
            Self::BadInput(_) => 2.into(),
            Self::CannotConfine(_) => CANNOT_CONFINE.into(),
            other => exit_code(other.outcome()),
        }
    }
}

pub(crate) fn exit_code(outcome: Outcome) -> ExitCode {
    match outcome {
        Outcome::Success | Outcome::Unchanged => ExitCode::SUCCESS,
        Outcome::Failure | Outcome::Abandoned => ExitCode::FAILURE,
        Outcome::TimedOut => 124.into(),
        Outcome::Interrupted => 130.into(),
    }
}

/// Refuses the input with `fault`, unless `holds`.
pub(crate) fn require(holds: bool, fault: impl ToString) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::bad(fault)) }
}

pub(crate) fn require_folder(path: &std::path::Path) -> Result<(), Fault> {
    require(path.is_dir(), format!("{} is not a folder", path.display()))
}

/// A tool's refusal and a check's reason are the words alone.
impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        fault.to_string()
    }
}

impl From<jern_policy::json::Error> for Fault {
    fn from(fault: jern_policy::json::Error) -> Self {
        Self::bad(fault)
    }
}

macro_rules! broken_from {
    ($($error:ty),*) => {
        $(impl From<$error> for Fault {
            fn from(cause: $error) -> Self {
                Self::broken(cause)
            }
        })*
    };
}
broken_from!(
    std::io::Error,
    jern_cache::Error,
    jern_evidence::Error,
    jern_store::Error,
    jern_worktree::Error
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faults_kind_decides_the_exit_status() {
        for (fault, status) in [
            (Fault::broken("the disk"), 1),
            (Fault::bad("the spec"), 2),
            (Fault::TimedOut(Duration::ZERO), 124),
            (Fault::InterruptedAtStart, 130),
        ] {
            assert_eq!(fault.exit_code(), status.into(), "{fault}");
        }
    }

    #[test]
    fn a_subject_leaves_the_kind_as_it_was() {
        assert!(
            matches!(Fault::bad("it is empty").about("task"), Fault::BadInput(words) if words == "task: it is empty")
        );
    }
}
