//! Turning a scan into a git tree. Each touched file is copied out of the live tree into a private
//! staging folder, and git reads only that.
//!
//! Files go in batches that fit the disk: edits before new files, and the smallest first. So on a disk that
//! is nearly full, what is left out is the largest of what is new.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::io;
use std::path::PathBuf;

use jern_policy::RepoPath;

use crate::change::Memory;
use crate::content::Content;
use crate::draft::Draft;
use crate::error::Step;
use crate::listing::{Listed, is_named};
use crate::room::{BLOCK_BYTES, free_bytes};
use crate::root::Root;
use crate::scan::{MAX_FILE_BYTES, Scan, too_large};
use crate::{Edit, Error, WorkTree, remove_tree};

/// The disk that one batch may take, for its copies and their objects.
const MAX_BATCH_BYTES: u64 = 512 << 20;
/// Kept free for trees and commits, beside the room for the index.
const SPARE_BYTES: u64 = 2 << 20;
/// About what the index takes for each file.
const INDEX_ENTRY_BYTES: u64 = 128;
const NO_ROOM: &str = "the disk had no room to save it";

/// A file that git has yet to read.
#[derive(Clone, Copy)]
struct Waiting<'a> {
    path: &'a RepoPath,
    size: u64,
}

impl Waiting<'_> {
    /// The most that its copy and its object take together.
    fn cost(&self) -> u64 {
        2 * (self.size + BLOCK_BYTES)
    }
}

struct Stager<'a, 'd> {
    tree: &'a WorkTree,
    folder: PathBuf,
    draft: Draft<'d>,
    pending: HashMap<&'a RepoPath, &'a Edit>,
    skipped: &'a mut BTreeMap<RepoPath, String>,
}

impl WorkTree {
    /// Puts the scanned state in `draft`, with `pending` as if they were applied. What turns out not to fit is
    /// added to `skipped`.
    pub(crate) fn stage<'a>(
        &'a self,
        draft: Draft<'a>,
        scan: &Scan,
        pending: &[&Edit],
        memory: &Memory,
        skipped: &mut BTreeMap<RepoPath, String>,
    ) -> Result<Draft<'a>, Error> {
        let folder = self.place.folder.join("staging");
        let by_path = pending.iter().map(|edit| (&edit.path, *edit)).collect();
        let mut stager = Stager { tree: self, folder, draft, pending: by_path, skipped };
        let carried = stager.carry_over_moves(scan)?;
        let mut waiting = Vec::new();
        for (path, stat) in &scan.touched {
            if carried.contains(path) || stager.edit_of(path).is_some() {
                continue;
            }
            if stat.size > MAX_FILE_BYTES {
                stager.skipped.insert(path.clone(), too_large());
            } else {
                waiting.push(Waiting { path, size: stat.size });
            }
        }
        for Edit { path, after, .. } in pending {
            waiting.push(Waiting { path, size: after.as_ref().map_or(0, |bytes| bytes.len() as u64) });
        }
        waiting.sort_by_cached_key(|file| (!self.start.files.contains_key(file.path), file.size));

        let unfit = stager.add_what_fits(&waiting)?;
        stager.keep_or_skip(unfit, scan, memory)?;
        stager.remove_what_is_gone(scan);
        Ok(stager.draft)
    }
}

