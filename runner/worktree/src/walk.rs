//! Going through a tree on several processors. The kernel's work on each file is what takes the time.

use std::sync::LazyLock;
use std::{io, thread};

use jern_policy::RepoPath;

use crate::root::{Entry, Root};

static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |count| count.get().min(8)));
/// Fewer items than this are not worth a thread.
const LEAST_SHARE: usize = 8;
/// So many folders are listed ahead, if they have at most so many entries each.
const FOLDERS_AHEAD: usize = 256;
const ENTRIES_AHEAD: usize = 2000;

/// Does `work` on each item, and returns the results in order.
pub(crate) fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    on_threads(*THREADS, items, work)
}

/// Like [`in_parallel`], on at most so many threads.
pub(crate) fn on_threads<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let work_on = |share: &[T]| share.iter().map(&work).collect::<Vec<_>>();
    if items.len() < 2 * LEAST_SHARE {
        return work_on(items);
    }
    let mut shares = items.chunks(items.len().div_ceil(threads).max(LEAST_SHARE));
    let own = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let start = |share| thread::Builder::new().spawn_scoped(scope, move || work_on(share)).or(Err(share));
        let others: Vec<_> = shares.map(start).collect();
        let mut results = work_on(own);
        for other in others {
            results.extend(match other {
                Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                Err(unstarted) => work_on(unstarted),
            });
        }
        results
    })
}

/// The listings of the root, and of each folder that its user then asks for.
pub(crate) struct Walk<'a> {
    root: &'a Root,
    pending: Vec<Folder>,
    ahead: Vec<(Folder, Option<Vec<Entry>>)>,
}

#[derive(Default)]
pub(crate) struct Folder {
    pub(crate) path: RepoPath,
    pub(crate) is_ignored: bool,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(root: &'a Root) -> Self {
        Self::beneath(root, Folder::default())
    }

    pub(crate) fn beneath(root: &'a Root, top: Folder) -> Self {
        Self { root, pending: vec![top], ahead: Vec::new() }
    }

    pub(crate) fn enter(&mut self, folder: Folder) {
        self.pending.push(folder);
    }
}

impl Iterator for Walk<'_> {
    type Item = (Folder, io::Result<Vec<Entry>>);

    fn next(&mut self) -> Option<Self::Item> {
        if self.ahead.is_empty() {
            let folders = self.pending.split_off(self.pending.len().saturating_sub(FOLDERS_AHEAD));
            let listings =
                in_parallel(&folders, |folder| self.root.list_up_to(&folder.path, ENTRIES_AHEAD).ok());
            self.ahead = folders.into_iter().zip(listings).collect();
        }
        let (folder, entries) = self.ahead.pop()?;
        let entries = entries.map_or_else(|| self.root.list(&folder.path), Ok);
        Some((folder, entries))
    }
}
