//! The machine behind the `jern` tools: one work tree, and one confinement.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jern_browser::{Browser, Operation, Request};
use jern_gateway::Gateway;
use jern_mcp::{
    CommandEnd, Execution, GitHubRead, Location, Machine, PlannedEdit, Ran, Removal, Rewrite, Search,
    Selection, Standing, Unresolved,
};
use jern_policy::{Policy, RepoPath, Service, Totals};
use jern_worktree::{Change, Edit, Scope, WorkTree};

use super::files::{CancelOnDrop, Files, Query, unresolved};
use crate::confine::Confinement;
use crate::confine::services::Services;
use crate::confine::shell::{self, Job};
use crate::forge::Forge;
use crate::record::{Recorder, redactor};
use crate::support::blocking;
use crate::variables::Variables;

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
    pub(super) files: Files,
    /// The agent's. A check has none.
    pub(crate) allowance: Option<Allowance>,
}

/// The time and the tokens that the agent may use.
pub(crate) struct Allowance {
    pub(crate) began: Instant,
    pub(crate) time: Duration,
    pub(crate) tokens: u64,
    /// What meters the tokens, if anything does.
    pub(crate) gateway: Option<Arc<Gateway>>,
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

    /// Works out what `edit` would do to the size of the change.
    async fn weigh(&self, edit: Edit) -> Result<PlannedEdit, String> {
        let writer = self.tree.clone();
        self.with_tree(move |tree, policy| {
            Ok::<_, jern_worktree::Error>(PlannedEdit {
                added: edit.added,
                removed: edit.removed,
                totals: totals(tree, policy, || tree.change_after(&edit, policy))?,
                apply: Box::new(move || writer.apply(&edit).map_err(|error| error.to_string())),
            })
        })
        .await
    }
}

/// The size of the change before an edit and `after` it, if that is beyond a limit.
fn totals(
    tree: &WorkTree,
    policy: &Policy,
    after: impl FnOnce() -> Result<Change, jern_worktree::Error>,
) -> Result<Option<(Totals, Totals)>, jern_worktree::Error> {
    if policy.max_files().or(policy.max_lines()).is_none() {
        return Ok(None);
    }
    let after = after()?.totals();
    if policy.totals(after).is_ok() {
        return Ok(None);
    }
    Ok(Some((tree.change(policy)?.totals(), after)))
}

