//! Turning a scan into a git tree. Each touched file is copied out of the live tree into a private
//! staging folder, and git reads only that.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use jern_policy::RepoPath;

use crate::error::Step;
use crate::git::{Git, to_records};
use crate::root::Root;
use crate::scan::{MAX_FILE_BYTES, Scan, too_large};
use crate::setup::BySetup;
use crate::{Edit, Error, WorkTree, remove_tree};

/// A copy of the starting index, to be changed and written as a tree.
pub(crate) struct Draft<'a> {
    git: &'a Git,
    index: PathBuf,
    no_object: String,
    /// Records for `--index-info`, applied last.
    entries: Vec<u8>,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(tree: &'a WorkTree) -> Result<Self, Error> {
        let (original, index) = (tree.git.dir.join("index"), tree.git.dir.join("draft"));
        // An earlier draft may have been cut short.
        let _ = (fs::remove_file(&index), fs::remove_file(index.with_extension("lock")));
        if original.exists() {
            // Git replaces an index, and never writes into one.
            fs::hard_link(&original, &index)
                .or_else(|_| fs::copy(&original, &index).map(drop))
                .step("copy the index")?;
        }
        Ok(Self { git: &tree.git, index, no_object: "0".repeat(tree.start.tree.len()), entries: Vec::new() })
    }

    pub(crate) fn set(&mut self, path: &RepoPath, mode: &str, object: &str) {
        self.entries
            .extend([mode.as_bytes(), b" ", object.as_bytes(), b"\t", path.as_bytes(), b"\0"].concat());
    }

    pub(crate) fn remove(&mut self, path: &RepoPath) {
        self.set(path, "0", &self.no_object.clone());
    }

    pub(crate) fn finish(self) -> Result<String, Error> {
        if !self.entries.is_empty() {
            self.git
                .call(&["update-index", "-z", "--index-info"])
                .index(&self.index)
                .input(self.entries)
                .run()?;
        }
        self.git.call(&["write-tree"]).index(&self.index).text()
    }
}

impl WorkTree {
    /// Writes the scanned state, with `pending` as if it were applied, as a git tree. What turns out
    /// not to fit is added to `skipped`.
    pub(crate) fn stage(
        &self,
        scan: &Scan,
        pending: Option<&Edit>,
        skipped: &mut BTreeMap<RepoPath, String>,
    ) -> Result<String, Error> {
        let folder = self.place.folder.join("staging");
        if folder.exists() {
            remove_tree(&folder).step("clear the staging folder")?;
        }
        let staging = fs::create_dir(&folder)
            .and_then(|()| Root::open(&folder, None))
            .step("make the staging folder")?;
        let mut draft = Draft::new(self)?;
        let edited = |path: &RepoPath| pending.filter(|edit| edit.path == *path);
        let mut staged = Vec::new();

        scan.removed.iter().filter(|path| edited(path).is_none()).for_each(|path| draft.remove(path));
        for path in
            scan.touched.keys().filter(|path| edited(path).is_none()).chain(pending.map(|edit| &edit.path))
        {
            let content = match self.content(path, edited(path)) {
                Ok(content) => content,
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => Content::Gone,
                Err(cause) => {
                    let is_large = cause.kind() == io::ErrorKind::FileTooLarge;
                    skipped.insert(
                        path.clone(),
                        if is_large { too_large() } else { format!("it cannot be read: {cause}") },
                    );
                    continue;
                }
            };
            match self.apart_from_setup(path, content, skipped).step(format_args!("read {path}"))? {
                Content::Gone => draft.remove(path),
                // On disk it would replace the starting tree's attributes for the files beside it.
                Content::File { bytes, permissions } if path.segments().last() == Some(b".gitattributes") => {
                    let mut text = Vec::new();
                    bytes.take(MAX_FILE_BYTES).read_to_end(&mut text).step(format_args!("read {path}"))?;
                    let object = self.git.call(&["hash-object", "-w", "--stdin"]).input(text).text()?;
                    draft.set(path, if permissions & 0o100 == 0 { "100644" } else { "100755" }, &object);
                }
                content => {
                    content.write(&staging, path).step(format_args!("stage {path}"))?;
                    staged.push(path);
                }
            }
        }
        self.add_staged(&draft, &staged, skipped)?;
        draft.finish()
    }

