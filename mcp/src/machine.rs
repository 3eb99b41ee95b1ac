//! What the tools need of the machine. Every error is in words for the agent.

use std::time::Duration;

use jern_policy::{RepoPath, Service, Totals};

use crate::{Execution, Location, Removal, Search, Selection, Standing};

const UNSUPPORTED: &str = "this machine cannot do that; use a command instead";

/// The work tree, the sandbox and the outside, as the tools use them. Policy has been asked already.
#[async_trait::async_trait]
pub trait Machine: Send + Sync {
    /// Where a path leads within the work tree, once its links are followed.
    fn resolve(&self, path: &str) -> Result<RepoPath, Unresolved>;
    /// A text file's content.
    async fn read_file(&self, path: RepoPath) -> Result<String, String>;
    /// The names in a folder. Those of folders end in `/`.
    async fn list_dir(&self, path: RepoPath) -> Result<Vec<String>, String>;
    /// Up to `limit` lines, each as `path:number:text`.
    async fn grep(&self, pattern: String, path: RepoPath, limit: usize) -> Result<Vec<String>, String>;
    /// The first `limit` bytes of the attempt's diff.
    async fn diff(&self, path: RepoPath, limit: usize) -> Result<String, String>;
    /// Works an edit out, and writes nothing.
    async fn plan_edit(&self, path: RepoPath, rewrite: Rewrite) -> Result<PlannedEdit, String>;
    /// Runs a shell command in the sandbox, for `limit` at most.
    async fn run(&self, command: &str, limit: Duration) -> Result<Ran, String>;
    /// How the tree stands outside the blast radius now, a line for each way.
    async fn outside_radius(&self) -> Vec<String>;

    /// Has the browser do one operation.
    async fn browse(&self, operation: jern_browser::Operation) -> Result<String, String>;
    /// Like [`Self::browse`], with every argument.
    async fn browse_with(&self, request: jern_browser::Request) -> Result<String, String> {
        self.browse(request.into_operation().ok_or("this browser does not take those arguments")?).await
    }
    /// The bytes of a regular file of at most `limit` bytes, reached through no link.
    async fn read_bytes(&self, _path: RepoPath, _limit: u64) -> Result<Vec<u8>, String> {
        Err("this machine cannot upload files".to_owned())
    }
    /// A web page as text. The implementation judges its host.
    async fn fetch_page(&self, url: &str) -> Result<String, String>;
    /// Starts a declared service, and waits until it is ready.
    async fn start_service(&self, service: &Service) -> Result<String, String>;
    /// Reads from the repository's GitHub project.
    async fn read_github(&self, what: GitHubRead) -> Result<String, String>;
    /// Puts a question to a person, if one is there.
    async fn ask_human(&self, question: &str) -> Result<String, String>;

    /// Where a path leads for a tool that only reads, which may be outside the work tree.
    async fn locate(&self, path: &str) -> Result<Location, Unresolved> {
        self.resolve(path).map(Location::in_tree)
    }

    /// Like [`Self::read_file`]. Also returns a note on the file's encoding, if it needs one.
    async fn read_at(&self, file: Location) -> Result<(String, Option<String>), String> {
        Ok((self.read_file(file.path).await?, None))
    }

    /// Like [`Self::list_dir`].
    async fn list_at(&self, folder: Location) -> Result<Vec<String>, String> {
        self.list_dir(folder.path).await
    }

    /// Whether there is anything at `path`.
    fn exists(&self, _path: &RepoPath) -> bool {
        true
    }

    /// The paths of the first `limit` files that are selected.
    async fn find(&self, _files: Selection, _limit: usize) -> Result<Vec<String>, String> {
        Err(UNSUPPORTED.to_owned())
    }

    /// Each match, as [`Self::grep`] gives it, with its context. Also returns a note on what was not searched.
    async fn search(&self, search: Search) -> Result<(Vec<String>, Option<String>), String> {
        let Search { files, pattern, context, skip, limit } = search;
        if files.glob.is_some() || files.takes_ignored || context > 0 {
            return Err(UNSUPPORTED.to_owned());
        }
        let lines = self.grep(pattern, files.location.path, skip.saturating_add(limit)).await?;
        Ok((lines.into_iter().skip(skip).collect(), None))
    }

    /// `text` without the secrets in it. A cut could otherwise leave half of one in the trace.
    fn redacted(&self, text: &str) -> String {
        text.to_owned()
    }

