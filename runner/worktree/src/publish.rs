//! Commits for a remote: the attempt's branch, and loose files on a branch of their own. Nothing is forced.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use jern_policy::Totals;

use crate::copy::POLICY_FILES;
use crate::error::Step;
use crate::git::{Call, Git};
use crate::history::History;
use crate::{Cancel, Checkpoint, Committer, Error, Remote, WorkTree, partial};

const PUSH_TIME: Duration = Duration::from_secs(600);
const LOOK_TIME: Duration = Duration::from_secs(30);
/// How git, and the large hosts over SSH, say that a login may not push.
const REFUSALS: [&str; 6] = [
    "returned error: 403",
    "Authentication failed",
    "could not read Username",
    " denied to ",
    "marked as read only",
    "not allowed to push",
];

/// What a remote says of itself and of one branch.
#[derive(Debug, Default)]
pub struct Branches {
    /// Its default branch, if it names one.
    pub default: Option<String>,
    /// Whether it has the branch that was asked about.
    pub has_branch: bool,
}

/// The attempt's commits so far.
#[derive(Debug, Default)]
pub(crate) struct Commits {
    made: Vec<Made>,
    /// The one that was last asked for.
    newest: Option<String>,
}

#[derive(Debug)]
struct Made {
    commit: String,
    parent: Option<String>,
    /// As the agent sees it.
    tree: String,
}

impl Commits {
    fn tree_of(&self, commit: Option<&str>) -> Option<&str> {
        self.made.iter().find(|made| Some(made.commit.as_str()) == commit).map(|made| made.tree.as_str())
    }
}

/// All the branches of a remote.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Heads {
    /// Its default branch, if it names one.
    pub default: Option<String>,
    /// Their names.
    pub names: BTreeSet<String>,
}

impl Heads {
    /// A branch that keeps git from making `branch`, since one's name is a folder in the other's.
    pub fn in_the_way_of(&self, branch: &str) -> Option<&str> {
        let is_folder_of =
            |folder: &str, name: &str| name.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'));
        self.names
            .iter()
            .map(String::as_str)
            .find(|name| is_folder_of(branch, name) || is_folder_of(name, branch))
    }
}

impl Remote {
    /// Asks for the default branch, and whether `branch` exists.
    pub fn look(&self, branch: &str, cancel: &Cancel) -> Result<Branches, Error> {
        let Heads { default, names } = self.heads(cancel)?;
        Ok(Branches { default, has_branch: names.contains(branch) })
    }

    /// Asks for its branches.
    pub fn heads(&self, cancel: &Cancel) -> Result<Heads, Error> {
        let listing = self.call(&["ls-remote", "--symref", "--", &self.url, "HEAD", "refs/heads/*"]);
        let listing = listing.in_folder("/".as_ref()).within(LOOK_TIME).cancelled_by(cancel).text()?;
        let default =
            listing.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        let names = listing.lines().filter_map(|line| Some(line.split_once("\trefs/heads/")?.1.to_owned()));
        Ok(Heads { default: default.map(str::to_owned), names: names.collect() })
    }

    /// The commit that `branch` is at now, if the remote has that branch.
    pub fn tip(&self, branch: &str, cancel: &Cancel) -> Result<Option<String>, Error> {
        let wanted = format!("refs/heads/{branch}");
        let listing = self.call(&["ls-remote", "--", &self.url, &wanted]).in_folder("/".as_ref());
        let listing = listing.within(LOOK_TIME).cancelled_by(cancel).text()?;
        Ok(listing.lines().find_map(|line| line.strip_suffix(&wanted)?.strip_suffix('\t')).map(str::to_owned))
    }

    /// Fetches a branch into `git`, which holds `history`, and returns its commit.
    pub(crate) fn fetch(
        &self,
        git: &Git,
        history: &History,
        branch: &str,
        cancel: &Cancel,
    ) -> Result<String, Error> {
        let mut fetch = self.fetch_into(git, &[], &[&format!("refs/heads/{branch}")]);
        if history.is_partial {
            // The remote would send differences from files that are not here.
            fetch = fetch.setting("fetch.negotiationAlgorithm", "noop");
        }
        fetch.cancelled_by(cancel).run()?;
        git.call(&["rev-parse", "--verify", "FETCH_HEAD^{commit}"]).text()
    }
}

