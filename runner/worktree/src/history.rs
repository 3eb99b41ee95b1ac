//! The repository's history: taking it into the runner's git directory, and giving the agent a copy.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::duplicate::copy_if_present;
use crate::error::Step;
use crate::extras::Extras;
use crate::git::{Call, Git, quoted};
use crate::repository::Repository;
use crate::{Cancel, Error, Remote, partial, refs};

const DEFAULT_HEAD: &str = "ref: refs/heads/main";
const AGENTS_CONFIG: &str = "\tbare = false\n\tlogallrefupdates = true\n[gc]\n\tauto = 0\n";
/// With this, the agent's git expects objects to be missing. It names no address to get them from.
const PARTIAL_CONFIG: &str = "[remote \"origin\"]\n\tpromisor = true\n";
const SHALLOW_NOTE: &str =
    "the source is a shallow clone, so the history is partial: git log and git blame stop early";

/// What the runner's git directory holds once the history is in.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct History {
    /// The commit that the tree starts from. A folder may have none.
    pub(crate) commit: Option<String>,
    /// The text of the agent's `HEAD` file.
    head: String,
    pub(crate) object_format: String,
    /// Whether some of its objects are missing, as in a partial clone.
    #[serde(skip)]
    pub(crate) is_partial: bool,
    /// The commit whose index the agent's git directory gets from a layer.
    #[serde(skip)]
    pub(crate) shared_index: Option<String>,
}

/// The objects that are to be taken from a local repository.
pub(crate) struct Packing<'a> {
    git: &'a Git,
    objects: PathBuf,
    /// What its refs name, and the starting commit.
    pub(crate) tips: BTreeSet<String>,
    pub(crate) commit: Option<&'a str>,
    cancel: &'a Cancel,
}

impl Packing<'_> {
    /// Packs what the tips reach, and `held` do not.
    pub(crate) fn pack_beyond(&self, held: &BTreeSet<String>) -> Result<(), Error> {
        if self.tips.is_subset(held) {
            return Ok(());
        }
        self.call(&["pack-objects", "--quiet", "--revs", "--window=0", "--missing=allow-any"])
            .arg(self.git.dir.join("objects/pack/pack"))
            .input(lines("", &self.tips) + &lines("^", held))
            .run()
    }

    /// Whether the tips reach all that `others` do.
    pub(crate) fn reaches(&self, others: &BTreeSet<String>) -> bool {
        let beyond = self.call(&["rev-list", "--objects", "--max-count=1", "--stdin"]);
        let beyond = beyond.input(lines("", others.difference(&self.tips)) + &lines("^", &self.tips));
        others.is_subset(&self.tips) || beyond.bytes().is_ok_and(|objects| objects.is_empty())
    }

    fn call(&self, arguments: &[&str]) -> Call {
        let call = self.git.call(arguments).env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted(&self.objects));
        call.cancelled_by(self.cancel)
    }
}

fn lines<'a>(prefix: &str, objects: impl IntoIterator<Item = &'a String>) -> String {
    objects.into_iter().map(|object| format!("{prefix}{object}\n")).collect()
}

impl History {
    pub(crate) fn none(git: &Git) -> Result<Self, Error> {
        Git::lay_out(&git.dir, "sha1", DEFAULT_HEAD, "").step("make the runner's git directory")?;
        Ok(Self { head: DEFAULT_HEAD.to_owned(), object_format: "sha1".to_owned(), ..Self::default() })
    }

    /// Makes `git` a directory of its own that reads the objects of `lender`, which holds `history`.
    pub(crate) fn borrowed(git: &Git, lender: &Git, history: &Self) -> Result<Self, Error> {
        Git::lay_out(&git.dir, &history.object_format, &history.head, "")
            .and_then(|()| git.borrow_objects(&lender.dir.join("objects")))
            .step("make a git directory")?;
        Ok(history.clone())
    }

    pub(crate) fn detached_at(self, commit: String) -> Self {
        Self { head: commit.clone(), commit: Some(commit), ..self }
    }

