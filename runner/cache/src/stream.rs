//! Reading an entry's members, none of which may unpack past its stated size.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use crate::manifest::{self, Item, MAX_MANIFEST_BYTES, Manifest};
use crate::{Error, VERSION};

/// A member's header, its padding and a long name take no more than this.
const OVERHEAD_BYTES: u64 = 8 << 10;

pub(crate) struct Members<'a, R: Read> {
    entries: tar::Entries<'a, R>,
    /// The tar reader holds a long name in memory, so it is given only as much as each member should take.
    allowance: &'a Cell<u64>,
}

/// Lends `read` the members of `entry`, all of which it must take.
pub(crate) fn read_members<T>(
    entry: impl Read,
    read: impl FnOnce(&mut Members<&mut dyn Read>) -> Result<T, Error>,
) -> Result<T, Error> {
    let allowance = Cell::new(MAX_MANIFEST_BYTES);
    let mut stream = Rationed { inner: zstd::Decoder::new(entry)?, allowance: &allowance };
    let mut archive = tar::Archive::new(&mut stream as &mut dyn Read);
    let mut members = Members { entries: archive.entries().map_err(damaged)?, allowance: &allowance };
    let result = read(&mut members)?;
    allowance.set(4 * OVERHEAD_BYTES);
    if members.entries.next().is_some() {
        return Err(damaged("it holds a member that its manifest does not list"));
    }
    // To the very end, which has zstd check its sum.
    io::copy(&mut stream, &mut io::sink()).map_err(damaged).map(|_| result)
}

impl<R: Read> Members<'_, R> {
    /// The first member.
    pub(crate) fn manifest(&mut self, key: &str) -> Result<Vec<Item>, Error> {
        let member = self.entries.next().transpose().map_err(damaged)?;
        let member = member.filter(|member| *member.path_bytes() == *manifest::NAME.as_bytes());
        let member = BufReader::new(member.ok_or_else(|| damaged("it has no manifest"))?);
        let manifest: Manifest = serde_json::from_reader(member).map_err(damaged)?;
        if manifest.version != VERSION || manifest.key != key {
            return Err(damaged("it was made for another key, or by another version"));
        }
        Ok(manifest.items)
    }

    /// The next member, which must be the regular file `item`.
    pub(crate) fn content_of(&mut self, item: &Item, size: u64) -> Result<impl Read, Error> {
        self.allowance.set(size.saturating_add(OVERHEAD_BYTES));
        let member = self.entries.next().ok_or_else(|| damaged("it ends too soon"))?.map_err(damaged)?;
        let header = member.header();
        let is_listed = header.entry_type().is_file()
            && *member.path_bytes() == item.path.as_bytes()[1..]
            && header.mode().ok() == Some(item.mode)
            && member.size() == size;
        is_listed
            .then_some(member)
            .ok_or_else(|| damaged(format!("a member is not as its manifest lists {}", item.path)))
    }
}

pub(crate) fn damaged(why: impl ToString) -> Error {
    Error::Damaged(why.to_string())
}

struct Rationed<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("it unpacks past its stated size"))?);
        Ok(length)
    }
}
