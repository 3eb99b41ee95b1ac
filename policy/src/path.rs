//! Paths within a repository, and the entries of `edits_within` and `protected_paths`.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

/// A path beneath a repository's root, with no empty, `.` or `..` segment. It may hold any bytes
/// that a file name can. The root itself is the empty path.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RepoPath(Vec<u8>);

/// Why a path is no [`RepoPath`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PathError {
    /// It begins with `/`.
    #[error("it is absolute; write it from the repository's root")]
    Absolute,
    /// A `..` leads above the root.
    #[error("it leads out of the repository")]
    Escapes,
    /// It holds a NUL.
    #[error("it holds a NUL character")]
    Nul,
}

impl RepoPath {
    /// Resolves `.` and `..` as text. Links are the caller's to resolve.
    pub fn new(path: impl AsRef<[u8]>) -> Result<Self, PathError> {
        let path = path.as_ref();
        if path.starts_with(b"/") {
            return Err(PathError::Absolute);
        }
        if path.contains(&0) {
            return Err(PathError::Nul);
        }
        let mut segments = Vec::new();
        for segment in path.split_str("/") {
            match segment {
                b"" | b"." => {}
                b".." => _ = segments.pop().ok_or(PathError::Escapes)?,
                name => segments.push(name),
            }
        }
        Ok(Self(segments.join(&b'/')))
    }

    /// The entry called `name`, one segment, in this folder.
    pub fn child(&self, name: &[u8]) -> Self {
        Self(if self.is_root() { name.to_vec() } else { [&self.0, &b"/"[..], name].concat() })
    }

    /// The folder that holds this path, and its name there. The root has neither.
    pub fn split(&self) -> Option<(Self, &[u8])> {
        let (parent, name) = self.0.rsplit_once_str("/").unwrap_or((b"", &self.0));
        (!self.is_root()).then(|| (Self(parent.to_vec()), name))
    }

    /// The names along the path, from the root down.
    pub fn segments(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split_str("/").filter(|segment| !segment.is_empty())
    }

    /// This path, then each folder above it, short of the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |path| path.split().map(|(parent, _)| parent))
            .take_while(|path| !path.is_root())
    }

    /// Whether this is `folder` or lies beneath it.
    pub fn is_within(&self, folder: &Self) -> bool {
        folder.is_root()
            || self.0.strip_prefix(&*folder.0).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
    }

    /// Whether this is the repository's root.
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// The segments, joined by `/`. Empty for the root.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The relative path to hand to a system call; `.` for the root.
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(if self.is_root() { b"." } else { &self.0 }))
    }
}

/// Bytes that are not UTF-8 are written as `\xNN`, so that two such names stay distinct.
impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.as_path().as_os_str().as_bytes().utf8_chunks() {
            write!(f, "{}{}", chunk.valid(), chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct PathPattern {
    written: String,
    path: RepoPath,
    glob: Option<GlobMatcher>,
}

impl PathPattern {
    /// Whether the entry names `path`, or a folder above it.
    pub(crate) fn covers(&self, path: &RepoPath) -> bool {
        match &self.glob {
            Some(glob) => path.ancestors().any(|path| glob.is_match(path.as_path())),
            None => path.is_within(&self.path),
        }
    }
}

impl TryFrom<String> for PathPattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let nothing = |why: &dyn fmt::Display| format!("{written:?} could match nothing: {why}");
        if written.is_empty() {
            return Err("an empty string is not a path; \".\" is the whole repository".to_owned());
        }
        if written.trim() != written {
            return Err(nothing(&"it starts or ends with a space"));
        }
        if written.contains('\\') {
            return Err(nothing(&"folders are separated by `/`, not `\\`"));
        }
        let path = RepoPath::new(&written).map_err(|why| nothing(&why))?;
        let glob = written.contains('*').then(|| compile(&path)).transpose().map_err(|why| nothing(&why))?;
        Ok(Self { written, path, glob })
    }
}

/// Only `*` is special: real folders are called `[id]` and `{{name}}`.
fn compile(path: &RepoPath) -> Result<GlobMatcher, globset::Error> {
    let pattern = path.to_string().split('*').map(globset::escape).collect::<Vec<_>>().join("*");
    Ok(GlobBuilder::new(&pattern).literal_separator(true).build()?.compile_matcher())
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.written)
    }
}
