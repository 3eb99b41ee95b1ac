//! Operations beneath one folder that follow no link and block on no FIFO, whoever is writing there.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use jern_policy::RepoPath;
use rustix::fs::{AtFlags, Dir, FallocateFlags, FileType, Gid, Mode, OFlags, RenameFlags, ResolveFlags, Uid};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::written::Written;

const MAX_FOLDER_ENTRIES: usize = 500_000;
const PLAIN_FILE: u32 = 0o644;
const PLAIN_FOLDER: u32 = 0o755;

/// Enough of a file's metadata to tell that it has not changed. No process can set `changed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Stat {
    mode: u32,
    inode: u64,
    pub(crate) size: u64,
    pub(crate) changed: (i64, u64),
}

impl Stat {
    pub(crate) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    /// What a file keeps when it is moved.
    pub(crate) fn identity(&self) -> (u64, u64) {
        (self.inode, self.size)
    }

    pub(crate) fn permissions(&self) -> u32 {
        self.mode & 0o777
    }
}

impl From<rustix::fs::Stat> for Stat {
    fn from(stat: rustix::fs::Stat) -> Self {
        let changed = (stat.st_ctime, stat.st_ctime_nsec);
        Self { mode: stat.st_mode, inode: stat.st_ino, size: stat.st_size.unsigned_abs(), changed }
    }
}

pub(crate) struct Entry {
    pub(crate) path: RepoPath,
    pub(crate) stat: Stat,
    /// Whether a listing found a file that has other names too.
    pub(crate) is_hard_link: bool,
}

impl Entry {
    pub(crate) fn new(path: RepoPath, stat: Stat) -> Self {
        Self { path, stat, is_hard_link: false }
    }

    pub(crate) fn name(&self) -> &[u8] {
        self.path.as_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default()
    }
}

#[derive(Debug)]
pub(crate) struct Root {
    folder: OwnedFd,
    /// Who is to own what is made here, if not us.
    owner: Option<(Uid, Gid)>,
    /// Whether nobody else writes here any more, so that what its owner locked may be unlocked.
    is_sealed: AtomicBool,
    /// Present if this is an overlay.
    written: Option<Written>,
}

