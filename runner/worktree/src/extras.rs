//! What the agent's git directory gets beside the history. It is kept in the runner's, so that each copy made
//! for verification gets the same.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jern_policy::RepoPath;

use crate::Error;
use crate::duplicate::copy_folder;
use crate::error::Step;
use crate::git::{Git, to_records};

const STEP: &str = "make the agent's git directory";
/// Where `git-lfs` keeps content, in any git directory.
const LFS_OBJECTS: &str = "lfs/objects";

pub(crate) struct Extras<'a> {
    git: &'a Git,
    folder: PathBuf,
}

impl<'a> Extras<'a> {
    pub(crate) fn of(git: &'a Git) -> Self {
        Self { git, folder: git.dir.join("extras") }
    }

    /// Adds sections to its configuration. None may hold an address or a login.
    pub(crate) fn configure(&self, sections: &str) -> Result<(), Error> {
        append(&self.folder.join("config"), sections.as_bytes()).step(STEP)
    }

    pub(crate) fn add_file(&self, name: &str, content: &[u8]) -> Result<(), Error> {
        append(&self.folder.join("files").join(name), content).step(STEP)
    }

    /// Has its index expect these tracked paths to be absent.
    pub(crate) fn skip_in_work_tree<'p>(
        &self,
        paths: impl IntoIterator<Item = &'p RepoPath>,
    ) -> Result<(), Error> {
        append(&self.folder.join("skipped"), &to_records(paths.into_iter().map(RepoPath::as_bytes)))
            .step(STEP)
    }

    /// Writes them into `to`, which nobody else has had yet. Returns whether there were any.
    pub(crate) fn write_into(&self, to: &Path) -> Result<bool, Error> {
        if !self.folder.exists() {
            return Ok(false);
        }
        let folders = [(self.folder.join("files"), ""), (self.git.dir.join(LFS_OBJECTS), LFS_OBJECTS)];
        for (from, name) in folders {
            if from.exists() {
                copy_folder(&from, &to.join(name)).step(STEP)?;
            }
        }
        if let Some(sections) = self.read("config")? {
            append(&to.join("config"), &sections).step(STEP)?;
        }
        if let Some(paths) = self.read("skipped")? {
            let skip = self.git.call(&["update-index", "--skip-worktree", "-z", "--stdin"]);
            skip.index(&to.join("index")).input(paths).run()?;
        }
        Ok(true)
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        match fs::read(self.folder.join(name)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            content => content.map(Some).step(STEP),
        }
    }
}

fn append(file: &Path, content: &[u8]) -> io::Result<()> {
    if let Some(folder) = file.parent() {
        fs::create_dir_all(folder)?;
    }
    OpenOptions::new().create(true).append(true).open(file)?.write_all(content)
}
