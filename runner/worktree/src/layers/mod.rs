//! Layers: starting trees and cache entries that are unpacked once on a machine, and shared by its attempts.
//!
//! A layer never changes. Where the kernel can, an attempt mounts an overlay on its layers, and so makes and
//! removes only the files that it writes. Elsewhere it copies them.

mod attributes;
mod commit;
mod copies;
mod folder;
mod history;
mod mapped;
mod overlay;
mod probe;
mod prune;
mod spared;
mod stack;
mod store;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{fs, io};

use rustix::fs::{Gid, Uid};
use rustix::mount::{UnmountFlags, unmount};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::commit::from_commit;
pub(crate) use self::folder::from_folder;
pub(crate) use self::history::{Taken, take_history};
use self::mapped::MappedStore;
pub use self::prune::Pruned;
pub(crate) use self::spared::Spared;
pub use self::stack::{Frozen, Stack};
use self::store::Held;
pub use self::store::{LayerStore, Wanted};
use crate::duplicate::copy_folder;

/// A folder with fewer entries than this is copied as fast as it is mounted.
const FEWEST_ENTRIES: usize = 500;
/// The same for a cache entry or a history, by its compressed size.
const FEWEST_BYTES: u64 = 64 << 10;
/// A tree's layer is used while no more than one file in so many differs from it.
const NEARBY_SHARE: usize = 4;
/// Beside a layer's mount point, this names the link to what was mounted there.
const ORIGIN: &str = "origin";

/// One attempt's use of the machine's layers.
#[derive(Debug)]
pub struct Layers {
    /// Or why there is none.
    store: Result<LayerStore, String>,
    /// Where the layers are mounted. No layer is pruned while a folder that used it exists.
    folder: PathBuf,
    owner: Option<(Uid, Gid)>,
    /// Or why this attempt has to copy. It is found out when first needed.
    overlays: OnceLock<Result<MappedStore, String>>,
    held: Mutex<Vec<Held>>,
    mounts: Mutex<Vec<PathBuf>>,
}

/// A layer that was found whole, and that stays until its [`Layers`] are released.
#[derive(Debug)]
pub struct Layer {
    /// Where its content can be read.
    path: PathBuf,
    /// Whether that is a read-only mount.
    is_mounted: bool,
    in_store: PathBuf,
}

impl Layers {
    /// `folder` is private to the attempt, and is made when needed. `owner` is who its sandboxes run as.
    pub fn new(store: Result<LayerStore, String>, folder: PathBuf, owner: Option<(Uid, Gid)>) -> Self {
        Self {
            store,
            folder,
            owner,
            overlays: OnceLock::new(),
            held: Mutex::default(),
            mounts: Mutex::default(),
        }
    }

    /// With no store, everything is copied from its source.
    pub(crate) fn none(owner: Option<(Uid, Gid)>) -> Self {
        Self::new(Err("there is no store".to_owned()), PathBuf::new(), owner)
    }

    /// The store, or why there is none.
    pub fn store(&self) -> Result<&LayerStore, &str> {
        self.store.as_ref().map_err(String::as_str)
    }

    /// Why layers are copied and not mounted, if they are.
    pub fn why_copied(&self) -> Option<&str> {
        self.overlays().err()
    }

    /// Whether an archive of this size is worth a layer.
    pub fn wants_archive(&self, bytes: u64) -> bool {
        self.wants(|| bytes >= FEWEST_BYTES)
    }

    /// The most recently used layer of `key` that is whole, and that `fits`, given its record and content.
    pub fn find<R: DeserializeOwned, T>(
        &self,
        key: &str,
        mut fits: impl FnMut(R, &Path) -> Option<T>,
    ) -> Option<(Layer, T)> {
        self.store.as_ref().ok()?.layers_of(key).find_map(|held| {
            let fitted = fits(held.record()?, &held.content())?;
            held.is_whole().then(|| self.take(held))?.map(|layer| (layer, fitted))
        })
    }

    /// Makes a layer of what `fill` puts into an empty folder, with the record that it returns.
    /// If anything fails there is no layer, and the caller does without.
    pub fn make<R: Serialize, E: ToString>(
        &self,
        key: &str,
        fill: impl FnOnce(&Path) -> Result<R, E>,
    ) -> Option<(Layer, R)> {
        let store = self.store.as_ref().ok()?;
        let make = || {
            store.trim();
            let held = store.begin(key)?;
            let filled = fill(&held.content()).map_err(|why| io::Error::other(why.to_string()));
            match filled.and_then(|record| held.seal(&record).map(|()| record)) {
                Ok(record) => Ok((held, record)),
                Err(cause) => held.remove().and(Err(cause)),
            }
        };
        let (held, record) =
            make().inspect_err(|why| tracing::debug!(key, %why, "no layer was made")).ok()?;
        Some((self.take(held)?, record))
    }

