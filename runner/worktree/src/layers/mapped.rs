//! The store, as the sandbox's user owns it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use jern_sandbox::OwnerMap;
use rustix::fs::{Gid, Uid};
use rustix::mount::mount_bind;

use super::{Layers, lock};

/// One read-only mount of the whole store, from which each layer is bound. Layers that were given their owner
/// one by one would each have a map of their own, and Linux 6.12 refuses to mix those in an overlay.
#[derive(Debug)]
pub(super) struct MappedStore {
    store: PathBuf,
    at: PathBuf,
}

impl MappedStore {
    /// The mount is taken down with the others of `layers`.
    pub(super) fn mount(store: &Path, owner: (Uid, Gid), layers: &Layers) -> io::Result<Self> {
        let map = OwnerMap::new(owner)?;
        let at = layers.folder.join("store");
        fs::create_dir_all(&at)?;
        map.show(store, &at)?;
        lock(&layers.mounts).push(at.clone());
        Ok(Self { store: store.to_owned(), at })
    }

    /// Mounts a `folder` of the store on `at`, read-only too.
    pub(super) fn show(&self, folder: &Path, at: &Path) -> io::Result<()> {
        let within = folder.strip_prefix(&self.store).map_err(io::Error::other)?;
        Ok(mount_bind(self.at.join(within), at)?)
    }
}
