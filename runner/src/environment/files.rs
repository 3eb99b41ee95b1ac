//! Reading a repository's manifests. They are untrusted: each read is bounded, and no link leads out.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::fault::Fault;
use globset::GlobBuilder;
use jern_worktree::WorkTree;
use serde_json::Value;

const MAX_FILES: usize = 200_000;
/// A folder with more entries than this is asked about each name.
const MAX_REMEMBERED: usize = 1000;
const MAX_MANIFEST_BYTES: u64 = 32 << 20;
/// These hold what was installed.
const INSTALLED: [&str; 4] = ["node_modules", "site-packages", "venv", "__pycache__"];
/// A manifest or a test in a folder of one of these names is no part of the repository's own work.
const SIDE_FOLDERS: [&str; 32] = [
    "bench",
    "benches",
    "benchmark",
    "benchmarks",
    "demo",
    "demos",
    "doc",
    "docs",
    "documentation",
    "example",
    "examples",
    "external",
    "fixture",
    "fixtures",
    "__fixtures__",
    "fuzz",
    "playground",
    "playgrounds",
    "sample",
    "samples",
    "template",
    "templates",
    "testdata",
    "test-data",
    "test_data",
    "third_party",
    "third-party",
    "thirdparty",
    "vendor",
    "_vendor",
    "vendored",
    "website",
];

/// The files of a repository, less what git ignores.
pub(crate) struct Files {
    root: PathBuf,
    paths: Vec<String>,
    /// The names in each folder that has been asked about. Most of the questions are about manifests that it lacks.
    listings: Mutex<HashMap<String, Option<HashSet<OsString>>>>,
}

/// One folder of a repository. Names are taken from it, and messages give them from the root.
#[derive(Clone)]
pub(super) struct Folder<'a> {
    files: &'a Files,
    /// Empty for the root, and otherwise ending in a slash.
    prefix: String,
}

impl Files {
    pub(crate) fn of(root: &Path) -> Result<Self, Fault> {
        let paths = jern_worktree::list_files(root, MAX_FILES, enters)
            .map_err(|cause| Fault::bad(format!("cannot read {}: {cause}", root.display())))?;
        Ok(Self { root: root.to_owned(), paths, listings: Mutex::default() })
    }

    /// The same for a work tree that nothing has written to.
    pub(crate) fn of_tree(tree: &WorkTree) -> Self {
        Self { root: tree.path(), paths: tree.list_files(MAX_FILES, enters), listings: Mutex::default() }
    }

    pub(super) fn root(&self) -> Folder<'_> {
        Folder { files: self, prefix: String::new() }
    }

    fn may_hold(&self, folder: &str, path: &str) -> bool {
        let Some(Component::Normal(name)) = Path::new(path).components().next() else { return true };
        let mut listings = self.listings.lock().unwrap_or_else(PoisonError::into_inner);
        let listing = listings.entry(folder.to_owned()).or_insert_with(|| names_in(&self.root.join(folder)));
        listing.as_ref().is_none_or(|names| names.contains(name))
    }
}

fn names_in(folder: &Path) -> Option<HashSet<OsString>> {
    let entries = std::fs::read_dir(folder).ok()?.take(MAX_REMEMBERED + 1);
    let names: HashSet<_> = entries.map(|entry| Some(entry.ok()?.file_name())).collect::<Option<_>>()?;
    (names.len() <= MAX_REMEMBERED).then_some(names)
}

fn enters(name: &str) -> bool {
    name == ".github" || !name.starts_with('.') && !INSTALLED.contains(&name)
}

impl<'a> Folder<'a> {
    /// From the repository's root, which is `.`.
    pub(super) fn path(&self) -> &str {
        self.prefix.strip_suffix('/').unwrap_or(".")
    }

    pub(super) fn is_root(&self) -> bool {
        self.prefix.is_empty()
    }

    pub(super) fn child(&self, path: &str) -> Self {
        let prefix = if path.is_empty() { self.prefix.clone() } else { format!("{}{path}/", self.prefix) };
        Self { files: self.files, prefix }
    }

    /// This folder, and then each above it.
    pub(super) fn ancestors(&self) -> Vec<Self> {
        let root = self.files.root();
        Path::new(&self.prefix)
            .ancestors()
            .map(|path| root.child(path.to_str().unwrap_or_default().trim_end_matches('/')))
            .collect()
    }

