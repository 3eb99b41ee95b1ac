//! Putting the content of LFS files in the starting tree, and naming those that stay pointers.

use std::collections::BTreeSet;
use std::path::Path;

use super::pointer::{MAX_POINTER_BYTES, Pointer};
use super::transfer::{NOT_INSTALLED, Server, Transfer, is_installed};
use super::{Store, is_mentioned, tracked};
use crate::error::Step;
use crate::extras::Extras;
use crate::git::{Call, Git};
use crate::layout::{Layout, some_of};
use crate::listing::Listed;
use crate::repository::Repository;
use crate::start::Start;
use crate::submodule::Part;
use crate::{Cancel, Error};

/// The files past this much content in all stay pointers.
const MAX_CONTENT_BYTES: u64 = 4 << 30;
/// With the filter, the agent's `git status` and `git checkout` treat these files as anybody's do.
const AGENTS_CONFIG: &str = "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge -- %f\n\
    \tprocess = git-lfs filter-process\n[lfs]\n\tskipdownloaderrors = true\n";

/// An LFS file that git holds as a pointer, and that pointer if it can be read.
type PointerFile = (Listed, Option<Pointer>);

/// Gets the content of the LFS files in `tree`, which is made of `parts`. Returns the entries that hold it.
pub(crate) fn fetch_contents(
    git: &Git,
    tree: &str,
    parts: &[Part],
    layout: &mut Layout,
    cancel: &Cancel,
) -> Result<Vec<Listed>, Error> {
    let store = Store::of(git);
    let mut room = MAX_CONTENT_BYTES;
    let mut contents = Vec::new();
    let mut why = None;
    for part in parts {
        let settings = part.settings(git, ".lfsconfig");
        let server = ["lfs.url", "remote.origin.lfsurl"].iter().find_map(|key| settings.get(*key));
        if part.path.is_root() {
            layout.lfs.server = settings.get("lfs.pushurl").or(server).cloned();
        }
        if !is_mentioned(git, &part.entries)? {
            continue;
        }
        layout.lfs.is_used = true;
        let files = pointer_files(git, tree, part.entries.clone())?;
        let wanted = within_room(&files, &mut room);
        if files.iter().filter_map(|(_, pointer)| pointer.as_ref()).any(|pointer| !wanted.contains(pointer)) {
            why = Some(format!("only {} GiB of content is fetched", MAX_CONTENT_BYTES >> 30));
        }
        why = obtain(git, &wanted, part, server, cancel)?.or(why);

        for (entry, pointer) in files {
            match pointer.filter(|pointer| wanted.contains(pointer) && store.has(pointer)) {
                Some(pointer) => contents.push((entry, pointer)),
                None => _ = layout.lfs.pointers.insert(entry.path, entry.object),
            }
        }
        if part.path.is_root() {
            layout.lfs.starting = contents.iter().map(|(_, pointer)| pointer.oid.clone()).collect();
        }
    }
    layout.lfs.patches_start_at_pointers = layout.lfs.is_used;
    announce(git, layout, why.as_deref().unwrap_or("the pointers cannot be read"))?;
    store_in_git(git, contents, cancel)
}

/// Records in `start` what LFS means for the copy of the operator's `folder`.
pub(crate) fn survey_folder(
    git: &Git,
    folder: &Path,
    repository: Option<&Repository>,
    start: &mut Start,
) -> Result<(), Error> {
    let entries = git.list(&start.tree)?;
    let pointers = pointer_files(git, &start.tree, entries)?;
    let lfs = &mut start.layout.lfs;
    lfs.is_used = true;
    lfs.pointers = pointers.into_iter().map(|(entry, _)| (entry.path, entry.object)).collect();
    let filter = Call::new(&["config", "--get-regexp", r"^filter\.lfs\.(clean|process)$", "."]);
    lfs.patches_start_at_pointers = repository.is_some() && filter.in_folder(folder).run().is_ok();

    // The agent's git needs the committed objects in order to undo an edit.
    if let Some((repository, commit)) = repository.zip(start.history.commit.as_ref())
        && is_installed()
    {
        let committed = pointer_files(git, &start.tree, git.list(commit)?)?;
        let mut room = MAX_CONTENT_BYTES;
        let operators = Store::in_git_dir(&repository.common_dir);
        for pointer in within_room(&committed, &mut room) {
            Store::of(git).copy_from(&operators, &pointer).step("copy an LFS object")?;
        }
    }
    announce(git, &mut start.layout, "the folder has them so, and `git lfs pull` fetches them")
}

