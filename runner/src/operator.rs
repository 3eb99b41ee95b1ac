//! The operator's own programs and folders, outside any sandbox.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

const ASKING_TIME: Duration = Duration::from_secs(30);

/// The first program of this name on the operator's `PATH`.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let folders: Vec<_> =
        std::env::split_paths(&std::env::var_os("PATH")?).filter(|folder| folder.is_absolute()).collect();
    folders.iter().map(|folder| folder.join(name)).find(|program| is_program(program))
}

pub(crate) fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// The runner's folder beneath an XDG variable, or else beneath that variable's default in the home.
pub(crate) fn own_folder(variable: &str, default: &str) -> Result<PathBuf, String> {
    let path = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = path(variable).or_else(|| Some(path("HOME")?.join(default)));
    base.map(|base| base.join("jern-runner")).ok_or_else(|| format!("neither {variable} nor HOME is set"))
}

/// Runs one of the operator's tools, far from the repository and so from its configuration.
pub(crate) async fn ask(argv: &[impl AsRef<str>]) -> Option<String> {
    let mut command = tokio::process::Command::new(find_program(argv.first()?.as_ref())?);
    command
        .args(argv[1..].iter().map(AsRef::as_ref))
        .current_dir("/")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output =
        tokio::time::timeout(ASKING_TIME, command.env("npm_config_update_notifier", "false").output())
            .await
            .ok()?
            .ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