    /// Takes what the refs and the starting commit reach. Stashes and the objects of
    /// abandoned commits, where secrets linger, stay behind.
    pub(crate) fn from_repository(
        git: &Git,
        source: &Repository,
        reference: Option<&str>,
        cancel: &Cancel,
    ) -> Result<Self, Error> {
        Self::from_repository_by(git, source, reference, cancel, |packing| {
            packing.pack_beyond(&BTreeSet::new())
        })
    }

    /// The same, where `pack` gives `git` the objects of a repository that has them all.
    pub(crate) fn from_repository_by(
        git: &Git,
        source: &Repository,
        reference: Option<&str>,
        cancel: &Cancel,
        pack: impl FnOnce(&Packing) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let ask = |arguments: &[&str]| Call::new(arguments).in_folder(&source.top);
        let refs = refs::list(ask)?;
        let find = |reference: &str| resolve(ask(&["rev-parse"]), reference);
        let (commit, head) = match reference {
            Some(reference) => {
                // As for `git switch`, a branch of the origin's needs no local one.
                let commit = find(reference)
                    .or_else(|| find(&format!("refs/remotes/origin/{reference}")))
                    .ok_or_else(|| no_such_ref(source.top.display(), reference))?;
                let branch = format!("refs/heads/{reference}");
                let is_branch = refs.iter().any(|known| known.name == branch && known.object == commit);
                (Some(commit.clone()), if is_branch { format!("ref: {branch}") } else { commit })
            }
            None => {
                // The list spares a process, wherever `HEAD` is a file that names a branch.
                let branch = branch_of(&source.git_dir);
                let commit = match refs.iter().find(|known| Some(&known.name) == branch.as_ref()) {
                    Some(branch) => Some(branch.object.clone()),
                    None => find("HEAD"),
                };
                (commit.clone(), head_of(&source.git_dir, commit))
            }
        };

        const STEP: &str = "make the runner's git directory";
        Git::lay_out(&git.dir, &source.object_format, &head, "").step(STEP)?;
        copy_if_present(&source.common_dir.join("shallow"), &git.dir.join("shallow")).step(STEP)?;
        let tips = refs.iter().map(|known| &known.object).chain(&commit).cloned().collect();
        let objects = source.common_dir.join("objects");
        let packing = Packing { git, objects, tips, commit: commit.as_deref(), cancel };
        let mut is_partial = false;
        if partial::is_partial_clone(source) {
            is_partial = partial::pack_present(git, &packing.objects, lines("", &packing.tips), cancel)?;
        } else if !packing.tips.is_empty() {
            pack(&packing)?;
        }
        if is_partial {
            Extras::of(git).configure(PARTIAL_CONFIG)?;
        }
        refs::write(git, &refs)?;
        Ok(Self { commit, head, object_format: source.object_format.clone(), is_partial, shared_index: None })
    }

    pub(crate) fn from_remote(
        git: &Git,
        remote: &Remote,
        reference: Option<&str>,
        cancel: &Cancel,
    ) -> Result<Self, Error> {
        let clone =
            remote.call(&["clone", "--quiet", "--bare", "--no-local", "--template=", "--", &remote.url]);
        match clone.arg(&git.dir).env("GIT_DEFAULT_REF_FORMAT", "files").cancelled_by(cancel).run() {
            Err(Error::Git { message, .. }) if message.contains("from promisor remote") => {
                return Err(partial::incomplete("git cannot clone one"));
            }
            cloned => cloned?,
        }
        fs::create_dir_all(git.dir.join("hooks")).step("make the runner's git directory")?;
        let mut refs = refs::list(|arguments| git.call(arguments))?;
        refs.extend(refs::tracking(&refs, branch_of(&git.dir).as_deref()));
        refs::write(git, &refs)?;
        let find = |reference| resolve(git.call(&["rev-parse"]), reference);
        let commit = match reference {
            None => find("HEAD"),
            Some(reference) => {
                // A pull request's ref, or a commit on no branch, has to be asked for by name.
                let fetch =
                    remote.call(&["fetch", "--quiet", "--", &remote.url, reference]).env("GIT_DIR", &git.dir);
                let commit = find(reference)
                    .or_else(|| fetch.cancelled_by(cancel).run().ok().and_then(|()| find("FETCH_HEAD")));
                Some(commit.ok_or_else(|| no_such_ref(&remote.url, reference))?)
            }
        };
        if commit.is_none() && !refs.is_empty() {
            return Err(no_such_ref(&remote.url, "HEAD"));
        }
        let head = match reference.map(|name| format!("refs/heads/{name}")) {
            None => head_of(&git.dir, commit.clone()),
            Some(branch) if git.call(&["show-ref", "--verify", &branch]).run().is_ok() => {
                format!("ref: {branch}")
            }
            Some(_) => commit.clone().unwrap_or_default(),
        };
        let object_format = git.call(&["rev-parse", "--show-object-format"]).text()?;
        // From here on nothing that the clone wrote, such as the remote's address, is wanted.
        Git::lay_out(&git.dir, &object_format, &head, "").step("make the runner's git directory")?;
        Ok(Self { commit, head, object_format, ..Self::default() })
    }