fn pointer_files(git: &Git, tree: &str, entries: Vec<Listed>) -> Result<Vec<PointerFile>, Error> {
    let entries = tracked(git, tree, entries)?;
    let blobs = git.small_blobs(entries.iter().map(|entry| &entry.object), MAX_POINTER_BYTES)?;
    let with_pointer = |entry: Listed| {
        let text = blobs.get(&entry.object).filter(|text| Pointer::is_like(text))?;
        Some((entry, Pointer::parse(text)))
    };
    Ok(entries.into_iter().filter_map(with_pointer).collect())
}

/// The pointers of `files` whose content fits in `room`, which is reduced by as much.
fn within_room(files: &[PointerFile], room: &mut u64) -> BTreeSet<Pointer> {
    let mut chosen = BTreeSet::new();
    for pointer in files.iter().filter_map(|(_, pointer)| pointer.as_ref()) {
        if let Some(rest) = room.checked_sub(pointer.size) {
            *room = rest;
            chosen.insert(pointer.clone());
        }
    }
    chosen
}

/// Brings `wanted` into the store, from this machine if it can. Returns why some are missing, if any are.
fn obtain(
    git: &Git,
    wanted: &BTreeSet<Pointer>,
    part: &Part,
    written: Option<&String>,
    cancel: &Cancel,
) -> Result<Option<String>, Error> {
    // Without the filter, the agent's git would take each file for changed, and put its pointer back.
    if !is_installed() {
        return Ok(Some(NOT_INSTALLED.to_owned()));
    }
    let store = Store::of(git);
    for git_dir in &part.git_dirs {
        for pointer in wanted {
            cancel.check()?;
            store.copy_from(&Store::in_git_dir(git_dir), pointer).step("copy an LFS object")?;
        }
    }

    let missing = || wanted.iter().filter(|pointer| !store.has(pointer)).collect::<Vec<_>>();
    let mut servers = Vec::new();
    let mut why = None;
    for reach in &part.remotes {
        match written.map(|url| Server::written(&reach.remote, url)) {
            Some(Ok(server)) => servers.push(server),
            Some(Err(refusal)) => why = Some(refusal),
            None => {}
        }
        servers.push(Server::Of(reach.clone()));
    }
    for server in &servers {
        let missing = missing();
        if !missing.is_empty()
            && let Err(error) = Transfer::new(git, server, cancel)?.download(&missing)
        {
            why.get_or_insert(format!("the download failed ({})", error.gist()?));
        }
    }
    let why = why.unwrap_or_else(|| "neither the folder nor a remote has their content".to_owned());
    Ok((!missing().is_empty()).then_some(why))
}

/// Sets up the agent's git, and notes the files that stay pointers.
fn announce(git: &Git, layout: &mut Layout, why: &str) -> Result<(), Error> {
    if !layout.lfs.pointers.is_empty() {
        let files = some_of(layout.lfs.pointers.keys());
        layout
            .notes
            .push(format!("these Git LFS files are only pointers, without their content: {files}; {why}"));
    }
    if layout.lfs.is_used && is_installed() { Extras::of(git).configure(AGENTS_CONFIG) } else { Ok(()) }
}

/// Makes a blob of each file's content, and returns the files with those blobs.
fn store_in_git(git: &Git, files: Vec<(Listed, Pointer)>, cancel: &Cancel) -> Result<Vec<Listed>, Error> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let from_git_dir = Store::in_git_dir(Path::new(""));
    let paths: String =
        files.iter().map(|(_, pointer)| format!("{}\n", from_git_dir.file(pointer).display())).collect();
    let hash = git.call(&["hash-object", "-w", "--no-filters", "--stdin-paths"]);
    let hash = hash.work_tree(&git.dir).setting("core.compression", "0");
    let objects = hash.input(paths).cancelled_by(cancel).text()?;
    let with_content =
        |((entry, _), object): ((Listed, Pointer), &str)| Listed { object: object.to_owned(), ..entry };
    Ok(files.into_iter().zip(objects.lines()).map(with_content).collect())
}
