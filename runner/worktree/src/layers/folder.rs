//! A work tree from the operator's folder, as a layer with what has changed since on top.
//!
//! The layer is a copy, never the folder itself. A file is taken from it only if the original's metadata is as it was
//! before that copy was made.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use jern_policy::RepoPath;
use serde::{Deserialize, Serialize};

use super::{Layer, Layers, NEARBY_SHARE, Stack, Taken, take_history};
use crate::copy::Copier;
use crate::error::Step;
use crate::fill::{add_to_index, describe_folder, give_history, has_attributes};
use crate::git::{Git, quoted, records, to_records};
use crate::history::History;
use crate::listing::is_named;
use crate::repository::Repository;
use crate::root::{Entry, Root, Stat};
use crate::start::Start;
use crate::{Cancel, Error, Place};

const STEP: &str = "lay out the work tree";
/// A file that changed this recently may change again within the same tick, unseen. So it is always copied.
const LONGEST_TICK: Duration = Duration::from_millis(20);
/// The same where a file system keeps whole seconds.
const LONGEST_COARSE_TICK: Duration = Duration::from_secs(2);

#[derive(Default, Serialize, Deserialize)]
struct Record {
    start: Start,
    /// The metadata of each file's original, by the identity of its copy.
    originals: HashMap<(u64, u64), Stat>,
}

/// The operator's folder as it is now.
struct Survey<'a> {
    copier: Copier<'a>,
    entries: Vec<Entry>,
    began: SystemTime,
}

/// What turns a layer into the surveyed folder.
#[derive(Default)]
struct Difference<'a> {
    /// Each comes before what it holds.
    to_copy: Vec<&'a Entry>,
    /// The layer's files that are gone, or are to be replaced.
    stale_files: Vec<RepoPath>,
    stale_folders: Vec<RepoPath>,
}

pub(crate) fn from_folder(
    place: &Place,
    stack: &mut Stack,
    folder: &Path,
    private: &[PathBuf],
) -> Result<Start, Error> {
    let (git, layers) = (place.git(), stack.layers().clone());
    let around = Repository::around(folder)?;
    let from = Root::open(folder, None).step(format_args!("open {}", folder.display()))?;
    let take = || match around.as_ref().filter(|repository| repository.top == folder) {
        Some(repository) => take_history(&layers, &git, repository, None, &place.cancel),
        None => History::none(&git).map(Taken::from),
    };
    let look = || {
        let began = SystemTime::now();
        let mut copier = Copier::new(folder, &from, around.as_ref(), private)?;
        copier.list(&place.cancel).map(|entries| Survey { copier, entries, began })
    };
    let (taken, survey) = thread::scope(|scope| {
        let taken = scope.spawn(take);
        let survey = look();
        (taken.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), survey)
    });
    let (Taken { history, layer: history_layer }, survey) = (taken?, survey?);

    let (layer, mut start, difference) = choose_layer(&layers, place, folder, &history, &survey)?;
    let parts: Vec<_> = layer.iter().chain(&history_layer).map(|layer| layer.part("files")).collect();
    stack.add_all(&parts).step(STEP)?;
    stack.mark_recorded();
    let root = stack.root(place.owner).step(STEP)?;
    difference.apply(&survey.copier, &root, &place.cancel)?;
    start.record_again(&root).step("list the work tree")?;
    update_index(place, &history, &mut start, difference)?;
    give_history(place, &root, &history, &git)?;

    let mut start = Start { history, ignores: survey.copier.into_ignores(), ..start };
    describe_folder(place, &root, folder, around.as_ref(), &mut start).map(|()| start)
}

/// Finds or makes a layer that is near the folder, and gives the runner's git its index and objects.
/// With no layer, the difference is everything.
fn choose_layer<'a>(
    layers: &Layers,
    place: &Place,
    folder: &Path,
    history: &History,
    survey: &'a Survey,
) -> Result<(Option<Layer>, Start, Difference<'a>), Error> {
    let git = place.git();
    let key = format!("folder {folder:?} {}", history.object_format);
    let compared = |record: Record| (Difference::between(&record, &survey.entries), record.start);
    let if_near =
        |record, _: &Path| Some(compared(record)).filter(|(difference, start)| difference.is_small(start));
    let made = || {
        let (layer, record) = layers.make(&key, |content| fill(content, place, history, survey))?;
        Some((layer, compared(record)))
    };
    let found = layers.find(&key, if_near).or_else(made);
    // Making a layer leaves one.
    let _ = fs::remove_file(git.dir.join("index"));
    let Some((layer, (difference, start))) =
        found.filter(|(_, (difference, _))| !difference.has_attributes())
    else {
        let (everything, start) = compared(Record::default());
        return Ok((None, start, everything));
    };
    // Apart from the history's packs, which the agent gets: these may hold a file that is gone by now.
    let objects = git.dir.join("of-layer");
    layer.lend("pack", &objects.join("pack")).and_then(|()| git.borrow_objects(&objects)).step(STEP)?;
    fs::copy(layer.part("index"), git.dir.join("index")).step(STEP)?;
    Ok((Some(layer), start, difference))
}

