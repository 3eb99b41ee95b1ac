//! A folder that a sandbox writes in, with the layers beneath it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use jern_policy::RepoPath;
use rustix::fs::{Gid, Uid};
use rustix::io::Errno;
use rustix::mount::{UnmountFlags, unmount};

use super::attributes::{Attributes, of_common_folders};
use super::copies::{Copied, Recipe};
use super::overlay::Overlay;
use super::{Layers, lock};
use crate::error::Step;
use crate::root::Root;
use crate::{Error, copy_sealed, remove_tree};

/// Says what was mounted, for the run that rescues this one's change.
const NOTE: &str = "overlay";
const NOTE_FORMAT: u8 = 1;
/// A process that is starting or ending holds our mounts for a moment.
const LONGEST_BUSY: Duration = Duration::from_secs(10);
const BUSY_PAUSE: Duration = Duration::from_millis(2);

/// A folder that a sandbox writes in, with the layers beneath it.
#[derive(Debug)]
pub struct Stack {
    layers: Arc<Layers>,
    path: PathBuf,
    form: Form,
    /// How many folders have been made beside it.
    made: usize,
}

#[derive(Debug)]
enum Form {
    Plain(Copied),
    /// With the lower layers that hold what a work tree's starting point has no record of.
    Mounted(Overlay, Vec<PathBuf>),
}

/// What a [`Stack`] held at one moment. It lasts as long as the folder around that stack.
pub struct Frozen {
    layers: Arc<Layers>,
    kept: Kept,
}

enum Kept {
    Lowers { lowers: Vec<PathBuf>, unrecorded: Vec<PathBuf>, top: Attributes },
    Recipe(Recipe),
    Copy(PathBuf),
}

impl Stack {
    /// Of the plain folder at `path`.
    pub fn new(layers: Arc<Layers>, path: PathBuf) -> Self {
        Self { layers, path, form: Form::Plain(Copied::default()), made: 0 }
    }

    /// Mounts again what a run that died had at `path`, if that was no plain folder.
    pub(crate) fn revive(layers: Arc<Layers>, path: PathBuf) -> io::Result<Self> {
        let mut stack = Self::new(layers, path);
        let note = match fs::read(stack.side().join(NOTE)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(stack),
            note => note?,
        };
        let Some((&NOTE_FORMAT, note)) = note.split_first() else {
            return Err(io::Error::other("it was written by another version"));
        };
        let (overlay, (user, group)): (Overlay, _) = postcard::from_bytes(note).map_err(io::Error::other)?;
        stack.layers.revive((Uid::from_raw(user), Gid::from_raw(group)))?;
        while_busy(|| overlay.clear_mark().and_then(|()| overlay.mount(&stack.path)))?;
        lock(&stack.layers.mounts).push(stack.path.clone());
        stack.form = Form::Mounted(overlay, Vec::new());
        Ok(stack)
    }

    /// Where the files are.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where what has been written outlasts this process.
    pub(crate) fn lasting_path(&self) -> &Path {
        match &self.form {
            Form::Plain(_) => &self.path,
            Form::Mounted(overlay, _) => &overlay.upper,
        }
    }

    pub(crate) fn layers(&self) -> &Arc<Layers> {
        &self.layers
    }

    /// Whether it has any layer beneath it, mounted or copied.
    pub(crate) fn has_layers(&self) -> bool {
        !matches!(&self.form, Form::Plain(copied) if copied.is_empty())
    }

    /// Adds what the folder `part` of a layer holds, none of which may be here yet. A folder that both have
    /// keeps its mode and times. Nothing here may be open.
    pub fn add(&mut self, part: &Path) -> Result<(), Error> {
        self.add_all(&[part.to_owned()]).step("add a layer")
    }

    pub(super) fn add_all(&mut self, parts: &[PathBuf]) -> io::Result<()> {
        let mut common = Vec::new();
        let mut needed = Vec::new();
        for part in parts {
            let layer = Root::open(part, None)?;
            if !layer.list(&RepoPath::default())?.is_empty() {
                common.extend(of_common_folders(&layer, &Root::open(&self.path, None)?)?);
                needed.push(part.clone());
            }
        }
        if needed.is_empty() {
            return Ok(());
        }
        let side = self.side();
        match &mut self.form {
            Form::Plain(copied) if self.layers.overlays().is_err() => {
                fs::create_dir_all(&side)?;
                for part in &needed {
                    copied.add(part, &self.path, self.layers.owner, &side.join("clock"))?;
                }
            }
            _ => self.restack(needed).map(drop)?,
        }
        let root = Root::open(&self.path, None)?;
        common.iter().try_for_each(|(folder, attributes)| attributes.give_to(root.folder(folder)?))
    }

    /// Keeps what it holds now, and goes on from there. Nothing here may be open.
    pub fn freeze(&mut self, has_been_in_a_sandbox: bool) -> Result<Frozen, Error> {
        const STEP: &str = "keep what setup made";
        let kept = if self.layers.overlays().is_ok() {
            self.restack(Vec::new()).step(STEP)?
        } else {
            let aside = self.new_side_folder().step(STEP)?;
            match &self.form {
                Form::Plain(copied) if !has_been_in_a_sandbox => {
                    Kept::Recipe(copied.recipe(&self.path, &aside).step(STEP)?)
                }
                _ => copy_sealed(&self.path, &aside).map(|()| Kept::Copy(aside))?,
            }
        };
        Ok(Frozen { layers: self.layers.clone(), kept })
    }

