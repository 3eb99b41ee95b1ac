//! Makes the toolchains on the operator's `PATH` usable inside, without the rest of their home.

use std::collections::HashSet;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::View;

const USUAL_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];
/// The system's own programs, which lead to nobody's home.
const SYSTEM_PATH: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];
const MAX_PROGRAMS: usize = 2000;
/// A script that is longer than this is no shim.
const LONGEST_SHIM: u64 = 4096;
/// How many shims may lead one to the next.
const MAX_SHIMS: usize = 3;

/// If a prefix has all of one row's paths, its programs need the whole of it.
const LAYOUTS: [&[&str]; 11] = [
    &["shims", "versions"],         // pyenv, rbenv, nodenv
    &["bin/node", "include/node"],  // nvm and other Node.js builds
    &["pyvenv.cfg"],                // a Python virtual environment
    &["conda-meta"],                // a conda environment
    &["bin/java", "release"],       // a JDK
    &["bin/mvn", "boot"],           // Maven
    &["bin/gradle", "lib/plugins"], // Gradle
    &["bin/go", "pkg/tool"],        // Go
    &["bin/rustc", "lib/rustlib"],  // one Rust toolchain
    &["dotnet", "sdk", "shared"],   // .NET
    &["Cellar", "opt"],             // Homebrew, whose formulas load each other's libraries
];

/// Files in which a toolchain keeps registry credentials beside its programs.
const CREDENTIALS: [&str; 11] = [
    "credentials",
    "credentials.toml",
    ".npmrc",
    "etc/npmrc",
    "pip.conf",
    ".pypirc",
    ".netrc",
    ".condarc",
    ".git-credentials",
    "conf/settings.xml",
    "var",
];

/// What the operator's `PATH` comes to inside a sandbox.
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
        Self::expose_path(view, env::split_paths(&env::var_os("PATH").unwrap_or_default()))
    }

    /// Like [`Self::expose`], for these folders in place of `PATH`.
    pub fn expose_path(view: &mut View, path: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut exposer = Exposer::new(view);
        for home in &exposer.homes {
            exposer.view.hide(home);
        }
        let mut found = Self { path: Vec::new(), variables: Vec::new() };
        for folder in path.into_iter().chain(USUAL_PATH.map(PathBuf::from)) {
            if found.path.contains(&folder) || !exposer.view.show(&folder) {
                continue;
            }
            if folder.join("rustup").exists() && found.variables.is_empty() {
                found.variables.extend(exposer.rustup_home(&folder).map(|path| ("RUSTUP_HOME", path)));
            }
            exposer.folder(&folder);
            found.path.push(folder);
        }
        found
    }

    /// Shows one program that `PATH` may not lead to, with the files that it needs.
    pub fn expose_program(view: &mut View, program: &Path) {
        Exposer::new(view).program(program, MAX_SHIMS);
    }
}

struct Exposer<'a> {
    view: &'a mut View,
    homes: Vec<PathBuf>,
    /// The folders of programs whose package has been looked for. Most hold many programs.
    searched: HashSet<PathBuf>,
}

impl<'a> Exposer<'a> {
    fn new(view: &'a mut View) -> Self {
        let account = nix::unistd::User::from_uid(nix::unistd::geteuid()).ok().flatten();
        let homes =
            env::var_os("HOME").map(PathBuf::from).into_iter().chain(account.map(|account| account.dir));
        let homes = homes.filter_map(|home| home.canonicalize().ok()).collect();
        Self { view, homes, searched: HashSet::new() }
    }

    /// Whether a folder holds much that is no tool's: a home, a folder above one, or `~/.local`.
    fn is_shared(&self, folder: &Path) -> bool {
        let Ok(real) = folder.canonicalize() else { return true };
        self.homes.iter().any(|home| home.starts_with(&real) || real == home.join(".local"))
    }

    /// Shows what the programs in a folder of `PATH` need.
    fn folder(&mut self, folder: &Path) {
        if SYSTEM_PATH.iter().any(|system| folder == Path::new(system)) {
            return;
        }
        let prefix = folder.parent().unwrap_or(folder);
        // Each of pyenv's many shims leads to pyenv, which lies within the prefix.
        if self.prefix(prefix) && folder.ends_with("shims") {
            return;
        }
        self.prefix(folder);
        if prefix.ends_with("node_modules") {
            self.view.show(prefix);
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_PROGRAMS) {
            self.program(&entry.path(), MAX_SHIMS);
        }
    }

