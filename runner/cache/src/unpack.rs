//! Making an entry's items. One thread decompresses, while others check and write the small files.

use std::fs::{self, File};
use std::io::{self, BufRead, Read};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;

use rustix::fs::{Mode, fchmod, fchown, futimens};

use crate::batch::{self, Batch};
use crate::manifest::{Item, Kind, buffered, copy_hashing};
use crate::stream::{Members, damaged};
use crate::{Error, Roots, rules};

const BATCHES_WAITING: usize = 4;
const MAX_WRITERS: usize = 6;

pub(crate) struct Unpacker<'a> {
    roots: &'a Roots,
    items: &'a [Item],
    /// For each item, whether it is on disk by our doing.
    made: Vec<AtomicBool>,
    /// Batches that have been written. Fresh memory would cost as much as the hashing.
    spare: Mutex<Vec<Batch>>,
}

impl<'a> Unpacker<'a> {
    pub(crate) fn new(roots: &'a Roots, items: &'a [Item]) -> Self {
        Self { roots, items, made: items.iter().map(|_| false.into()).collect(), spare: Mutex::default() }
    }

    pub(crate) fn into_made(self) -> Vec<bool> {
        self.made.into_iter().map(AtomicBool::into_inner).collect()
    }

    /// Regular files come out complete. The rest still lack their owner, mode and time.
    pub(crate) fn unpack(
        &self,
        members: &mut Members<impl Read>,
        progress: impl Fn(usize, usize),
    ) -> Result<(), Error> {
        let writers = thread::available_parallelism().map_or(1, |count| count.get().min(MAX_WRITERS));
        thread::scope(|scope| {
            let (batches, queue) = sync_channel(BATCHES_WAITING);
            let writers = std::iter::repeat_n(Arc::new(Mutex::new(queue)), writers);
            let writers = writers
                .map(|queue| thread::Builder::new().spawn_scoped(scope, move || self.write_batches(&queue)));
            let writers = writers.collect::<io::Result<Vec<_>>>()?;
            let read = self.read_all(members, batches, progress);
            writers
                .into_iter()
                .try_for_each(|writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .and(read)
        })?;
        for (index, item) in self.items.iter().enumerate() {
            if let Kind::HardLink { to } = &item.kind {
                let original = self.roots.real(to)?;
                self.make(index, |path| fs::hard_link(original, path))?;
                rules::check_content(item, self.roots)?;
            }
        }
        Ok(())
    }

    fn read_all(
        &self,
        members: &mut Members<impl Read>,
        batches: SyncSender<Batch>,
        progress: impl Fn(usize, usize),
    ) -> Result<(), Error> {
        // This fails once every writer has, and then one of theirs is the error that counts.
        let send = |batch| batches.send(batch).map_err(damaged);
        let mut batch = Batch::new();
        for (index, item) in self.items.iter().enumerate() {
            match &item.kind {
                Kind::Touched | Kind::HardLink { .. } => {}
                Kind::Folder => self.make(index, |path| fs::create_dir(path))?,
                Kind::Link { target } => self.make(index, |path| symlink(target, path))?,
                Kind::Tool { name, target } => {
                    self.make(index, |path| symlink(tool_path(self.roots, name, target), path))?
                }
                Kind::File { size, .. } if *size > batch::LARGEST_FILE as u64 => {
                    self.write_file(index, buffered(members.content_of(item, *size)?))?
                }
                Kind::File { size, .. } => {
                    batch.add(index, *size as usize, members.content_of(item, *size)?).map_err(damaged)?
                }
            }
            if batch.is_full() {
                let next =
                    self.spare.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_else(Batch::new);
                send(std::mem::replace(&mut batch, next))?;
            }
            progress(index + 1, self.items.len());
        }
        send(batch)
    }

    fn write_batches(&self, queue: &Mutex<Receiver<Batch>>) -> Result<(), Error> {
        let next = || queue.lock().ok()?.recv().ok();
        while let Some(mut batch) = next() {
            batch.drain().try_for_each(|(index, content)| self.write_file(index, content))?;
            if let Ok(mut spare) = self.spare.lock() {
                spare.push(batch);
            }
        }

        Ok(())
    }

    fn write_file(&self, index: usize, content: impl BufRead) -> Result<(), Error> {
        let item = &self.items[index];
        let file =
            self.make(index, |path| File::options().write(true).create_new(true).mode(0o600).open(path))?;
        let written = copy_hashing(content, &file).map_err(damaged)?;
        if !matches!(&item.kind, Kind::File { size, blake3 } if (size, blake3) == (&written.0, &written.1)) {
            return Err(damaged(format!("{} does not match its hash", item.path)));
        }
        rules::check_content(item, self.roots)?;
        let owned = self.roots.owner.map_or(Ok(()), |(user, group)| fchown(&file, Some(user), Some(group)));
        let finished = owned
            .and_then(|()| fchmod(&file, Mode::from_raw_mode(item.mode)))
            .and_then(|()| futimens(&file, &item.times()));
        Ok(finished.map_err(io::Error::from)?)
    }

    fn make<T>(&self, index: usize, make: impl FnOnce(&Path) -> io::Result<T>) -> Result<T, Error> {
        let made = make(&self.roots.real(&self.items[index].path)?)?;
        self.made[index].store(true, Ordering::Relaxed);
        Ok(made)
    }
}

/// The link as it was written if that still leads to the tool, and else the tool's own path.
pub(crate) fn tool_path(roots: &Roots, name: &str, target: &str) -> PathBuf {
    let mut paths = roots.tools.iter().filter(|(tool, _)| tool == name).map(|(_, path)| path);
    let now = Path::new(target)
        .canonicalize()
        .ok()
        .filter(|_| target.starts_with('/') && !target.starts_with("/proc"));
    if paths.clone().any(|path| Some(path) == now.as_ref()) {
        target.into()
    } else {
        paths.next().cloned().unwrap_or_default()
    }
}
