//! Giving a project's own Playwright or Puppeteer the machine's Chromium, since neither can download one here.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jern_sandbox::HOME;
use serde_json::Value;

use crate::confine::{Confiner, Trust};
use crate::variables::{self, Variables};

/// Within the home.
const LAUNCHER: &str = ".cache/jern-runner/chromium";
/// Folders that may hold installed packages, in the work tree or the home. A `*` is any name.
const PACKAGES: [&str; 7] = [
    "node_modules",
    "*/node_modules",
    "node_modules/.pnpm/*/node_modules",
    "node_modules/.bun/*/node_modules",
    ".venv/lib/*/site-packages",
    "*/.venv/lib/*/site-packages",
    "venv/lib/*/site-packages",
];
/// Within such a folder: which build of each browser this Playwright looks for.
const PLAYWRIGHT_LISTS: [&str; 2] =
    ["playwright-core/browsers.json", "playwright/driver/package/browsers.json"];
/// Where Playwright's releases look for the build of that number.
const PLAYWRIGHT_PROGRAMS: [(&str, &str); 4] = [
    ("chromium", "chrome-linux/chrome"),
    ("chromium", "chrome-linux64/chrome"),
    ("chromium_headless_shell", "chrome-linux/headless_shell"),
    ("chromium_headless_shell", "chrome-headless-shell-linux64/chrome-headless-shell"),
];
const MAX_NAMES: usize = 5000;
const MAX_LIST_BYTES: u64 = 1 << 20;
const MAX_BUILDS: usize = 8;

/// Puts a launcher wherever an installed library will look for its browser. Returns the variables that name one.
pub(super) fn provide(confiner: &Confiner, chromium: Option<&Path>, tree: &Path, home: &Path) -> Variables {
    let Some(chromium) = chromium.and_then(|path| shlex::try_quote(path.to_str()?).ok()) else {
        return Variables::new();
    };
    // It runs within our sandbox, and cannot make one of its own.
    let trust = confiner.trust.as_ref().map(Trust::chromium_flag).unwrap_or_default();
    let script = format!("#!/bin/sh\nexec {chromium} --no-sandbox {trust} \"$@\"\n");
    // What setup put there stays.
    let put_launcher = |name: &str| {
        if home.join(name).symlink_metadata().is_err() && confiner.put(home, name, &script).is_ok() {
            let _ = std::fs::set_permissions(home.join(name), Permissions::from_mode(0o755));
        }
    };
    let mut builds = BTreeSet::new();
    let mut has_puppeteer = false;
    for root in [tree, home] {
        for packages in PACKAGES.iter().flat_map(|pattern| folders(root, pattern)) {
            has_puppeteer |= root.join(&packages).join("puppeteer-core").symlink_metadata().is_ok();
            builds.extend(
                PLAYWRIGHT_LISTS.iter().filter_map(|list| chromium_build(root, &packages.join(list))),
            );
        }
    }
    for build in builds.iter().take(MAX_BUILDS) {
        for (browser, program) in PLAYWRIGHT_PROGRAMS {
            put_launcher(&format!(".cache/ms-playwright/{browser}-{build}/{program}"));
        }
    }
    if !has_puppeteer {
        return Variables::new();
    }
    put_launcher(LAUNCHER);
    variables::of([("PUPPETEER_EXECUTABLE_PATH", format!("{HOME}/{LAUNCHER}").as_str())])
}

/// The folders beneath `root` that match `pattern`, through no link.
fn folders(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![PathBuf::new()];
    for segment in pattern.split('/') {
        let beneath = |folder: PathBuf| match segment {
            "*" => {
                let entries = std::fs::read_dir(root.join(&folder)).into_iter().flatten().flatten();
                entries.take(MAX_NAMES).map(|entry| folder.join(entry.file_name())).collect()
            }
            name => vec![folder.join(name)],
        };
        let is_folder = |path: &PathBuf| root.join(path).symlink_metadata().is_ok_and(|about| about.is_dir());
        found = found.into_iter().flat_map(beneath).filter(is_folder).take(MAX_NAMES).collect();
    }
    found
}

fn chromium_build(root: &Path, list: &Path) -> Option<u32> {
    let list = jern_worktree::read_plain_file(root, list.to_str()?, MAX_LIST_BYTES).ok()??;
    let list: Value = serde_json::from_slice(&list).ok()?;
    let chromium = list["browsers"].as_array()?.iter().find(|browser| browser["name"] == "chromium")?;
    chromium["revision"].as_str()?.parse().ok()
}
