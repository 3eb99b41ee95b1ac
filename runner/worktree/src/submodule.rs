//! Getting the files of a commit's submodules, each at its pinned commit, and naming those that cannot be had.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use jern_policy::RepoPath;

use crate::address::{self, Reach};
use crate::error::Step;
use crate::git::{Call, Git, quoted, records};
use crate::layout::some_of;
use crate::listing::{Listed, is_named};
use crate::repository::Repository;
use crate::sources::Sources;
use crate::start::Start;
use crate::{Cancel, Error};

const MAX_SUBMODULES: usize = 500;
const MAX_DEPTH: usize = 8;
/// A host that does not answer in this time is not asked for another submodule.
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// So many reasons get a note each. The submodules with other reasons share one.
const MAX_NOTES: usize = 8;

/// The files of one repository in the work tree: the outermost, or a submodule.
pub(crate) struct Part {
    pub(crate) path: RepoPath,
    /// With their paths from the work tree's root.
    pub(crate) entries: Vec<Listed>,
    /// The operator's git directories for it.
    pub(crate) git_dirs: Vec<PathBuf>,
    pub(crate) remotes: Vec<Reach>,
    /// The addresses in the `.gitmodules` files that lead to it, outermost first.
    written: Vec<String>,
}

impl Part {
    pub(crate) fn outermost(entries: Vec<Listed>, sources: &Sources) -> Self {
        let git_dirs =
            sources.local.iter().flat_map(|local| [local.git_dir.clone(), local.common_dir.clone()]);
        Self {
            path: RepoPath::default(),
            entries,
            git_dirs: git_dirs.collect(),
            remotes: sources.remotes().iter().map(Reach::named).collect(),
            written: Vec::new(),
        }
    }

    /// The settings in the file `name` at its root.
    pub(crate) fn settings(&self, git: &Git, name: &str) -> HashMap<String, String> {
        let path = self.path.child(name.as_bytes());
        let file = self.entries.iter().find(|entry| entry.path == path && entry.is_file());
        file.map(|file| git.settings_in(&file.object)).unwrap_or_default()
    }
}

/// Returns `outermost`, and after it each submodule that could be had. The others get notes.
pub(crate) fn fetch_all(
    git: &Git,
    outermost: Part,
    sources: &Sources,
    notes: &mut Vec<String>,
    cancel: &Cancel,
) -> Result<Vec<Part>, Error> {
    if !outermost.entries.iter().any(Listed::is_submodule) {
        return Ok(vec![outermost]);
    }
    let mut fetcher = Fetcher { store: lay_out_store(git)?, sources, cancel, is_silent: false, tried: 0 };
    let mut unfetched: BTreeMap<String, Vec<RepoPath>> = BTreeMap::new();
    let mut pending = VecDeque::from([outermost]);
    let mut parts = Vec::new();
    while let Some(parent) = pending.pop_front() {
        let settings = parent.settings(git, ".gitmodules");
        for pinned in parent.entries.iter().filter(|entry| entry.is_submodule()) {
            match fetcher.fetch(&parent, pinned, &settings)? {
                Ok(part) => pending.push_back(part),
                Err(why) => unfetched.entry(why).or_default().push(pinned.path.clone()),
            }
        }
        parts.push(parent);
    }

    let mut unfetched = unfetched.into_iter();
    notes.extend(unfetched.by_ref().take(MAX_NOTES).map(|(why, paths)| note(&paths, &why)));
    let rest: Vec<_> = unfetched.flat_map(|(_, paths)| paths).collect();
    if !rest.is_empty() {
        notes.push(note(&rest, "the reasons are too many to give"));
    }
    Ok(parts)
}

/// Records in `start` the submodules that are empty in the operator's `folder`.
pub(crate) fn find_empty(folder: &Path, start: &mut Start) {
    if start.empty.is_empty() {
        return;
    }
    let lists = start.files.keys().filter(|path| is_named(path, ".gitmodules"));
    let nested = lists.filter_map(|path| Some(path.split()?.0)).filter(|parent| !parent.is_root());
    let mut empty = Vec::new();
    for parent in [RepoPath::default()].into_iter().chain(nested).take(MAX_SUBMODULES) {
        let list = Call::new(&["ls-files", "--stage", "-z"]).in_folder(&folder.join(parent.as_path()));
        // A submodule whose git is broken has none of its own to tell of.
        let list = list.bytes().unwrap_or_default();
        let pinned = records(&list).filter(|record| record.starts_with(b"160000 "));
        let paths = pinned.filter_map(|record| Some(parent.child(record.split_once_str("\t")?.1)));
        empty.extend(paths.filter(|path| start.empty.contains(path)));
    }
    empty.sort();
    empty.dedup();
    if !empty.is_empty() {
        let why = "the folder has no checkout of it, which `git submodule update --init --recursive` makes";
        start.layout.notes.push(note(&empty, why));
        start.submodules.extend(empty);
    }
}

