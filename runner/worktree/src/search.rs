//! Finding files by their names, and lines by what they hold.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use globset::{GlobBuilder, GlobMatcher};
use jern_policy::RepoPath;
use regex::{Regex, RegexBuilder};

use crate::read::{MAX_TEXT_BYTES, with_advice};
use crate::root::Entry;
use crate::{Cancel, FileError, Reader, WorkTree};

const SEARCH_TIME: Duration = Duration::from_secs(30);
const LONGEST_GLOB: usize = 1024;

/// Which files a search goes through.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Scope {
    /// A file, or a folder with all beneath it.
    pub path: RepoPath,
    /// Without a `/`, it matches a file's name. With one, it matches the path from `path` or from the root.
    /// After a `!`, it names the files to pass over.
    pub glob: Option<String>,
    /// Whether to take what git ignores. That is taken anyway if `path` itself is ignored.
    pub takes_ignored: bool,
    /// Stops the search.
    pub cancel: Cancel,
}

/// A line that matches, among those around it that no earlier excerpt had.
#[derive(Debug)]
#[non_exhaustive]
pub struct Excerpt<'a> {
    /// The file.
    pub path: &'a RepoPath,
    /// In order.
    pub lines: Vec<Line<'a>>,
    /// Whether the first line comes straight after the last of the excerpt before.
    pub follows_on: bool,
}

/// One line of an [`Excerpt`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Line<'a> {
    /// From 1.
    pub number: usize,
    /// Without its newline.
    pub text: &'a str,
    /// The byte at which the first match begins, if there is one.
    pub match_start: Option<usize>,
}

struct Glob {
    matcher: GlobMatcher,
    is_for_names: bool,
    is_negated: bool,
}

impl WorkTree {
    /// Calls `found` with the path, number and text of each line that matches, until it breaks.
    /// Ignored and binary files are passed over, unless `path` itself is ignored.
    pub fn grep(
        &self,
        pattern: &str,
        path: &RepoPath,
        mut found: impl FnMut(&RepoPath, usize, &str) -> ControlFlow<()>,
    ) -> Result<(), FileError> {
        let scope = Scope { path: path.clone(), ..Scope::default() };
        let each = |excerpt: Excerpt| {
            excerpt.lines.iter().try_for_each(|line| found(excerpt.path, line.number, line.text))
        };
        self.reader().search(&scope, pattern, 0, each).map(drop)
    }
}

impl Reader<'_> {
    /// The first `limit` files and links in `scope`, in order.
    pub fn find(&self, scope: &Scope, limit: usize) -> Result<Vec<RepoPath>, FileError> {
        let mut paths = Vec::new();
        self.each_file(scope, |entry| {
            paths.push(entry.path);
            if paths.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(paths)
    }

    /// Calls `found` for each line that matches, with `context` lines on each side, until it breaks.
    /// Binary files are passed over. Returns the number of files that were too large to search.
    pub fn search(
        &self,
        scope: &Scope,
        pattern: &str,
        context: usize,
        mut found: impl FnMut(Excerpt) -> ControlFlow<()>,
    ) -> Result<usize, FileError> {
        let regex = RegexBuilder::new(pattern).build().map_err(|error| {
            let why = format!(
                "the pattern is not a regular expression; put a \\ before a character that is meant as it is: {error}"
            );
            FileError::unfit(&scope.path, why)
        })?;
        let mut too_large = 0;
        self.each_file(scope, |entry| {
            too_large += usize::from(entry.stat.size > MAX_TEXT_BYTES);
            match self.text(&entry.path) {
                Ok(text) => excerpts(&entry.path, &text.plain(), &regex, context, &mut found),
                Err(_) => ControlFlow::Continue(()),
            }
        })?;
        Ok(too_large)
    }

    fn each_file(
        &self,
        scope: &Scope,
        mut visit: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<(), FileError> {
        let top = &scope.path;
        let glob = scope.glob.as_deref().filter(|glob| !glob.is_empty()).map(Glob::new).transpose();
        let glob = glob.map_err(|why| FileError::unfit(top, why))?;
        let stat = self.root.stat(top).map_err(with_advice(top))?;
        let start = self.start.filter(|start| {
            !scope.takes_ignored && !top.ancestors().any(|step| start.ignores.names_folder(&step))
        });
        let is_wanted = |entry: &Entry| {
            let Some(start) = start else { return true };
            start.files.contains_key(&entry.path)
                || start.folders.contains(&entry.path)
                || !start.ignores.covers(&entry.path)
                    && !start.ignores.names(&entry.path, entry.stat.kind().is_dir())
        };
        let began = Instant::now();
        let mut pending = vec![Entry::new(top.clone(), stat)];
        while let Some(entry) = pending.pop() {
            if began.elapsed() > SEARCH_TIME || scope.cancel.is_cancelled() {
                let why = "the search took too long; search a smaller folder, or give a glob";
                return Err(FileError::unfit(top, why));
            }
            if entry.stat.kind().is_dir() {
                let entries = match self.sorted(&entry.path) {
                    Err(error) if entry.path == *top => return Err(error),
                    entries => entries.unwrap_or_default(),
                };
                pending.extend(entries.into_iter().rev().filter(is_wanted));
            } else if glob.as_ref().is_none_or(|glob| glob.takes(&entry, top)) && visit(entry).is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn excerpts(
    path: &RepoPath,
    text: &str,
    regex: &Regex,
    context: usize,
    found: &mut impl FnMut(Excerpt) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let mut lines = (1..)
        .zip(text.lines())
        .map(|(number, text)| Line { number, text, match_start: regex.find(text).map(|found| found.start()) })
        .peekable();
    let mut before = Vec::new();
    let mut last_shown = None;
    while let Some(line) = lines.next() {
        if line.match_start.is_none() {
            before.push(line);
            before.drain(..before.len().saturating_sub(context));
            continue;
        }
        let follows_on = last_shown == Some(line.number - before.len() - 1);
        let mut shown = std::mem::take(&mut before);
        shown.push(line);
        shown.extend(std::iter::from_fn(|| lines.next_if(|line| line.match_start.is_none())).take(context));
        last_shown = shown.last().map(|line| line.number);
        found(Excerpt { path, lines: shown, follows_on })?;
    }
    ControlFlow::Continue(())
}

impl Glob {
    fn new(written: &str) -> Result<Self, String> {
        if written.len() > LONGEST_GLOB {
            return Err(format!("the glob is longer than {LONGEST_GLOB} bytes; give a shorter one"));
        }
        let pattern = written.strip_prefix('!').unwrap_or(written);
        let relative = pattern.trim_start_matches("./").trim_start_matches('/');
        let whole = if relative.ends_with('/') { format!("{relative}**") } else { relative.to_owned() };
        let glob = GlobBuilder::new(&whole).literal_separator(true).build();
        let glob =
            glob.map_err(|error| format!("{error}; write a glob such as *.py or src/**/*.{{ts,tsx}}"))?;
        Ok(Self {
            matcher: glob.compile_matcher(),
            is_for_names: !pattern.contains('/'),
            is_negated: written.starts_with('!'),
        })
    }

    fn takes(&self, file: &Entry, top: &RepoPath) -> bool {
        let path = file.path.as_path();
        let is_match = if self.is_for_names {
            path.file_name().is_some_and(|name| self.matcher.is_match(name))
        } else {
            self.matcher.is_match(path)
                || path.strip_prefix(top.as_path()).is_ok_and(|rest| self.matcher.is_match(rest))
        };
        is_match != self.is_negated
    }
}