fn scope(files: Selection) -> Scope {
    let mut scope = Scope::default();
    scope.glob = files.glob;
    scope.takes_ignored = files.takes_ignored;
    scope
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

    fn resolve_entry(&self, path: &str) -> Result<RepoPath, Unresolved> {
        self.tree.resolve_entry(path).map_err(unresolved)
    }

    async fn read_file(&self, path: RepoPath) -> Result<String, String> {
        self.with_tree(move |tree, _| tree.read(&path)).await
    }

    async fn list_dir(&self, path: RepoPath) -> Result<Vec<String>, String> {
        self.with_tree(move |tree, _| tree.list(&path)).await
    }

    async fn grep(&self, pattern: String, path: RepoPath, limit: usize) -> Result<Vec<String>, String> {
        let query = Query { pattern, context: 0, skip: 0, limit };
        let (matches, _) = self.files.search(Location::in_tree(path), Scope::default(), query).await?;
        Ok(matches)
    }

    async fn locate(&self, path: &str) -> Result<Location, Unresolved> {
        self.files.locate(path).await
    }

    async fn read_at(&self, file: Location) -> Result<(String, Option<String>), String> {
        self.files.read(file, |reader, path| reader.read(path)).await
    }

    async fn list_at(&self, folder: Location) -> Result<Vec<String>, String> {
        self.files.read(folder, |reader, path| reader.list(path)).await
    }

    fn exists(&self, path: &RepoPath) -> bool {
        self.tree.reader().exists(path)
    }

    async fn find(&self, files: Selection, limit: usize) -> Result<Vec<String>, String> {
        self.files.find(files.location.clone(), scope(files), limit).await
    }

    async fn search(&self, search: Search) -> Result<(Vec<String>, Option<String>), String> {
        let Search { files, pattern, context, skip, limit, .. } = search;
        self.files.search(files.location.clone(), scope(files), Query { pattern, context, skip, limit }).await
    }

    fn redacted(&self, text: &str) -> String {
        redactor().text(text).into_owned()
    }

    async fn status(&self) -> Result<(Option<String>, Vec<String>), String> {
        let change = self.with_tree(|tree, policy| tree.change(policy)).await?;
        Ok((self.tree.commit().map(str::to_owned), change.status()))
    }

    async fn log(&self, path: RepoPath, limit: usize) -> Result<Vec<String>, String> {
        let (_on_drop, cancel) = CancelOnDrop::new();
        self.with_tree(move |tree, _| tree.log(&path, limit, &cancel)).await
    }

    async fn blame(&self, path: RepoPath) -> Result<String, String> {
        let (_on_drop, cancel) = CancelOnDrop::new();
        self.with_tree(move |tree, _| tree.blame(&path, &cancel)).await
    }

    async fn standing(&self) -> Result<Standing, String> {
        let mut standing = Standing::default();
        standing.change = self.with_tree(|tree, policy| tree.extent(policy)).await?.totals;
        if let Some(Allowance { began, time, tokens, gateway }) = &self.allowance {
            standing.time = Some((time.saturating_sub(began.elapsed()), *time));
            standing.tokens = gateway.as_ref().map(|gateway| (gateway.tokens_left(), *tokens));
        }
        Ok(standing)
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
        self.weigh(self.with_tree(plan).await?).await
    }

    async fn plan_replace_all(
        &self,
        path: RepoPath,
        old: String,
        new: String,
    ) -> Result<(PlannedEdit, usize), String> {
        let (edit, places) = self.with_tree(move |tree, _| tree.plan_replace_all(&path, &old, &new)).await?;
        Ok((self.weigh(edit).await?, places))
    }

    async fn plan_removal(&self, removal: Removal) -> Result<(PlannedEdit, Vec<RepoPath>), String> {
        let plan = move |tree: &WorkTree, _: &Policy| match &removal.to {
            Some(to) => tree.plan_move(&removal.path, to),
            None => tree.plan_delete(&removal.path, removal.is_recursive),
        };
        let relocation = self.with_tree(plan).await?;
        let paths = relocation.paths();
        let writer = self.tree.clone();
        let weigh = move |tree: &WorkTree, policy: &Policy| {
            Ok::<_, jern_worktree::Error>(PlannedEdit {
                added: 0,
                removed: relocation.removed(),
                totals: totals(tree, policy, || tree.change_after_relocation(&relocation, policy))?,
                apply: Box::new(move || writer.relocate(&relocation).map_err(|error| error.to_string())),
            })
        };
        Ok((self.with_tree(weigh).await?, paths))
    }

    async fn execute(&self, execution: Execution) -> Result<CommandEnd, String> {
        let Execution { line, folder, limit, stop, is_job, output, .. } = execution;
        let sandbox = &self.confinement.sandbox;
        let mut variables = self.variables.clone();
        if is_job {
            // Python would keep what it prints to a pipe until it exits.
            variables.entry("PYTHONUNBUFFERED".to_owned()).or_insert_with(|| "1".to_owned());
        }
        let mut command = shell::command(&line, &variables);
        if is_job {
            command = command.lasting();
        }
        if let Some(folder) = folder {
            command = command.current_dir(self.files.folder_inside(folder).await?);
        }
        let job = Job::start_copying(sandbox, command, output).await.map_err(shell::why_not_run)?;
        let output = job.output.clone();
        let deadline = stop.run_until_cancelled(tokio::time::sleep(limit));
        let ran = job.finish_before(sandbox, deadline).await.map_err(shell::why_not_run)?;
        output.add(&super::hints::after(&ran.output, &self.read_only));
        Ok(ran.ending)
    }

    async fn run(&self, command: &str, limit: Duration) -> Result<Ran, String> {
        shell::run(&self.confinement.sandbox, command, &self.variables, limit).await
    }

    async fn outside_radius(&self) -> Vec<String> {
        let change = match self.with_tree(|tree, policy| tree.extent(policy)).await {
            Ok(change) => change,
            Err(why) => return vec![format!("the change could not be measured: {why}")],
        };
        let mut warnings =
            Vec::from_iter(self.policy.totals(change.totals).err().map(|denial| denial.message));
        warnings.extend(change.left_out.iter().take(MAX_WARNINGS).map(ToString::to_string));
        if change.left_out.len() > MAX_WARNINGS {
            warnings
                .push(format!("and {} more, which git_status lists", change.left_out.len() - MAX_WARNINGS));
        }
        warnings
    }

    async fn browse(&self, operation: Operation) -> Result<String, String> {
        self.browser.perform(operation).await
    }

    async fn browse_with(&self, request: Request) -> Result<String, String> {
        self.browser.carry_out(request).await
    }

    async fn read_bytes(&self, path: RepoPath, limit: u64) -> Result<Vec<u8>, String> {
        self.with_tree(move |tree, _| tree.read_bytes(&path, limit)).await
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