impl Root {
    pub(crate) fn open(path: &Path, owner: Option<(Uid, Gid)>) -> io::Result<Self> {
        let folder =
            rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { folder, owner, is_sealed: false.into(), written: None })
    }

    /// For reading beneath a folder that is open already.
    pub(crate) fn of(folder: OwnedFd) -> Self {
        Self { folder, owner: None, is_sealed: false.into(), written: None }
    }

    /// One in which every operation fails.
    pub(crate) fn closed() -> io::Result<Self> {
        Ok(Self::of(rustix::fs::open("/dev/null", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?))
    }

    pub(crate) fn on_layers(self, written: Written) -> Self {
        Self { written: Some(written), ..self }
    }

    pub(crate) fn written(&self) -> Option<&Written> {
        self.written.as_ref()
    }

    /// From now on, gives a file or folder back the permission to be read where it lacks that.
    pub(crate) fn seal(&self) {
        self.is_sealed.store(true, Ordering::Relaxed);
    }

    pub(crate) fn unseal(&self) {
        self.is_sealed.store(false, Ordering::Relaxed);
    }

    pub(crate) fn stat(&self, path: &RepoPath) -> io::Result<Stat> {
        Ok(rustix::fs::fstat(self.at(path, OFlags::PATH | OFlags::NOFOLLOW)?)?.into())
    }

    /// The metadata of a file that has no other name.
    pub(crate) fn stat_if_only_name(&self, path: &RepoPath) -> Option<Stat> {
        let stat = rustix::fs::fstat(self.at(path, OFlags::PATH | OFlags::NOFOLLOW).ok()?).ok()?;
        (stat.st_nlink == 1).then(|| stat.into())
    }

    /// A folder's entries, in no order.
    pub(crate) fn list(&self, folder: &RepoPath) -> io::Result<Vec<Entry>> {
        self.list_up_to(folder, MAX_FOLDER_ENTRIES)
    }

    pub(crate) fn list_up_to(&self, folder: &RepoPath, limit: usize) -> io::Result<Vec<Entry>> {
        let mut listing = Dir::new(self.folder(folder)?)?;
        let mut entries = Vec::new();
        while let Some(entry) = listing.read().transpose()? {
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            if entries.len() == limit {
                return Err(io::Error::other(format!("it has more than {limit} entries")));
            }
            let opened = listing.fd()?;
            match self.unlocking(folder, || rustix::fs::statat(opened, name, AtFlags::SYMLINK_NOFOLLOW)) {
                Ok(stat) => entries.push(Entry {
                    path: folder.child(name.to_bytes()),
                    is_hard_link: stat.st_nlink > 1 && !FileType::from_raw_mode(stat.st_mode).is_dir(),
                    stat: stat.into(),
                }),
                Err(Errno::NOENT) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(entries)
    }

    /// Opens a folder for reading.
    pub(crate) fn folder(&self, path: &RepoPath) -> io::Result<OwnedFd> {
        self.at(path, OFlags::DIRECTORY)
    }

    /// Opens a regular file for reading.
    pub(crate) fn file(&self, path: &RepoPath) -> io::Result<(File, Stat)> {
        let file = self.at(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        let stat = Stat::from(rustix::fs::fstat(&file)?);
        match stat.kind() {
            FileType::RegularFile => Ok((file.into(), stat)),
            FileType::Directory => Err(Errno::ISDIR.into()),
            _ => Err(io::Error::other("it is not a regular file")),
        }
    }

    /// Reads a regular file of at most `limit` bytes.
    pub(crate) fn read(&self, path: &RepoPath, limit: u64) -> io::Result<Vec<u8>> {
        let (file, stat) = self.file(path)?;
        let mut bytes = Vec::new();
        if stat.size > limit || file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            let message = format!("the file is larger than the limit of {} MiB", limit >> 20);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        Ok(bytes)
    }

    pub(crate) fn link_target(&self, path: &RepoPath) -> io::Result<Vec<u8>> {
        let link = self.at(path, OFlags::PATH | OFlags::NOFOLLOW)?;
        Ok(rustix::fs::readlinkat(link, "", Vec::new())?.into_bytes())
    }

    /// Makes a file that does not exist yet, and the folders above it.
    pub(crate) fn create(&self, path: &RepoPath, permissions: u32) -> io::Result<File> {
        let (folder, name) = self.make_parent(path)?;
        self.create_in(&folder, name, permissions)
    }

    pub(crate) fn create_link(&self, path: &RepoPath, target: &[u8]) -> io::Result<()> {
        let (folder, name) = self.make_parent(path)?;
        rustix::fs::symlinkat(target, &folder, name)?;
        self.give(&folder, name)
    }

    /// Opens a folder, making it and those above it where they are missing.
    pub(crate) fn make_folder(&self, path: &RepoPath) -> io::Result<OwnedFd> {
        let open = || self.at(path, OFlags::PATH | OFlags::DIRECTORY);
        match open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            found => return found,
        }
        let (folder, name) = self.make_parent(path)?;
        match rustix::fs::mkdirat(&folder, name, Mode::from_raw_mode(PLAIN_FOLDER)) {
            Ok(()) => self.give(&folder, name)?,
            Err(Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        open()
    }

    /// Puts `bytes` at `path` in one step, keeping the permissions of the file that was there.
    pub(crate) fn replace(&self, path: &RepoPath, bytes: &[u8]) -> io::Result<()> {
        let (folder, name) = self.make_parent(path)?;
        let permissions = self.stat(path).map_or(PLAIN_FILE, |stat| stat.permissions());
        let nanos = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let draft = format!(".edit-{nanos}");
        let mut file = self.create_in(&folder, draft.as_bytes(), permissions)?;
        file.write_all(bytes)
            .and_then(|()| Ok(rustix::fs::renameat(&folder, &draft, &folder, name)?))
            .inspect_err(|_| _ = rustix::fs::unlinkat(&folder, &draft, AtFlags::empty()))
    }

    /// Puts `bytes` in the file at `path` itself, or in a new one. Unlike after [`Self::replace`], whatever
    /// watches that file or has it open sees the change.
    pub(crate) fn overwrite(&self, path: &RepoPath, bytes: &[u8]) -> io::Result<()> {
        let opened = match self.at(path, OFlags::PATH) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                let mut file = self.create(path, PLAIN_FILE)?;
                return file.write_all(bytes).inspect_err(|_| _ = self.remove(path));
            }
            opened => opened?,
        };
        let about = rustix::fs::fstat(&opened)?;
        let stat = Stat::from(about);
        // Another name of the file must not change with it.
        if !stat.kind().is_file() || about.st_nlink > 1 {
            return self.replace(path, bytes);
        }
        let Ok(mut file) = open_for_writing(&opened, stat) else { return self.replace(path, bytes) };
        let length = bytes.len() as u64;
        if length > stat.size {
            // So that a full disk refuses the edit whole.
            match rustix::fs::fallocate(&file, FallocateFlags::KEEP_SIZE, 0, length) {
                Ok(()) | Err(Errno::OPNOTSUPP) => {}
                Err(error) => return Err(error.into()),
            }
        }
        file.write_all(bytes)?;
        if file.metadata()?.len() > length {
            file.set_len(length)?;
        }
        Ok(())
    }

    /// Moves a file, link or folder to a path that is free, making the folders above that.
    pub(crate) fn rename(&self, from: &RepoPath, to: &RepoPath) -> io::Result<()> {
        let (old_folder, old_name) = from.split().ok_or(Errno::BUSY)?;
        let old_folder = self.at(&old_folder, OFlags::PATH | OFlags::DIRECTORY)?;
        let (folder, name) = self.make_parent(to)?;
        match rustix::fs::renameat_with(&old_folder, old_name, &folder, name, RenameFlags::NOREPLACE) {
            // Some file systems lack the flag.
            Err(Errno::INVAL) => Ok(rustix::fs::renameat(&old_folder, old_name, &folder, name)?),
            renamed => Ok(renamed?),
        }
    }

    pub(crate) fn remove_empty_folder(&self, path: &RepoPath) -> io::Result<()> {
        let (folder, name) = path.split().ok_or(Errno::BUSY)?;
        let folder = self.at(&folder, OFlags::PATH | OFlags::DIRECTORY)?;
        Ok(rustix::fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?)
    }

    /// Removes each folder above `path` that is empty now.
    pub(crate) fn remove_emptied_folders(&self, path: &RepoPath) {
        for folder in path.ancestors().skip(1) {
            if self.remove_empty_folder(&folder).is_err() {
                break;
            }
        }
    }

    pub(crate) fn remove(&self, path: &RepoPath) -> io::Result<()> {
        let (folder, name) = path.split().ok_or(Errno::ISDIR)?;
        Ok(rustix::fs::unlinkat(self.at(&folder, OFlags::PATH | OFlags::DIRECTORY)?, name, AtFlags::empty())?)
    }

    /// Hands `folder`, and all that it holds, to the owner.
    pub(crate) fn give_all(&self, folder: &RepoPath) -> io::Result<()> {
        let mut pending = Vec::from_iter(self.owner.map(|_| folder.clone()));
        while let Some(folder) = pending.pop() {
            let opened = self.at(&folder, OFlags::PATH | OFlags::DIRECTORY)?;
            self.give(&opened, b".")?;
            for entry in self.list(&folder)? {
                if entry.stat.kind().is_dir() {
                    pending.push(entry.path)
                } else {
                    self.give(&opened, entry.name())?
                }
            }
        }
        Ok(())
    }

    /// Hands over one file, and the folders on the way to it.
    pub(crate) fn give_way_to(&self, path: &RepoPath) -> io::Result<()> {
        for step in path.ancestors() {
            let (folder, name) = step.split().ok_or(Errno::ISDIR)?;
            self.give(self.folder(&folder)?, name)?;
        }
        Ok(())
    }

    fn make_parent<'a>(&self, path: &'a RepoPath) -> io::Result<(OwnedFd, &'a [u8])> {
        let (folder, name) = path.split().ok_or(Errno::ISDIR)?;
        Ok((self.make_folder(&folder)?, name))
    }

    fn create_in(&self, folder: &OwnedFd, name: &[u8], permissions: u32) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?;
        if let Some((user, group)) = self.owner {
            rustix::fs::fchown(&file, Some(user), Some(group))?;
        }
        rustix::fs::fchmod(&file, Mode::from_raw_mode(permissions))?;
        Ok(file.into())
    }

    fn give(&self, folder: impl AsFd, name: &[u8]) -> io::Result<()> {
        let Some((user, group)) = self.owner else { return Ok(()) };
        // An overlay would copy the file out of its layer, even for the same owner.
        if self.written.is_some() {
            let about = rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
            if (about.st_uid, about.st_gid) == (user.as_raw(), group.as_raw()) {
                return Ok(());
            }
        }
        Ok(rustix::fs::chownat(folder, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW)?)
    }

    fn at(&self, path: &RepoPath, flags: OFlags) -> io::Result<OwnedFd> {
        Ok(self.unlocking(path, || self.open_beneath(path, flags))?)
    }

    fn open_beneath(&self, path: &RepoPath, flags: OFlags) -> Result<OwnedFd, Errno> {
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        rustix::fs::openat2(&self.folder, path.as_path(), flags | OFlags::CLOEXEC, Mode::empty(), resolve)
    }

    /// Does `work`. If a sealed tree refuses it, unlocks the way down to `path`, and does it again.
    fn unlocking<T>(&self, path: &RepoPath, work: impl Fn() -> Result<T, Errno>) -> Result<T, Errno> {
        match work() {
            Err(Errno::ACCESS) if self.is_sealed.load(Ordering::Relaxed) => {}
            done => return done,
        }
        unlock(&self.folder)?;
        let way_up: Vec<_> = path.ancestors().collect();
        for step in way_up.iter().rev() {
            unlock(&self.open_beneath(step, OFlags::PATH | OFlags::NOFOLLOW)?)?;
        }
        work()
    }
}

