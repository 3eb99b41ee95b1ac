//! The copies of a tool that this machine has, and their versions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use nodejs_semver::Version;

use super::tool::{TOOLS, Tool};
use crate::environment::text::pattern;
use crate::operator::{ask, find_program, is_program, path_folders};

/// At most this many copies of one tool are asked for their version.
const MAX_COPIES: usize = 40;
/// Version managers that keep any tool: as [`Tool::stores`], with the tool's name still to be added.
const SHARED_STORES: [(&str, &str, &str); 2] =
    [("MISE_DATA_DIR", ".local/share/mise", "installs"), ("ASDF_DATA_DIR", ".asdf", "installs")];

/// One copy of a tool.
#[derive(Clone)]
pub(super) struct Installed {
    pub(super) program: PathBuf,
    pub(super) version: Version,
    /// Its path, and what it says of itself.
    pub(super) label: String,
}

/// What each of some programs on the operator's `PATH` says of its version. `None` if it does not run.
#[derive(Default, serde::Serialize)]
#[serde(transparent)]
pub(crate) struct Versions(pub(crate) BTreeMap<&'static str, Option<String>>);

impl Versions {
    pub(crate) async fn of(programs: impl IntoIterator<Item = &'static str>) -> Self {
        let programs: BTreeSet<_> = programs.into_iter().collect();
        let asked = programs.into_iter().map(async |name| (name, version_line(name, name).await));
        Self(join_all(asked).await.into_iter().collect())
    }

    pub(crate) fn has(&self, program: &str) -> bool {
        self.0.get(program).is_some_and(Option::is_some)
    }

    pub(crate) fn only(&self, programs: impl IntoIterator<Item = &'static str>) -> Self {
        Self(programs.into_iter().map(|name| (name, self.0.get(name).cloned().flatten())).collect())
    }
}

/// The first line with a digit: later ones describe the machine, which is no part of the tool.
async fn version_line(name: &str, program: &str) -> Option<String> {
    let arguments: &[&str] = match name {
        "mvn" => &["--batch-mode", "--version"],
        "gradle" => &["--version", "--quiet"],
        "go" => &["version"],
        _ => &["--version"],
    };
    let answer = ask(&[&[program], arguments].concat()).await?;
    answer.lines().find(|line| line.contains(char::is_numeric)).map(str::to_owned)
}

/// The first version number in a text.
pub(super) fn version_in(text: &str) -> Option<Version> {
    let found = pattern(r"(\d+)(?:\.(\d+))?(?:\.(\d+))?").captures(text)?;
    let part = |index| found.get(index).map_or("0", |part| part.as_str());
    Version::parse(format!("{}.{}.{}", part(1), part(2), part(3))).ok()
}

async fn examine(tool: &Tool, program: PathBuf) -> Option<Installed> {
    let line = version_line(tool.program(), program.to_str()?).await?;
    Some(Installed { version: version_in(&line)?, label: format!("{} {line}", program.display()), program })
}

/// The copy that the operator's `PATH` leads to.
pub(super) async fn default(tool: &Tool) -> Option<Installed> {
    let program = real_program(tool).await?;
    // Corepack's stand-ins download the real thing, from a place that a sandbox may not reach.
    let is_stand_in = program.canonicalize().ok()?.components().any(|part| part.as_os_str() == "corepack");
    if is_stand_in { None } else { examine(tool, program).await }
}

async fn real_program(tool: &Tool) -> Option<PathBuf> {
    let located = ask(tool.locate).await.map(PathBuf::from).filter(|program| is_program(program));
    located.or_else(|| find_program(tool.program()))
}

/// Every copy that a version manager or the system keeps.
pub(super) async fn others(tool: &Tool) -> Vec<Installed> {
    let mut stores: Vec<_> = tool.stores.iter().flat_map(store_folders).collect();
    for shared in SHARED_STORES.iter().flat_map(store_folders) {
        stores.extend(tool.names().map(|name| shared.join(name)));
    }
    let mut programs = BTreeSet::new();
    for version in stores.iter().flat_map(|store| entries(store)) {
        let places =
            ["bin", "installation/bin", "go/bin", ""].map(|bin| version.join(bin).join(tool.program()));
        programs.extend(places.into_iter().find(|program| is_program(program)));
    }
    if tool.name == "python" {
        // As Debian's and Homebrew's are called. A version manager's shims of these names do not run.
        let names = (6..30).map(|minor| format!("python3.{minor}"));
        let folders = path_folders().filter(|folder| !folder.ends_with("shims"));
        programs.extend(
            folders
                .flat_map(|folder| names.clone().map(move |name| folder.join(name)))
                .filter(|path| is_program(path)),
        );
    }
    let examined = programs.into_iter().take(MAX_COPIES).map(|program| examine(tool, program));
    join_all(examined).await.into_iter().flatten().collect()
}

/// Where a store may be: by its variable, by the home, or beside a folder on `PATH`.
fn store_folders(&(variable, default, way_down): &(&str, &str, &str)) -> Vec<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from);
    let at_home = std::env::var_os("HOME").map(|home| Path::new(&home).join(default));
    let on_path = path_folders()
        .filter_map(|folder| folder.ancestors().find(|above| above.ends_with(default)).map(Path::to_owned));
    named.into_iter().chain(at_home).chain(on_path).map(|base| base.join(way_down)).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).take(MAX_COPIES)
}

/// The real path of every copy of each program on `PATH`, since a command may name any of them. The one
/// that runs comes first.
pub(in crate::environment) async fn locate(
    programs: impl IntoIterator<Item = &'static str>,
) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    for name in programs.into_iter().collect::<BTreeSet<_>>() {
        // A virtual environment links to the interpreter behind a shim.
        let behind_shim = match TOOLS.iter().find(|tool| tool.name == "python" && tool.program() == name) {
            Some(python) => real_program(python).await,
            None => None,
        };
        let on_path = path_folders().map(|folder| folder.join(name)).filter(|path| is_program(path));
        let paths = behind_shim.into_iter().chain(on_path).filter_map(|path| path.canonicalize().ok());
        found.extend(paths.map(|path| (name.to_owned(), path)));
    }
    found
}
