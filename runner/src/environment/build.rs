//! What is built from the project's own sources. None of it is cached, and each check builds it afresh.

use super::catalog::Language;
use super::inspection::Inspection;
use super::products::{self, Products};
use super::recipe::Recipe;
use super::script;
use super::shell::{quote, quote_all};

/// With these, pip builds from what setup stocked, and asks no index.
const OFFLINE_PIP: &str = "export PIP_NO_INDEX=1 PIP_FIND_LINKS=~/.local/share/jern-runner/wheels";

#[derive(Default)]
pub(crate) enum Build {
    #[default]
    Nothing,
    /// The package managers' steps, or the spec's `environment.build`.
    Known {
        /// For a tree in which nothing is built yet.
        fresh: String,
        /// For one in which that has run, and whose sources may have changed since. It may be empty.
        again: String,
    },
    /// The operator's own setup command, which may or may not build anything.
    WithinSetup {
        setup: String,
        /// How the managers would build the JavaScript packages. It may be empty.
        scripts: String,
    },
}

/// A command that brings what is built up to date.
pub(crate) struct Rebuild {
    pub(crate) command: String,
    /// What it means for a check if the command fails.
    pub(crate) failure: &'static str,
}

impl Build {
    pub(super) fn of_projects(inspection: &Inspection) -> Self {
        let all_steps = |recipe: &Recipe| [&recipe.link[..], &recipe.compile].concat();
        let fresh = script::build(inspection, &inspection.projects, all_steps);
        let again = script::build(inspection, &inspection.projects, |recipe| recipe.compile.clone());
        if fresh.is_empty() { Self::Nothing } else { Self::Known { fresh, again } }
    }

    pub(super) fn within_setup(inspection: &Inspection, setup: &str) -> Self {
        let of_node = inspection.projects.iter().filter(|project| project.language() == Language::Node);
        let scripts = script::build(inspection, of_node, |recipe| recipe.compile.clone());
        Self::WithinSetup { setup: setup.to_owned(), scripts }
    }

    pub(super) fn stated(command: &str) -> Self {
        if command.is_empty() {
            Self::Nothing
        } else {
            Self::Known { fresh: command.to_owned(), again: command.to_owned() }
        }
    }

    /// What runs once the dependencies are there, before the agent starts.
    pub(crate) fn first(&self) -> Option<&str> {
        match self {
            Self::Known { fresh, .. } => Some(fresh),
            Self::Nothing | Self::WithinSetup { .. } => None,
        }
    }

    /// What the agent's `run_tests` runs before the tests.
    pub(crate) fn again(&self) -> Option<&str> {
        match self {
            Self::Known { again, .. } if !again.is_empty() => Some(again),
            _ => None,
        }
    }

    /// What a check runs first, in a tree as the install left it, with the `changed` files on top.
    pub(crate) fn for_check(&self, products: &Products, changed: &[String]) -> Option<Rebuild> {
        match self {
            Self::Nothing => None,
            Self::Known { fresh, .. } => {
                Some(Rebuild { command: fresh.clone(), failure: "the project could not be built" })
            }
            Self::WithinSetup { setup, scripts } => after_own_setup(setup, scripts, products, changed),
        }
    }
}

/// Makes again what the operator's `setup` made from sources that have `changed`.
fn after_own_setup(setup: &str, scripts: &str, products: &Products, changed: &[String]) -> Option<Rebuild> {
    let touches = |is_source: fn(&str) -> bool| changed.iter().any(|path| is_source(path));
    let setup_again = format!("(\n{OFFLINE_PIP}\n{setup}\n)");
    if !products.native.is_empty() && touches(products::is_native_source) {
        // Some builds go on without a module that does not compile, and the old one would be loaded.
        let modules = products.native.iter().filter(|name| name.ends_with(".so") || name.ends_with(".node"));
        return Some(Rebuild {
            command: format!("rm -f -- {}\n{setup_again}", quote_all(modules)),
            failure: "native code was not built again (environment.build can say how), since setup failed on the change",
        });
    }

    let mut steps = Vec::new();
    if products.has_python_copy() && !changed.is_empty() {
        // The whole command comes last, since it may need its network for something else.
        let renew = |prefix: &String| format!("local_packages_in {} renew", quote(prefix));
        let renewals: Vec<_> = products.python_copies.iter().map(renew).collect();
        steps.push(if renewals.is_empty() {
            setup_again
        } else {
            format!("(\n{}\n{} || {setup_again}\n)", script::READ_HELPERS, renewals.join(" && "))
        });
    }
    if !products.scripts.is_empty() && !scripts.is_empty() && touches(products::is_script_source) {
        steps.push(format!("(\n{scripts}\n)"));
    }
    (!steps.is_empty()).then(|| Rebuild {
        command: steps.join(" && "),
        failure: "what setup made of the project was not built again (environment.build can say how)",
    })
}