impl<'a> Stager<'a, '_> {
    fn edit_of(&self, path: &RepoPath) -> Option<&'a Edit> {
        self.pending.get(path).copied()
    }

    /// A file that came along with its folder has not been written, so it keeps its object. Returns those files.
    fn carry_over_moves<'s>(&mut self, scan: &'s Scan) -> Result<HashSet<&'s RepoPath>, Error> {
        let start = &self.tree.start;
        let is_untouched = |(from, to): &(&RepoPath, &RepoPath)| {
            scan.touched.get(*to) == start.files.get(*from)
                && !start.by_setup.contains_key(*from)
                && self.edit_of(to).is_none()
        };
        let moves: HashMap<_, _> = scan.moved.iter().filter(is_untouched).collect();
        let mut carried = HashSet::new();
        if !moves.is_empty() {
            for entry in self.tree.git.list(&start.tree)? {
                if let Some(to) = moves.get(&entry.path) {
                    self.draft.set(Listed { path: (*to).clone(), ..entry });
                    carried.insert(*to);
                }
            }
        }
        Ok(carried)
    }

    /// Returns the files for which the disk has no room.
    fn add_what_fits<'w>(&mut self, mut waiting: &[Waiting<'w>]) -> Result<Vec<&'w RepoPath>, Error> {
        let spare = SPARE_BYTES + 3 * (self.draft.bytes() + INDEX_ENTRY_BYTES * waiting.len() as u64);
        let spare = spare.min(free_bytes(&self.tree.git.dir) / 2);
        let mut allowance = MAX_BATCH_BYTES;
        let mut unfit = Vec::new();
        while let Some((first, rest)) = waiting.split_first() {
            let room = free_bytes(&self.tree.git.dir).saturating_sub(spare).min(allowance);
            let (batch, later) = waiting.split_at(how_many_fit(waiting, room));
            if batch.is_empty() {
                unfit.push(first.path);
                waiting = rest;
                continue;
            }
            let added = self.add_batch(batch);
            self.clear_folder()?;
            match added {
                Ok(()) => waiting = later,
                // A quota, or another writer, left less than the disk said.
                Err(error) if error.is_lack_of_room() => {
                    self.tree.git.remove_unfinished_objects();
                    allowance = batch.iter().map(Waiting::cost).sum::<u64>() / 2;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(unfit)
    }

    fn clear_folder(&self) -> Result<(), Error> {
        if self.folder.exists() { remove_tree(&self.folder).step("clear the staging folder") } else { Ok(()) }
    }

    fn add_batch(&mut self, batch: &[Waiting]) -> Result<(), Error> {
        self.clear_folder()?;
        let staging = fs::create_dir(&self.folder).and_then(|()| Root::open(&self.folder, None));
        let staging = staging.step("make the staging folder")?;
        // In any other order, git moves half of its index for each file.
        let mut paths: Vec<_> = batch.iter().map(|file| file.path).collect();
        paths.sort_unstable();

        let mut staged = Vec::new();
        for path in paths {
            let Some(content) = self.content_of(path)? else { continue };
            match content {
                Content::Gone => self.draft.remove(path),
                // On disk it would replace the starting tree's attributes for the files beside it.
                Content::File { mut bytes, permissions } if is_named(path, ".gitattributes") => {
                    let mut text = Vec::new();
                    bytes.read_to_end(&mut text).step(format_args!("read {path}"))?;
                    let object = self.tree.git.call(&["hash-object", "-w", "--stdin"]).input(text).text()?;
                    let mode = if permissions & 0o100 == 0 { "100644" } else { "100755" };
                    self.draft.set(Listed { mode: mode.to_owned(), object, path: path.clone() });
                }
                content => {
                    content.write(&staging, path).step(format_args!("stage {path}"))?;
                    staged.push(path);
                }
            }
        }
        self.add_staged(&staged)
    }

    /// What to store for `path`, unless it has to be skipped whole.
    fn content_of(&mut self, path: &RepoPath) -> Result<Option<Content<'a>>, Error> {
        let content = match self.tree.content(path, self.edit_of(path)) {
            Ok(content) => content,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Content::Gone,
            Err(cause) => {
                let is_large = cause.kind() == io::ErrorKind::FileTooLarge;
                let why = if is_large { too_large() } else { format!("it cannot be read: {cause}") };
                self.skipped.insert(path.clone(), why);
                return Ok(None);
            }
        };
        self.tree.apart_from_setup(path, content, self.skipped).map(Some).step(format_args!("read {path}"))
    }

    /// One file that git refuses, for its encoding say, must not cost the rest. Halving finds it.
    fn add_staged(&mut self, paths: &[&RepoPath]) -> Result<(), Error> {
        if paths.is_empty() {
            return Ok(());
        }
        match (self.draft.add(&self.folder, paths), paths) {
            (Err(error), _) if error.is_lack_of_room() => Err(error),
            (Err(Error::Git { message, .. }), [path]) => {
                let why = format!("git refuses it: {}", message.lines().last().unwrap_or_default());
                self.skipped.insert((*path).clone(), why);
                Ok(())
            }
            (Err(Error::Git { .. }), _) => {
                paths.chunks(paths.len().div_ceil(2)).try_for_each(|half| self.add_staged(half))
            }
            (result, _) => result,
        }
    }

    /// A file that has no room now keeps what the last look stored, if it has not changed since.
    fn keep_or_skip(&mut self, unfit: Vec<&RepoPath>, scan: &Scan, memory: &Memory) -> Result<(), Error> {
        let mut unfit: HashSet<_> = unfit.into_iter().collect();
        if unfit.is_empty() {
            return Ok(());
        }
        let mut looks =
            Vec::from_iter(memory.excerpt.latest.iter().map(|(scan, files)| (scan, files.clone())));
        if let Some((scan, change)) = &memory.latest {
            looks.push((scan, self.tree.compare(&self.tree.start.tree, &change.whole_tree)?));
        }
        for (earlier, files) in looks {
            for file in files {
                let is_as_it_was = earlier.touched.get(&file.path) == scan.touched.get(&file.path)
                    && !self.tree.start.by_setup.contains_key(&file.path)
                    && self.edit_of(&file.path).is_none();
                if is_as_it_was && unfit.remove(&file.path) {
                    self.draft.set(file.entry());
                }
            }
        }
        self.skipped.extend(unfit.into_iter().map(|path| (path.clone(), NO_ROOM.to_owned())));
        Ok(())
    }

    /// A file that was moved to where it is left out stays where it was, so that it is not published as deleted.
    fn remove_what_is_gone(&mut self, scan: &Scan) {
        // From the end, git has the least of its index to move.
        for path in scan.removed.iter().rev() {
            match scan.moved.get(path).filter(|to| self.skipped.contains_key(*to)) {
                _ if self.edit_of(path).is_some() => {}
                Some(to) => {
                    _ = self.skipped.insert(path.clone(), format!("it was moved to {to}, which is left out"))
                }
                None => self.draft.remove(path),
            }
        }
    }
}

fn how_many_fit(waiting: &[Waiting], mut room: u64) -> usize {
    let mut count = 0;
    while let Some(rest) = waiting.get(count).and_then(|file| room.checked_sub(file.cost())) {
        room = rest;
        count += 1;
    }
    count
}
