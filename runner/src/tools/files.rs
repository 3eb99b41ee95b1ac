//! What the tools that read can reach: the work tree, and the sandbox's other files.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jern_mcp::{Location, Unresolved};
use jern_policy::RepoPath;
use jern_sandbox::{HOME, View, WORKSPACE};
use jern_worktree::{Cancel, Excerpt, FileError, Line, Reader, Scope, Surroundings, WorkTree};

use crate::record::redactor;
use crate::support::blocking;

const OWN_FOLDERS: [&str; 2] = [HOME, "/tmp"];
/// Of a longer line, a search shows this many bytes around the match.
const LONGEST_LINE: usize = 300;
/// So much of that comes before the match.
const LEAD_BYTES: usize = 100;
/// A search ends one match after this much, which is more than a reply holds.
const MAX_MATCHED_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Files {
    pub(super) tree: Arc<WorkTree>,
    pub(super) surroundings: Arc<Surroundings>,
    pub(super) view: Arc<View>,
}

/// What a search looks for, and which of its matches are wanted.
pub(super) struct Query {
    pub(super) pattern: String,
    pub(super) context: usize,
    pub(super) skip: usize,
    pub(super) limit: usize,
}

/// Stops work on another thread when the call that waits for it is dropped.
pub(super) struct CancelOnDrop(Cancel);

impl Files {
    pub(super) async fn locate(&self, path: &str) -> Result<Location, Unresolved> {
        match self.tree.resolve(path) {
            Err(FileError::Outside(_)) => {}
            resolved => return resolved.map(Location::in_tree).map_err(unresolved),
        }
        let files = self.clone();
        let path = path.to_owned();
        blocking(move || files.locate_around(&path)).await
    }

    /// Follows a path that leaves the work tree. It may come back into it.
    fn locate_around(&self, path: &str) -> Result<Location, Unresolved> {
        let forbidden = || {
            Unresolved::Forbidden(format!(
                "{path} is outside the work tree; beside that, read only installed dependencies, {HOME} and /tmp"
            ))
        };
        let absolute = Path::new(WORKSPACE).join(path);
        let resolved = match self.surroundings.resolve(&absolute.to_string_lossy()) {
            Ok(resolved) => Location::in_sandbox(resolved),
            Err(FileError::Outside(_)) => return Err(forbidden()),
            Err(FileError::InGit(_)) => return Err(unresolved(FileError::InGit(path.to_owned()))),
            Err(error) => return Err(Unresolved::Broken(format!("/{error}"))),
        };
        let inside = Path::new("/").join(resolved.path.as_path());
        if inside.starts_with(WORKSPACE) {
            return self.tree.resolve(&resolved.to_string()).map(Location::in_tree).map_err(unresolved);
        }
        // Such as the operator's home, on the way to a toolchain in it.
        if self.view.only_leads_to_shown(&inside) && !OWN_FOLDERS.iter().any(|own| inside == Path::new(own)) {
            return Err(forbidden());
        }
        if self.surroundings.read(|reader| Ok(reader.exists(&resolved.path))).unwrap_or(false) {
            return Ok(resolved);
        }
        let why = format!(
            "{path} is outside the work tree, and the sandbox has no such file or folder; see what it has with list_dir"
        );
        // Elsewhere, it can only have been one of the operator's that was asked for.
        let is_agents_own = OWN_FOLDERS.iter().any(|own| inside.starts_with(own));
        Err(if is_agents_own { Unresolved::Broken(why) } else { Unresolved::Forbidden(why) })
    }

