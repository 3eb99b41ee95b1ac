//! Carrying an earlier run's change into a new tree, so that a session is measured from its first starting point.

use std::path::Path;

use crate::error::Step;
use crate::git::to_records;
use crate::{Error, FileChange, WorkTree};

/// An earlier run's change, which fits this tree's starting point and is not yet in its files.
#[derive(Debug)]
pub struct Carried {
    tree: String,
}

impl WorkTree {
    /// Takes `patch` out of the starting point, and returns whether that held it. Call this before any sandbox has had the tree.
    pub fn rewind(&mut self, patch: &Path) -> Result<bool, Error> {
        let Ok(earlier) = self.tree_patched("--reverse", patch) else { return Ok(false) };
        let files = self.write_out(&earlier)?;
        for path in files.iter().flat_map(FileChange::sides) {
            match self.root.stat(path) {
                Ok(stat) if !stat.kind().is_dir() => {
                    self.start.folders.extend(path.ancestors().filter(|folder| folder != path));
                    self.start.files.insert(path.clone(), stat)
                }
                _ => self.start.files.remove(path),
            };
        }
        self.git.call(&["read-tree", &earlier]).run()?;
        self.start.tree = earlier;
        self.start.save(&self.place.start_file()).step("record the starting point")?;
        Ok(true)
    }

    /// Checks that `patch` applies to the starting point. No file is changed.
    pub fn fit(&self, patch: &Path) -> Result<Carried, Error> {
        Ok(Carried { tree: self.tree_patched("--no-reverse", patch)? })
    }

    /// Writes the change into the files, as if the agent had made it. Call this while no sandbox has the tree.
    pub fn carry(&self, carried: &Carried) -> Result<(), Error> {
        self.redo_setup(&self.root, &self.write_out(&carried.tree)?)
    }

    /// The starting tree with `patch` applied in this direction.
    fn tree_patched(&self, direction: &str, patch: &Path) -> Result<String, Error> {
        let index = self.git.dir.join("carry-index");
        let call = |arguments: &[&str]| self.git.call(arguments).index(&index);
        // The patch's paths begin at the repository's root, with `a/` or `b/` before them.
        let depth = format!("-p{}", 1 + self.start.layout.way_down.ancestors().count());
        call(&["read-tree", &self.start.tree]).run()?;
        call(&["apply", "--cached", "--whitespace=nowarn", &depth, direction]).arg(patch).run()?;
        call(&["write-tree"]).text()
    }

    /// Makes the files that differ between the starting tree and `tree` those of `tree`. Returns them.
    fn write_out(&self, tree: &str) -> Result<Vec<FileChange>, Error> {
        let files = self.compare(&self.start.tree, tree)?;
        for gone in files.iter().flat_map(FileChange::sides) {
            // A new file has nothing to remove.
            let _ = self.root.remove(gone);
        }
        let index = self.git.dir.join("carry-index");
        self.git.call(&["read-tree", tree]).index(&index).run()?;
        let written =
            to_records(files.iter().filter(|file| !file.is_deletion()).map(|file| file.path.as_bytes()));
        let write = self.git.call(&["checkout-index", "--force", "-z", "--stdin"]);
        write.index(&index).work_tree(&self.path()).input(written).run()?;
        for file in files.iter().filter(|file| !file.is_deletion()) {
            self.root.give_way_to(&file.path).step(format_args!("hand over {}", file.path))?;
        }
        Ok(files)
    }
}
