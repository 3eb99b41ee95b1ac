//! What the runner asks of a package manager.

use super::catalog::Language;
use super::files::Folder;
use super::recipe::{Place, Recipe};
use super::registries::Registry;
use crate::fault::Fault;

pub(super) trait Manager: Sync {
    fn name(&self) -> &'static str;

    /// What is the same for all its projects.
    fn family(&self) -> &'static Family;

    /// The file that makes this folder one of its projects, if there is one.
    fn marker(&self, folder: &Folder) -> Option<String>;

    /// The error names the file that cannot be read.
    fn recipe(&self, place: &Place) -> Result<Recipe, Fault>;

    /// The commands that `policy init` allows.
    fn commands(&self) -> &'static [&'static str];
}

/// What managers that read the same manifests have in common.
pub(super) struct Family {
    pub(super) language: Language,
    /// Who knows where this machine gets its packages.
    pub(super) registry: Registry,
    /// Globs for the files that decide what is installed. The cache's key is made from them.
    pub(super) lockfiles: &'static [&'static str],
    /// Whether the project in the first folder installs and tests the one in the second, as a workspace does.
    pub(super) covers: fn(&Folder, &Folder) -> bool,
}
