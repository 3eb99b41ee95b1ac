//! What the runner needs of a forge.

use jern_evidence::{Receipt, Verdict};
use jern_mcp::GitHubRead;
use serde_json::Value;

use crate::fault::Fault;

/// The service that hosts a repository. What it makes may come with `notes`, on how that differs from what was asked.
#[async_trait::async_trait]
pub(crate) trait Forge: Send + Sync {
    /// Opens the pull request, or updates the branch's open one. Returns its `number` and `url`.
    async fn propose(&self, proposal: &Proposal<'_>) -> Result<Value, Fault>;

    /// Puts the receipt on `commit`, as a check. Returns its `id` and `url`.
    async fn create_check(&self, commit: &str, receipt: &Receipt) -> Result<Value, Fault>;

    /// Answers one of the four tools that read issues, pull requests and checks.
    async fn read(&self, what: GitHubRead) -> Result<String, Fault>;
}

/// What a pull request says. All of it is plain text.
pub(crate) struct Proposal<'a> {
    pub(crate) branch: &'a str,
    pub(crate) base: &'a str,
    pub(crate) title: &'a str,
    pub(crate) summary: Option<String>,
    pub(crate) questions: Vec<String>,
    pub(crate) pictures: Option<Pictures>,
    /// The size of the whole branch, where the receipt covers only its last part.
    pub(crate) branch_total: Option<String>,
    pub(crate) receipt: &'a Receipt,
}

impl Proposal<'_> {
    /// Whether the receipt's verdict is `proven`.
    pub(crate) fn is_proven(&self) -> bool {
        self.receipt.proof().is_some_and(|proof| proof.verdict == Verdict::Proven)
    }
}

/// Screenshots that the remote has.
pub(crate) struct Pictures {
    pub(crate) commit: String,
    pub(crate) names: Vec<String>,
}
