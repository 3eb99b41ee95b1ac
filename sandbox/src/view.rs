//! Which of the machine's files a sandbox can read. Each appears read-only, at its own path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const SYSTEM: [&str; 14] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/nix/store",
    "/var/cache/fontconfig",
    "/var/lib/alternatives",
    "/var/lib/ca-certificates",
    "/var/lib/dpkg",
];

/// Never shown whole, even from `PATH`: the sandbox has its own, or they hold the machine's sockets.
const NEVER_WHOLE: [&str; 6] = ["/tmp", "/run", "/var/tmp", "/dev/shm", "/root", crate::HOME];
/// Nothing beneath these is shown either.
const NEVER_IN_PART: [&str; 4] = ["/proc", "/sys", "/sandbox", crate::WORKSPACE];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Sight {
    Shown,
    Hidden,
}

/// The files and folders of the machine that a sandbox is shown, and those within them that it is not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    /// By real path, so a folder sorts before what it holds.
    paths: BTreeMap<PathBuf, Sight>,
    /// Names that reach a shown path through links, each with that path.
    pub(crate) aliases: BTreeMap<PathBuf, PathBuf>,
    /// Paths inside, each with the file of the caller's that appears there.
    pub(crate) provided: BTreeMap<PathBuf, PathBuf>,
}

impl View {
    /// The operating system's programs, libraries and configuration.
    pub fn system() -> Self {
        let mut view = Self { paths: BTreeMap::new(), aliases: BTreeMap::new(), provided: BTreeMap::new() };
        for path in SYSTEM {
            view.show(path);
        }
        view
    }

    /// Shows a file or folder, even beneath a hidden folder. Returns whether it will be there.
    pub fn show(&mut self, path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        let Some(real) = real_path(path).filter(|_| path.is_absolute() && path.to_str().is_some()) else {
            return false;
        };
        if NEVER_WHOLE.iter().any(|private| Path::new(private).starts_with(&real))
            || NEVER_IN_PART.iter().any(|reserved| real.starts_with(reserved) || path.starts_with(reserved))
        {
            return false;
        }
        if real != path {
            self.aliases.insert(path.to_owned(), real.clone());
        }
        *self.paths.entry(real).or_insert(Sight::Shown) == Sight::Shown
    }

    /// Hides a file or folder, wherever it lies. If it is within what is shown, it appears empty.
    pub fn hide(&mut self, path: impl AsRef<Path>) {
        if let Some(real) = real_path(path.as_ref()) {
            self.paths.insert(real, Sight::Hidden);
        }
    }

    /// Whether the folder `path` is there only because something beneath it is shown.
    pub fn only_leads_to_shown(&self, path: &Path) -> bool {
        let around = self.paths.iter().rfind(|(outer, _)| path.starts_with(outer));
        let shown = self.paths.iter().filter(|(_, sight)| **sight == Sight::Shown).map(|(path, _)| path);
        around.is_none_or(|(_, sight)| *sight == Sight::Hidden)
            && shown.chain(self.aliases.keys()).any(|inner| inner.starts_with(path))
    }

    /// Makes `file` appear at `path`, read-only: in place of a file that is shown, or as a new one in `/sandbox/etc`.
    pub fn provide(&mut self, path: impl Into<PathBuf>, file: &Path) {
        self.provided.insert(path.into(), file.to_owned());
    }

    /// The fewest mounts that give this view, outermost first.
    pub(crate) fn mounts(&self) -> Vec<(&Path, Sight)> {
        let mut mounts: Vec<(&Path, Sight)> = Vec::new();
        for (path, &sight) in &self.paths {
            let around = mounts.iter().rfind(|(outer, _)| path.starts_with(outer));
            if around.map_or(Sight::Hidden, |(_, sight)| *sight) != sight {
                mounts.push((path, sight));
            }
        }
        mounts
    }
}

fn real_path(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_folder_is_masked_only_where_it_would_show() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().canonicalize().unwrap().join(path);
        for folder in ["opt/home/tools/bin", "opt-secret"] {
            std::fs::create_dir_all(at(folder)).unwrap();
        }
        let mut view = View { paths: BTreeMap::new(), aliases: BTreeMap::new(), provided: BTreeMap::new() };
        view.hide(at("opt/home"));
        view.hide(at("opt-secret"));
        assert!(["opt", "opt/home/tools", "opt/home/tools/bin"].iter().all(|path| view.show(at(path))));
        assert!(!view.show(at("opt/home")) && !view.show("/") && !view.show("/tmp") && !view.show("/var"));

        let expected = [
            (at("opt"), Sight::Shown),
            (at("opt/home"), Sight::Hidden),
            (at("opt/home/tools"), Sight::Shown),
        ];
        let mounts: Vec<_> =
            view.mounts().into_iter().map(|(path, sight)| (path.to_owned(), sight)).collect();
        assert_eq!(mounts, expected);
    }
}
