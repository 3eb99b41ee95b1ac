//! `jern-runner doctor`: starts a real sandbox, and a real browser in it, and reports on each layer.

use std::process::ExitCode;
use std::time::Duration;

use jern_browser::Channel;
use jern_sandbox::{Error, Identity, Landlock, Layer, Plan, Sandbox, View};
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::flags::Format;
use crate::confine::{Scratch, chromium, layer_store, loopback};
use crate::fault::{CANNOT_CONFINE, Fault};
use crate::plan::Limits;
use crate::spec::Spec;
use crate::variables;

const LAYERS: [(Layer, &str); 6] = [
    (Layer::Namespaces, "namespaces"),
    (Layer::Mounts, "mounts"),
    (Layer::Network, "loopback"),
    (Layer::Identity, "identity"),
    (Layer::Seccomp, "seccomp"),
    (Layer::Landlock, "landlock"),
];
/// Each Landlock ABI that added something which the sandbox's rules use.
const LANDLOCK_GAINS: [(u32, &str); 4] = [
    (3, "truncation"),
    (5, "ioctl on devices"),
    (6, "abstract unix sockets"),
    (9, "unix sockets with a path"),
];
const BROWSER_TIME: Duration = Duration::from_secs(20);

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    status: Status,
    detail: String,
    remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Attempts run, with less.
    Warning,
    Failed,
    /// An earlier layer failed.
    Untried,
}

impl Finding {
    fn new(name: &'static str, status: Status, detail: impl ToString) -> Self {
        Self { name, status, detail: detail.to_string(), remedy: None }
    }

    fn remedy(self, remedy: &str) -> Self {
        Self { remedy: Some(remedy.to_owned()).filter(|_| self.status != Status::Ok), ..self }
    }
}

pub(super) async fn run(format: Format) -> Result<ExitCode, Fault> {
    let scratch = Scratch::create()?;
    let mut view = View::system();
    variables::basics(&mut view).await;
    let browser = chromium::find(None, &mut view);
    let mut findings = match start(&scratch, view).await? {
        Ok(sandbox) => {
            let mut findings = held(sandbox.held());
            findings.push(cgroups(&sandbox));
            findings.push(try_browser(Some(&sandbox), browser).await);
            findings.push(sandbox.seal().await.map_or_else(
                |error| Finding::new("sealing", Status::Failed, error),
                |_| Finding::new("sealing", Status::Ok, "every process was ended, and none is left"),
            ));
            findings
        }
        Err(error) => failed(error).into_iter().chain([try_browser(None, browser).await]).collect(),
    };
    findings.push(try_git());
    findings.push(try_layers(&scratch)?);

    let is_ready = findings.iter().all(|finding| finding.status != Status::Failed);
    format.print(&serde_json::json!({"ok": is_ready, "checks": findings}), &table(&findings, is_ready));
    Ok(if is_ready { ExitCode::SUCCESS } else { CANNOT_CONFINE.into() })
}

async fn start(scratch: &Scratch, view: View) -> Result<Result<Sandbox, Error>, Fault> {
    let identity =
        match Identity::choose().and_then(|identity| identity.check_capabilities().map(|()| identity)) {
            Ok(identity) => identity,
            Err(error) => return Ok(Err(Error { layer: Layer::Namespaces, ..error })),
        };
    let plan = Plan {
        name: scratch.name(),
        identity,
        workspace: scratch.folder_for("workspace", identity)?,
        read_only: Vec::new(),
        home: scratch.folder_for("home", identity)?,
        view,
        program: "jern-runner".to_owned(),
        sockets: vec![jern_sandbox::Endpoint::Udp(loopback(53))],
        bounds: Limits::new(&Spec::default())?.bounds,
        landlock: Landlock::Required,
    };
    Ok(Sandbox::start(plan).await.map(|(sandbox, _)| sandbox))
}

fn held(held: &jern_sandbox::Held) -> Vec<Finding> {
    let details = [
        format!("own {}", held.namespaces.join(", ")),
        "a private root, with the system read-only".to_owned(),
        "the only interface".to_owned(),
        format!("uid {}, no capabilities, no_new_privs", held.uid),
        "the filter refuses what it should".to_owned(),
        landlock(held.landlock_abi.unwrap_or(0)),
    ];
    LAYERS.iter().zip(details).map(|((_, name), detail)| Finding::new(name, Status::Ok, detail)).collect()
}

/// The ABI, and what it leaves out of the rules.
fn landlock(abi: u32) -> String {
    let lacks: Vec<_> =
        LANDLOCK_GAINS.iter().filter(|(since, _)| abi < *since).map(|(_, gain)| *gain).collect();
    if lacks.is_empty() {
        format!("ABI {abi}")
    } else {
        format!("ABI {abi}, which does not cover {}", lacks.join(", "))
    }
}