fn note(paths: &[RepoPath], why: &str) -> String {
    match paths {
        [path] => format!("the submodule {path} was not fetched, and is empty: {why}"),
        _ => format!("the submodules {} were not fetched, and each is empty: {why}", some_of(paths.iter())),
    }
}

/// Makes a git directory for the submodules' objects. `git` reads them, and the agent gets no copy.
fn lay_out_store(git: &Git) -> Result<Git, Error> {
    const STEP: &str = "make a git directory for submodules";
    let store = Git::at(git.dir.join("submodules"));
    let format = git.call(&["rev-parse", "--show-object-format"]).text()?;
    Git::lay_out(&store.dir, &format, "ref: refs/heads/main", "").step(STEP)?;
    fs::create_dir_all(git.dir.join("objects/info")).step(STEP)?;
    fs::write(git.dir.join("objects/info/alternates"), store.dir.join("objects").as_os_str().as_bytes())
        .step(STEP)?;
    Ok(store)
}

struct Fetcher<'a> {
    store: Git,
    sources: &'a Sources<'a>,
    cancel: &'a Cancel,
    is_silent: bool,
    tried: usize,
}

impl Fetcher<'_> {
    /// The submodule's files, or why they cannot be had.
    fn fetch(
        &mut self,
        parent: &Part,
        pinned: &Listed,
        settings: &HashMap<String, String>,
    ) -> Result<Result<Part, String>, Error> {
        self.tried += 1;
        if self.tried > MAX_SUBMODULES || parent.written.len() >= MAX_DEPTH {
            return Ok(Err(format!(
                "only {MAX_SUBMODULES} submodules are fetched, {MAX_DEPTH} deep at most"
            )));
        }
        let name = name_of(parent, &pinned.path, settings);
        let setting = |key: &str| settings.get(&format!("submodule.{}.{key}", name?)).cloned();
        let written = [parent.written.clone(), vec![setting("url").unwrap_or_default()]].concat();
        let (remotes, refusal) = self.remotes_for(&written);
        let git_dirs = self.git_dirs_for(parent, &pinned.path, name);

        if !git_dirs.iter().any(|git_dir| self.copy_from(git_dir, &pinned.object)) {
            self.cancel.check()?;
            if setting("url").is_none() {
                return Ok(Err(".gitmodules gives no address for it".to_owned()));
            }
            if setting("update").is_some_and(|update| update == "none") {
                return Ok(Err(".gitmodules says `update = none`".to_owned()));
            }
            if let Some(why) = self.download_from_any(&remotes, &pinned.object, refusal)? {
                return Ok(Err(why));
            }
        }
        let mut entries = match self.store.list(&format!("{}^{{tree}}", pinned.object)) {
            Ok(entries) => entries,
            Err(error) => return error.gist().map(Err),
        };
        for entry in &mut entries {
            entry.path = pinned.path.child(entry.path.as_bytes());
        }
        Ok(Ok(Part { path: pinned.path.clone(), entries, git_dirs, remotes, written }))
    }

    /// The remotes that may be asked, and the reason to give if there is none.
    fn remotes_for(&self, written: &[String]) -> (Vec<Reach>, String) {
        let mut remotes: Vec<Reach> = Vec::new();
        let mut refusal = "the folder has no checkout of that commit, and no remote".to_owned();
        for named in self.sources.remotes() {
            let url =
                written.iter().try_fold(named.url.clone(), |parent, url| address::resolve(&parent, url));
            match address::reach(named, &url.unwrap_or_default(), address::operator_allows_local) {
                Ok(reach) if remotes.iter().any(|known| known.remote.url == reach.remote.url) => {}
                Ok(reach) => remotes.push(reach),
                Err(why) => refusal = why,
            }
        }
        (remotes, refusal)
    }

    /// Where the operator's repository keeps this submodule. No link and no `..` leads to another repository.
    fn git_dirs_for(&self, parent: &Part, path: &RepoPath, name: Option<&str>) -> Vec<PathBuf> {
        let Some(local) = self.sources.local else { return Vec::new() };
        let mut git_dirs = Vec::from_iter(git_dir_of_checkout(&local.top.join(path.as_path())));
        if let Some(name) = name.and_then(|name| RepoPath::new(name).ok()) {
            git_dirs
                .extend(parent.git_dirs.iter().map(|git_dir| git_dir.join("modules").join(name.as_path())));
        }
        git_dirs.retain(|git_dir| git_dir.join("objects").is_dir());
        git_dirs.dedup();
        git_dirs
    }

    /// Copies one commit and its files from `git_dir`. Returns whether they were all there.
    fn copy_from(&self, git_dir: &Path, commit: &str) -> bool {
        let call = |arguments: &[&str]| {
            let call = self.store.call(arguments).cancelled_by(self.cancel);
            call.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted(&git_dir.join("objects")))
        };
        let files =
            call(&["rev-list", "--objects", "--no-object-names", &format!("{commit}^{{tree}}")]).text();
        let pack =
            call(&["pack-objects", "--quiet", "--window=0"]).arg(self.store.dir.join("objects/pack/pack"));
        files.and_then(|files| pack.input(format!("{commit}\n{files}\n")).run()).is_ok()
    }

    /// Returns why no remote gave the commit, if none did.
    fn download_from_any(
        &mut self,
        remotes: &[Reach],
        commit: &str,
        mut why: String,
    ) -> Result<Option<String>, Error> {
        for reach in remotes {
            if self.is_silent {
                return Ok(Some("its host does not answer".to_owned()));
            }
            match self.download(reach, commit) {
                Ok(()) => return Ok(None),
                Err(error) => why = error.gist()?,
            }
        }
        Ok(Some(why))
    }

    fn download(&mut self, reach: &Reach, commit: &str) -> Result<(), Error> {
        let call = |arguments: &[&str]| {
            reach
                .call(arguments)
                .env("GIT_DIR", &self.store.dir)
                .in_folder(&self.store.dir)
                .cancelled_by(self.cancel)
        };
        let url = &reach.remote.url;
        let began = Instant::now();
        if let Err(error) = call(&["ls-remote", "--", url, "HEAD"]).within(ANSWER_TIME).run() {
            self.is_silent = began.elapsed() >= ANSWER_TIME;
            return Err(error);
        }
        let fetch = || call(&["fetch", "--quiet", "--no-tags", "--recurse-submodules=no"]);
        let Err(error) = fetch().arg("--depth=1").arg("--").arg(url).arg(commit).run() else { return Ok(()) };
        // Some servers give only what a branch or a tag leads to.
        let refs = |kind| format!("+refs/{kind}/*:refs/{}/{kind}/*", self.tried);
        fetch().arg("--").arg(url).arg(refs("heads")).arg(refs("tags")).run()?;
        self.store.call(&["cat-file", "-e", commit]).run().or(Err(error))
    }
}

/// The git directory of the submodule at `folder`. A link, or a repository that merely lies there, has none.
fn git_dir_of_checkout(folder: &Path) -> Option<PathBuf> {
    if folder.canonicalize().ok()? != folder || !folder.join(".git").exists() {
        return None;
    }
    let outer =
        Call::new(&["rev-parse", "--show-superproject-working-tree"]).in_folder(folder).bytes().ok()?;
    let repository = Repository::around(folder).ok()??;
    (!outer.is_empty()).then_some(repository.common_dir)
}

/// The name under which `.gitmodules` describes the submodule at `path`.
fn name_of<'a>(parent: &Part, path: &RepoPath, settings: &'a HashMap<String, String>) -> Option<&'a str> {
    let leads_there =
        |value: &str| RepoPath::new(value).is_ok_and(|own| parent.path.child(own.as_bytes()) == *path);
    let keys = settings.iter().filter(|(_, value)| leads_there(value)).map(|(key, _)| key);
    keys.filter_map(|key| key.strip_prefix("submodule.")?.strip_suffix(".path")).min()
}