    /// Opens it for the work tree's operations.
    pub(crate) fn root(&self, owner: Option<(Uid, Gid)>) -> io::Result<Root> {
        let root = Root::open(&self.path, owner)?;
        match &self.form {
            Form::Plain(_) => Ok(root),
            Form::Mounted(overlay, unrecorded) => Ok(root.on_layers(overlay.written(unrecorded)?)),
        }
    }

    /// Call once the starting point has a record of all that the lower layers hold.
    pub(crate) fn mark_recorded(&mut self) {
        if let Form::Mounted(_, unrecorded) = &mut self.form {
            unrecorded.clear();
        }
    }

    /// Frees the disk. What stays goes with the folder around it. Returns whether nothing is mounted here now.
    pub fn discard(&self) -> bool {
        let is_mounted = lock(&self.layers.mounts).contains(&self.path);
        if is_mounted && self.detach(UnmountFlags::DETACH).is_err() {
            return false;
        }
        let _ = (remove_tree(&self.path), remove_tree(&self.side()));
        true
    }

    /// Makes what it holds a lower layer, puts `parts` on top, and mounts a new upper layer on them all.
    fn restack(&mut self, parts: Vec<PathBuf>) -> io::Result<Kept> {
        let top = Attributes::of_folder(&Root::open(&self.path, None)?, &RepoPath::default())?;
        let (own, beneath, mut unrecorded) = match &self.form {
            Form::Mounted(overlay, unrecorded) => {
                while_busy(|| self.detach(UnmountFlags::empty()))?;
                (overlay.upper.clone(), overlay.lowers.clone(), unrecorded.clone())
            }
            Form::Plain(_) => {
                let own = self.new_side_folder()?;
                fs::rename(&self.path, &own)?;
                fs::create_dir(&self.path)?;
                (own, Vec::new(), Vec::new())
            }
        };
        let new = [parts, vec![own]].concat();
        unrecorded.extend(new.iter().cloned());
        let lowers = [new, beneath].concat();
        self.mount(lowers.clone(), unrecorded.clone(), &top)?;
        Ok(Kept::Lowers { lowers, unrecorded, top })
    }

    fn mount(&mut self, lowers: Vec<PathBuf>, unrecorded: Vec<PathBuf>, top: &Attributes) -> io::Result<()> {
        let (user, group) = self.layers.owner.ok_or(Errno::PERM)?;
        let overlay = Overlay::new(lowers, &self.new_side_folder()?)?;
        let upper = fs::File::open(&overlay.upper)?;
        rustix::fs::fchown(&upper, Some(user), Some(group))?;
        top.give_to(upper)?;
        let note = postcard::to_extend(&(&overlay, (user.as_raw(), group.as_raw())), vec![NOTE_FORMAT]);
        fs::write(self.side().join(NOTE), note.map_err(io::Error::other)?)?;
        while_busy(|| overlay.clear_mark().and_then(|()| overlay.mount(&self.path)))?;
        lock(&self.layers.mounts).push(self.path.clone());
        self.form = Form::Mounted(overlay, unrecorded);
        Ok(())
    }

    fn detach(&self, flags: UnmountFlags) -> io::Result<()> {
        unmount(&self.path, flags | UnmountFlags::NOFOLLOW)?;
        lock(&self.layers.mounts).retain(|path| *path != self.path);
        Ok(())
    }

    /// Holds all that it needs beside its own folder.
    fn side(&self) -> PathBuf {
        self.path.with_extension("layers")
    }

    /// A name there that is free.
    fn new_side_folder(&mut self) -> io::Result<PathBuf> {
        fs::create_dir_all(self.side())?;
        self.made += 1;
        Ok(self.side().join(self.made.to_string()))
    }
}

impl Frozen {
    pub(crate) fn is_mounted(&self) -> bool {
        matches!(self.kept, Kept::Lowers { .. })
    }

    /// Of a plain `copy` that nothing writes to any more.
    pub(crate) fn of_copy(layers: Arc<Layers>, copy: PathBuf) -> Self {
        Self { layers, kept: Kept::Copy(copy) }
    }

    /// Makes the empty folder `path` hold the same.
    pub fn lay(&self, path: PathBuf) -> Result<Stack, Error> {
        const STEP: &str = "lay out what setup made";
        let mut stack = Stack::new(self.layers.clone(), path);
        match &self.kept {
            Kept::Lowers { lowers, unrecorded, top } => {
                stack.mount(lowers.clone(), unrecorded.clone(), top).step(STEP)?
            }
            Kept::Recipe(recipe) => {
                let (user, group) = self.layers.owner.unzip();
                rustix::fs::chown(&stack.path, user, group).step(STEP)?;
                recipe.follow(&stack.path, self.layers.owner).map(drop).step(STEP)?
            }
            Kept::Copy(copy) => copy_sealed(copy, &stack.path)?,
        }
        Ok(stack)
    }
}

fn while_busy(work: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let began = Instant::now();
    loop {
        match work() {
            Err(cause) if cause.kind() == io::ErrorKind::ResourceBusy && began.elapsed() < LONGEST_BUSY => {
                thread::sleep(BUSY_PAUSE)
            }
            done => return done,
        }
    }
}
