//! The tools whose version a repository can ask for, and where each is to be had.

/// A language's toolchain, or a package manager.
pub(super) struct Tool {
    pub(super) name: &'static str,
    /// What version managers call it, beside `name`.
    pub(super) aliases: &'static [&'static str],
    /// Files that hold nothing but its version.
    pub(super) pin_files: &'static [&'static str],
    /// The first tells its version. The others lie beside it.
    pub(super) programs: &'static [&'static str],
    /// Prints the first program's real path, where `PATH` may have only a shim.
    pub(super) locate: &'static [&'static str],
    /// Folders with one version in each subfolder: a variable that may name the base, the base's default
    /// within the home, and the way down from the base.
    pub(super) stores: &'static [(&'static str, &'static str, &'static str)],
    /// How many parts of a version have to agree for it to be the next best thing.
    pub(super) significant_parts: usize,
    pub(super) source: Source,
}

/// Where setup can get a version that the machine lacks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Nowhere,
    /// With the major versions to choose from where a range allows several, best first.
    Npm(&'static [u64]),
    PyPi,
}

const PLAIN: Tool = Tool {
    name: "",
    aliases: &[],
    pin_files: &[],
    programs: &[],
    locate: &[],
    stores: &[],
    significant_parts: 1,
    source: Source::Nowhere,
};

/// Node.js comes before the managers that run on it.
pub(super) const TOOLS: [Tool; 15] = [
    Tool {
        name: "python",
        pin_files: &[".python-version"],
        programs: &["python3", "python"],
        locate: &["python3", "-I", "-c", "import sys; print(sys.executable)"],
        stores: &[
            ("PYENV_ROOT", ".pyenv", "versions"),
            ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ""),
        ],
        significant_parts: 2,
        ..PLAIN
    },
    Tool {
        name: "node",
        aliases: &["nodejs"],
        pin_files: &[".nvmrc", ".node-version"],
        programs: &["node", "npm", "npx"],
        locate: &["node", "--print", "process.execPath"],
        stores: &[
            ("NVM_DIR", ".nvm", "versions/node"),
            ("NODENV_ROOT", ".nodenv", "versions"),
            ("FNM_DIR", ".local/share/fnm", "node-versions"),
            ("VOLTA_HOME", ".volta", "tools/image/node"),
        ],
        source: Source::Npm(&[22, 24, 20, 18, 16, 14, 12, 10]),
        ..PLAIN
    },
    Tool {
        name: "rust",
        programs: &["rustc", "cargo", "rustdoc", "rustfmt", "cargo-fmt", "cargo-clippy", "clippy-driver"],
        locate: &["rustup", "which", "rustc"],
        stores: &[("RUSTUP_HOME", ".rustup", "toolchains")],
        significant_parts: 2,
        ..PLAIN
    },
    Tool {
        name: "go",
        aliases: &["golang"],
        pin_files: &[".go-version"],
        programs: &["go", "gofmt"],
        significant_parts: 2,
        ..PLAIN
    },
    Tool {
        name: "java",
        pin_files: &[".java-version"],
        programs: &["java", "javac", "jar"],
        stores: &[("SDKMAN_DIR", ".sdkman", "candidates/java"), ("", "/usr/lib/jvm", "")],
        ..PLAIN
    },
    Tool {
        name: "maven",
        programs: &["mvn"],
        stores: &[("SDKMAN_DIR", ".sdkman", "candidates/maven")],
        ..PLAIN
    },
    Tool {
        name: "gradle",
        programs: &["gradle"],
        stores: &[("SDKMAN_DIR", ".sdkman", "candidates/gradle")],
        ..PLAIN
    },
    Tool { name: "dotnet", aliases: &["dotnet-core"], programs: &["dotnet"], ..PLAIN },
    Tool { name: "npm", programs: &["npm", "npx"], source: Source::Npm(&[10, 11, 9, 8, 7, 6]), ..PLAIN },
    Tool { name: "pnpm", programs: &["pnpm", "pnpx"], source: Source::Npm(&[10, 9, 8, 7]), ..PLAIN },
    Tool { name: "yarn", programs: &["yarn"], source: Source::Npm(&[1, 4, 3, 2]), ..PLAIN },
    Tool {
        name: "bun",
        pin_files: &[".bun-version"],
        programs: &["bun", "bunx"],
        source: Source::Npm(&[1]),
        ..PLAIN
    },
    Tool { name: "uv", programs: &["uv", "uvx"], source: Source::PyPi, ..PLAIN },
    Tool { name: "poetry", programs: &["poetry"], source: Source::PyPi, ..PLAIN },
    Tool { name: "pdm", programs: &["pdm"], source: Source::PyPi, ..PLAIN },
];

impl Tool {
    pub(super) fn program(&self) -> &'static str {
        self.programs.first().copied().unwrap_or(self.name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }

    /// The package that holds this major version in npm's registry.
    pub(super) fn npm_package(&self, major: Option<u64>) -> String {
        match (self.name, major) {
            ("node", _) => {
                format!("node-linux-{}", if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" })
            }
            ("yarn", Some(2..)) => "@yarnpkg/cli-dist".to_owned(),
            (name, _) => name.to_owned(),
        }
    }
}