/// Opens a regular file for writing, even if its owner has made it read-only.
fn open_for_writing(opened: &OwnedFd, stat: Stat) -> io::Result<File> {
    let path = by_descriptor(opened);
    let open = || File::options().write(true).open(&path);
    match open() {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {}
        file => return file,
    }
    rustix::fs::chmod(&path, Mode::from_raw_mode(stat.permissions() | 0o200))?;
    let file = open();
    rustix::fs::chmod(&path, Mode::from_raw_mode(stat.permissions()))?;
    file
}

/// Lets its owner read a file, or list and enter a folder. Git records none of these bits.
fn unlock(opened: &OwnedFd) -> Result<(), Errno> {
    let stat = Stat::from(rustix::fs::fstat(opened)?);
    let needed = match stat.kind() {
        FileType::Directory => 0o500,
        FileType::RegularFile => 0o400,
        _ => 0,
    };
    if stat.permissions() & needed == needed {
        return Ok(());
    }
    rustix::fs::chmod(by_descriptor(opened), Mode::from_raw_mode(stat.permissions() | needed))
}

/// A path to just what was opened, whatever has become of its name.
pub(crate) fn by_descriptor(opened: &impl AsRawFd) -> String {
    format!("/proc/self/fd/{}", opened.as_raw_fd())
}