    /// Like [`Self::resolve`], but a link that `path` ends in is not followed.
    fn resolve_entry(&self, path: &str) -> Result<RepoPath, Unresolved> {
        self.resolve(path)
    }

    /// Works out the replacing of every occurrence of `old`. Also returns how many there are.
    async fn plan_replace_all(
        &self,
        _path: RepoPath,
        _old: String,
        _new: String,
    ) -> Result<(PlannedEdit, usize), String> {
        Err(UNSUPPORTED.to_owned())
    }

    /// Works a move or a deletion out. Also returns each path that it changes.
    async fn plan_removal(&self, _removal: Removal) -> Result<(PlannedEdit, Vec<RepoPath>), String> {
        Err(UNSUPPORTED.to_owned())
    }

    /// Like [`Self::run`]. A command that was stopped counts as timed out.
    async fn execute(&self, mut execution: Execution) -> Result<CommandEnd, String> {
        if execution.folder.is_some() || execution.is_job {
            return Err(UNSUPPORTED.to_owned());
        }
        let ran = self.run(&execution.line, execution.limit).await?;
        (execution.output)(ran.output.as_bytes());
        Ok(ran.ending)
    }

    /// The commit that the attempt started from, if any, and a line for each file that has changed since.
    async fn status(&self) -> Result<(Option<String>, Vec<String>), String> {
        Err(UNSUPPORTED.to_owned())
    }

    /// A line for each of the newest `limit` commits that changed `path`.
    async fn log(&self, _path: RepoPath, _limit: usize) -> Result<Vec<String>, String> {
        Err(UNSUPPORTED.to_owned())
    }

    /// Each line of a file, after the commit that last changed it.
    async fn blame(&self, _path: RepoPath) -> Result<String, String> {
        Err(UNSUPPORTED.to_owned())
    }

    /// How the attempt stands against its limits.
    async fn standing(&self) -> Result<Standing, String> {
        Err(UNSUPPORTED.to_owned())
    }

    /// The path that `patch` is for. A patch that deletes a link is for the link, and not for where it leads.
    fn resolve_patched(&self, path: &str, _patch: &str) -> Result<RepoPath, Unresolved> {
        self.resolve(path)
    }

    /// Whether git ignores this file, so that it is no part of the change.
    fn is_ignored(&self, _path: &RepoPath) -> bool {
        false
    }

    /// What `run_tests` runs, where that is more than the policy's `test_command`, or the policy has none.
    fn test_command(&self) -> Option<String> {
        None
    }

    /// What the agent is told at the start about its work tree and its setup, a sentence each.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Why a path could not be resolved.
#[derive(Debug)]
pub enum Unresolved {
    /// The path leads where no tool may go.
    Forbidden(String),
    /// The path cannot be followed.
    Broken(String),
}

/// How a file is to change.
#[derive(Debug)]
pub enum Rewrite {
    /// One piece of text is replaced.
    Replace {
        /// What must occur exactly once.
        old: String,
        /// What takes its place.
        new: String,
    },
    /// The file gets this content.
    Whole(String),
    /// This unified diff is applied.
    Patch(String),
}

/// An edit that has been worked out, and not yet written.
pub struct PlannedEdit {
    /// Lines that it adds.
    pub added: u64,
    /// Lines that it removes.
    pub removed: u64,
    /// The attempt's change without the edit and with it. Absent where it stays within every limit.
    pub totals: Option<(Totals, Totals)>,
    /// Writes it. This blocks.
    pub apply: Box<dyn FnOnce() -> Result<(), String> + Send>,
}

/// A command that ran.
#[derive(Debug)]
pub struct Ran {
    /// Standard output and standard error together.
    pub output: String,
    /// How it ended.
    pub ending: CommandEnd,
}

/// How a command ended.
#[derive(Debug, PartialEq, Eq)]
pub enum CommandEnd {
    /// It exited with this status.
    Status(i32),
    /// How, as in "was killed by SIGKILL".
    Killed(String),
    /// It was ended at its time limit.
    TimedOut,
}

/// What a tool can read from GitHub.
#[derive(Clone, Copy, Debug)]
pub enum GitHubRead {
    /// An issue, by its number.
    Issue(u64),
    /// The open issues.
    Issues,
    /// A pull request, by its number.
    PullRequest(u64),
    /// The end of a check's log, by the check's id.
    CheckLog(u64),
}