/// Whether a local repository has changes that are not committed.
pub fn is_dirty(folder: &std::path::Path) -> Result<bool, Error> {
    Ok(!Call::new(&["status", "--porcelain", "--untracked-files=normal"])
        .in_folder(folder)
        .bytes()?
        .is_empty())
}

/// A policy file that is in a local repository's folder, and that its last commit lacks.
pub fn uncommitted_policy(folder: &std::path::Path) -> Option<&'static str> {
    let is_committed = |file: &str| {
        Call::new(&["cat-file", "-e", &format!("HEAD:./{file}")]).in_folder(folder).run().is_ok()
    };
    POLICY_FILES.into_iter().find(|file| folder.join(file).symlink_metadata().is_ok() && !is_committed(file))
}

/// The branch that a local repository is on.
pub fn current_branch(folder: &std::path::Path) -> Option<String> {
    Call::new(&["symbolic-ref", "--short", "HEAD"]).in_folder(folder).text().ok()
}

/// Whether git takes `name` for a branch, and for nothing else.
pub fn is_branch_name(name: &str) -> bool {
    !name.starts_with(['-', '+'])
        && !name.starts_with("refs/")
        && name != "HEAD"
        && Call::new(&["check-ref-format", &format!("refs/heads/{name}")]).run().is_ok()
}

impl WorkTree {
    /// Has `committer` make all further commits. Fails if its key cannot sign.
    pub fn commit_as(&mut self, committer: Committer) -> Result<(), Error> {
        if committer.ssh_key.is_some() {
            committer.commit(&self.git, &self.git.call(&["mktree"]).text()?, None, "A trial\n")?;
        }
        self.committer = committer;
        Ok(())
    }

    /// Commits what `checkpoint` may publish, on top of the commit before. Returns the newest commit of
    /// this attempt's, if it has any. They form one line, so a push never needs force.
    pub fn commit_checkpoint(&self, checkpoint: &Checkpoint, message: &str) -> Result<Option<String>, Error> {
        let newest = self.memory().commits.newest.clone();
        self.commit_on(newest.as_deref(), checkpoint, message)
    }

    /// Like [`Self::commit_checkpoint`], but on top of `parent`, an earlier commit of this attempt's, or else of
    /// the starting one. So a commit that a remote refused need not be in the history of the next.
    pub fn commit_on(
        &self,
        parent: Option<&str>,
        checkpoint: &Checkpoint,
        message: &str,
    ) -> Result<Option<String>, Error> {
        let commits = &mut self.memory().commits;
        let tree = &checkpoint.change.kept_tree;
        let is_same = |made: &&Made| made.parent.as_deref() == parent && made.tree == *tree;
        commits.newest = if commits.tree_of(parent).unwrap_or(&self.start.tree) == tree {
            parent.map(str::to_owned)
        } else if let Some(made) = commits.made.iter().find(is_same) {
            Some(made.commit.clone())
        } else {
            let to_commit = self.tree_to_commit(&checkpoint.change)?;
            let commit = self.commit_tree(&to_commit, parent.or(self.commit()), message)?;
            commits.made.push(Made {
                commit: commit.clone(),
                parent: parent.map(str::to_owned),
                tree: tree.clone(),
            });
            Some(commit)
        };
        Ok(commits.newest.clone())
    }

    /// Takes `commit`, which an earlier run pushed to `branch`, for this attempt's first. It is not taken unless it is
    /// still on that branch, and follows the starting commit.
    pub fn build_on(
        &self,
        remote: &Remote,
        branch: &str,
        commit: &str,
        cancel: &Cancel,
    ) -> Result<(), Error> {
        let tip = remote.fetch(&self.git, &self.start.history, branch, cancel)?;
        let is_before = |earlier, later| {
            self.git.call(&["merge-base", "--is-ancestor", "--end-of-options", earlier, later]).run().is_ok()
        };
        if is_before(commit, &tip) && self.commit().is_none_or(|start| is_before(start, commit)) {
            let tree = self.git.call(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).text()?;
            let commits = &mut self.memory().commits;
            commits.made.push(Made { commit: commit.to_owned(), parent: None, tree });
            commits.newest = Some(commit.to_owned());
        }
        Ok(())
    }

    /// The attempt's commit that was last asked for, or built on.
    pub fn newest_commit(&self) -> Option<String> {
        self.memory().commits.newest.clone()
    }

