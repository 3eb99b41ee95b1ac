//! What setup leaves in a work tree and a home, and how later commands find it.

use std::path::Path;

use jern_sandbox::{BIN, HOME, WORKSPACE};

use super::Environment;
use super::script::{HELPERS, WARNINGS};
use crate::confine::Confiner;
use crate::variables::Variables;

/// Where package managers put programs, in the work tree and in the home.
const IN_WORKSPACE: [&str; 3] = [".venv/bin", "venv/bin", "node_modules/.bin"];
const IN_HOME: [&str; 5] = [".venv/bin", ".local/bin", ".cargo/bin", "go/bin", ".dotnet/tools"];
/// Downloads that were only a means to an install are not worth keeping, and browsers come from no registry.
pub(crate) const QUIET: [(&str, &str); 14] = [
    ("CI", "true"),
    ("PIP_NO_CACHE_DIR", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("UV_CACHE_DIR", "/tmp/uv"),
    ("UV_LINK_MODE", "copy"),
    ("npm_config_cache", "/tmp/npm"),
    ("npm_config_audit", "false"),
    ("npm_config_fund", "false"),
    ("HUSKY", "0"),
    ("CYPRESS_INSTALL_BINARY", "0"),
    ("ELECTRON_SKIP_BINARY_DOWNLOAD", "1"),
    ("PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD", "1"),
    ("PUPPETEER_SKIP_DOWNLOAD", "1"),
    ("PUPPETEER_SKIP_CHROMIUM_DOWNLOAD", "1"),
];
const MAX_WARNING_BYTES: u64 = 1 << 20;
const MAX_WARNINGS: usize = 20;

impl Environment {
    /// Gives a fresh home the links to the chosen tools, and the helpers that the managers' steps use.
    pub(crate) fn furnish(&self, confiner: &Confiner, home: &Path) -> std::io::Result<()> {
        if self.setup.is_ok() || !self.toolchains.path().is_empty() {
            for (name, content) in HELPERS {
                confiner.put(home, name, content)?;
            }
        }
        self.toolchains.link_into(home)
    }

    /// Puts what was installed on `PATH`, after the runner's own program and before the machine's.
    pub(crate) fn add_installed(&self, variables: &mut Variables, workspace: &Path, home: &Path) {
        let mut folders = Vec::new();
        if self.setup.is_ok() {
            let in_workspace =
                IN_WORKSPACE.into_iter().chain(self.program_folders.iter().map(String::as_str));
            let in_workspace =
                in_workspace.filter(|folder| workspace.join(folder).is_dir() && !folder.contains(':'));
            folders.extend(in_workspace.map(|folder| format!("{WORKSPACE}/{folder}")));
            let in_home = IN_HOME.iter().filter(|folder| home.join(folder).is_dir());
            folders.extend(in_home.map(|folder| format!("{HOME}/{folder}")));
        }
        folders.extend(self.toolchains.path());
        let folders: String = folders.iter().map(|folder| format!(":{folder}")).collect();
        variables.entry("PATH".to_owned()).and_modify(|path| path.insert_str(BIN.len(), &folders));
        variables.extend(self.variables.clone());
    }

    /// The policy's tests, or else the inferred ones, after building anew what the agent's edits may have made stale.
    pub(crate) fn command_of_run_tests(&self, of_policy: Option<&str>) -> Option<String> {
        let tests = of_policy.or(self.test_command.as_deref())?;
        Some(match self.build.again() {
            Some(build) => format!("(\n{build}\n) || exit\n{tests}"),
            None => tests.to_owned(),
        })
    }
}

/// What the install into `home` had to do without.
pub(crate) fn install_warnings(home: &Path) -> Vec<String> {
    let bytes =
        jern_worktree::read_plain_file(home, WARNINGS, MAX_WARNING_BYTES).ok().flatten().unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    text.lines().take(MAX_WARNINGS).map(|line| jern_evidence::clip(line, 300)).collect()
}
