//! More events of a trace. [`Event`](crate::Event) is a closed list, and reads each of these as `Unknown`.
//!
//! A receipt has the keys that these give only if its trace has the events, so a trace without them
//! derives the same bytes as ever.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An event that adds a detail to one section of the receipt.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Detail {
    /// The versions that the repository asks for, and those that ran.
    Toolchains {
        /// One for each tool and version that is asked for.
        toolchains: Vec<Toolchain>,
    },
    /// The policy has no `test_command`, so verification ran this one. Its result changes no outcome.
    InferredTests {
        /// A shell command.
        command: String,
    },
    /// Something that a reader of the receipt has to know, and that no count can say.
    Note {
        /// The section that it belongs to.
        about: Topic,
        /// One sentence, without its full stop.
        text: String,
    },
}

/// The section of the receipt that a note belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Topic {
    /// `setup.notes`
    Setup,
    /// `files.notes`: how the work tree, or the published branch, differs from what one would expect.
    Repository,
    /// `verification.notes`
    Verification,
}

/// A version of a tool that the repository asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Toolchain {
    /// As in `python`, `node` or `pnpm`.
    pub name: String,
    /// A version or a range, as the repository writes it.
    pub wanted: String,
    /// The file that asks for it.
    pub from: String,
    /// The version that is used, which need not be the one wanted. Null if there is none.
    pub found: Option<String>,
}

impl Toolchain {
    /// `from` asks for `wanted` of the tool `name`, and gets `found`.
    pub fn new(name: &str, wanted: &str, from: &str, found: Option<String>) -> Self {
        Self { name: name.to_owned(), wanted: wanted.to_owned(), from: from.to_owned(), found }
    }
}
