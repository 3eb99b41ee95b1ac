//! A package with the members of its workspace, and the order in which they build.

use jern_sandbox::WORKSPACE;

use super::Package;
use crate::environment::files::{Folder, is_named_by, strings};
use crate::fault::Fault;

const MAX_MEMBERS: usize = 1000;

pub(super) struct Workspace<'a> {
    pub(super) root: Package<'a>,
    /// With the packages that it takes from folders of its own.
    pub(super) members: Vec<Package<'a>>,
}

/// The globs that name the folders of a project's other packages.
fn member_globs(root: &Package) -> Result<Vec<String>, Fault> {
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
    pub(super) fn read(folder: &Folder<'a>) -> Result<Self, Fault> {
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

    /// The script that builds a package, if a test may load what it makes, and nothing else runs it.
    pub(super) fn needed_build(&self, package: &Package) -> Option<&'static str> {
        let script = package.build_script().filter(|_| !package.builds_in(&["prepare"]))?;
        let is_used = package.name().is_some_and(|name| self.packages().any(|other| other.depends_on(name)));
        let is_needed = is_used && package.built_entry().is_some()
            || !package.builds_in(&["pretest", "test"]) && package.tests_load_what_is_built();
        is_needed.then_some(script)
    }

    /// Each dependency from the work tree that a manager may have copied: its folder from `package`'s, and its name.
    pub(super) fn copies_in<'b>(&'b self, package: &'b Package) -> Vec<(String, &'b str)> {
        let listed = package.copied_dependencies().into_iter();
        let mut copies: Vec<_> = listed.map(|(path, name)| (format!("./{path}"), name)).collect();
        let is_injected = package.data["dependenciesMeta"].is_object()
            || self.root.folder.mentions("pnpm-workspace.yaml", &["injectWorkspacePackages"])
            || self.root.folder.mentions(".npmrc", &["inject-workspace-packages"]);
        for member in self.members.iter().filter(|_| is_injected) {
            if let Some(name) = member.name().filter(|name| package.depends_on(name)) {
                copies.push((format!("{WORKSPACE}/{}", member.folder.path()), name));
            }
        }
        copies
    }
}
