//! A work tree from a commit, as the layer of a nearby commit with the difference on top.

use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use jern_policy::RepoPath;

use super::history::bytes_in;
use super::{NEARBY_SHARE, Stack, Taken};
use crate::error::Step;
use crate::fill::{check_out, give_extras, give_history};
use crate::git::{Git, records, to_records};
use crate::listing::is_named;
use crate::root::Root;
use crate::start::Start;
use crate::{Error, Place};

const STEP: &str = "lay out the work tree";
const SUBMODULE: &[u8] = b"160000";

/// The paths at which a layer differs from the tree that is wanted.
#[derive(Default)]
struct Difference {
    stale: Vec<RepoPath>,
    to_write: Vec<RepoPath>,
}

/// Like [`check_out`]. `source` names the repository.
pub(crate) fn from_commit(
    place: &Place,
    stack: &mut Stack,
    source: &str,
    taken: Taken,
    tree: &str,
) -> Result<Start, Error> {
    let Taken { history, layer: history_layer } = taken;
    let (git, layers) = (place.git(), stack.layers().clone());
    let mut found = None;
    let mut name = String::new();
    if history_layer.is_some() || layers.wants_archive(bytes_in(&git.dir.join("objects/pack")).step(STEP)?) {
        name = git.call(&["rev-parse", &format!("{tree}^{{tree}}")]).text()?;
        let key = format!("commit {source} {}", history.object_format);
        found = layers.find(&key, |start: Start, content| {
            Some((Difference::if_small(&git, &start, &content.join("index"), &name)?, start))
        });
        if found.is_none() {
            let made = layers.make(&key, |content| fill(content, place, &name));
            found = made.map(|(layer, start)| (layer, (Difference::default(), start)));
        }
    }
    let layer = found.as_ref().map(|(layer, _)| layer);
    let parts: Vec<_> = layer.into_iter().chain(&history_layer).map(|layer| layer.part("files")).collect();
    stack.add_all(&parts).step(STEP)?;
    stack.mark_recorded();
    let root = stack.root(place.owner).step(STEP)?;
    let Some((layer, (difference, mut start))) = found else {
        return check_out(place, &root, history, Some(tree), &git);
    };

    if start.tree == name {
        fs::copy(layer.part("index"), git.dir.join("index")).step(STEP)?;
    } else {
        git.call(&["read-tree", &name]).run()?;
        difference.apply(place, &root)?;
    }
    start.record_again(&root).step("list the work tree")?;
    give_history(place, &root, &history, &git)?;
    give_extras(place, &root, &git)?;
    // Git makes an empty folder for nothing but a submodule.
    Ok(Start { tree: name, history, submodules: start.empty.clone(), ..start })
}

fn fill(content: &Path, place: &Place, tree: &str) -> Result<Start, Error> {
    let files = content.join("files");
    let root = fs::create_dir(&files).and_then(|()| Root::open(&files, None)).step(STEP)?;
    let write = place.git().call(&["read-tree", "--reset", "-u", tree]).index(&content.join("index"));
    write.work_tree(&files).cancelled_by(&place.cancel).run()?;
    Ok(Start { tree: tree.to_owned(), ..Start::record(&root).step(STEP)? })
}

impl Difference {
    /// The layer is known by its `index`, since the history may no longer have its tree. A change of attributes
    /// or of a submodule is never small.
    fn if_small(git: &Git, layer: &Start, index: &Path, tree: &str) -> Option<Self> {
        let mut difference = Self::default();
        if layer.tree == tree {
            return Some(difference);
        }
        let diff = git.call(&["diff-index", "--cached", "--raw", "-z", "--ignore-submodules=none", tree]);
        let diff = diff.index(index).bytes().ok()?;
        let mut records = records(&diff);
        while let Some(about) = records.next() {
            let name = records.next()?;
            let path = RepoPath::new(name).ok().filter(|path| path.as_bytes() == name)?;
            let mut modes = about.strip_prefix(b":")?.split_str(" ");
            let (wanted, held) = (modes.next()?, modes.next()?);
            if [wanted, held].contains(&SUBMODULE) || is_named(&path, ".gitattributes") {
                return None;
            }
            if held != b"000000" {
                difference.stale.push(path.clone());
            }
            if wanted != b"000000" {
                difference.to_write.push(path);
            }
        }
        let count = difference.stale.len().max(difference.to_write.len());
        (count <= layer.files.len() / NEARBY_SHARE).then_some(difference)
    }

    /// The runner's index holds the tree that is wanted.
    fn apply(&self, place: &Place, root: &Root) -> Result<(), Error> {
        for file in &self.stale {
            root.remove(file).step(STEP)?;
            root.remove_emptied_folders(file);
        }
        let write = place.git().call(&["checkout-index", "-z", "--stdin"]).work_tree(&place.files());
        write
            .input(to_records(self.to_write.iter().map(RepoPath::as_bytes)))
            .cancelled_by(&place.cancel)
            .run()?;
        self.to_write.iter().try_for_each(|file| root.give_way_to(file)).step(STEP)
    }
}
