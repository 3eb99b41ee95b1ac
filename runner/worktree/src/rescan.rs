//! Bringing a scan up to date by looking only at the files that were written.
//!
//! It serves the plain case: regular files with one name each, which were changed or made. Anything else needs a scan.

use std::collections::BTreeSet;

use jern_policy::RepoPath;

use crate::listing::is_named;
use crate::root::{Root, Stat};
use crate::scan::{MAX_NEW_BYTES, Scan, is_git_name};
use crate::start::Start;

/// Past so many changed files, a scan costs little more.
pub(crate) const MAX_FILES: usize = 500;

/// What a scan would now find, if `scan` was right until `written` were written, and that can be told.
pub(crate) fn rescan(
    root: &Root,
    start: &Start,
    mut scan: Scan,
    written: &BTreeSet<RepoPath>,
) -> Option<Scan> {
    // A file with another name can be written under that one. What is skipped or moved depends on the rest.
    if scan.has_hard_links || !scan.skipped.is_empty() || !scan.moved.is_empty() {
        return None;
    }
    for path in written {
        let stat = root.stat_if_only_name(path).filter(|stat| stat.kind().is_file())?;
        take_in(start, &mut scan, path, stat)?;
    }
    let bytes = scan.touched.values().fold(0, |sum: u64, stat| sum.saturating_add(stat.size));
    if scan.touched.len() > MAX_FILES || bytes > MAX_NEW_BYTES {
        return None;
    }
    // A file that once had another name is among these, and may still be open under that name.
    let is_as_it_was = |(path, stat): (&RepoPath, &Stat)| root.stat(path).is_ok_and(|now| now == *stat);
    scan.touched.iter().all(is_as_it_was).then_some(scan)
}

fn take_in(start: &Start, scan: &mut Scan, path: &RepoPath, stat: Stat) -> Option<()> {
    let is_in_git = path.split()?.0.segments().next() == Some(b".git");
    if is_in_git || path.ancestors().skip(1).any(|folder| scan.ignored.contains(&folder)) {
        return Some(());
    }
    if is_named(path, ".gitignore") || path.segments().any(is_git_name) {
        return None;
    }
    match start.files.get(path) {
        Some(_) if scan.removed.binary_search(path).is_ok() => return None,
        Some(before) if *before == stat => _ = scan.touched.remove(path),
        Some(_) => _ = scan.touched.insert(path.clone(), stat),
        None if scan.ignored.contains(path) => {}
        // It could be a file that has moved.
        None if !scan.removed.is_empty() => return None,
        None if scan.new_rules != Default::default() || start.ignores.covers(path) => return None,
        None if path.ancestors().any(|step| start.submodules.contains(&step)) => return None,
        None => _ = scan.touched.insert(path.clone(), stat),
    }
    Some(())
}
