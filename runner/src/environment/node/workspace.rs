//! A package with the members of its workspace, and the order in which they build.

use super::Package;
use crate::environment::files::{Folder, is_named_by, strings};

const MAX_MEMBERS: usize = 1000;

pub(super) struct Workspace<'a> {
    pub(super) root: Package<'a>,
    /// With the packages that it takes from folders of its own.
    pub(super) members: Vec<Package<'a>>,
}

/// The globs that name the folders of a project's other packages.
fn member_globs(root: &Package) -> Result<Vec<String>, String> {
    let of_pnpm = root.folder.data("pnpm-workspace.yaml")?;
    let listed = &root.data["workspaces"];
    let globs = strings(listed).chain(strings(&listed["packages"])).chain(strings(&of_pnpm["packages"]));
    Ok(globs.chain(root.copied_dependencies().into_iter().map(|(path, _)| path)).map(str::to_owned).collect())
}

/// Whether `inner` is a member of `outer`'s workspace, lies within one, or has no dependencies of its own to install.
pub(super) fn covers(outer: &Folder, inner: &Folder) -> bool {
    let globs = Package::read(outer).and_then(|root| member_globs(&root)).unwrap_or_default();
    let is_member = |folder: &Folder| {
        outer.way_to(folder).is_some_and(|way| is_named_by(globs.iter().map(String::as_str), way))
    };
    let is_only_a_marker = !inner.mentions("package.json", &["ependencies\"", "\"scripts\""]);
    is_only_a_marker || inner.ancestors().iter().any(is_member)
}

impl<'a> Workspace<'a> {
    pub(super) fn read(folder: &Folder<'a>) -> Result<Self, String> {
        let root = Package::read(folder)?;
        let globs = member_globs(&root)?;
        let ways = folder.files().filter_map(|file| file.strip_suffix("/package.json"));
        let ways = ways.filter(|way| is_named_by(globs.iter().map(String::as_str), way));
        let members = ways.take(MAX_MEMBERS + 1).map(|way| Package::read(&folder.child(way)));
        let members = members.collect::<Result<Vec<_>, _>>()?;
        if members.len() > MAX_MEMBERS {
            return Err(
                folder.unreadable("package.json", format!("its workspace has over {MAX_MEMBERS} members"))
            );
        }
        Ok(Self { root, members })
    }

    /// The members, and then the root.
    pub(super) fn packages(&self) -> impl Iterator<Item = &Package<'a>> {
        self.members.iter().chain([&self.root])
    }

    /// The way from the root to a package's files: nothing, or a path that ends in a slash.
    pub(super) fn prefix_of(&self, package: &Package) -> String {
        self.root.folder.way_to(&package.folder).map(|way| format!("{way}/")).unwrap_or_default()
    }

    /// Each after those that it depends on. Packages that depend on each other keep their order.
    pub(super) fn in_build_order(&self) -> Vec<&Package<'a>> {
        let mut pending: Vec<_> = self.packages().collect();
        let mut ordered = Vec::new();
        while !pending.is_empty() {
            let waits = |package: &&Package| {
                pending
                    .iter()
                    .filter_map(|other| other.name())
                    .any(|name| package.name() != Some(name) && package.depends_on(name))
            };
            let ready = pending.iter().position(|package| !waits(package)).unwrap_or(0);
            ordered.push(pending.remove(ready));
        }
        ordered
    }

    /// Whether a test may load what this package's `build` script makes, and nothing else makes it.
    pub(super) fn needs_built(&self, package: &Package) -> bool {
        let Some(built) = package.built_folder() else { return false };
        let is_prepared = package.script("prepare").is_some_and(|script| script.contains("build"));
        let is_used = package.name().is_some_and(|name| self.packages().any(|other| other.depends_on(name)));
        !is_prepared && (is_used || package.tests_load(built))
    }
}
