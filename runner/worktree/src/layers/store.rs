//! The folder in which a user's layers lie.
//!
//! Each layer is a folder, named by its key and a random ending. It holds `content`, a `seal` that is written
//! last, and `users`. Whoever makes or uses a layer holds a shared lock on its folder. So one with no seal and no
//! lock was left by a run that died, and attempts that race each make their own.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::remove_tree;
use crate::room::BLOCK_BYTES;
use crate::root::Root;
use crate::walk::{Folder, Walk};

/// The version of what layers hold. It is part of each key, so another version's layers are only ever pruned.
const FORMAT: u8 = 1;
const KEY_DIGITS: usize = 32;
const SEAL: &str = "seal";
const RECORD: &str = "record";
/// Holds a link to the folder of each attempt that has mounted the layer. Unlike its lock, that outlasts a kill.
const USERS: &str = "users";
const MAX_LISTED: usize = 10_000;

/// What gets a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wanted {
    /// What is large enough to gain by one.
    WhenLarge,
    /// Everything.
    Always,
}

/// The folder in which a user's layers lie.
#[derive(Clone, Debug)]
pub struct LayerStore {
    folder: PathBuf,
    pub(super) max_bytes: u64,
    pub(super) wanted: Wanted,
}

#[derive(Serialize, Deserialize)]
struct Seal {
    bytes: u64,
    /// Of the name and metadata of all its content. Nothing can write to a file and keep its change time.
    digest: u64,
}

/// One layer in a listing.
pub(super) struct Listed {
    pub(super) path: PathBuf,
    pub(super) key: String,
    /// Its size and last use, if it is sealed.
    pub(super) sealed: Option<(u64, SystemTime)>,
}

/// A layer with a lock on it.
#[derive(Debug)]
pub(super) struct Held {
    path: PathBuf,
    _lock: File,
}

impl LayerStore {
    /// Makes `folder` if it is missing. Refuses one that another user could read or write.
    pub fn open(folder: &Path, max_bytes: u64, wanted: Wanted) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let folder = folder.canonicalize()?;
        let about = folder.metadata()?;
        if about.uid() != rustix::process::geteuid().as_raw() || about.mode() & 0o077 != 0 {
            return Err(io::Error::other("it is not this user's alone"));
        }
        Ok(Self { folder, max_bytes, wanted })
    }

    /// Where it is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The most recently used first.
    pub(super) fn list(&self) -> Vec<Listed> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten().take(MAX_LISTED);
        let listed = entries.filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let key = name.split_once('-')?.0.to_owned();
            let is_layer = key.len() == KEY_DIGITS && entry.file_type().ok()?.is_dir();
            let path = entry.path();
            let used = path.join(SEAL).metadata().and_then(|about| about.modified());
            let sealed = read::<Seal>(&path.join(SEAL)).map(|seal| seal.bytes).zip(used.ok());
            is_layer.then_some(Listed { path, key, sealed })
        });
        let mut listed: Vec<_> = listed.collect();
        listed.sort_by_key(|layer| Reverse(layer.sealed.map(|(_, used)| used)));
        listed
    }

    pub(super) fn layers_of(&self, key: &str) -> impl Iterator<Item = Held> {
        let key = hashed(key);
        let sealed = self.list().into_iter().filter(move |layer| layer.key == key && layer.sealed.is_some());
        sealed.filter_map(|layer| Held::share(layer.path).ok())
    }

    /// A new layer with no content, which nobody will use until it is sealed.
    pub(super) fn begin(&self, key: &str) -> io::Result<Held> {
        let folder = tempfile::Builder::new().prefix(&(hashed(key) + "-")).tempdir_in(&self.folder)?;
        let held = Held::share(folder.keep())?;
        fs::create_dir(held.content())?;
        fs::create_dir(held.path.join(USERS)).map(|()| held)
    }
}

impl Held {
    fn share(path: PathBuf) -> io::Result<Self> {
        let lock = File::open(&path)?;
        lock.try_lock_shared()?;
        Ok(Self { path, _lock: lock })
    }

