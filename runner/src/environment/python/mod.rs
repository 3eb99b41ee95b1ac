//! What Python's package managers share: the virtual environment, and the project's own place in it.

mod django;
mod lists;
mod manifest;
mod siblings;
mod suite;
mod workflows;

pub(super) use self::lists::requirement_files;
pub(super) use self::manifest::Manifest;
pub(super) use self::siblings::needed_siblings;
pub(super) use self::suite::test_files;
use super::catalog::Language;
use super::files::{Folder, is_named_by, strings};
use super::manager::Family;
use super::recipe::{Place, Recipe};
use super::registries::Registry;
use super::text::slug;
use crate::fault::Fault;

pub(super) const FAMILY: Family = Family {
    language: Language::Python,
    registry: Registry::Pip,
    lockfiles: &[
        "**/*requirements*.{txt,in}",
        "**/requirements/**",
        "**/constraints*.txt",
        "**/*.lock",
        "**/*.whl",
        "**/{pyproject,uv,poetry,pdm}.toml",
        "**/{setup.cfg,setup.py,tox.ini,Pipfile}",
    ],
    covers,
};

/// `.gitignore` lines for what Python and its test tools leave in any repository.
pub(super) const LEFTOVERS: [&str; 10] = [
    "__pycache__/",
    "*.pyc",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".hypothesis/",
    ".tox/",
    ".nox/",
    ".coverage",
    "*.egg-info/",
];

fn covers(outer: &Folder, inner: &Folder) -> bool {
    let way = outer.way_to(inner).unwrap_or_default();
    let pyproject = outer.data("pyproject.toml").unwrap_or_default();
    let workspace = &pyproject["tool"]["uv"]["workspace"];
    let is_member =
        is_named_by(strings(&workspace["members"]), way) && !is_named_by(strings(&workspace["exclude"]), way);
    let as_dependency =
        [format!("./{way}"), format!("-e {way}"), format!("-r {way}/"), format!("path = \"{way}")];
    let as_dependency: Vec<_> = as_dependency.iter().map(String::as_str).collect();
    let mut lists = requirement_files(outer).into_iter().chain(["pyproject.toml".to_owned()]);
    // A list of requirements with no tests beside it, within a project, is usually a deployment's.
    let is_only_a_list =
        inner.first_of(&["pyproject.toml", "setup.py"]).is_none() && test_files(inner, &[]).is_empty();
    is_member || is_only_a_list || lists.any(|file| outer.mentions(&file, &as_dependency))
}

/// The project's virtual environment, as the sandbox sees it.
pub(super) fn environment_of(place: &Place) -> String {
    let home = jern_sandbox::HOME;
    if place.is_first {
        format!("{home}/.venv")
    } else {
        format!("{home}/.venvs/{}", slug(place.folder.path()))
    }
}

/// The recipe of a project whose manager installs its dependencies by `steps`, into the active environment.
pub(super) fn recipe(place: &Place, manifest: &Manifest, mut steps: Vec<String>) -> Result<Recipe, Fault> {
    let folder = &place.folder;
    let environment = environment_of(place);
    let activate = format!(". {environment}/bin/activate");
    let suite = suite::find(place, manifest);
    let mut recipe = Recipe { wants: manifest.wants(), installs_into_home: true, ..Recipe::default() };
    if suite.as_ref().is_some_and(|suite| suite.needs_pytest) {
        steps.push("{ python -c 'import pytest' 2>/dev/null || pip install pytest; }".to_owned());
        if manifest.mentions("--cov") || folder.mentions("pytest.ini", &["--cov"]) {
            steps.push("{ python -c 'import pytest_cov' 2>/dev/null || pip install pytest-cov; }".to_owned());
        }
    }
    if steps.is_empty() && !manifest.is_package() && !has_source_folder(folder) {
        return Ok(Recipe { test: suite.map(|suite| suite.command), ..recipe });
    }

    let kind = match (manifest.is_package(), manifest.is_compiled()) {
        (true, true) => "compiled",
        (true, false) if manifest.has_build_settings() => "pure",
        (true, false) => "guessed",
        (false, _) => "loose",
    };
    recipe.needs.push("python3");
    recipe.install = vec![format!("make_venv {environment}"), activate.clone()];
    recipe.install.extend(steps);
    recipe.install.push(format!("local_packages detach {kind}"));
    let attach = format!("{activate} && local_packages attach");
    if kind == "compiled" {
        recipe.compile.push(attach);
        recipe.leftovers.extend(["/build/", "*.so"]);
    } else {
        recipe.link.push(attach);
    }
    recipe.variables.insert("VIRTUAL_ENV".to_owned(), environment);
    if let Some(suite) = suite {
        recipe.compile.extend(suite.preparation.map(|command| format!("{activate} && {command}")));
        recipe.test =
            Some(if place.is_first { suite.command } else { format!("{activate} && {}", suite.command) });
    }
    Ok(recipe)
}

/// Whether the modules are in `src`, where no test finds them by itself.
fn has_source_folder(folder: &Folder) -> bool {
    !folder.has("src/__init__.py") && folder.child("src").files().any(|file| file.ends_with(".py"))
}