    /// Fails if a layer has been taken from under the attempt, as when the whole store is removed by hand.
    pub fn confirm(&self) -> io::Result<()> {
        match lock(&self.held).iter().find(|held| !held.content().exists()) {
            Some(gone) => Err(io::Error::other(format!("the layer {} was removed", gone.path().display()))),
            None => Ok(()),
        }
    }

    /// Takes down every mount. Call this before the attempt's folder is removed.
    pub fn unmount(&self) {
        for path in lock(&self.mounts).drain(..).rev() {
            let _ = unmount(&path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
        }
    }

    /// Lets the layers go, and brings the store within its bounds. Call this once the attempt's folder is removed.
    pub fn release(&self) {
        let has_used_any = !std::mem::take(&mut *lock(&self.held)).is_empty();
        if has_used_any && let Ok(store) = &self.store {
            store.trim();
        }
    }

    /// Mounts again the layers of a run that died, where they were. Its files belong to `owner`.
    fn revive(&self, owner: (Uid, Gid)) -> io::Result<()> {
        let mut origins = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let link = entry?.path();
            if link.extension().is_some_and(|ending| ending == ORIGIN) {
                origins.push((fs::read_link(&link)?, link.with_extension("")));
            }
        }
        let about =
            |content: &Path, cause| io::Error::other(format!("its layer {}: {cause}", content.display()));
        // All are from that run's store, which need not be ours.
        let Some((first, _)) = origins.first() else { return Ok(()) };
        let store = first.ancestors().nth(2).unwrap_or(first);
        let map = MappedStore::mount(store, owner, self).map_err(|cause| about(first, cause))?;
        origins
            .iter()
            .try_for_each(|(content, at)| self.show(&map, content, at).map_err(|cause| about(content, cause)))
    }

    fn wants(&self, is_large: impl FnOnce() -> bool) -> bool {
        self.store.as_ref().is_ok_and(|store| store.wanted == Wanted::Always || is_large())
    }

    /// Whether the operator's `folder` is worth layers.
    pub(crate) fn wants_folder(&self, folder: &Path) -> bool {
        self.wants(|| {
            let (mut pending, mut count) = (vec![folder.to_owned()], 0);
            while let Some(folder) = pending.pop() {
                for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                    count += 1;
                    if count >= FEWEST_ENTRIES {
                        return true;
                    }
                    if entry.file_type().is_ok_and(|kind| kind.is_dir()) && entry.file_name() != ".git" {
                        pending.push(entry.path());
                    }
                }
            }
            false
        })
    }

    fn overlays(&self) -> Result<&MappedStore, &str> {
        self.overlays.get_or_init(|| probe::try_overlays(self)).as_ref().map_err(String::as_str)
    }

    fn take(&self, held: Held) -> Option<Layer> {
        let take = || {
            let in_store = held.path().to_owned();
            let Ok(map) = self.overlays() else {
                return Ok(Layer { path: held.content(), is_mounted: false, in_store });
            };
            let path = self.folder.join(in_store.file_name().unwrap_or_default());
            if !lock(&self.mounts).contains(&path) {
                fs::create_dir_all(&path)?;
                held.pin_to(&self.folder)?;
                std::os::unix::fs::symlink(held.content(), path.with_extension(ORIGIN))?;
                self.show(map, &held.content(), &path)?;
            }
            io::Result::Ok(Layer { path, is_mounted: true, in_store })
        };
        let layer = take().inspect_err(|why| tracing::debug!(%why, "a layer cannot be used")).ok()?;
        held.mark_used();
        lock(&self.held).push(held);
        Some(layer)
    }

    fn show(&self, map: &MappedStore, content: &Path, at: &Path) -> io::Result<()> {
        map.show(content, at).map(|()| lock(&self.mounts).push(at.to_owned()))
    }
}

impl Layer {
    /// A folder or file of its content, for reading.
    pub fn part(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Has the next attempt make a new one.
    fn retire(&self) {
        store::unseal(&self.in_store);
    }

    /// Lets git read the folder `name` at `to`. Git sets the time of a pack that it uses, so it gets a copy
    /// unless the layer is mounted read-only.
    fn lend(&self, name: &str, to: &Path) -> io::Result<()> {
        if !self.is_mounted {
            return copy_folder(&self.part(name), to);
        }
        fs::create_dir_all(to)?;
        fs::read_dir(self.part(name))?.try_for_each(|entry| {
            let entry = entry?;
            std::os::unix::fs::symlink(entry.path(), to.join(entry.file_name()))
        })
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