    /// Does `work` on the path of `location`, with what reads the files there.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        location: Location,
        work: impl FnOnce(Reader, &RepoPath) -> Result<T, FileError> + Send + 'static,
    ) -> Result<T, String> {
        let Self { tree, surroundings, .. } = self.clone();
        blocking(move || {
            if location.is_in_tree {
                work(tree.reader(), &location.path).map_err(|error| error.to_string())
            } else {
                // Each error begins with its path, which is from the sandbox's root.
                surroundings.read(|reader| work(reader, &location.path)).map_err(|error| format!("/{error}"))
            }
        })
        .await
    }

    /// The path by which a confined process knows `folder`.
    pub(super) async fn folder_inside(&self, folder: Location) -> Result<PathBuf, String> {
        if !self.read(folder.clone(), |reader, path| Ok(reader.is_folder(path))).await? {
            return Err(format!("{folder} is no folder; give one that exists as cwd"));
        }
        let top = Path::new(if folder.is_in_tree { WORKSPACE } else { "/" });
        Ok(top.join(folder.path.as_path()))
    }

    pub(super) async fn find(
        &self,
        top: Location,
        mut scope: Scope,
        limit: usize,
    ) -> Result<Vec<String>, String> {
        let prefix = prefix_of(&top);
        let (_on_drop, cancel) = CancelOnDrop::new();
        scope.cancel = cancel;
        scope.path = top.path.clone();
        let paths = self.read(top, move |reader, _| reader.find(&scope, limit)).await?;
        Ok(paths.iter().map(|path| format!("{prefix}{path}")).collect())
    }

    /// Each match with its context, and a note on what was not searched.
    pub(super) async fn search(
        &self,
        top: Location,
        mut scope: Scope,
        Query { pattern, context, mut skip, limit }: Query,
    ) -> Result<(Vec<String>, Option<String>), String> {
        let prefix = prefix_of(&top);
        let (_on_drop, cancel) = CancelOnDrop::new();
        scope.cancel = cancel;
        scope.path = top.path.clone();
        let search = move |reader: Reader, _: &RepoPath| {
            let mut matches = Vec::new();
            let mut bytes = 0;
            let too_large = reader.search(&scope, &pattern, context, |excerpt| {
                if skip > 0 {
                    skip -= 1;
                    return ControlFlow::Continue(());
                }
                let gap = if context == 0 || excerpt.follows_on || matches.is_empty() { "" } else { "--\n" };
                let is_beyond_a_reply = bytes > MAX_MATCHED_BYTES;
                let found = format!("{gap}{}", describe(prefix, &excerpt));
                bytes += found.len();
                matches.push(found);
                if matches.len() < limit && !is_beyond_a_reply {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            })?;
            Ok((matches, too_large))
        };
        let (matches, too_large) = self.read(top, search).await?;
        let note = format!("files too large to search: {too_large}; only a command can look into them");
        Ok((matches, Some(note).filter(|_| too_large > 0)))
    }
}

pub(super) fn unresolved(error: FileError) -> Unresolved {
    match error {
        FileError::Outside(_) | FileError::InGit(_) => Unresolved::Forbidden(error.to_string()),
        _ => Unresolved::Broken(error.to_string()),
    }
}

/// What goes before the paths that are found beneath `top`, so that a tool takes them.
fn prefix_of(top: &Location) -> &'static str {
    if top.is_in_tree { "" } else { "/" }
}

/// As grep writes it: `path:number:text` for the match, and `path-number-text` around it.
fn describe(prefix: &str, excerpt: &Excerpt) -> String {
    let describe = |line: &Line| {
        let mark = if line.match_start.is_some() { ':' } else { '-' };
        format!("{prefix}{}{mark}{}{mark}{}", excerpt.path, line.number, around_match(line))
    };
    excerpt.lines.iter().map(describe).collect::<Vec<_>>().join("\n")
}

/// Secrets are replaced before the cut, which could otherwise leave half of one.
fn around_match(line: &Line) -> String {
    let text = redactor().text(line.text);
    if text.len() <= LONGEST_LINE {
        return text.into_owned();
    }
    let before = redactor().text(&line.text[..line.match_start.unwrap_or(0)]).len();
    let start = text.floor_char_boundary(before.saturating_sub(LEAD_BYTES));
    let end = text.floor_char_boundary(start + LONGEST_LINE);
    let lead = if start > 0 { "…" } else { "" };
    let trail = if end < text.len() { "…" } else { "" };
    let column = text[..start].chars().count() + 1;
    format!(
        "{lead}{}{trail} [cut: read_file has this at offset {} and column {column}]",
        &text[start..end],
        line.number
    )
}

impl CancelOnDrop {
    pub(super) fn new() -> (Self, Cancel) {
        let cancel = Cancel::default();
        (Self(cancel.clone()), cancel)
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
