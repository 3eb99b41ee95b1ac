//! Copying layers, where they cannot be mounted. All that is read here was made by the runner itself.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use jern_policy::RepoPath;
use rustix::fs::{AtFlags, Gid, Mode, OFlags, Uid};

use super::attributes::Attributes;
use crate::root::{Entry, Root, Stat};
use crate::start::outwait;
use crate::walk::{Folder, Walk, in_parallel};

type Owner = Option<(Uid, Gid)>;

/// What has been copied into a folder from layers.
#[derive(Debug, Default)]
pub(super) struct Copied {
    layers: Vec<PathBuf>,
    /// Each copy's layer, and its own metadata when it was made.
    files: HashMap<RepoPath, (usize, Stat)>,
}

/// How to make a folder again.
#[derive(Default)]
pub(super) struct Recipe {
    /// Each comes before those within it.
    folders: Vec<(RepoPath, Attributes)>,
    /// Each folder to copy from, with the files and links to take. Those of one folder stand together.
    sources: Vec<(PathBuf, Vec<Entry>)>,
}

impl Copied {
    /// Adds the content of `layer` to `folder`. `clock` is a file that may be written, on the same disk.
    pub(super) fn add(&mut self, layer: &Path, folder: &Path, owner: Owner, clock: &Path) -> io::Result<()> {
        let number = self.layers.len();
        self.layers.push(layer.to_owned());
        let made = Recipe::of(layer)?.follow(folder, owner)?;
        let latest = made.iter().map(|(_, stat)| stat.changed).max().unwrap_or_default();
        self.files.extend(made.into_iter().map(|(path, stat)| (path, (number, stat))));
        fs::write(clock, "")?;
        outwait(clock, latest).map(drop)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// How to make `folder` as it is now. What no layer holds is copied to `aside`. A sandbox can write to a file
    /// and leave its metadata as it was, so none may have had the folder.
    pub(super) fn recipe(&self, folder: &Path, aside: &Path) -> io::Result<Recipe> {
        let Recipe { folders, sources } = Recipe::of(folder)?;
        let mut shared: Vec<_> = self.layers.iter().map(|layer| (layer.clone(), Vec::new())).collect();
        let mut own = Vec::new();
        for entry in sources.into_iter().flat_map(|(_, files)| files) {
            match self.files.get(&entry.path) {
                Some((layer, stat)) if *stat == entry.stat => shared[*layer].1.push(entry),
                _ => own.push(entry),
            }
        }
        fs::create_dir(aside)?;
        let to = Root::open(aside, None)?;
        for (parent, _) in own.iter().filter_map(|file| file.path.split()) {
            to.make_folder(&parent)?;
        }
        copy_files(&Root::open(folder, None)?, &own, &to, None)?;
        shared.push((aside.to_owned(), own));
        Ok(Recipe { folders, sources: shared })
    }
}

impl Recipe {
    fn of(source: &Path) -> io::Result<Self> {
        let root = Root::open(source, None)?;
        let (mut folders, mut files) = (Vec::new(), Vec::new());
        let mut walk = Walk::new(&root);
        while let Some((Folder { path, .. }, entries)) = walk.next() {
            for entry in entries? {
                if entry.stat.kind().is_dir() {
                    walk.enter(Folder { path: entry.path, is_ignored: false });
                } else {
                    files.push(entry);
                }
            }
            let attributes = Attributes::of_folder(&root, &path)?;
            folders.push((path, attributes));
        }
        Ok(Self { folders, sources: vec![(source.to_owned(), files)] })
    }

    /// Makes it all within `folder`. Returns the metadata of each file and link.
    pub(super) fn follow(&self, folder: &Path, owner: Owner) -> io::Result<Vec<(RepoPath, Stat)>> {
        let to = Root::open(folder, owner)?;
        in_parallel(&self.folders, |(path, _)| to.make_folder(path).map(drop))
            .into_iter()
            .collect::<io::Result<()>>()?;
        let mut made = Vec::new();
        for (source, files) in &self.sources {
            made.extend(copy_files(&Root::open(source, None)?, files, &to, owner)?);
        }
        // Last, and from the inside out: a folder may be read-only, and making things in it moves its time.
        for (path, attributes) in self.folders.iter().rev() {
            attributes.give_to(to.folder(path)?)?;
        }
        Ok(made)
    }
}

fn copy_files(from: &Root, files: &[Entry], to: &Root, owner: Owner) -> io::Result<Vec<(RepoPath, Stat)>> {
    let mut first_names = HashMap::with_capacity(files.len());
    let (mut firsts, mut twins) = (Vec::new(), Vec::new());
    for file in files {
        match first_names.entry(file.stat.identity()) {
            Occupied(first) => twins.push((*first.get(), file)),
            Vacant(place) => firsts.push(*place.insert(file)),
        }
    }
    let by_folder: Vec<_> = firsts.chunk_by(|a, b| parent(a) == parent(b)).collect();
    let copied = in_parallel(&by_folder, |files| {
        let folder =
            RepoPath::new(files.first().map_or(&[][..], |file| parent(file))).map_err(io::Error::other)?;
        let (from, to) = (from.folder(&folder)?, to.folder(&folder)?);
        let copy = |file: &&Entry| Ok((file.path.clone(), copy_one(&from, file, &to, owner)?));
        files.iter().map(copy).collect::<io::Result<Vec<_>>>()
    });
    let copied = copied.into_iter().collect::<io::Result<Vec<_>>>()?;
    let top = to.folder(&RepoPath::default())?;
    for (first, twin) in &twins {
        rustix::fs::linkat(&top, first.path.as_path(), &top, twin.path.as_path(), AtFlags::empty())?;
    }
    // Linking moves a file's change time.
    let linked = twins.iter().flat_map(|(first, twin)| [first, twin]);
    let linked = linked.map(|file| Ok((file.path.clone(), to.stat(&file.path)?)));
    copied.into_iter().flatten().map(Ok).chain(linked).collect()
}

fn copy_one(from: &OwnedFd, file: &Entry, to: &OwnedFd, owner: Owner) -> io::Result<Stat> {
    let name = file.name();
    if file.stat.kind().is_symlink() {
        let itself = AtFlags::SYMLINK_NOFOLLOW;
        let attributes = Attributes::from(rustix::fs::statat(from, name, itself)?);
        rustix::fs::symlinkat(rustix::fs::readlinkat(from, name, Vec::new())?, to, name)?;
        let (user, group) = owner.unzip();
        rustix::fs::chownat(to, name, user, group, itself)?;
        rustix::fs::utimensat(to, name, &attributes.times, itself)?;
        return Ok(rustix::fs::statat(to, name, itself)?.into());
    }
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let original = File::from(rustix::fs::openat(from, name, flags, Mode::empty())?);
    let about = rustix::fs::fstat(&original)?;
    let create = flags | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    let mut copy = File::from(rustix::fs::openat(to, name, create, Mode::RUSR | Mode::WUSR)?);
    if io::copy(&mut original.take(file.stat.size), &mut copy)? != about.st_size.unsigned_abs() {
        return Err(io::Error::other(format!("{} changed in its layer", file.path)));
    }
    if let Some((user, group)) = owner {
        rustix::fs::fchown(&copy, Some(user), Some(group))?;
    }
    Attributes::from(about).give_to(&copy)?;
    Ok(rustix::fs::fstat(&copy)?.into())
}

fn parent(file: &Entry) -> &[u8] {
    let path = file.path.as_bytes();
    &path[..path.len() - file.name().len()]
}
