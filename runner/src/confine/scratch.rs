//! An attempt's private folder on disk, and what becomes of it if the runner is killed.
//!
//! A live run holds a lock on its folder, and the kernel drops that lock when the run dies. So the
//! next run can tell the dead from the living.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jern_sandbox::Identity;
use jern_worktree::{Cancel, LayerStore, Layers, Place};
use rustix::fs::{Access, FallocateFlags, Mode, OFlags};

use crate::fault::Fault;

const PREFIX: &str = "jern-runner-";
/// A file that holds back some space. It is made once the lock is held, so a folder without it may be a run's that
/// is only just starting.
const RESERVE: &str = "ballast";
const RESERVE_BYTES: u64 = 8 << 20;
const LONGEST_START: Duration = Duration::from_secs(60);

/// Dropping this removes the folder.
pub(crate) struct Scratch {
    path: PathBuf,
    _lock: File,
    is_kept: AtomicBool,
    layers: OnceLock<Arc<Layers>>,
}

impl Scratch {
    /// A file that is there from just before the agent starts until its change is saved.
    pub(crate) const RESCUE_NOTE: &str = "note.json";

    /// Where these folders go. `/tmp` is the last resort, since it is often memory.
    pub(crate) fn base() -> PathBuf {
        let on_disk = || {
            Some(PathBuf::from("/var/tmp"))
                .filter(|folder| rustix::fs::access(folder, Access::WRITE_OK).is_ok())
        };
        let base = std::env::var_os("TMPDIR")
            .filter(|folder| !folder.is_empty())
            .map(PathBuf::from)
            .or_else(on_disk);
        let base = base.unwrap_or_else(|| "/tmp".into());
        base.canonicalize().unwrap_or(base)
    }

    pub(crate) fn create() -> Result<Self, Fault> {
        let path = Self::base().join(format!("{PREFIX}{}", crate::support::random_hex()?));
        let create = || {
            DirBuilder::new().mode(0o700).create(&path)?;
            let lock = File::open(&path)?;
            lock.lock()?;
            // Where a file system cannot reserve space, an empty file still marks the folder as started.
            let _ = rustix::fs::fallocate(
                File::create(path.join(RESERVE))?,
                FallocateFlags::empty(),
                0,
                RESERVE_BYTES,
            );
            Ok(Self { path: path.clone(), _lock: lock, is_kept: false.into(), layers: OnceLock::new() })
        };
        create().map_err(|cause: io::Error| {
            Fault::bad(format!("cannot make {}: {cause}; set TMPDIR to a folder with room", path.display()))
        })
    }

    /// The folders of this user's runs that have died, each now locked by us.
    pub(crate) fn of_dead_runs() -> impl Iterator<Item = Self> {
        let is_ours = |name: &str| {
            name.strip_prefix(PREFIX)
                .is_some_and(|hex| hex.len() == 32 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        let entries = fs::read_dir(Self::base()).into_iter().flatten().flatten();
        entries.filter(move |entry| entry.file_name().to_str().is_some_and(is_ours)).filter_map(|entry| {
            let path = entry.path();
            let folder = File::from(
                rustix::fs::open(
                    &path,
                    OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                    Mode::empty(),
                )
                .ok()?,
            );
            let about = folder.metadata().ok()?;
            let has_started =
                path.join(RESERVE).exists() || about.modified().ok()?.elapsed().ok()? > LONGEST_START;
            let is_dead = about.uid() == rustix::process::geteuid().as_raw()
                && has_started
                && folder.try_lock().is_ok();
            is_dead.then(|| Self { path, _lock: folder, is_kept: false.into(), layers: OnceLock::new() })
        })
    }

    /// Unique on this machine. The names of the run's cgroups begin with it.
    pub(crate) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The place of the attempt's work tree.
    pub(crate) fn place(&self, identity: Option<Identity>, cancel: Cancel) -> Place {
        Place {
            folder: self.path.join("tree"),
            seen_at: jern_sandbox::WORKSPACE,
            owner: identity.and_then(Identity::owner),
            cancel,
        }
    }

    /// The layers that are mounted in this folder. The first call settles their store and their owner.
    pub(crate) fn layers(
        &self,
        store: Result<LayerStore, String>,
        identity: Option<Identity>,
    ) -> Arc<Layers> {
        let new = || Layers::new(store, self.path.join("layers"), identity.and_then(Identity::owner)).into();
        self.layers.get_or_init(new).clone()
    }

    /// Makes a folder for a sandbox to write in.
    pub(crate) fn folder_for(&self, name: &str, identity: Identity) -> io::Result<PathBuf> {
        let folder = self.path.join(name);
        DirBuilder::new().mode(0o700).create(&folder)?;
        let (user, group) = identity.owner().unzip();
        rustix::fs::chown(&folder, user, group)?;
        Ok(folder)
    }

    /// Frees the space that was held back, so that the change can be saved on a disk that the agent filled.
    pub(crate) fn free_reserve(&self) {
        let _ = File::create(self.path.join(RESERVE));
    }

    /// Call once the change is saved. A note that stayed would have it saved twice.
    pub(crate) fn remove_rescue_note(&self) {
        let _ = fs::remove_file(self.path.join(Self::RESCUE_NOTE));
    }

    /// Leaves the folder on disk, since it holds work that could not be saved. The next run tries again.
    pub(crate) fn keep(&self) {
        self.is_kept.store(true, Ordering::Relaxed);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let layers = self.layers.get();
        if let Some(layers) = layers {
            layers.unmount();
        }
        if *self.is_kept.get_mut() {
            return;
        }
        // First, so that a half-removed tree is never taken for a change that deleted files.
        self.remove_rescue_note();
        if let Err(cause) = jern_worktree::remove_tree(&self.path)
            && self.path.exists()
        {
            crate::record::console::complain(&format!("cannot remove {}: {cause}", self.path.display()));
        }
        if let Some(layers) = layers {
            layers.release();
        }
    }
}