    /// What the agent has to know before it relies on the history that `git` holds.
    pub(crate) fn note(&self, git: &Git) -> Option<&'static str> {
        if self.is_partial {
            return Some(partial::NOTE);
        }
        fs::metadata(git.dir.join("shallow")).is_ok_and(|file| file.len() > 0).then_some(SHALLOW_NOTE)
    }

    /// Writes the agent's own git directory: the history, and none of the original's configuration.
    pub(crate) fn copy_for_agent(&self, git: &Git, to: &Path) -> Result<(), Error> {
        const STEP: &str = "make the agent's git directory";
        Git::lay_out(to, &self.object_format, &self.head, AGENTS_CONFIG).step(STEP)?;
        for file in ["packed-refs", "shallow"] {
            copy_if_present(&git.dir.join(file), &to.join(file)).step(STEP)?;
        }
        // Only the packs are history. Loose objects are the runner's own drafts.
        for pack in fs::read_dir(git.dir.join("objects/pack")).step(STEP)? {
            let pack = pack.step(STEP)?;
            let copy = to.join("objects/pack").join(pack.file_name());
            // A layer may have brought it.
            if !copy.exists() {
                copy_if_present(&pack.path(), &copy).step(STEP)?;
            }
        }
        if self.shared_index.is_some() && to.join("index").exists() {
            if self.shared_index == self.commit {
                return Ok(());
            }
            fs::remove_file(to.join("index")).step(STEP)?;
        }
        let Some(commit) = &self.commit else { return Ok(()) };
        match git.call(&["read-tree", commit]).index(&to.join("index")).run() {
            Err(Error::Git { .. }) if self.is_partial => {
                Err(partial::incomplete("it lacks that commit's folders"))
            }
            result => result,
        }
    }
}

fn resolve(rev_parse: Call, reference: &str) -> Option<String> {
    rev_parse.arg("--verify").arg("--end-of-options").arg(format!("{reference}^{{commit}}")).text().ok()
}

fn no_such_ref(repository: impl ToString, reference: &str) -> Error {
    Error::NoSuchRef { repository: repository.to_string(), reference: reference.to_owned() }
}

/// The text of a `HEAD` file for the branch that a repository is on, else for its commit.
fn head_of(git_dir: &Path, commit: Option<String>) -> String {
    let branch = branch_of(git_dir).map(|branch| format!("ref: {branch}"));
    branch.or(commit).unwrap_or_else(|| DEFAULT_HEAD.to_owned())
}

/// The full name of the branch that a repository is on. A reftable's `HEAD` file names `.invalid`.
fn branch_of(git_dir: &Path) -> Option<String> {
    let head = fs::read_to_string(git_dir.join("HEAD")).ok()?;
    let name = head.trim().strip_prefix("ref: ")?;
    (name.starts_with("refs/heads/") && !name.ends_with("/.invalid")).then(|| name.to_owned())
}
