//! Finding Chromium, and starting it inside a sandbox.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jern_browser::{Channel, Launcher};
use jern_sandbox::{APART_HOME, Command, Sandbox, View};
use tokio::net::UnixStream;

use super::confinement::Confinement;
use super::shell::{Job, Output};
use crate::operator::{find_program, is_program};
use crate::support::lock;
use crate::variables::{TIME_ZONE, Variables};

const SETTING: &str = "JERN_CHROMIUM";
/// The headless shell first: it starts in a third of the time, in half the memory.
const NAMES: [&str; 7] = [
    "chromium-headless-shell",
    "chrome-headless-shell",
    "headless_shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
];
const INSTALL: &str = "On Debian, run `sudo apt-get install chromium-headless-shell`. On Ubuntu, run \
    `npx @puppeteer/browsers install chrome-headless-shell@stable` and set JERN_CHROMIUM to the path that it prints, \
    or install Google Chrome's .deb";

/// Finds a Chromium that can run confined, and shows its files in `view`. The error is what the browser tools answer.
pub(crate) fn find(setting: Option<&Path>, view: &mut View) -> Result<PathBuf, String> {
    let setting = setting
        .map(Path::to_owned)
        .or_else(|| std::env::var_os(SETTING).filter(|path| !path.is_empty()).map(PathBuf::from));
    let candidates: Vec<_> = match setting {
        Some(path) => {
            let program =
                Some(path.clone()).filter(|path| is_program(path)).or_else(|| find_program(path.to_str()?));
            vec![program.ok_or_else(|| {
                format!("{} is not a program; mend {SETTING} or browser.path", path.display())
            })?]
        }
        None => NAMES.into_iter().filter_map(find_program).collect(),
    };
    let Some(program) =
        candidates.iter().find(|program| !is_snap(program)).and_then(|program| program.canonicalize().ok())
    else {
        return Err(match candidates.first() {
            Some(snap) => {
                format!("{} is a snap, which cannot run inside another sandbox. {INSTALL}", snap.display())
            }
            None => format!("Chromium is not installed. {INSTALL}"),
        });
    };
    view.show(&program);
    // An unpacked build keeps its data beside its program.
    if let Some(folder) = program.parent().filter(|folder| folder.join("icudtl.dat").exists()) {
        view.show(folder);
    }
    Ok(program)
}

/// A snap's command is a link to `snap` itself, or Ubuntu's script that calls it.
fn is_snap(program: &Path) -> bool {
    let real = program.canonicalize().unwrap_or_else(|_| program.to_owned());
    let mut head = Vec::new();
    let _ = std::fs::File::open(&real).and_then(|file| file.take(8192).read_to_end(&mut head));
    let script = String::from_utf8_lossy(&head);
    real.starts_with("/snap")
        || real.ends_with("snap")
        || script.starts_with("#!") && ["/snap/bin/", "snap run "].iter().any(|call| script.contains(call))
}

/// Starts Chromium with the agent's identity, filters and network, in a Landlock domain of its own.
pub(crate) async fn start(
    sandbox: &Sandbox,
    program: &Path,
    proxy: std::net::SocketAddr,
    variables: &Variables,
    more_flags: &[String],
) -> io::Result<(Channel, Output)> {
    // Socket pairs, since a pipe could be opened again through /proc.
    let (commands, its_input) = UnixStream::pair()?;
    let (messages, its_output) = UnixStream::pair()?;
    let blocking =
        |end: UnixStream| end.into_std().and_then(|end| end.set_nonblocking(false).map(|()| end.into()));
    // Each start gets a clean profile, which only a process in that domain can write.
    let prepare = r#"rm -rf profile && mkdir -p profile/Default && printf %s "$0" > profile/Default/Preferences && exec "$@""#;
    let argv =
        ["/bin/sh", "-c", prepare, jern_browser::PREFERENCES, &program.to_string_lossy()].map(str::to_owned);
    let command = Command::new(
        argv.into_iter()
            .chain(jern_browser::arguments(proxy, &format!("{APART_HOME}/profile")))
            .chain(more_flags.iter().cloned()),
    )
    .envs([
        ("PATH", "/usr/local/bin:/usr/bin:/bin"),
        ("HOME", APART_HOME),
        ("TMPDIR", APART_HOME),
        ("LANG", "C.UTF-8"),
    ])
    .envs(variables.iter().filter(|(name, _)| TIME_ZONE.contains(&name.as_str())))
    .channels([blocking(its_input)?, blocking(its_output)?])
    .apart();
    let Job { process, output } = Job::start(sandbox, command).await?;
    Ok((Channel { commands, messages, process: Box::new(process) }, output))
}

/// Starts the browser of one confinement, when a tool first needs it.
pub(crate) struct Starter {
    pub(crate) confinement: Arc<Confinement>,
    pub(crate) program: Result<PathBuf, String>,
    pub(crate) output: Mutex<Option<Output>>,
}

#[async_trait::async_trait]
impl Launcher for Starter {
    async fn launch(&self) -> Result<Channel, String> {
        let Confinement { sandbox, proxy_address, variables, chromium_flag, .. } = &*self.confinement;
        let started =
            start(sandbox, self.program.as_ref()?, *proxy_address, variables, chromium_flag.as_slice()).await;
        let (channel, output) =
            started.map_err(|cause| format!("the browser could not be started: {cause}"))?;
        *lock(&self.output) = Some(output);
        Ok(channel)
    }

    fn last_words(&self) -> String {
        lock(&self.output).as_ref().map(Output::last_lines).unwrap_or_default()
    }
}
