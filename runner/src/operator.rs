//! The operator's own programs and folders, outside any sandbox.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use crate::fault::Fault;

const ASKING_TIME: Duration = Duration::from_secs(30);
/// How many of a version manager's shims are looked through.
const MAX_SHIMS: usize = 200;

/// One of the operator's variables, unless it is empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

/// The folders of the operator's `PATH`. A relative one would mean the repository.
pub(crate) fn path_folders() -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().filter(|folder| folder.is_absolute())
}

/// The first program of this name on the operator's `PATH`.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    path_folders().map(|folder| folder.join(name)).find(|program| is_program(program))
}

/// `PATH`, with the real programs' folders before the shims of mise, asdf and Volta. Those shims read the
/// operator's settings, which no sandbox sees.
pub(crate) async fn path_past_shims() -> Vec<PathBuf> {
    let mut path = Vec::new();
    for folder in path_folders() {
        let base = folder.parent().unwrap_or(&folder);
        let is_of_shims = folder.ends_with("shims") && base.join("installs").is_dir();
        if is_of_shims && base.ends_with("mise") {
            path.extend(
                ask(&["mise", "bin-paths"])
                    .await
                    .iter()
                    .flat_map(|folders| folders.lines())
                    .map(PathBuf::from),
            );
        } else if is_of_shims {
            path.extend(behind_each_shim("asdf", &folder).await);
        } else if folder.join("volta-shim").exists() {
            path.extend(behind_each_shim("volta", &folder).await);
        }
        path.push(folder);
    }
    path
}

async fn behind_each_shim(manager: &str, shims: &Path) -> BTreeSet<PathBuf> {
    let names = std::fs::read_dir(shims)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    let asked = names.take(MAX_SHIMS).map(async |name| ask(&[manager, "which", &name]).await);
    let programs = futures_util::future::join_all(asked).await.into_iter().flatten();
    programs.filter_map(|program| Some(Path::new(&program).parent()?.to_owned())).collect()
}

pub(crate) fn is_program(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// The runner's folder beneath an XDG variable, or else beneath that variable's default in the home.
pub(crate) fn own_folder(variable: &str, default: &str) -> Result<PathBuf, Fault> {
    let path = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = path(variable).or_else(|| Some(path("HOME")?.join(default)));
    let base = base.ok_or_else(|| Fault::bad(format!("neither {variable} nor HOME is set")))?;
    Ok(base.join("jern-runner"))
}

/// What one of the operator's tools prints, if it succeeds.
pub(crate) async fn ask(argv: &[impl AsRef<str>]) -> Option<String> {
    let output = run(argv).await.filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// What one of the operator's tools prints on standard error.
pub(crate) async fn ask_for_complaint(argv: &[impl AsRef<str>]) -> Option<String> {
    Some(String::from_utf8_lossy(&run(argv).await?.stderr).into_owned())
}

/// It runs far from the repository, and so from its configuration.
async fn run(argv: &[impl AsRef<str>]) -> Option<Output> {
    let mut command = tokio::process::Command::new(find_program(argv.first()?.as_ref())?);
    command
        .args(argv[1..].iter().map(AsRef::as_ref))
        .current_dir("/")
        .env("npm_config_update_notifier", "false")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    tokio::time::timeout(ASKING_TIME, command.output()).await.ok()?.ok()
}