fn fill(content: &Path, place: &Place, history: &History, survey: &Survey) -> Result<Record, Error> {
    let (git, files) = (place.git(), content.join("files"));
    let root = fs::create_dir(&files).and_then(|()| Root::open(&files, None)).step(STEP)?;
    survey.copier.copy_listed(&survey.entries.iter().collect::<Vec<_>>(), &root, &place.cancel)?;
    let start = Start::record(&root).step(STEP)?;
    let tree = add_to_index(place, &files, history, &start, start.files.keys().collect())?;
    fs::copy(git.dir.join("index"), content.join("index")).step(STEP)?;
    fs::create_dir(content.join("pack")).step(STEP)?;
    let pack = git.call(&["pack-objects", "--quiet", "--revs", "--window=0"]).arg(content.join("pack/pack"));
    // Git writes a pack beside its other objects first, unless it is told of another place for them.
    let objects = quoted(&git.dir.join("objects"));
    pack.env("GIT_OBJECT_DIRECTORY", content)
        .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", objects)
        .input(format!("{tree}\n"))
        .cancelled_by(&place.cancel)
        .run()?;

    let settled = survey.entries.iter().filter(|entry| had_settled(&entry.stat, survey.began));
    let originals = settled.filter_map(|entry| Some((start.files.get(&entry.path)?.identity(), entry.stat)));
    Ok(Record { originals: originals.collect(), start: Start { tree, history: history.clone(), ..start } })
}

fn had_settled(stat: &Stat, by: SystemTime) -> bool {
    let (seconds, nanoseconds) = stat.changed;
    let tick = if nanoseconds == 0 { LONGEST_COARSE_TICK } else { LONGEST_TICK };
    let changed = Duration::from_secs(seconds.max(0).unsigned_abs()) + Duration::from_nanos(nanoseconds);
    by.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|by| changed + tick < by)
}

/// Brings the layer's index, and so the starting tree, up to date. `start` still has the layer's history.
fn update_index(
    place: &Place,
    history: &History,
    start: &mut Start,
    difference: Difference,
) -> Result<(), Error> {
    let git = place.git();
    let mut stale: HashSet<_> = difference.stale_files.into_iter().collect();
    stale.extend(difference.to_copy.iter().map(|entry| entry.path.clone()));
    // How a file's line endings are stored depends on how its commit has them.
    if !start.tree.is_empty() && start.history.commit != history.commit && has_attributes(start) {
        match committed_anew(&git, &start.history, history) {
            Some(paths) => stale.extend(paths),
            None => stale.extend(start.files.keys().cloned()),
        }
    }
    if !start.tree.is_empty() {
        if stale.is_empty() {
            return Ok(());
        }
        // From the end, git has the least of its index to move.
        let mut paths: Vec<_> = stale.iter().map(RepoPath::as_bytes).collect();
        paths.sort_unstable_by(|a, b| b.cmp(a));
        git.call(&["update-index", "--force-remove", "-z", "--stdin"]).input(to_records(paths)).run()?;
    }
    let fresh = stale.iter().filter(|path| start.files.contains_key(path)).collect();
    start.tree = add_to_index(place, &place.files(), history, start, fresh)?;
    Ok(())
}

/// The paths at which the commits of two histories differ, if git has both.
fn committed_anew(git: &Git, before: &History, after: &History) -> Option<Vec<RepoPath>> {
    let commits = [before.commit.as_ref()?, after.commit.as_ref()?];
    let names = git.call(&["diff-tree", "-r", "-z", "--name-only", commits[0], commits[1]]).bytes().ok()?;
    records(&names).map(|name| RepoPath::new(name).ok()).collect()
}

impl<'a> Difference<'a> {
    fn between(Record { start, originals }: &Record, entries: &'a [Entry]) -> Self {
        let mut difference = Self::default();
        // The root is no entry.
        let (mut files, mut folders) = (0, 1);
        for entry in entries {
            if entry.stat.kind().is_dir() {
                if start.folders.contains(&entry.path) {
                    folders += 1;
                    continue;
                }
            } else if let Some(copy) = start.files.get(&entry.path) {
                files += 1;
                if originals.get(&copy.identity()) == Some(&entry.stat) {
                    continue;
                }
                difference.stale_files.push(entry.path.clone());
            }
            difference.to_copy.push(entry);
        }
        if files < start.files.len() || folders < start.folders.len() {
            let now: HashSet<_> =
                entries.iter().map(|entry| (&entry.path, entry.stat.kind().is_dir())).collect();
            let files = start.files.keys().filter(|path| !now.contains(&(*path, false)));
            difference.stale_files.extend(files.cloned());
            let folders =
                start.folders.iter().filter(|path| !path.is_root() && !now.contains(&(*path, true)));
            difference.stale_folders.extend(folders.cloned());
            difference.stale_folders.sort_unstable_by(|a, b| b.cmp(a));
        }
        difference
    }

    fn is_small(&self, layer: &Start) -> bool {
        self.to_copy.len().max(self.stale_files.len()) <= layer.files.len() / NEARBY_SHARE
            && !self.has_attributes()
    }

    /// These decide how every file beneath them is stored.
    fn has_attributes(&self) -> bool {
        let mut paths = self.to_copy.iter().map(|entry| &entry.path).chain(&self.stale_files);
        paths.any(|path| is_named(path, ".gitattributes"))
    }

    fn apply(&self, copier: &Copier, root: &Root, cancel: &Cancel) -> Result<(), Error> {
        self.stale_files.iter().try_for_each(|file| root.remove(file)).step(STEP)?;
        self.stale_folders.iter().try_for_each(|folder| root.remove_empty_folder(folder)).step(STEP)?;
        copier.copy_listed(&self.to_copy, root, cancel)
    }
}
