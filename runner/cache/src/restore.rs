//! Unpacking an entry. Only what its manifest lists is made, nothing is replaced, and a failure leaves nothing.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

use crate::manifest::{self, Item, Kind, MAX_MANIFEST_BYTES, Manifest, copy_hashing};
use crate::{Error, Roots, VERSION, rules};

/// A member's header, its padding and a long name take no more than this.
const OVERHEAD_BYTES: u64 = 8 << 10;

/// Returns how many items were made. `progress` hears how many of how many are done.
pub fn restore(
    roots: &Roots,
    key: &str,
    entry: impl Read,
    progress: impl Fn(usize, usize),
) -> Result<usize, Error> {
    let mut made = Vec::new();
    unpack(roots, key, entry, &mut made, progress).or_else(|error| {
        // What a folder holds was made after it, so the reverse order empties it first.
        made.iter()
            .filter(|path| path.symlink_metadata().is_ok_and(|about| about.is_dir()))
            .try_for_each(|folder| set_mode(folder, 0o700))
            .map_err(Error::Leftovers)?;
        made.iter()
            .rev()
            .try_for_each(|path| fs::remove_file(path).or_else(|_| fs::remove_dir(path)))
            .map_err(Error::Leftovers)?;
        Err(error)
    })
}

fn unpack(
    roots: &Roots,
    key: &str,
    entry: impl Read,
    made: &mut Vec<PathBuf>,
    progress: impl Fn(usize, usize),
) -> Result<usize, Error> {
    // The tar reader holds a long name in memory, so it is given only as much as each member should take.
    let allowance = std::cell::Cell::new(MAX_MANIFEST_BYTES);
    let mut stream = Rationed {
        inner: BufReader::with_capacity(256 << 10, zstd::Decoder::new(entry)?),
        allowance: &allowance,
    };
    let mut archive = tar::Archive::new(&mut stream);
    let mut members = archive.entries().map_err(damaged)?;
    let items = read_manifest(members.next(), key)?;
    rules::check(&items, roots)?;
    check_places(&items, roots)?;

    let mut buffer = vec![0; 128 << 10];
    for (done, item) in items.iter().enumerate() {
        let real = roots.real(&item.path)?;
        match &item.kind {
            Kind::Touched => continue,
            Kind::Folder => fs::create_dir(&real)?,
            Kind::Link { target } => symlink(target, &real)?,
            Kind::Tool { name, target } => symlink(tool_path(roots, name, target), &real)?,
            Kind::HardLink { to } => fs::hard_link(roots.real(to)?, &real)?,
            Kind::File { size, sha256 } => {
                allowance.set(size.saturating_add(OVERHEAD_BYTES));
                let member = members.next().ok_or_else(|| damaged("it ends too soon"))?.map_err(damaged)?;
                let header = member.header();
                if !header.entry_type().is_file()
                    || *member.path_bytes() != item.path.as_bytes()[1..]
                    || header.mode().ok() != Some(item.mode)
                    || member.size() != *size
                {
                    return Err(damaged(format!("a member is not as its manifest lists {}", item.path)));
                }
                let file = File::options().write(true).create_new(true).mode(0o600).open(&real)?;
                made.push(real.clone());
                if copy_hashing(member, file, &mut buffer).map_err(damaged)? != (*size, sha256.clone()) {
                    return Err(damaged(format!("{} does not match its hash", item.path)));
                }
            }
        }
        made.extend((!matches!(item.kind, Kind::File { .. })).then_some(real));
        rules::check_content(item, roots)?;
        progress(done + 1, items.len());
    }
    allowance.set(4 * OVERHEAD_BYTES);
    if members.next().is_some() {
        return Err(damaged("it holds a member that its manifest does not list"));
    }
    // To the very end, which has zstd check its sum.
    io::copy(&mut stream, &mut io::sink()).map_err(damaged)?;
    // Last, and from the inside out: a folder may be read-only, and making things in it moves its time.
    items.iter().rev().try_for_each(|item| finish(item, roots))?;
    Ok(items.len())
}

fn read_manifest(member: Option<io::Result<tar::Entry<impl Read>>>, key: &str) -> Result<Vec<Item>, Error> {
    let member = member
        .transpose()
        .map_err(damaged)?
        .filter(|member| *member.path_bytes() == *manifest::NAME.as_bytes());
    let manifest: Manifest =
        serde_json::from_reader(BufReader::new(member.ok_or_else(|| damaged("it has no manifest"))?))
            .map_err(damaged)?;
    if manifest.version != VERSION || manifest.key != key {
        return Err(damaged("it was made for another key, or by another version"));
    }
    Ok(manifest.items)
}

/// Each item must go into a real folder, so that no link is written through, and where nothing is yet.
fn check_places(items: &[Item], roots: &Roots) -> Result<(), Error> {
    let is_old_folder = |seen: &str| {
        let mut way = Path::new(seen).ancestors().filter_map(|step| roots.real(step.to_str()?).ok());
        roots.split(seen).is_some()
            && way.all(|real| real.symlink_metadata().is_ok_and(|about| about.is_dir()))
    };
    let (mut new_folders, mut files) = (HashSet::new(), HashSet::new());
    for item in items {
        let parent = item.path.rsplit_once('/').map_or("", |(parent, _)| parent);
        let fits = match &item.kind {
            Kind::Touched => is_old_folder(&item.path),
            Kind::HardLink { to } if !files.contains(to.as_str()) => false,
            _ => {
                new_folders.contains(parent)
                    || is_old_folder(parent) && roots.real(&item.path)?.symlink_metadata().is_err()
            }
        };
        match item.kind {
            _ if !fits => {
                return Err(Error::Unfit(
                    item.path.clone(),
                    "would replace a file of the repository's, or has no folder to go in",
                ));
            }
            Kind::Folder => new_folders.insert(item.path.as_str()),
            Kind::File { .. } => files.insert(item.path.as_str()),
            _ => true,
        };
    }
    Ok(())
}

/// The link as it was written if that still leads to the tool, and else the tool's own path.
fn tool_path(roots: &Roots, name: &str, target: &str) -> PathBuf {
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

fn finish(item: &Item, roots: &Roots) -> Result<(), Error> {
    let real = roots.real(&item.path)?;
    if let Some((user, group)) = roots.owner {
        rustix::fs::chownat(CWD, &real, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW)
            .map_err(io::Error::from)?;
    }
    if matches!(item.kind, Kind::File { .. } | Kind::Folder) {
        set_mode(&real, item.mode)?;
    }
    let time = Timespec { tv_sec: item.modified.0, tv_nsec: item.modified.1 };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(CWD, &real, &times, AtFlags::SYMLINK_NOFOLLOW).map_err(io::Error::from)?)
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

fn damaged(why: impl ToString) -> Error {
    Error::Damaged(why.to_string())
}

struct Rationed<'a, R> {
    inner: R,
    allowance: &'a std::cell::Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("it unpacks past its stated size"))?);
        Ok(length)
    }
}