    /// The size of the change from where `commit` left the branch `base` of `remote`.
    pub fn total_since(
        &self,
        remote: &Remote,
        base: &str,
        commit: &str,
        cancel: &Cancel,
    ) -> Result<Totals, Error> {
        let tip = remote.fetch(&self.git, &self.start.history, base, cancel)?;
        let files = self.compare(&self.git.call(&["merge-base", &tip, commit]).text()?, commit)?;
        Ok(Totals {
            files: files.len() as u64,
            lines: files.iter().map(|file| file.added + file.removed).sum(),
        })
    }

    /// The commit that holds just what `checkpoint` may publish, if there is one yet. It may be the starting one.
    pub fn commit_holding(&self, checkpoint: &Checkpoint) -> Option<String> {
        let newest = self.memory().commits.newest.clone();
        let holds = self.holds(newest.as_deref(), checkpoint);
        newest.or_else(|| self.commit().map(str::to_owned)).filter(|_| holds)
    }

    /// Whether `commit` of this attempt's, or else the starting point, holds just what `checkpoint` may publish.
    fn holds(&self, commit: Option<&str>, checkpoint: &Checkpoint) -> bool {
        self.memory().commits.tree_of(commit).unwrap_or(&self.start.tree) == checkpoint.change.kept_tree
    }

    /// A commit with no parent that holds these files of the runner's own, each under its file name.
    pub fn commit_files(&self, files: &[PathBuf], message: &str) -> Result<String, Error> {
        let mut listing = String::new();
        for file in files {
            let object = self
                .git
                .call(&["hash-object", "-w", "--stdin"])
                .input(std::fs::read(file).step("read a file to publish")?)
                .text()?;
            listing += &format!("100644 blob {object}\t{}\0", file.file_name().unwrap_or_default().display());
        }
        self.commit_tree(&self.git.call(&["mktree", "-z"]).input(listing).text()?, None, message)
    }

    /// Moves `branch` on `remote` forward to `commit`, or makes it there.
    pub fn push(&self, remote: &Remote, commit: &str, branch: &str, cancel: &Cancel) -> Result<(), Error> {
        let push = [
            "push",
            "--quiet",
            "--no-verify",
            "--no-follow-tags",
            "--no-signed",
            "--recurse-submodules=no",
            "--",
            &remote.url,
        ];
        let push =
            remote.call(&push).arg(format!("{commit}:refs/heads/{branch}")).env("GIT_DIR", &self.git.dir);
        let push = push.within(PUSH_TIME).cancelled_by(cancel);
        if !self.start.history.is_partial {
            return push.run();
        }
        // Where the remote's branches have moved on, git would otherwise send history that is not here.
        match push.setting("push.negotiate", "true").run() {
            Err(Error::Git { command, message })
                if message.contains("pack-objects") || message.contains("unpack") =>
            {
                let message = format!("{message}\nThe source is a partial clone; {}", partial::REMEDY);
                Err(Error::Git { command, message })
            }
            result => result,
        }
    }

    /// Why `remote` will take no push from this login, if it says so. Nothing is sent. Any other failure may
    /// pass, and so is no refusal.
    pub fn refusal_of_pushes(&self, remote: &Remote, branch: &str, cancel: &Cancel) -> Option<String> {
        let trial = remote.call(&[
            "push",
            "--dry-run",
            "--quiet",
            "--no-verify",
            "--no-signed",
            "--recurse-submodules=no",
            "--",
            &remote.url,
        ]);
        let trial =
            trial.arg(format!("{}:refs/heads/{branch}", self.commit()?)).env("GIT_DIR", &self.git.dir);
        let Err(Error::Git { message, .. }) =
            trial.env("LC_ALL", "C").within(LOOK_TIME).cancelled_by(cancel).run()
        else {
            return None;
        };
        REFUSALS.iter().any(|words| message.contains(words)).then_some(message)
    }

    /// Whether `commit` is in the history of `branch`, as `remote` has that now.
    pub fn is_on_branch(
        &self,
        remote: &Remote,
        commit: &str,
        branch: &str,
        cancel: &Cancel,
    ) -> Result<bool, Error> {
        let tip = remote.fetch(&self.git, &self.start.history, branch, cancel)?;
        Ok(self.git.call(&["rev-list", "--max-count=1", commit, "--not", &tip]).bytes()?.is_empty())
    }

    fn commit_tree(&self, tree: &str, parent: Option<&str>, message: &str) -> Result<String, Error> {
        self.committer.commit(&self.git, tree, parent, message)
    }
}
