//! Restoring an entry. Only what its manifest lists is made, nothing is replaced, and a failure leaves nothing.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD};

use crate::manifest::{Item, Kind};
use crate::stream::read_members;
use crate::unpack::Unpacker;
use crate::{Error, Roots, rules};

/// Restores an entry, and returns how many items it made. `progress` is given the number done, and the total.
pub fn restore(
    roots: &Roots,
    key: &str,
    entry: impl Read,
    progress: impl Fn(usize, usize),
) -> Result<usize, Error> {
    let (mut items, mut made) = (Vec::new(), Vec::new());
    let restored = read_members(entry, |members| {
        items = members.manifest(key)?;
        rules::check(&items, roots)?;
        check_places(&items, roots)?;
        let unpacker = Unpacker::new(roots, &items);
        let unpacked = unpacker.unpack(members, progress);
        made = unpacker.into_made();
        unpacked
    });
    // Last, and from the inside out: a folder may be read-only, and making things in it moves its time.
    let finished = restored.and_then(|()| items.iter().rev().try_for_each(|item| finish(item, roots)));
    finished.map(|()| items.len()).or_else(|error| {
        let made = items.iter().zip(made).filter(|(_, is_made)| *is_made);
        undo(&made.filter_map(|(item, _)| roots.real(&item.path).ok()).collect::<Vec<_>>())
            .map_err(Error::Leftovers)?;
        Err(error)
    })
}

fn undo(made: &[PathBuf]) -> io::Result<()> {
    let mut folders = made.iter().filter(|path| path.symlink_metadata().is_ok_and(|about| about.is_dir()));
    folders.try_for_each(|folder| set_mode(folder, 0o700))?;
    // What a folder holds is listed after it, so the reverse order empties it first.
    made.iter().rev().try_for_each(|path| fs::remove_file(path).or_else(|_| fs::remove_dir(path)))
}

/// Each item must go into a real folder, so that no link is written through, and where nothing is yet.
pub(crate) fn check_places(items: &[Item], roots: &Roots) -> Result<(), Error> {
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
        if !fits {
            let why = "would replace a file of the repository's, or has no folder to go in";
            return Err(Error::Unfit(item.path.clone(), why));
        }
        match item.kind {
            Kind::Folder => new_folders.insert(item.path.as_str()),
            Kind::File { .. } => files.insert(item.path.as_str()),
            _ => true,
        };
    }
    Ok(())
}

/// Gives an item its owner, mode and time, unless it is a regular file, which has them.
pub(crate) fn finish(item: &Item, roots: &Roots) -> Result<(), Error> {
    if matches!(item.kind, Kind::File { .. } | Kind::HardLink { .. }) {
        return Ok(());
    }
    let real = roots.real(&item.path)?;
    if let Some((user, group)) = roots.owner {
        rustix::fs::chownat(CWD, &real, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW)
            .map_err(io::Error::from)?;
    }
    if matches!(item.kind, Kind::Folder) {
        set_mode(&real, item.mode)?;
    }
    Ok(rustix::fs::utimensat(CWD, &real, &item.times(), AtFlags::SYMLINK_NOFOLLOW)
        .map_err(io::Error::from)?)
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}
