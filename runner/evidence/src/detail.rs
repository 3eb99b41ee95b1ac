//! More events of a trace. [`Event`](crate::Event) is a closed list, and reads each of these as `Unknown`.
//!
//! A receipt has the keys that these give only if its trace has the events, so a trace without them
//! derives the same bytes as ever.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Phase;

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
    /// What the agent wrote that is in neither patch, and is no change to the work tree that git would see.
    OtherWork {
        /// Its stashes and other branches.
        set_aside: Vec<SetAside>,
        /// The paths that the repository's rules ignore.
        ignored: Vec<String>,
        /// The paths that the runner ignores, as what a build or a test run leaves.
        leftovers: Vec<String>,
    },
    /// A model call used something that its provider bills by the use, such as a web search.
    ModelExtra {
        /// The model call's number.
        id: u64,
        /// What it was.
        name: String,
        /// How many times.
        uses: u64,
        /// Dollars for all of them. Null if the price is unknown.
        usd: Option<f64>,
    },
    /// What the attempt starts from.
    StartingPoint {
        /// The starting commit, if there is one.
        commit: Option<String>,
        /// Whether the starting tree has changes that this commit lacks.
        dirty: bool,
        /// The git tree that a commit of the starting point has.
        tree: String,
    },
    /// The git tree that a commit of the published change on its starting point has.
    PublishedTree {
        /// Its hash.
        tree: String,
    },
    /// What it takes, beside the policy, to run the checks again.
    CheckSettings {
        /// Parts of a spec. A reference picture is in base64.
        settings: serde_json::Value,
    },
    /// Proof has ended.
    Proof {
        /// What it showed.
        proof: Box<crate::Proof>,
    },
    /// The proxy opened a host's TLS, and so read its requests and replies.
    TlsOpened {
        /// The sandbox that asked.
        phase: Phase,
        /// The host's name.
        host: String,
    },
    /// The attempt goes on from an earlier run's work.
    Continued {
        /// Its number in the session, counted from 1.
        attempt: u64,
        /// That run.
        run_id: String,
        /// The digest of that run's receipt.
        receipt_digest: String,
    },
    /// These checks failed, and go back to the agent for another round.
    Repair {
        /// Each with the reason.
        failed: Vec<crate::Check>,
    },
    /// A port of the machine's loopback leads to one of the agent's.
    Forwarded {
        /// The agent's.
        port: u16,
        /// The machine's.
        local: u16,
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

/// A stash, a branch, a tag or a detached commit of the agent's, whose work is not in the work tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SetAside {
    /// As in `stash@{0}` or `the branch try`.
    pub name: String,
    /// The file of the evidence that holds it. Null if it could not be saved.
    pub patch: Option<String>,
    /// What that file lacks, or why there is none.
    pub why: Option<String>,
}

impl SetAside {
    /// `name` is saved in `patch`, but for what `why` says.
    pub fn new(name: String, patch: Option<String>, why: Option<String>) -> Self {
        Self { name, patch, why }
    }
}