    fn content<'a>(&self, path: &RepoPath, edit: Option<&'a Edit>) -> io::Result<Content<'a>> {
        let stat = self.root.stat(path);
        if let Some(edit) = edit {
            let permissions = stat.map_or(0o644, |stat| stat.permissions());
            return Ok(edit
                .after
                .as_deref()
                .map_or(Content::Gone, |bytes| Content::File { bytes: Box::new(bytes), permissions }));
        }
        if stat?.kind().is_symlink() {
            return self.root.link_target(path).map(Content::Link);
        }
        match self.root.file(path)? {
            (_, stat) if stat.size > MAX_FILE_BYTES => Err(io::ErrorKind::FileTooLarge.into()),
            (file, stat) => {
                Ok(Content::File { bytes: Box::new(file.take(stat.size)), permissions: stat.permissions() })
            }
        }
    }

    /// Takes setup's share out of a file. Where that cannot be done, the file is staged whole, to be left out.
    fn apart_from_setup<'a>(
        &self,
        path: &RepoPath,
        content: Content<'a>,
        skipped: &mut BTreeMap<RepoPath, String>,
    ) -> io::Result<Content<'a>> {
        let (why, content) = match (self.start.by_setup.get(path), content) {
            (None, content) | (_, content @ Content::Gone) => return Ok(content),
            (Some(BySetup::Made), content) => ("setup made it", content),
            (
                Some(BySetup::Changed { content: Some(after_setup), flipped_mode }),
                Content::File { mut bytes, mut permissions },
            ) => {
                let is_as_setup_left_it = self
                    .start
                    .files
                    .get(path)
                    .is_some_and(|stat| (stat.permissions() ^ permissions) & 0o100 == 0);
                if *flipped_mode && is_as_setup_left_it {
                    permissions ^= 0o100;
                }
                let mut now = Vec::new();
                bytes.read_to_end(&mut now)?;
                let file = |bytes| Content::File { bytes: Box::new(io::Cursor::new(bytes)), permissions };
                match self.without_setup(path, after_setup, &now) {
                    Some(merged) => return Ok(file(merged)),
                    None => ("setup changed the same lines", file(now)),
                }
            }
            (Some(BySetup::Changed { .. }), content) => ("setup changed it too", content),
        };
        skipped.insert(path.clone(), why.to_owned());
        Ok(content)
    }

    /// One file that git refuses, for its encoding say, must not cost the rest. Halving finds it.
    fn add_staged(
        &self,
        draft: &Draft,
        paths: &[&RepoPath],
        skipped: &mut BTreeMap<RepoPath, String>,
    ) -> Result<(), Error> {
        if paths.is_empty() {
            return Ok(());
        }
        let add = self.git.call(&["update-index", "--add", "--replace", "-z", "--stdin"]).index(&draft.index);
        let add = add
            .work_tree(&self.place.folder.join("staging"))
            .input(to_records(paths.iter().map(|path| path.as_bytes())));
        match (add.run(), paths) {
            (Err(Error::Git { message, .. }), _) if message.contains("No space left") => {
                Err(io::ErrorKind::StorageFull).step("store the change")
            }
            (Err(Error::Git { message, .. }), [path]) => {
                skipped.insert(
                    (*path).clone(),
                    format!("git refuses it: {}", message.lines().last().unwrap_or_default()),
                );
                Ok(())
            }
            (Err(Error::Git { .. }), _) => paths
                .chunks(paths.len().div_ceil(2))
                .try_for_each(|half| self.add_staged(draft, half, skipped)),
            (result, _) => result,
        }
    }
}

enum Content<'a> {
    File { bytes: Box<dyn Read + 'a>, permissions: u32 },
    Link(Vec<u8>),
    Gone,
}

impl Content<'_> {
    fn write(self, staging: &Root, path: &RepoPath) -> io::Result<()> {
        match self {
            Self::File { mut bytes, permissions } => {
                let mut file = staging.create(path, permissions & 0o100 | 0o600)?;
                io::copy(&mut bytes, &mut file)?;
                file.flush()
            }
            Self::Link(target) => staging.create_link(path, &target),
            Self::Gone => Ok(()),
        }
    }
}