fn cgroups(sandbox: &Sandbox) -> Finding {
    let held = sandbox.held();
    let detail = format!("processes are bounded by {}, and memory by {}", held.pids_by, held.memory_by);
    // Memory's error comes first. Without a cgroup, the bound on processes is hard all the same.
    match sandbox.cgroup_errors().first().filter(|_| !held.memory_by.starts_with("cgroup")) {
        None => Finding::new("cgroups", Status::Ok, detail),
        Some(Error { step, cause, remedy, .. }) => {
            let detail = format!("{detail}; cannot {step}: {cause}");
            Finding { remedy: remedy.clone(), ..Finding::new("cgroups", Status::Warning, detail) }
        }
    }
}

fn failed(error: Error) -> Vec<Finding> {
    let detail = format!("cannot {}: {}", error.step, error.cause);
    let finding =
        |name| Finding { remedy: error.remedy.clone(), ..Finding::new(name, Status::Failed, &detail) };
    let of_layer = |(layer, name): &(Layer, &'static str)| match layer.cmp(&error.layer) {
        std::cmp::Ordering::Less if error.layer != Layer::Control => {
            Finding::new(name, Status::Ok, "applied")
        }
        std::cmp::Ordering::Equal => finding(name),
        _ => Finding::new(name, Status::Untried, "another step failed first"),
    };
    let mut findings: Vec<_> = LAYERS.iter().map(of_layer).collect();
    if error.layer == Layer::Control {
        findings.insert(0, finding("init"));
    }
    findings
}

async fn try_browser(sandbox: Option<&Sandbox>, program: Result<std::path::PathBuf, String>) -> Finding {
    let (sandbox, program) = match (sandbox, program) {
        (_, Err(why)) => {
            return Finding::new("chromium", Status::Warning, "the browser tools will refuse").remedy(&why);
        }
        (None, Ok(program)) => return Finding::new("chromium", Status::Untried, program.display()),
        (Some(sandbox), Ok(program)) => (sandbox, program),
    };
    let ask = async {
        let (Channel { mut commands, mut messages, process: _running }, output) =
            chromium::start(sandbox, &program, loopback(9), &Default::default(), &[])
                .await
                .map_err(|cause| cause.to_string())?;
        let answer = async {
            commands
                .write_all(b"{\"id\":1,\"method\":\"Browser.getVersion\"}\0")
                .await
                .and(messages.read_u8().await)
        };
        answer.await.map_err(|_| output.last_lines())
    };
    match tokio::time::timeout(BROWSER_TIME, ask)
        .await
        .unwrap_or_else(|_| Err("it did not answer".to_owned()))
    {
        Ok(_) => Finding::new("chromium", Status::Ok, format!("{} answers from inside", program.display())),
        Err(why) => Finding::new(
            "chromium",
            Status::Warning,
            format!("{} does not start confined: {why}", program.display()),
        )
        .remedy("Install chromium-headless-shell, or name another build in JERN_CHROMIUM"),
    }
}

fn try_git() -> Finding {
    match std::process::Command::new("git").arg("--version").output() {
        Ok(output) if output.status.success() => {
            Finding::new("git", Status::Ok, String::from_utf8_lossy(&output.stdout).trim())
        }
        _ => {
            Finding::new("git", Status::Failed, "it is not on PATH").remedy("Run `sudo apt-get install git`")
        }
    }
}

/// Copies hold as much as overlays do, and only take longer.
fn try_layers(scratch: &Scratch) -> Result<Finding, Fault> {
    let layers = scratch.layers(layer_store()?, Identity::choose().ok());
    let detail = match (layers.store(), layers.why_copied()) {
        (Err(why), _) => format!("copies, with no layers: {why}"),
        (Ok(store), None) => format!("overlays, on the layers in {}", store.folder().display()),
        (Ok(store), Some(why)) => format!("copies of the layers in {}: {why}", store.folder().display()),
    };
    Ok(Finding::new("layers", Status::Ok, detail))
}

fn table(findings: &[Finding], is_ready: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for Finding { name, status, detail, remedy } in findings {
        let status = format!("{status:?}").to_lowercase();
        lines.push(format!("{status:9}{name:12}{detail}"));
        if let Some(remedy) = remedy {
            lines.push(format!("{:21}{remedy}.", ""));
        }
    }
    let verdict = if is_ready {
        "This machine can run attempts."
    } else {
        "This machine cannot run attempts until that is mended."
    };
    lines.extend([String::new(), verdict.to_owned()]);
    lines
}
