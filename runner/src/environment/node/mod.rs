//! What Node.js's package managers share: workspaces, the project's own scripts, and its tests.

mod built;
mod package;
mod suite;
mod workspace;

use self::package::Package;
use self::workspace::Workspace;
use super::catalog::Language;
use super::files::Folder;
use super::manager::Family;
use super::recipe::Recipe;
use super::registries::Registry;
use super::shell::{quote_all, within};
use super::want::Want;
use crate::fault::Fault;

pub(super) const FAMILY: Family = Family {
    language: Language::Node,
    registry: Registry::Npm,
    lockfiles: &[
        "**/{package.json,package-lock.json,npm-shrinkwrap.json,.npmrc}",
        "**/{yarn.lock,.yarnrc,.yarnrc.yml}",
        "**/.yarn/{patches,plugins,releases}/**",
        "**/{pnpm-lock.yaml,pnpm-workspace.yaml,.pnpmfile.*}",
        "**/{bun.lock,bun.lockb,bunfig.toml}",
        "**/*.{patch,tgz}",
    ],
    covers: workspace::covers,
};

/// What differs between the managers.
pub(super) struct Dialect {
    pub(super) program: &'static str,
    /// Installs the dependencies, and runs their install scripts.
    pub(super) install: Vec<String>,
    /// The version to get where the project pins none, with the file that implies it.
    pub(super) implied: Option<(String, &'static str)>,
    /// Whether running a script also runs those named `pre` and `post` before its name.
    pub(super) runs_hooks: bool,
    /// Runs the `test` script of each member of a workspace that has one.
    pub(super) test_members: Option<&'static str>,
}

/// The file that makes this folder a project of `program`'s: the manifest if that names a manager, else a lockfile.
pub(super) fn marker(folder: &Folder, program: &str, lockfiles: &[&str]) -> Option<String> {
    let manifest = folder.first_of(&["package.json"])?;
    let lockfile = folder.first_of(lockfiles);
    match Package::read(folder).ok().and_then(|package| package.manager()) {
        Some((named, _)) => (named == program).then(|| lockfile.unwrap_or(manifest)),
        None => lockfile,
    }
}

/// The version of its manager that the project pins.
pub(super) fn pinned_version(folder: &Folder) -> Option<String> {
    Package::read(folder).ok()?.manager()?.1
}

pub(super) fn recipe(folder: &Folder, dialect: Dialect) -> Result<Recipe, Fault> {
    let workspace = Workspace::read(folder)?;
    let mut recipe =
        Recipe { needs: vec!["node", "npm"], wants: wants(&workspace.root, &dialect), ..Recipe::default() };
    // npm would otherwise ask its registry at every command, and be refused.
    recipe.variables.insert("npm_config_update_notifier".to_owned(), "false".to_owned());
    recipe.leftovers =
        vec!["node_modules/", ".nyc_output/", ".eslintcache", "*.tsbuildinfo", "/.yarn/install-state.gz"];
    if !folder.child("coverage").has_files() {
        recipe.leftovers.push("/coverage/");
    }

    recipe.install.push("use_node_headers".to_owned());
    let scripted = workspace.packages().filter(|package| package.has_install_scripts());
    let manifests: Vec<_> =
        scripted.map(|package| format!("./{}package.json", workspace.prefix_of(package))).collect();
    if !manifests.is_empty() {
        recipe.install.push(format!("hold_scripts {}", quote_all(manifests)));
    }
    for package in workspace.in_build_order() {
        let way = workspace.prefix_of(package);
        let here = |command: String| within(way.trim_end_matches('/'), &command);
        let run = |script: &str| here(format!("{} run {script}", dialect.program));
        let refresh = |(source, name): &(String, &str)| {
            here(format!("refresh_copy {}", quote_all([source, &format!("./node_modules/{name}")])))
        };
        // A package may depend on itself, so that its tests load it by name.
        let (of_itself, of_others): (Vec<_>, Vec<_>) = workspace
            .copies_in(package)
            .into_iter()
            .partition(|(source, _)| source.split('/').all(|name| ["", "."].contains(&name)));
        recipe.compile.extend(of_others.iter().map(refresh));
        if package.is_native() {
            recipe.compile.push("use_node_headers".to_owned());
            if package.script("install").is_none() {
                recipe.compile.push(here("npm exec --offline --call 'node-gyp rebuild'".to_owned()));
            }
        }
        for script in package.install_scripts(dialect.runs_hooks) {
            if script == "prepare" || package.is_native() {
                recipe.compile.push(run(script));
            } else {
                recipe.link.push(run(script));
            }
        }
        recipe.compile.extend(workspace.needed_build(package).map(run));
        recipe.compile.extend(of_itself.iter().map(refresh));
    }
    recipe.test = suite::command(&workspace, dialect.program, dialect.test_members);
    recipe.install.extend(dialect.install);
    Ok(recipe)
}

fn wants(root: &Package, dialect: &Dialect) -> Vec<Want> {
    let manifest = root.folder.shown("package.json");
    let (data, program) = (&root.data, dialect.program);
    let runtime = &data["devEngines"]["runtime"];
    let for_development = runtime["version"].as_str().filter(|_| runtime["name"] == "node");
    let of_node = [data["volta"]["node"].as_str(), for_development, data["engines"]["node"].as_str()];
    let mut wants: Vec<_> =
        of_node.into_iter().flatten().map(|version| Want::new("node", version, &manifest)).collect();

    let pinned = root.manager().and_then(|(_, version)| version);
    let stated = [pinned.as_deref(), data["volta"][program].as_str(), data["engines"][program].as_str()];
    wants.extend(stated.into_iter().flatten().map(|version| Want::new(program, version, &manifest)));
    wants.push(match dialect.implied.as_ref().filter(|_| pinned.is_none()) {
        Some((version, file)) => Want::new(program, version, &root.folder.shown(file)),
        None => Want::manager(program, None, &manifest),
    });
    wants
}
