//! Finding out whether an overlay here behaves as a plain folder does. A mount that succeeds proves nothing:
//! the kernel quietly drops an option that it cannot honour.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use rustix::fs::{Gid, Uid};
use rustix::mount::{UnmountFlags, unmount};

use super::Layers;
use super::mapped::MappedStore;
use super::overlay::Overlay;
use crate::remove_tree;
use crate::root::Stat;

/// Returns what mounts a layer for this attempt, or why overlays cannot be used.
pub(super) fn try_overlays(layers: &Layers) -> Result<MappedStore, String> {
    let store = layers.store()?;
    let owner = layers.owner.ok_or("without root, the kernel cannot rename a folder of an overlay")?;
    let map = MappedStore::mount(store.folder(), owner, layers)
        .map_err(cannot("make a mount with another owner"))?;
    let sample = store.begin("probe").map_err(cannot("write in the store"))?;
    let folder = layers.folder.join("probe");
    let tried = try_mounts(&map, &sample.content(), &folder, owner);
    for mount in ["merged", "lower", "second"] {
        let _ = unmount(folder.join(mount), UnmountFlags::DETACH);
    }
    let _ = (remove_tree(&folder), sample.remove());
    tried.map(|()| map)
}

/// As an attempt's, this overlay lies on two layers of the store and on a folder of its own. Some kernels refuse
/// just that mixture of owners within one file system.
fn try_mounts(map: &MappedStore, stored: &Path, folder: &Path, owner: (Uid, Gid)) -> Result<(), String> {
    let (sample, empty) = (&stored.join("sample"), stored.join("empty"));
    let [lower, second, own, merged] = ["lower", "second", "own", "merged"].map(|name| folder.join(name));
    let prepare = || {
        fs::create_dir_all(sample.join("folder/inner"))?;
        fs::write(sample.join("file"), "")?;
        fs::hard_link(sample.join("file"), sample.join("twin"))?;
        [&empty, &lower, &second, &own, &merged].into_iter().try_for_each(fs::create_dir_all)?;
        Overlay::new(vec![lower.clone(), second.clone(), own.clone()], folder)
    };
    let overlay = prepare().map_err(cannot("write a sample"))?;
    let shown = map.show(sample, &lower).and_then(|()| map.show(&empty, &second));
    shown.map_err(cannot("mount the store with another owner"))?;
    overlay.mount(&merged).map_err(cannot("mount an overlay in the folder for temporary files"))?;
    behaves(&overlay, sample, &merged, owner).map_err(cannot("use an overlay as a plain folder"))
}

fn behaves(overlay: &Overlay, sample: &Path, merged: &Path, (user, group): (Uid, Gid)) -> io::Result<()> {
    let expect = |holds: bool, why: &str| if holds { Ok(()) } else { Err(io::Error::other(why)) };
    let stat = |folder: &Path| rustix::fs::stat(folder.join("file")).map(Stat::from);
    expect(stat(sample)? == stat(merged)?, "a file's metadata differs through it")?;
    let about = merged.join("file").metadata()?;
    expect((about.uid(), about.gid()) == (user.as_raw(), group.as_raw()), "a file has the wrong owner")?;

    fs::rename(merged.join("folder"), merged.join("renamed"))?;
    let written = overlay.written(&[])?;
    let inner = jern_policy::RepoPath::default().child(b"renamed").child(b"inner");
    expect(written.mentions(&inner), "a folder's renaming cannot be read from it")?;

    fs::write(merged.join("file"), "written")?;
    expect(fs::read(merged.join("twin"))? == b"written" && !written.is_complete(), "it parts hard links")
}

fn cannot(step: &'static str) -> impl Fn(io::Error) -> String {
    move |cause| format!("cannot {step}: {cause}")
}
