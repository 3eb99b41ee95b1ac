//! The answer to a question put to policy. One value gives the refusal, the trace event and the count.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Policy's answer to one question.
pub type Decision = Result<Grant, Denial>;

/// Permission, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// The source whose rule allowed it.
    pub by: String,
}

/// A refusal, and what would lift it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    /// The source whose rule refused it.
    pub by: String,
    /// What was refused and why, in words that an agent can act on.
    pub message: String,
    /// The smallest change to that source that would lift this denial, if any would.
    pub remedy: Option<Remedy>,
}

/// A change to one key of a policy file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "lowercase")]
pub enum Remedy {
    /// Add an entry to a list.
    Add {
        /// The list, as in `allow`.
        key: String,
        /// What to add.
        entry: String,
    },
    /// Remove an entry from a list.
    Remove {
        /// The list, as in `deny`.
        key: String,
        /// What to remove.
        entry: String,
    },
    /// Raise a limit.
    Raise {
        /// The limit, as in `max_files_edited`.
        key: String,
        /// Its new value.
        to: u64,
    },
}

impl Remedy {
    pub(crate) fn add(key: &str, entry: impl ToString) -> Self {
        Self::Add { key: key.to_owned(), entry: entry.to_string() }
    }

    pub(crate) fn remove(key: &str, entry: impl ToString) -> Self {
        Self::Remove { key: key.to_owned(), entry: entry.to_string() }
    }
}

impl Denial {
    /// A refusal of the runner's own, which no policy can lift.
    pub fn by_runner(message: impl Into<String>) -> Self {
        Self { by: "the runner".to_owned(), message: message.into(), remedy: None }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Denial {}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Add { key, entry } => write!(f, "add {entry:?} to {key}"),
            Self::Remove { key, entry } => write!(f, "remove {entry:?} from {key}"),
            Self::Raise { key, to } => write!(f, "raise {key} to {to}"),
        }
    }
}
