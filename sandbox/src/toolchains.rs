//! Makes the toolchains on the operator's `PATH` usable inside, without the rest of their home.

use std::env;
use std::path::{Path, PathBuf};

use crate::View;

const USUAL_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

/// If a prefix has all of one row's paths, its programs need the whole of it.
const LAYOUTS: [&[&str]; 9] = [
    &["shims", "versions"],         // pyenv, rbenv, nodenv
    &["bin/node", "include/node"],  // nvm and other Node.js builds
    &["pyvenv.cfg"],                // a Python virtual environment
    &["conda-meta"],                // a conda environment
    &["bin/java", "release"],       // a JDK
    &["bin/mvn", "boot"],           // Maven
    &["bin/gradle", "lib/plugins"], // Gradle
    &["bin/go", "pkg/tool"],        // Go
    &["bin/rustc", "lib/rustlib"],  // one Rust toolchain
];

/// Files in which a toolchain keeps registry credentials beside its programs.
const CREDENTIALS: [&str; 9] = [
    "credentials",
    "credentials.toml",
    ".npmrc",
    "etc/npmrc",
    "pip.conf",
    ".pypirc",
    ".netrc",
    ".condarc",
    ".git-credentials",
];

#[derive(Clone, Debug)]
pub struct Toolchains {
    /// The folders of `PATH` that exist inside, in order.
    pub path: Vec<PathBuf>,
    /// What the toolchains need in order to find their own files from another home.
    pub variables: Vec<(&'static str, PathBuf)>,
}

impl Toolchains {
    /// Hides the operator's home in `view`, and shows the toolchains on their `PATH`.
    pub fn expose(view: &mut View) -> Self {
        let account = nix::unistd::User::from_uid(nix::unistd::geteuid()).ok().flatten();
        let homes: Vec<PathBuf> =
            env::var_os("HOME").map(Into::into).into_iter().chain(account.map(|a| a.dir)).collect();
        let homes: Vec<_> = homes.iter().filter_map(|home| home.canonicalize().ok()).collect();
        homes.iter().for_each(|home| view.hide(home));
        let holds_a_home = |folder: &Path| {
            folder.canonicalize().is_ok_and(|real| homes.iter().any(|home| home.starts_with(&real)))
        };

        let mut found = Self { path: Vec::new(), variables: Vec::new() };
        let operators = env::var_os("PATH").unwrap_or_default();
        for folder in env::split_paths(&operators).chain(USUAL_PATH.map(PathBuf::from)) {
            if found.path.contains(&folder) || !view.show(&folder) {
                continue;
            }
            if let Some(prefix) = folder.parent().filter(|prefix| !holds_a_home(prefix)) {
                expose_prefix(view, prefix);
            }
            if folder.join("rustup").exists() && found.variables.is_empty() {
                let default =
                    homes.iter().map(|home| home.join(".rustup")).chain([folder.join("../../.rustup")]);
                let mut candidates = env::var_os("RUSTUP_HOME").map(PathBuf::from).into_iter().chain(default);
                let rustup =
                    candidates.find_map(|path| path.canonicalize().ok().filter(|path| view.show(path)));
                found.variables.extend(rustup.map(|path| ("RUSTUP_HOME", path)));
            }
            found.path.push(folder);
        }
        found
    }
}

fn expose_prefix(view: &mut View, prefix: &Path) {
    if LAYOUTS.iter().any(|layout| layout.iter().all(|path| prefix.join(path).exists())) {
        view.show(prefix);
        CREDENTIALS.iter().for_each(|file| view.hide(prefix.join(file)));
        // After a `pip install` this hook writes new shims, and would fail the install when it cannot.
        view.hide(prefix.join("pyenv.d/exec/pip-rehash.bash"));
    }
    // An npm prefix is often `~/.local`, which holds much else.
    view.show(prefix.join("lib/node_modules"));
    // A virtual environment's interpreter is a link out of it.
    if prefix.join("pyvenv.cfg").exists()
        && let Ok(python) = prefix.join("bin/python").canonicalize()
        && let Some(base) = python.ancestors().nth(2).filter(|base| base.join("lib").is_dir())
    {
        view.show(base.join("bin"));
        view.show(base.join("lib"));
    }
}