    /// Shows a program, wherever its links lead, and those that it starts if it is a shim.
    fn program(&mut self, program: &Path, shims_left: usize) {
        let Ok(real) = program.canonicalize() else { return };
        let Some(about) =
            real.metadata().ok().filter(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
        else {
            return;
        };
        if real.starts_with("/usr/bin") || real.starts_with("/usr/lib") {
            return;
        }
        self.view.show(program);
        // A link may lead through others, as one that stands for the current version.
        if let Some((folder, target)) = program.parent().zip(fs::read_link(program).ok()) {
            self.view.show(without_dots(&folder.join(target)));
        }
        self.package_of(&real);
        if shims_left > 0 && about.len() <= LONGEST_SHIM {
            for started in programs_named_in(&real) {
                self.program(&started, shims_left - 1);
            }
        }
    }

    /// Shows the package that a program belongs to, if its place tells.
    fn package_of(&mut self, program: &Path) {
        if !self.searched.insert(program.parent().unwrap_or(program).to_owned()) {
            return;
        }
        let folders: Vec<_> =
            program.ancestors().skip(1).take_while(|folder| !self.is_shared(folder)).collect();
        if let Some(packages) = folders.iter().rfind(|folder| folder.ends_with("node_modules")) {
            self.view.show(packages);
        }
        for folder in folders {
            // Version managers keep each as `STORE/tool/version`.
            let is_a_version = folder
                .ancestors()
                .nth(2)
                .is_some_and(|store| store.ends_with("installs") || store.ends_with("Cellar"));
            if is_a_version || is_python(folder) {
                self.whole(folder);
            }
            self.prefix(folder);
        }
    }

    /// Shows a prefix whole if its layout is known, and returns whether it was.
    fn prefix(&mut self, prefix: &Path) -> bool {
        // An npm prefix is often `~/.local`, which holds much else.
        self.view.show(prefix.join("lib/node_modules"));
        let is_known = LAYOUTS.iter().any(|layout| layout.iter().all(|path| prefix.join(path).exists()));
        if !is_known || self.is_shared(prefix) {
            return false;
        }
        self.whole(prefix);
        // A virtual environment's interpreter is a link out of it.
        if prefix.join("pyvenv.cfg").exists()
            && let Ok(python) = prefix.join("bin/python").canonicalize()
            && let Some(base) = python.ancestors().nth(2).filter(|base| base.join("lib").is_dir())
        {
            self.view.show(base.join("bin"));
            self.view.show(base.join("lib"));
        }
        true
    }

    fn whole(&mut self, prefix: &Path) {
        // What the system shows anyway keeps its settings.
        if prefix.starts_with("/usr/share") {
            return;
        }
        self.view.show(prefix);
        for file in CREDENTIALS {
            self.view.hide(prefix.join(file));
        }
        // After a `pip install` this hook writes new shims, and would fail the install when it cannot.
        self.view.hide(prefix.join("pyenv.d/exec/pip-rehash.bash"));
    }

    fn rustup_home(&mut self, folder: &Path) -> Option<PathBuf> {
        let default =
            self.homes.iter().map(|home| home.join(".rustup")).chain([folder.join("../../.rustup")]);
        let candidates: Vec<_> =
            env::var_os("RUSTUP_HOME").map(PathBuf::from).into_iter().chain(default).collect();
        candidates.iter().find_map(|path| path.canonicalize().ok().filter(|path| self.view.show(path)))
    }
}

/// A Python that pyenv or uv installed.
fn is_python(prefix: &Path) -> bool {
    let mut libraries = fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten().take(MAX_PROGRAMS);
    !prefix.starts_with("/usr")
        && prefix.join("bin/python3").exists()
        && libraries.any(|entry| entry.path().join("os.py").exists())
}

/// The absolute paths in a script: its interpreter, and what it runs.
fn programs_named_in(script: &Path) -> Vec<PathBuf> {
    let mut text = String::new();
    let read = fs::File::open(script).and_then(|file| file.take(LONGEST_SHIM).read_to_string(&mut text));
    if read.is_err() || !text.starts_with("#!") {
        return Vec::new();
    }
    let beside = script.parent().unwrap_or(script);
    let run = |line: &str| {
        let command = line
            .trim_start()
            .trim_start_matches("#!")
            .trim_start_matches("'''exec'")
            .trim_start_matches("exec ");
        let program = command.split_whitespace().next()?.trim_matches(['"', '\'']);
        // pnpm writes its shims so.
        let program = program
            .strip_prefix("$basedir/")
            .map_or_else(|| PathBuf::from(program), |rest| beside.join(rest));
        program.is_absolute().then_some(program)
    };
    text.lines().filter_map(run).collect()
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == std::path::Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