    /// The layer at `path`, unless a live attempt uses it, or a dead one whose change is still to be saved.
    pub(super) fn if_unused(path: &Path) -> Option<Self> {
        let lock = File::open(path).ok()?;
        lock.try_lock().ok()?;
        (!has_users(path)).then(|| Self { path: path.to_owned(), _lock: lock })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn content(&self) -> PathBuf {
        self.path.join("content")
    }

    pub(super) fn seal(&self, record: &impl Serialize) -> io::Result<()> {
        write(&self.content().join(RECORD), record)?;
        let draft = self.path.join("draft");
        write(&draft, &measure(&self.content())?)?;
        fs::rename(draft, self.path.join(SEAL))
    }

    /// A layer whose record cannot be read is damaged, and loses its seal.
    pub(super) fn record<R: DeserializeOwned>(&self) -> Option<R> {
        let record = read(&self.content().join(RECORD));
        if record.is_none() {
            unseal(&self.path);
        }
        record
    }

    /// Whether every file is as it was sealed. If not, the layer loses its seal.
    pub(super) fn is_whole(&self) -> bool {
        let both = read::<Seal>(&self.path.join(SEAL)).zip(measure(&self.content()).ok());
        let is_whole = both.is_some_and(|(then, now)| then.digest == now.digest);
        if !is_whole {
            tracing::debug!(layer = ?self.path, "a layer is damaged");
            unseal(&self.path);
        }
        is_whole
    }

    /// Keeps the layer for as long as `folder` exists.
    pub(super) fn pin_to(&self, folder: &Path) -> io::Result<()> {
        // This also clears the links of attempts that have ended.
        has_users(&self.path);
        let name = hashed(folder.as_os_str().as_bytes());
        std::os::unix::fs::symlink(folder, self.path.join(USERS).join(name))
    }

    pub(super) fn mark_used(&self) {
        let _ = File::open(self.path.join(SEAL)).and_then(|seal| seal.set_modified(SystemTime::now()));
    }

    pub(super) fn remove(self) -> io::Result<()> {
        unseal(&self.path);
        remove_tree(&self.path)
    }
}

/// No attempt takes the layer from now on, and it is removed once none has it.
pub(super) fn unseal(layer: &Path) {
    let _ = fs::remove_file(layer.join(SEAL));
}

/// Removes each link whose folder has gone, and returns whether any is left.
fn has_users(layer: &Path) -> bool {
    let mut has_users = false;
    for link in fs::read_dir(layer.join(USERS)).into_iter().flatten().flatten() {
        if link.path().exists() {
            has_users = true;
        } else {
            let _ = fs::remove_file(link.path());
        }
    }
    has_users
}

fn measure(content: &Path) -> io::Result<Seal> {
    let root = Root::open(content, None)?;
    let mut seal = Seal { bytes: 0, digest: 0 };
    let mut walk = Walk::new(&root);
    while let Some((_, entries)) = walk.next() {
        for entry in entries? {
            let mut hasher = DefaultHasher::new();
            (&entry.path, entry.stat).hash(&mut hasher);
            // A sum, since folders are listed in no order.
            seal.digest = seal.digest.wrapping_add(hasher.finish());
            seal.bytes += entry.stat.size.next_multiple_of(BLOCK_BYTES);
            if entry.stat.kind().is_dir() {
                walk.enter(Folder { path: entry.path, is_ignored: false });
            }
        }
    }
    Ok(seal)
}

fn hashed(key: impl AsRef<[u8]>) -> String {
    let digest = Sha256::new().chain_update([FORMAT]).chain_update(key).finalize();
    digest.iter().take(KEY_DIGITS / 2).map(|byte| format!("{byte:02x}")).collect()
}

fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    postcard::from_bytes(&fs::read(file).ok()?).ok()
}

fn write(file: &Path, value: &impl Serialize) -> io::Result<()> {
    fs::write(file, postcard::to_extend(value, Vec::new()).map_err(io::Error::other)?)
}
