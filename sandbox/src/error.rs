//! A step of confinement that failed, and what to do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The parts of a confinement, in the order in which they are built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Layer {
    /// Making the namespaces.
    Namespaces,
    /// Building the file system.
    Mounts,
    /// Bringing up loopback, and binding the sockets.
    Network,
    /// Changing user, and dropping privileges.
    Identity,
    /// The system call filter.
    Seccomp,
    /// The rules on files.
    Landlock,
    /// Starting init, talking to it, and sealing.
    Control,
}

/// A step of confinement that failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    /// The part that the step belongs to.
    pub layer: Layer,
    /// What was being done, to follow the word "cannot".
    pub step: String,
    /// What the system said.
    pub cause: String,
    /// What the operator can do about it.
    pub remedy: Option<String>,
}

impl Error {
    pub(crate) fn new(layer: Layer, step: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { layer, step: step.to_string(), cause: cause.to_string(), remedy: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "cannot {}: {}", self.step, self.cause)?;
        self.remedy.as_ref().map_or(Ok(()), |remedy| write!(f, ". {remedy}"))
    }
}

impl std::error::Error for Error {}

/// Names the step that a system call belongs to.
pub(crate) trait Step<T> {
    fn step(self, layer: Layer, step: impl fmt::Display) -> Result<T, Error>;
}

impl<T, E: fmt::Display> Step<T> for Result<T, E> {
    fn step(self, layer: Layer, step: impl fmt::Display) -> Result<T, Error> {
        self.map_err(|cause| Error::new(layer, step, cause))
    }
}
