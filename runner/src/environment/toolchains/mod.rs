//! The versions of tools that a repository asks for, and putting them on the sandbox's `PATH`.
//!
//! Each project folder gets a folder of links in the home, which lead to the machine's copies or to those
//! that setup gets. So a command can name its tools in the same way on every machine.

mod choice;
mod machine;
mod tool;
mod wishes;

use std::path::{Path, PathBuf};
use std::{fs, io};

use jern_evidence::Toolchain;
use jern_sandbox::{HOME, View};

use self::choice::{Choice, GOT};
pub(crate) use self::machine::Versions;
pub(super) use self::machine::locate;
use self::tool::{Source, TOOLS, Tool};
use super::files::Files;
use super::registries::Registry;
use super::survey::Project;
use super::text::slug;
use super::want::Want;

/// Within the home. No cache entry may hold anything there.
const LINKS: &str = ".config/jern-runner/bin";

/// Which of the tools that the machine lacks setup is to get.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Getting {
    All,
    /// Those whose version the repository states. The operator's own command needs no other.
    Pinned,
    Nothing,
}

#[derive(Default)]
pub(crate) struct Toolchains {
    folders: Vec<OfFolder>,
    /// A version file that cannot be read.
    pub(crate) fault: Option<String>,
}

struct OfFolder {
    path: String,
    /// Whether its tools are on every command's `PATH`.
    is_main: bool,
    choices: Vec<Choice>,
}

impl Toolchains {
    pub(super) async fn choose(files: &Files, projects: &[Project], getting: Getting) -> Self {
        let mut by_folder: Vec<(&str, bool, Vec<Want>)> = Vec::new();
        for project in projects {
            let (path, is_main, wants) = (project.path.as_str(), project.is_first, &project.recipe.wants[..]);
            match by_folder.iter_mut().find(|(known, ..)| *known == path) {
                Some(known) => *known = (path, known.1 || is_main, [&known.2, wants].concat()),
                None => by_folder.push((path, is_main, wants.to_vec())),
            }
        }
        if by_folder.is_empty() {
            by_folder.push((".", true, Vec::new()));
        }

        let mut chosen = Self::default();
        for (path, is_main, of_manifests) in by_folder {
            let folder = files.root().child(if path == "." { "" } else { path });
            let mut choices: Vec<Choice> = Vec::new();
            for tool in TOOLS.iter().filter(|tool| !is_settled_elsewhere(tool, path, projects)) {
                let pinned = wishes::pinned(tool, &folder).unwrap_or_else(|fault| {
                    chosen.fault = Some(fault.to_string());
                    None
                });
                let mut wants = Vec::from_iter(pinned);
                wants.extend(of_manifests.iter().filter(|want| want.name == tool.name).cloned());
                wants.extend(npm_for_old_node(tool, &choices));
                // Nothing has to be settled for a manager that is there anyway, or that no step will run.
                let is_pinned = wants.iter().any(|want| want.wanted.is_some());
                if is_pinned || !wants.is_empty() && getting == Getting::All && tool.name != "npm" {
                    choices.push(chosen.choice_for(tool, wants, getting != Getting::Nothing).await);
                }
            }
            if !choices.is_empty() {
                chosen.folders.push(OfFolder { path: path.to_owned(), is_main, choices });
            }
        }
        chosen
    }

    /// Asks the machine once for the same wishes, which the members of a large repository tend to share.
    async fn choice_for(&self, tool: &'static Tool, wants: Vec<Want>, may_get: bool) -> Choice {
        let wanted =
            |wants: &[Want]| wants.iter().map(|want| (want.name, want.wanted.clone())).collect::<Vec<_>>();
        match self.choices().find(|earlier| wanted(&earlier.wants) == wanted(&wants)) {
            Some(earlier) => Choice { wants, ..earlier.clone() },
            None => Choice::make(tool, wants, may_get).await,
        }
    }

    fn choices(&self) -> impl Iterator<Item = &Choice> {
        self.folders.iter().flat_map(|folder| &folder.choices)
    }

    /// The machine's copies that will run.
    fn installed(&self) -> impl Iterator<Item = (&'static Tool, &Path)> {
        let chosen = self.choices().filter(|choice| choice.get.is_none());
        chosen.filter_map(|choice| Some((choice.tool, choice.installed.as_ref()?.program.as_path())))
    }

    /// Whether a program will be there although `PATH` may lack it.
    pub(super) fn supplies(&self, program: &str) -> bool {
        self.installed().any(|(tool, _)| tool.programs.contains(&program))
    }

    /// The commands that get what the machine lacks.
    pub(super) fn steps(&self) -> Vec<String> {
        let mut steps: Vec<_> =
            self.choices().filter_map(|choice| Some(choice.get.as_ref()?.step.clone())).collect();
        steps.sort();
        steps.dedup();
        steps
    }

    /// The registries that those commands use.
    pub(super) fn registries(&self) -> impl Iterator<Item = Registry> {
        let got = self.choices().filter(|choice| choice.get.is_some());
        got.map(|choice| if choice.tool.source == Source::PyPi { Registry::Pip } else { Registry::Npm })
    }

    /// The folder of links for a project's folder, as the sandbox sees it.
    pub(super) fn folder_of(&self, path: &str) -> Option<String> {
        self.folders
            .iter()
            .any(|folder| folder.path == path)
            .then(|| format!("{HOME}/{LINKS}/{}", slug(path)))
    }

