//! What the tools need of the machine. Every error is in words for the agent.

use std::time::Duration;

use jern_policy::{RepoPath, Service, Totals};

#[async_trait::async_trait]
pub trait Machine: Send + Sync {
    /// Where a path leads within the work tree, once its links are followed.
    fn resolve(&self, path: &str) -> Result<RepoPath, Unresolved>;
    async fn read_file(&self, path: RepoPath) -> Result<String, String>;
    async fn list_dir(&self, path: RepoPath) -> Result<Vec<String>, String>;
    /// Up to `limit` lines, each as `path:number:text`.
    async fn grep(&self, pattern: String, path: RepoPath, limit: usize) -> Result<Vec<String>, String>;
    /// The first `limit` bytes of the attempt's diff.
    async fn diff(&self, path: RepoPath, limit: usize) -> Result<String, String>;
    /// Works an edit out, and writes nothing.
    async fn plan_edit(&self, path: RepoPath, rewrite: Rewrite) -> Result<PlannedEdit, String>;
    async fn run(&self, command: &str, limit: Duration) -> Result<Ran, String>;
    /// How the tree stands outside the blast radius now, a line for each way.
    async fn outside_radius(&self) -> Vec<String>;

    async fn browse(&self, operation: jern_browser::Operation) -> Result<String, String>;
    async fn fetch_page(&self, url: &str) -> Result<String, String>;
    async fn start_service(&self, service: &Service) -> Result<String, String>;
    async fn read_github(&self, what: GitHubRead) -> Result<String, String>;
    async fn ask_human(&self, question: &str) -> Result<String, String>;

    /// What `run_tests` runs, where that is more than the policy's `test_command`, or the policy has none.
    fn test_command(&self) -> Option<String> {
        None
    }

    /// What the agent is told at the start about its work tree and its setup, a sentence each.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Debug)]
pub enum Unresolved {
    /// The path leads where no tool may go.
    Forbidden(String),
    Broken(String),
}

#[derive(Debug)]
pub enum Rewrite {
    Replace { old: String, new: String },
    Whole(String),
    Patch(String),
}

pub struct PlannedEdit {
    pub added: u64,
    pub removed: u64,
    /// The attempt's change without the edit and with it. Absent where it stays within every limit.
    pub totals: Option<(Totals, Totals)>,
    /// Writes it. This blocks.
    pub apply: Box<dyn FnOnce() -> Result<(), String> + Send>,
}

/// A command that ran.
#[derive(Debug)]
pub struct Ran {
    pub output: String,
    pub ending: CommandEnd,
}

#[derive(Debug, PartialEq, Eq)]
pub enum CommandEnd {
    Status(i32),
    /// How, as in "was killed by SIGKILL".
    Killed(String),
    TimedOut,
}

#[derive(Clone, Copy, Debug)]
pub enum GitHubRead {
    Issue(u64),
    Issues,
    PullRequest(u64),
    CheckLog(u64),
}
