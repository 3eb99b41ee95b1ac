//! Django's tests, which need its settings: a site's `manage.py` names them, and a library's are looked for.

use std::sync::LazyLock;

use regex::Regex;

use crate::environment::files::{Folder, is_aside};
use crate::environment::shell::{quote, within};
use crate::environment::text::pattern;

const MAX_SETTINGS_FILES: usize = 200;
const USUAL_SETTINGS: [&str; 4] = ["tests.settings", "tests.test_settings", "test_settings", "test.settings"];

/// How a command or a variable names the settings.
static NAMES_SETTINGS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:--settings|--ds|DJANGO_SETTINGS_MODULE)[\s=:"']+([\w.]+)"#));

/// The outermost `manage.py`.
fn manage_py<'a>(folder: &Folder<'a>) -> Option<&'a str> {
    let found = folder.matching("{manage.py,*/manage.py}").into_iter();
    found.filter(|file| !is_aside(file) && folder.mentions(file, &["django"])).min_by_key(|file| file.len())
}

/// The command with which Django's own runner finds `tests`. It looks only beneath the folder in which it starts.
pub(super) fn test_command(folder: &Folder, tests: &[&str], they_import_it: bool) -> Option<String> {
    let manage = manage_py(folder);
    let site = manage.and_then(|file| file.strip_suffix("manage.py"));
    let holds_most =
        |site: &&str| 2 * tests.iter().filter(|file| file.starts_with(site)).count() > tests.len();
    if let Some(site) = site.filter(holds_most) {
        return Some(within(site.trim_end_matches('/'), "python3 manage.py test"));
    }
    if !they_import_it {
        return None;
    }
    if folder.has("runtests.py") {
        return Some("python3 runtests.py".to_owned());
    }
    match settings(folder) {
        Some(module) => Some(format!("python3 -m django test --settings={module}")),
        None => Some(format!("python3 {} test", quote(manage?))),
    }
}

/// The settings to give to pytest's plugin, unless pytest's own files have them.
pub(super) fn settings_for_pytest(folder: &Folder) -> Option<String> {
    let signs = ["DJANGO_SETTINGS_MODULE", "--ds", "settings.configure("];
    let own = folder.matching("{pyproject.toml,setup.cfg,pytest.ini,pytest.toml,conftest.py,*/conftest.py}");
    settings(folder).filter(|_| !own.iter().any(|file| folder.mentions(file, &signs)))
}

/// The module of the tests' settings: the one that a script names, or else one with a usual name.
fn settings(folder: &Folder) -> Option<String> {
    let scripts = ["tox.ini", "Makefile", "manage.py"].map(|file| folder.text(file).unwrap_or_default());
    let named = scripts.iter().flat_map(|text| NAMES_SETTINGS.captures_iter(text));
    let exists = |module: &&str| {
        let path = module.replace('.', "/");
        folder.has(&format!("{path}.py")) || folder.has(&format!("{path}/__init__.py"))
    };
    named.map(|found| found.extract::<1>().1[0]).chain(USUAL_SETTINGS).find(exists).map(str::to_owned)
}

/// Under a storage with a manifest, no page renders until the static files have been collected.
pub(super) fn collect_static(folder: &Folder) -> Option<String> {
    let site = manage_py(folder)?.strip_suffix("manage.py")?.trim_end_matches('/');
    let mut settings = folder.matching("**/{settings.py,settings/*.py}").into_iter().take(MAX_SETTINGS_FILES);
    let is_needed = settings.any(|file| folder.mentions(file, &["ManifestStaticFilesStorage"]));
    // Where that storage is for production alone, this may fail, and the tests do not mind.
    is_needed.then(|| within(site, "{ python3 manage.py collectstatic --noinput || true; }"))
}