    /// The folders of links that every command has on its `PATH`.
    pub(crate) fn path(&self) -> Vec<String> {
        self.folders
            .iter()
            .filter(|folder| folder.is_main)
            .filter_map(|folder| self.folder_of(&folder.path))
            .collect()
    }

    /// The chosen copies by real path, each with its program's name. What setup makes may link to them.
    pub(super) fn real_programs(&self) -> Vec<(String, PathBuf)> {
        self.installed()
            .filter_map(|(tool, path)| Some((tool.program().to_owned(), path.canonicalize().ok()?)))
            .collect()
    }

    /// The versions of the machine's copies. A cache entry is for these alone.
    pub(super) fn versions(&self) -> Vec<String> {
        let version =
            |choice: &Choice| Some(format!("{} {}", choice.tool.name, choice.installed.as_ref()?.version));
        self.choices().filter_map(version).collect()
    }

    /// Shows the chosen copies, which may lie in the operator's home.
    pub(crate) fn show(&self, view: &mut View) {
        for (_, program) in self.installed() {
            jern_sandbox::Toolchains::expose_program(view, program);
        }
    }

    /// Makes the folders of links, in a home that no sandbox has had yet.
    pub(crate) fn link_into(&self, home: &Path) -> io::Result<()> {
        for OfFolder { path, choices, .. } in &self.folders {
            let folder = home.join(LINKS).join(slug(path));
            fs::create_dir_all(&folder)?;
            // A manager's own choice wins over the copy that came with its language.
            let links: std::collections::BTreeMap<_, _> = choices.iter().flat_map(links).collect();
            for (name, target) in links {
                std::os::unix::fs::symlink(target, folder.join(name))?;
            }
        }
        Ok(())
    }

    /// What was asked for and what runs, with a note wherever they differ. Before setup, `home` is `None`.
    pub(crate) fn report(&self, home: Option<&Path>) -> (Vec<Toolchain>, Vec<String>) {
        let mut toolchains = Vec::new();
        let mut notes = Vec::new();
        for choice in self.choices() {
            let of_machine = choice.installed.as_ref().map(|copy| (copy.version.clone(), copy.label.clone()));
            let found = match (&choice.get, home) {
                (None, _) => of_machine,
                (Some(_), None) => None,
                (Some(get), Some(home)) => {
                    let said = jern_worktree::read_plain_file(
                        home,
                        &format!("{GOT}/{}/version", get.folder),
                        1 << 10,
                    );
                    let said = String::from_utf8_lossy(&said.ok().flatten().unwrap_or_default()).into_owned();
                    machine::version_in(&said).map(|version| (version, said)).or(of_machine)
                }
            };
            let is_settled = choice.get.is_none() || home.is_some();
            for want in &choice.wants {
                let Some(wanted) = &want.wanted else { continue };
                let version = found.as_ref().map(|(version, _)| version.to_string());
                let toolchain = Toolchain::new(want.name, wanted, &want.from, version.clone());
                if toolchains.contains(&toolchain) {
                    continue;
                }
                toolchains.push(toolchain);
                if is_settled
                    && !found
                        .as_ref()
                        .is_some_and(|(version, label)| want.is_met_by(choice.tool, version, label))
                {
                    let instead = version
                        .map_or("there is none".to_owned(), |version| format!("{version} runs in its place"));
                    notes.push(format!("{} asks for {} {wanted}, and {instead}", want.from, want.name));
                }
            }
        }
        (toolchains, notes)
    }
}

/// Whether this folder shares the main `PATH` with the first project of the tool's language, whose version wins.
fn is_settled_elsewhere(tool: &Tool, path: &str, projects: &[Project]) -> bool {
    let is_user = |project: &Project| project.language().toolchain() == tool.name;
    let here = || projects.iter().filter(|project| project.path == path);
    projects.iter().any(is_user) && here().any(|project| project.is_first) && !here().any(is_user)
}

/// A registry's Node.js comes without npm, and the machine's npm may be too new to run on it.
fn npm_for_old_node(tool: &Tool, earlier: &[Choice]) -> Option<Want> {
    let node = earlier.iter().find(|choice| choice.tool.name == "node" && tool.name == "npm")?;
    let wanted = match node.get.as_ref()?.major? {
        ..12 => "6",
        12..18 => "8",
        18..20 => "10",
        _ => return None,
    };
    Some(Want::new("npm", wanted, &node.wants.first()?.from))
}

/// Each program of a choice, with where its link leads. One that dangles is passed over, for the machine's.
fn links(choice: &Choice) -> Vec<(&'static str, PathBuf)> {
    let programs = choice.tool.programs.iter().copied();
    match (&choice.get, &choice.installed) {
        (Some(get), _) => programs
            .map(|name| (name, PathBuf::from(format!("{HOME}/{GOT}/{}/bin/{name}", get.folder))))
            .collect(),
        (None, Some(copy)) if choice.tool.name == "python" => {
            programs.map(|name| (name, copy.program.clone())).collect()
        }
        (None, Some(copy)) => programs.map(|name| (name, copy.program.with_file_name(name))).collect(),
        (None, None) => Vec::new(),
    }
}
