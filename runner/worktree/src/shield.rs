//! Keeping the agent's git away from files that it cannot write.
//!
//! Git goes on past a file that it fails to replace, and so would leave a tree half switched. With these marks it
//! leaves such files alone in `stash`, `reset` and `clean`, and refuses whole a switch that would change one.

use std::fs::{self, OpenOptions};
use std::io::Write;

use jern_policy::RepoPath;

use crate::error::Step;
use crate::git::{records, to_records};
use crate::{Error, WorkTree};

const STEP: &str = "mark the read-only paths in the agent's git directory";

impl WorkTree {
    /// Marks `paths`, and all beneath them. Call this before any sandbox has had the tree.
    pub fn shield_from_git(&self, paths: &[RepoPath]) -> Result<(), Error> {
        if paths.is_empty() {
            return Ok(());
        }
        let agents = self.path().join(".git");
        let lines: Vec<u8> = paths.iter().filter_map(ignore_line).flatten().collect();
        fs::create_dir_all(agents.join("info")).step(STEP)?;
        let exclude = OpenOptions::new().create(true).append(true).open(agents.join("info/exclude"));
        exclude.and_then(|mut file| file.write_all(&lines)).step(STEP)?;

        let index = agents.join("index");
        let pathspecs = paths.iter().map(|path| path.as_path());
        let list = pathspecs.fold(self.git.call(&["ls-files", "-z", "--"]), |call, path| call.arg(path));
        let tracked = list.env("GIT_LITERAL_PATHSPECS", "1").index(&index).bytes()?;
        if !tracked.is_empty() {
            let skip = self.git.call(&["update-index", "--skip-worktree", "-z", "--stdin"]);
            skip.index(&index).input(to_records(records(&tracked))).run()?;
        }
        for name in ["info", "info/exclude", "index"] {
            let (user, group) = self.place.owner.unzip();
            match rustix::fs::chown(agents.join(name), user, group) {
                Err(rustix::io::Errno::NOENT) => {}
                owned => owned.step(STEP)?,
            }
        }
        Ok(())
    }
}

/// A line of an ignore file that matches just `path`. No line can hold a line break.
fn ignore_line(path: &RepoPath) -> Option<Vec<u8>> {
    let mut line = b"\n/".to_vec();
    for &byte in path.as_bytes() {
        match byte {
            b'\n' | b'\r' => return None,
            b'*' | b'?' | b'[' | b'\\' | b' ' => line.extend([b'\\', byte]),
            _ => line.push(byte),
        }
    }
    line.push(b'\n');
    Some(line)
}
