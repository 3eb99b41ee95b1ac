//! Unpacking an entry apart from the folders that it is for, so that many attempts can share it.
//!
//! Its content is checked once, as it is unpacked. Whether it fits depends on the work tree, so that is checked
//! for each attempt.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::manifest::{Item, Kind};
use crate::restore::{check_places, finish};
use crate::stream::read_members;
use crate::unpack::{Unpacker, tool_path};
use crate::{Error, Root, Roots, rules};

/// The items with which an entry touches the folders that it is for.
#[derive(Debug, Serialize, Deserialize)]
pub struct Footing {
    /// First those that lie in a folder that was there before setup, and then every other link.
    items: Vec<Item>,
    outermost: usize,
    count: usize,
}

/// Unpacks an entry that fits `roots` into the empty folder `apart`, as ours. If this fails, the caller removes that.
pub fn unpack_apart(
    roots: &Roots,
    apart: &Path,
    key: &str,
    entry: impl Read,
    progress: impl Fn(usize, usize),
) -> Result<Footing, Error> {
    let apart = within(apart, roots);
    let items = read_members(entry, |members| {
        let items = members.manifest(key)?;
        rules::check(&items, roots)?;
        check_places(&items, roots)?;
        apart.both().iter().try_for_each(|root| fs::create_dir(&root.path))?;
        let is_outermost = outermost_test(&items);
        for item in items.iter().filter(|item| is_outermost(item) && !matches!(item.kind, Kind::Touched)) {
            fs::create_dir_all(apart.real(parent(item))?)?;
        }
        Unpacker::new(&apart, &items).unpack(members, progress).map(|()| items)
    })?;
    let mut made = items.iter().rev().filter(|item| !matches!(item.kind, Kind::Touched));
    made.try_for_each(|item| finish(item, &apart))?;
    Ok(Footing::of(items))
}

impl Footing {
    /// The folder that holds what is for the work tree.
    pub const WORKSPACE: &str = "workspace";
    /// The folder that holds what is for the home.
    pub const HOME: &str = "home";

    fn of(all: Vec<Item>) -> Self {
        let count = all.len();
        let is_outermost = outermost_test(&all);
        let (mut items, inner): (Vec<_>, Vec<_>) = all.into_iter().partition(is_outermost);
        let outermost = items.len();
        items.extend(
            inner.into_iter().filter(|item| matches!(item.kind, Kind::Link { .. } | Kind::Tool { .. })),
        );
        for item in &mut items {
            // Its other name may not be among these, and was checked when it was unpacked.
            if matches!(item.kind, Kind::HardLink { .. }) {
                item.kind = Kind::File { size: 0, blake3: String::new() };
            }
        }
        Self { items, outermost, count }
    }

    /// How many items the entry has.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether what was unpacked in `apart` is what a restore into `roots` would accept and make.
    pub fn fits(&self, roots: &Roots, apart: &Path) -> bool {
        let apart = within(apart, roots);
        let leads_to_its_tool = |item: &Item| match &item.kind {
            Kind::Tool { name, target } => {
                let written = apart.real(&item.path).ok().and_then(|link| fs::read_link(link).ok());
                written == Some(tool_path(roots, name, target))
            }
            _ => true,
        };
        rules::check(&self.items, roots).is_ok()
            && self
                .items
                .get(..self.outermost)
                .is_some_and(|outermost| check_places(outermost, roots).is_ok())
            && self.items.iter().all(leads_to_its_tool)
    }

    /// Once `roots` show it, gives the folders that were there before setup the times that setup left.
    pub fn settle(&self, roots: &Roots) -> Result<(), Error> {
        let mut touched = self.items.iter().filter(|item| matches!(item.kind, Kind::Touched));
        touched.try_for_each(|item| finish(item, roots))
    }
}

fn within(apart: &Path, roots: &Roots) -> Roots {
    Roots {
        workspace: Root { path: apart.join(Footing::WORKSPACE), ..roots.workspace },
        home: Root { path: apart.join(Footing::HOME), ..roots.home },
        owner: None,
        tools: roots.tools.clone(),
    }
}

/// Tells the items that lie in no folder of the entry's own.
fn outermost_test(items: &[Item]) -> impl Fn(&Item) -> bool + use<> {
    let folders = items.iter().filter(|item| matches!(item.kind, Kind::Folder));
    let folders: HashSet<_> = folders.map(|item| item.path.clone()).collect();
    move |item| !folders.contains(parent(item))
}

fn parent(item: &Item) -> &str {
    item.path.rsplit_once('/').map_or("", |(parent, _)| parent)
}