    /// The way down to `other`, if that lies beneath this folder.
    pub(super) fn way_to<'b>(&self, other: &'b Self) -> Option<&'b str> {
        other.prefix.strip_prefix(&self.prefix)?.strip_suffix('/')
    }

    /// A file of this folder, from the repository's root.
    pub(super) fn shown(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// Whether the file is there, ignored or not.
    pub(super) fn has(&self, name: &str) -> bool {
        let is_file =
            || self.files.root.join(self.shown(name)).symlink_metadata().is_ok_and(|about| !about.is_dir());
        self.files.may_hold(&self.prefix, name) && is_file()
    }

    pub(super) fn first_of(&self, names: &[&str]) -> Option<String> {
        names.iter().find(|name| self.has(name)).map(|name| (*name).to_owned())
    }

    /// Every file at any depth.
    pub(super) fn files(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let prefix = self.prefix.clone();
        let paths = &self.files.paths;
        let first = paths.partition_point(|path| *path < prefix);
        paths[first..].iter().map_while(move |path| path.strip_prefix(&prefix))
    }

    pub(super) fn has_files(&self) -> bool {
        self.files().next().is_some()
    }

    /// The files that a glob names. A glob that is not one names none.
    pub(super) fn matching(&self, glob: &str) -> Vec<&'a str> {
        let Ok(glob) = GlobBuilder::new(glob).literal_separator(true).build() else { return Vec::new() };
        let glob = glob.compile_matcher();
        self.files().filter(|path| glob.is_match(path)).collect()
    }

    /// A file's text, with Unix's line ends. It is empty if there is no such file.
    pub(super) fn text(&self, name: &str) -> Result<String, Fault> {
        if !self.has(name) {
            return Ok(String::new());
        }
        let root = &self.files.root;
        let bytes = jern_worktree::resolve_in(root, &self.shown(name))
            .and_then(|real| jern_worktree::read_plain_file(root, &real.to_string(), MAX_MANIFEST_BYTES))
            .map_err(|cause| self.unreadable(name, cause))?;
        Ok(encoding_rs::UTF_8.decode(&bytes.unwrap_or_default()).0.replace("\r\n", "\n").replace('\r', "\n"))
    }

    /// Whether a file holds any of these words. It is only a hint, so one that cannot be read holds none.
    pub(super) fn mentions(&self, name: &str, words: &[&str]) -> bool {
        self.text(name).is_ok_and(|text| words.iter().any(|word| text.contains(word)))
    }

    /// A JSON, TOML or YAML file, by its name's ending. A missing or empty one is null.
    pub(super) fn data(&self, name: &str) -> Result<Value, Fault> {
        let text = self.text(name)?;
        if text.trim().is_empty() {
            return Ok(Value::Null);
        }
        let parsed = match name.rsplit('.').next() {
            Some("json") => serde_json::from_str(&text).map_err(|fault| fault.to_string()),
            _ if name == "Pipfile.lock" => serde_json::from_str(&text).map_err(|fault| fault.to_string()),
            Some("yaml" | "yml") => serde_saphyr::from_str(&text).map_err(|fault| fault.to_string()),
            _ => toml::from_str(&text).map_err(|fault| {
                let before = text.get(..fault.span().map_or(0, |span| span.start)).unwrap_or_default();
                format!("{} at line {}", fault.message(), before.split('\n').count())
            }),
        };
        parsed.map_err(|fault| self.unreadable(name, fault.lines().next().unwrap_or_default()))
    }

    pub(super) fn unreadable(&self, name: &str, why: impl std::fmt::Display) -> Fault {
        Fault::bad(format!("{} cannot be read: {why}", self.shown(name)))
    }
}

/// Whether a path goes through a folder of examples, documents or other people's code.
pub(super) fn is_aside(path: &str) -> bool {
    path.split('/').any(|name| SIDE_FOLDERS.contains(&name.to_ascii_lowercase().as_str()))
}

/// The strings of a list. Anything else has none.
pub(super) fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The entries of a table. Anything else has none.
pub(super) fn entries(table: &Value) -> impl Iterator<Item = (&str, &Value)> {
    table.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// Whether one of a workspace's globs names `path`, and none that begins with `!` does.
pub(super) fn is_named_by<'a>(globs: impl IntoIterator<Item = &'a str>, path: &str) -> bool {
    let names = |glob: &str| {
        let glob = glob.trim_start_matches("./").trim_end_matches('/');
        let glob = GlobBuilder::new(glob).literal_separator(true).build();
        glob.is_ok_and(|glob| glob.compile_matcher().is_match(path))
    };
    let (excluded, included): (Vec<_>, Vec<_>) = globs.into_iter().partition(|glob| glob.starts_with('!'));
    included.into_iter().any(names) && !excluded.into_iter().any(|glob| names(&glob[1..]))
}
