//! Following a path's `..` and links by hand, so that policy judges where it really leads.

use std::io::ErrorKind;

use bstr::ByteSlice;
use jern_policy::RepoPath;

use crate::FileError;
use crate::root::Root;
use crate::scan::is_git_name;

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;
const LONGEST_PATH: usize = 4096;

/// Where `path` leads beneath `root`, for someone who sees that root at `seen_at`.
pub(crate) fn resolve(root: &Root, seen_at: &str, path: &str) -> Result<RepoPath, FileError> {
    follow(root, seen_at, path, LastLink::Followed, |_| false)
}

/// The same, but a link that `path` ends in is not followed, as when it is removed.
pub(crate) fn resolve_entry(root: &Root, seen_at: &str, path: &str) -> Result<RepoPath, FileError> {
    follow(root, seen_at, path, LastLink::Kept, |_| false)
}

/// Where `path` leads from the root of a whole file system, with no step into what `is_barred`.
pub(crate) fn resolve_avoiding(root: &Root, path: &str, is_barred: Barrier) -> Result<RepoPath, FileError> {
    follow(root, "/", path, LastLink::Followed, is_barred)
}

type Barrier = fn(&RepoPath) -> bool;

#[derive(PartialEq, Eq)]
enum LastLink {
    Followed,
    Kept,
}

fn follow(
    root: &Root,
    seen_at: &str,
    path: &str,
    last_link: LastLink,
    is_barred: Barrier,
) -> Result<RepoPath, FileError> {
    let outside = || FileError::Outside(path.to_owned());
    let mut resolved = RepoPath::default();
    if path.len() > LONGEST_PATH || path.contains('\0') {
        return Err(FileError::unfit(&resolved, "the path is too long, or holds a NUL character"));
    }
    let mut pending = segments_of(seen_at, path.as_bytes(), &mut resolved).ok_or_else(outside)?;
    let mut links = 0;
    while let Some(segment) = pending.pop() {
        if segment == b".." {
            resolved = resolved.split().ok_or_else(outside)?.0;
            continue;
        }
        let next = resolved.child(&segment);
        if is_barred(&next) {
            return Err(outside());
        }
        match root.stat(&next) {
            _ if is_git_name(&segment) => return Err(FileError::InGit(path.to_owned())),
            Ok(_) if pending.is_empty() && last_link == LastLink::Kept => resolved = next,
            Ok(stat) if stat.kind().is_symlink() && links == MAX_LINKS => {
                return Err(FileError::unfit(
                    &next,
                    "there are too many links on the way; give the real path",
                ));
            }
            Ok(stat) if stat.kind().is_symlink() => {
                links += 1;
                let target = root.link_target(&next).map_err(FileError::io(&next))?;
                pending.extend(segments_of(seen_at, &target, &mut resolved).ok_or_else(outside)?);
            }
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                return Err(FileError::Io { path: next, cause });
            }
            _ => resolved = next,
        }
    }
    Ok(resolved)
}

/// A path's segments, last first. An absolute path takes `from` back to the root, or has none.
fn segments_of(seen_at: &str, path: &[u8], from: &mut RepoPath) -> Option<Vec<Vec<u8>>> {
    let mut segments = path.split_str("/").filter(|segment| !matches!(*segment, b"" | b"."));
    if path.starts_with(b"/") {
        let mut expected = seen_at.split('/').filter(|name| !name.is_empty());
        expected.all(|name| segments.next() == Some(name.as_bytes())).then_some(())?;
        *from = RepoPath::default();
    }
    let mut segments: Vec<_> = segments.map(<[u8]>::to_vec).collect();
    segments.reverse();
    Some(segments)
}
