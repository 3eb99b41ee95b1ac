//! The machine behind the `jern` tools: one work tree, and one confinement.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use jern_browser::{Browser, Operation};
use jern_mcp::{GitHubRead, Machine, PlannedEdit, Ran, Rewrite, Unresolved};
use jern_policy::{Policy, RepoPath, Service};
use jern_worktree::{Change, FileError, WorkTree};

use crate::confine::services::Services;
use crate::confine::{Confinement, shell};
use crate::forge::Forge;
use crate::record::{Recorder, redactor};
use crate::support::blocking;
use crate::variables::Variables;

const LONGEST_MATCH: usize = 300;
const MAX_WARNINGS: usize = 10;

pub(crate) struct Tools {
    pub(crate) tree: Arc<WorkTree>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) confinement: Arc<Confinement>,
    /// The protected paths that are mounted read-only.
    pub(crate) read_only: Vec<RepoPath>,
    /// What a command gets.
    pub(crate) variables: Variables,
    /// What `run_tests` runs.
    pub(crate) test_command: Option<String>,
    pub(crate) browser: Browser,
    pub(crate) services: Services,
    pub(crate) forge: Option<Arc<dyn Forge>>,
    pub(crate) recorder: Arc<Recorder>,
}

impl Tools {
    async fn with_tree<T: Send + 'static, E: ToString>(
        &self,
        work: impl FnOnce(&WorkTree, &Policy) -> Result<T, E> + Send + 'static,
    ) -> Result<T, String> {
        let tree = self.tree.clone();
        let policy = self.policy.clone();
        blocking(move || work(&tree, &policy).map_err(|error| error.to_string())).await
    }
}

#[async_trait::async_trait]
impl Machine for Tools {
    fn resolve(&self, path: &str) -> Result<RepoPath, Unresolved> {
        self.tree.resolve(path).map_err(unresolved)
    }

    fn resolve_patched(&self, path: &str, patch: &str) -> Result<RepoPath, Unresolved> {
        self.tree.resolve_patched(path, patch).map_err(unresolved)
    }

    fn is_ignored(&self, path: &RepoPath) -> bool {
        self.tree.is_ignored(path)
    }

    async fn read_file(&self, path: RepoPath) -> Result<String, String> {
        self.with_tree(move |tree, _| tree.read(&path)).await
    }

    async fn list_dir(&self, path: RepoPath) -> Result<Vec<String>, String> {
        self.with_tree(move |tree, _| tree.list(&path)).await
    }

    async fn grep(&self, pattern: String, path: RepoPath, limit: usize) -> Result<Vec<String>, String> {
        self.with_tree(move |tree, _| {
            let mut lines = Vec::new();
            let found = |file: &RepoPath, number, line: &str| {
                lines.push(format!(
                    "{file}:{number}:{}",
                    jern_evidence::clip(&redactor().text(line), LONGEST_MATCH)
                ));
                if lines.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            tree.grep(&pattern, &path, found).map(|()| lines)
        })
        .await
    }

    async fn diff(&self, path: RepoPath, limit: usize) -> Result<String, String> {
        self.with_tree(move |tree, policy| tree.diff_text(&tree.change(policy)?, &path, limit as u64)).await
    }

    async fn plan_edit(&self, path: RepoPath, rewrite: Rewrite) -> Result<PlannedEdit, String> {
        let plan = move |tree: &WorkTree, _: &Policy| match rewrite {
            Rewrite::Replace { old, new } => tree.plan_replace(&path, &old, &new),
            Rewrite::Whole(content) => tree.plan_write(&path, &content),
            Rewrite::Patch(patch) => tree.plan_patch(&path, &patch),
        };
        let edit = self.with_tree(plan).await?;
        let writer = self.tree.clone();
        self.with_tree(move |tree, policy| {
            let has_limit = policy.max_files().or(policy.max_lines()).is_some();
            let after =
                has_limit.then(|| tree.change_after(&edit, policy)).transpose()?.as_ref().map(Change::totals);
            // What it was before matters only to an edit that ends beyond a limit.
            let before = after
                .filter(|after| policy.totals(*after).is_err())
                .map(|_| tree.change(policy))
                .transpose()?;
            Ok::<_, jern_worktree::Error>(PlannedEdit {
                added: edit.added,
                removed: edit.removed,
                totals: before.as_ref().map(Change::totals).zip(after),
                apply: Box::new(move || writer.apply(&edit).map_err(|error| error.to_string())),
            })
        })
        .await
    }

    async fn run(&self, command: &str, limit: Duration) -> Result<Ran, String> {
        let mut ran = shell::run(&self.confinement.sandbox, command, &self.variables, limit).await?;
        ran.output += &super::hints::after(&ran.output, &self.read_only);
        Ok(ran)
    }

    async fn outside_radius(&self) -> Vec<String> {
        let change = match self.with_tree(|tree, policy| tree.change(policy)).await {
            Ok(change) => change,
            Err(why) => return vec![format!("the change could not be measured: {why}")],
        };
        let mut warnings =
            Vec::from_iter(self.policy.totals(change.totals()).err().map(|denial| denial.message));
        warnings.extend(change.left_out.iter().take(MAX_WARNINGS).map(ToString::to_string));
        if change.left_out.len() > MAX_WARNINGS {
            warnings.push(format!("and {} more", change.left_out.len() - MAX_WARNINGS));
        }
        warnings
    }

    async fn browse(&self, operation: Operation) -> Result<String, String> {
        self.browser.perform(operation).await
    }

    async fn fetch_page(&self, url: &str) -> Result<String, String> {
        self.confinement.proxy.fetch_page(url).await
    }

    async fn start_service(&self, service: &Service) -> Result<String, String> {
        self.services.start(service).await
    }

    async fn read_github(&self, what: GitHubRead) -> Result<String, String> {
        let forge = self.forge.as_ref().ok_or("this attempt is not connected to a GitHub repository")?;
        Ok(forge.read(what).await?)
    }

    async fn ask_human(&self, question: &str) -> Result<String, String> {
        Ok(super::question::ask(&self.recorder, question).await)
    }

    fn test_command(&self) -> Option<String> {
        self.test_command.clone()
    }

    fn notes(&self) -> Vec<String> {
        self.recorder.notes()
    }
}

fn unresolved(error: FileError) -> Unresolved {
    match error {
        FileError::Outside(_) | FileError::InGit(_) => Unresolved::Forbidden(error.to_string()),
        _ => Unresolved::Broken(error.to_string()),
    }
}
