//! What git knows of the tree: its status, its log, and who wrote each line.
//!
//! All of it comes from the runner's own git directory, since the agent's may name programs to run.
//! So the history ends at the starting commit, and all that came after is the change.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

use bstr::ByteSlice;
use jern_policy::RepoPath;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use crate::git::Call;
use crate::text::Text;
use crate::{Cancel, Change, FileChange, FileError, WorkTree};

const GIT_TIME: Duration = Duration::from_secs(60);
const MATCHING_TIME: Duration = Duration::from_secs(2);
/// A longer file is blamed by command.
const MAX_BLAMED_LINES: usize = 100_000;
const LONGEST_AUTHOR: usize = 60;
/// Each field is cut to a width, and padded to it.
const LOG_FORMAT: &str = "--format=%h %as %<(60,trunc)%an%x00%<(200,trunc)%s";
const NOT_COMMITTED: &str = "(not committed)";

impl Change {
    /// A line for each file, as in `M src/a.py +2 −1`, and then one for each path that is left out.
    pub fn status(&self) -> Vec<String> {
        let describe = |file: &FileChange| {
            let what = match &file.renamed_from {
                Some(from) => format!("R {from} ->"),
                None if file.is_new() => "A".to_owned(),
                None if file.is_deletion() => "D".to_owned(),
                None => "M".to_owned(),
            };
            format!("{what} {} +{} −{}", file.path, file.added, file.removed)
        };
        self.files.iter().map(describe).chain(self.left_out.iter().map(|path| format!("! {path}"))).collect()
    }
}

impl WorkTree {
    /// The newest `count` commits that changed `path`, each as its id, date, author and subject.
    pub fn log(&self, path: &RepoPath, count: usize, cancel: &Cancel) -> Result<Vec<String>, FileError> {
        let Some(commit) = self.commit() else { return Ok(Vec::new()) };
        let mut log = self.git.call(&["log", LOG_FORMAT, &format!("--max-count={count}"), commit]);
        if self.start.files.contains_key(path) {
            log = log.arg("--follow");
        }
        if !path.is_root() {
            log = log.arg("--").arg(path.as_path());
        }
        let describe = |line: &str| {
            let (who, subject) = line.split_once('\0').unwrap_or((line, ""));
            format!("{}: {}", who.trim_end(), subject.trim_end())
        };
        Ok(ask(log, path, cancel)?.to_str_lossy().lines().map(describe).collect())
    }

    /// The file as it is now. Each line has its number, after the commit, date and author that last changed it.
    pub fn blame(&self, path: &RepoPath, cancel: &Cancel) -> Result<String, FileError> {
        let now = self.read(path)?;
        let new: Vec<_> = now.lines().take(MAX_BLAMED_LINES + 1).collect();
        if new.len() > MAX_BLAMED_LINES {
            let why = format!("it has more than {MAX_BLAMED_LINES} lines; use git_log, or run git blame -L");
            return Err(FileError::unfit(path, why));
        }
        let (then, origins) = self.blame_at_start(path, cancel)?;
        let old: Vec<_> = then.lines().collect();
        let deadline = std::time::Instant::now() + MATCHING_TIME;
        let mut blamed = String::new();
        for step in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline)) {
            for (nth, index) in step.new_range().enumerate() {
                let origin =
                    origins.get(step.old_range().start + nth).filter(|_| step.tag() == DiffTag::Equal);
                let origin = origin.map_or(NOT_COMMITTED, String::as_str);
                // Writing to a string cannot fail.
                let _ = writeln!(blamed, "{origin} {}: {}", index + 1, new[index]);
            }
        }
        Ok(blamed)
    }

    /// The text of `path` in the starting commit, and the origin of each line. Both are empty if it is not there.
    fn blame_at_start(&self, path: &RepoPath, cancel: &Cancel) -> Result<(String, Vec<String>), FileError> {
        let Some(commit) = self.commit() else { return Ok(Default::default()) };
        if ask(self.git.call(&["ls-tree", commit, "--"]).arg(path.as_path()), path, cancel)?.is_empty() {
            return Ok(Default::default());
        }
        let blame =
            self.git.call(&["blame", "--porcelain", "--no-textconv", commit, "--"]).arg(path.as_path());
        let (bytes, origins) = parse_blame(&ask(blame, path, cancel)?);
        Ok((Text::decode(&bytes).map(|text| text.plain()).unwrap_or_default(), origins))
    }
}

fn ask(call: Call, path: &RepoPath, cancel: &Cancel) -> Result<Vec<u8>, FileError> {
    call.within(GIT_TIME).cancelled_by(cancel).bytes().map_err(|error| FileError::unfit(path, error))
}

/// Each line has a header that begins with its commit. Only a commit's first line has that commit's details.
fn parse_blame(output: &[u8]) -> (Vec<u8>, Vec<String>) {
    let mut bytes = Vec::new();
    let mut origins = Vec::new();
    let mut known: HashMap<&[u8], String> = HashMap::new();
    let mut commit = None;
    let mut author = String::new();
    for line in output.lines_with_terminator() {
        let Some(current) = commit else {
            commit = line.split_str(" ").next();
            continue;
        };
        if let Some(content) = line.strip_prefix(b"\t") {
            bytes.extend(content);
            origins.push(known.get(current).cloned().unwrap_or_default());
            commit = None;
        } else if let Some(name) = line.strip_prefix(b"author ") {
            author = name.trim_ascii().chars().take(LONGEST_AUTHOR).collect();
        } else if let Some(seconds) = line.strip_prefix(b"author-time ") {
            let seconds = seconds.trim_ascii().to_str_lossy().parse().unwrap_or(0);
            let time = jiff::Timestamp::from_second(seconds).unwrap_or_default();
            known.insert(current, format!("{:.8} {} {author}", current.to_str_lossy(), time.strftime("%F")));
        }
    }
    (bytes, origins)
}
