//! Reading and writing git trees as flat lists of entries.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use bstr::ByteSlice;
use jern_policy::RepoPath;

use crate::Error;
use crate::error::Step;
use crate::git::{Git, records};

/// One entry of a tree: a file, a link or a submodule. A mode of all zeros stands for its removal.
#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub(crate) mode: String,
    pub(crate) object: String,
    pub(crate) path: RepoPath,
}

impl Listed {
    /// Reads a record of `ls-tree -z`. A path with `..` in it, which git would never check out, is none.
    fn parse(record: &[u8]) -> Option<Self> {
        let (about, name) = record.split_once_str("\t")?;
        let [mode, _, object] = about.to_str().ok()?.split(' ').collect::<Vec<_>>()[..] else { return None };
        let path = RepoPath::new(name).ok().filter(|path| path.as_bytes() == name)?;
        Some(Self { mode: mode.to_owned(), object: object.to_owned(), path })
    }

    pub(crate) fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

/// Whether the last segment of `path` is `name`.
pub(crate) fn is_named(path: &RepoPath, name: &str) -> bool {
    path.as_bytes().rsplit(|byte| *byte == b'/').next() == Some(name.as_bytes())
}

/// Input for `update-index -z --index-info`.
pub(crate) fn index_info(entries: &[Listed]) -> Vec<u8> {
    let mut input = Vec::new();
    for Listed { mode, object, path } in entries {
        input.extend([mode.as_bytes(), b" ", object.as_bytes(), b"\t", path.as_bytes(), b"\0"].concat());
    }
    input
}

/// An index that holds one tree, and is removed when dropped. Any thread may have one.
pub(crate) struct TemporaryIndex {
    pub(crate) file: PathBuf,
    _folder: tempfile::TempDir,
}

impl Git {
    pub(crate) fn list(&self, tree: &str) -> Result<Vec<Listed>, Error> {
        let listing = self.call(&["ls-tree", "-r", "-z", tree]).bytes()?;
        Ok(records(&listing).filter_map(Listed::parse).collect())
    }

    pub(crate) fn index_of(&self, tree: &str) -> Result<TemporaryIndex, Error> {
        let folder = tempfile::tempdir_in(&self.dir).step("make an index")?;
        let file = folder.path().join("index");
        self.call(&["read-tree", tree]).index(&file).run()?;
        Ok(TemporaryIndex { file, _folder: folder })
    }

    /// The tree `base` with `entries` put in, in order. Each replaces whatever is in its way.
    pub(crate) fn amend(&self, base: &str, entries: &[Listed]) -> Result<String, Error> {
        let index = self.index_of(base)?;
        self.call(&["update-index", "-z", "--index-info"])
            .index(&index.file)
            .input(index_info(entries))
            .run()?;
        self.call(&["write-tree"]).index(&index.file).text()
    }

    /// The content of each of these blobs that is here and has at most `limit` bytes.
    pub(crate) fn small_blobs<'a>(
        &self,
        objects: impl IntoIterator<Item = &'a String>,
        limit: usize,
    ) -> Result<HashMap<String, Vec<u8>>, Error> {
        let mut objects = objects.into_iter().peekable();
        if objects.peek().is_none() {
            return Ok(HashMap::new());
        }
        let small = self.sizes(objects)?.into_iter().filter(|(_, size)| *size <= limit);
        let asked: String = small.map(|(object, _)| format!("{object}\n")).collect();
        let output = self.call(&["cat-file", "--batch"]).input(asked).bytes()?;

        let mut blobs = HashMap::new();
        let mut rest = output.as_slice();
        while let Some((header, after)) = rest.split_once_str("\n")
            && let Some((object, size)) = header.to_str().ok().and_then(blob_header)
            && let Some((content, after)) = after.split_at_checked(size)
        {
            blobs.insert(object.to_owned(), content.to_vec());
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(blobs)
    }

    /// The size of each of these blobs that is here.
    pub(crate) fn sizes<'a>(
        &self,
        objects: impl Iterator<Item = &'a String>,
    ) -> Result<HashMap<String, usize>, Error> {
        let asked: String = objects.map(|object| format!("{object}\n")).collect();
        let sizes = self.call(&["cat-file", "--batch-check"]).input(asked).text()?;
        Ok(sizes.lines().filter_map(blob_header).map(|(object, size)| (object.to_owned(), size)).collect())
    }

    /// Hands `visit` each of these blobs that is here, with its place among them. None is in memory whole.
    pub(crate) fn read_blobs(
        &self,
        objects: &[&String],
        mut visit: impl FnMut(usize, &mut dyn Read) -> io::Result<()>,
    ) -> Result<(), Error> {
        if objects.is_empty() {
            return Ok(());
        }
        let asked: String = objects.iter().map(|object| format!("{object}\n")).collect();
        self.call(&["cat-file", "--batch", "--buffer"]).input(asked).read_with(
            "read the changed files",
            |output| {
                for place in 0..objects.len() {
                    let mut header = String::new();
                    output.read_line(&mut header)?;
                    // One that is missing has no size, and nothing follows its header.
                    let Some(size) = header.trim_end().rsplit(' ').next().and_then(|size| size.parse().ok())
                    else {
                        continue;
                    };
                    let mut content = output.by_ref().take(size);
                    visit(place, &mut content)?;
                    io::copy(&mut content, &mut io::sink())?;
                    output.read_exact(&mut [0])?;
                }
                Ok(())
            },
        )
    }

    /// The settings in a blob that has the form of a git configuration. One that git cannot read has none.
    pub(crate) fn settings_in(&self, blob: &str) -> HashMap<String, String> {
        let list = self.call(&["config", "-z", "--no-includes", "--list", "--blob", blob]);
        let list = list.text().unwrap_or_default();
        let settings = list.split('\0').filter_map(|setting| setting.split_once('\n'));
        settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}

/// The object and the size in a header of `cat-file --batch`.
fn blob_header(line: &str) -> Option<(&str, usize)> {
    let (object, size) = line.split_once(" blob ")?;
    Some((object, size.parse().ok()?))
}
