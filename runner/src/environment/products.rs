//! What the operator's own setup command built from the project's sources, and which would go stale.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jern_sandbox::{HOME, WORKSPACE};

const MAX_ENTRIES: usize = 500_000;
const MAX_RECORD_BYTES: u64 = 4 << 20;
const NATIVE_SOURCES: [&str; 19] = [
    "c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "cu", "pyx", "pxd", "pxi", "f", "f90", "rs", "go",
    "zig", "s", "i",
];
const SCRIPT_SOURCES: [&str; 10] = ["ts", "tsx", "mts", "cts", "js", "jsx", "mjs", "cjs", "vue", "svelte"];
/// These hold dependencies.
const INSTALLED: [&str; 4] = [".git", "node_modules", "vendor", ".yarn"];

#[derive(Default)]
pub(crate) struct Products {
    /// Libraries and programs in the work tree.
    pub(crate) native: Vec<String>,
    /// JavaScript in the work tree.
    pub(crate) scripts: Vec<String>,
    /// The Python environments that hold a copy of a package of the work tree's, as the sandbox sees them.
    pub(crate) python_copies: Vec<String>,
    /// Whether setuptools copied modules to be installed, by pip or in any other way.
    pub(crate) has_python_build: bool,
}

/// Whether any kind of product could be made from this file.
pub(crate) fn is_source(path: &str) -> bool {
    is_native_source(path) || is_script_source(path) || has_ending(path, &["py"])
}

pub(crate) fn is_native_source(path: &str) -> bool {
    has_ending(path, &NATIVE_SOURCES)
}

pub(crate) fn is_script_source(path: &str) -> bool {
    has_ending(path, &SCRIPT_SOURCES)
}

fn has_ending(path: &str, endings: &[&str]) -> bool {
    path.rsplit_once('.').is_some_and(|(_, ending)| endings.contains(&ending.to_ascii_lowercase().as_str()))
}

impl Products {
    /// Looks through two folders that no sandbox has, following no link. `is_original` tells the files that
    /// were in the work tree before setup, and `is_untouched` the folders there that hold nothing else.
    pub(crate) fn find(
        tree: &Path,
        home: &Path,
        is_original: impl Fn(&str) -> bool,
        is_untouched: impl Fn(&str) -> bool,
    ) -> Self {
        let mut products = Self::default();
        // Each folder, with whether what it holds is the project's own.
        let mut pending: Vec<(PathBuf, bool)> = vec![(home.to_owned(), false), (tree.to_owned(), true)];
        let mut seen = 0;
        while let Some((folder, is_own)) = pending.pop() {
            if folder.ends_with("site-packages") {
                let prefix = folder.ancestors().nth(3).filter(|_| holds_python_copy(&folder));
                products.python_copies.extend(prefix.and_then(|prefix| seen_inside(prefix, tree, home)));
                continue;
            }
            let is_own = is_own && folder.join("pyvenv.cfg").symlink_metadata().is_err();
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten().take(MAX_ENTRIES - seen) {
                seen += 1;
                let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
                if kind.is_dir() && !INSTALLED.iter().any(|name| path.ends_with(name)) {
                    if !path.strip_prefix(tree).ok().and_then(Path::to_str).is_some_and(&is_untouched) {
                        pending.push((path, is_own));
                    }
                } else if kind.is_file()
                    && is_own
                    && let Some(name) = path.strip_prefix(tree).ok().and_then(Path::to_str)
                    && !is_original(name)
                {
                    products.add(name, &path);
                }
            }
        }
        products
    }

    fn add(&mut self, name: &str, path: &Path) {
        if has_ending(name, &["js", "mjs", "cjs"]) && !name.contains(".pnp.") {
            self.scripts.push(name.to_owned());
        } else if has_ending(name, &["so", "node", "a", "o"]) || is_compiled_program(path) {
            self.native.push(name.to_owned());
        } else if has_ending(name, &["py"]) && name.contains("build/lib") {
            self.has_python_build = true;
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.native.is_empty() && self.scripts.is_empty() && !self.has_python_copy()
    }

    pub(super) fn has_python_copy(&self) -> bool {
        self.has_python_build || !self.python_copies.is_empty()
    }
}

fn seen_inside(path: &Path, tree: &Path, home: &Path) -> Option<String> {
    let within =
        |(root, seen_at): (&Path, &str)| Some(Path::new(seen_at).join(path.strip_prefix(root).ok()?));
    let path = [(tree, WORKSPACE), (home, HOME)].into_iter().find_map(within)?;
    path.into_os_string().into_string().ok()
}

fn is_compiled_program(path: &Path) -> bool {
    let mut start = [0; 4];
    path.symlink_metadata().is_ok_and(|about| about.permissions().mode() & 0o100 != 0)
        && fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"\x7fELF"
}

/// pip records where a package came from, and whether it only points there.
fn holds_python_copy(packages: &Path) -> bool {
    let names = fs::read_dir(packages)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| name.ends_with(".dist-info")).any(|name| {
        let read = |file: &str| {
            let bytes = jern_worktree::read_plain_file(packages, &format!("{name}/{file}"), MAX_RECORD_BYTES);
            String::from_utf8_lossy(&bytes.ok().flatten().unwrap_or_default()).into_owned()
        };
        let origin: serde_json::Value = serde_json::from_str(&read("direct_url.json")).unwrap_or_default();
        let is_of_tree =
            origin["url"].as_str().is_some_and(|url| url.starts_with(&format!("file://{WORKSPACE}")));
        // Some backends copy what they compile, even for an editable install.
        is_of_tree
            && origin["dir_info"].is_object()
            && (origin["dir_info"]["editable"] != true || read("RECORD").contains(".so,"))
    })
}
