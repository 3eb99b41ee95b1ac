//! A real PostgreSQL or Redis, in a sandbox of its own that reaches no network. The runner carries
//! the agent's connections to its unix socket.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jern_evidence::Phase;
use jern_policy::Service;
use jern_proxy::Reach;
use jern_sandbox::{Command, WORKSPACE};
use rustix::fs::{FileType, Mode, OFlags};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::confine::confinement::{Confinement, Confiner, Purpose};
use crate::confine::shell::Job;
use crate::fault::Fault;
use crate::operator::{ask, find_program};

pub(super) const POSTGRES_PORT: u16 = 5432;
pub(super) const REDIS_PORT: u16 = 6379;
pub(super) const READY_PAUSE: Duration = Duration::from_millis(50);
const MAX_CONNECTIONS: usize = 256;
const DEBIAN_POSTGRES: &str = "/usr/lib/postgresql";

/// An installed server, and how to run it.
pub(super) struct Server {
    /// A shell script, whose `$0` is the server's folder.
    script: &'static str,
    folder: PathBuf,
    socket: &'static str,
    /// What it prints once it takes connections.
    ready: &'static str,
    /// Says so if it is not the declared version.
    pub(super) other_version: Option<String>,
}

impl Server {
    pub(super) async fn find(service: &Service, port: u16) -> Result<Self, String> {
        let missing = |package| {
            format!(
                "{service} is not installed on this machine; its operator can run `sudo apt-get install {package}`"
            )
        };
        let (title, program, server) = match port {
            POSTGRES_PORT => {
                let program = find_postgres(service.version()).ok_or_else(|| missing("postgresql"))?;
                let script = r#""$0/initdb" -D data -U postgres -A trust -E UTF8 --no-sync >/dev/null &&
                    exec "$0/postgres" -D data -k "$PWD" -c listen_addresses= -c fsync=off -c shared_buffers=32MB -c lc_messages=C"#;
                ("PostgreSQL", program, (script, ".s.PGSQL.5432", "ready to accept connections"))
            }
            REDIS_PORT => {
                let program = find_program("redis-server").ok_or_else(|| missing("redis-server"))?;
                let script = r#"exec "$0/redis-server" --port 0 --unixsocket "$PWD/redis.sock" --save '' --appendonly no"#;
                ("Redis", program, (script, "redis.sock", "ready to accept connections"))
            }
            _ => return Err(needs_sidecar(service)),
        };
        let installed = version_of(&program).await;
        let is_declared = |wanted: &str| {
            format!("{installed}.").starts_with(&format!("{}.", wanted.split('-').next().unwrap_or(wanted)))
        };
        let other_version = service.version().filter(|wanted| *wanted != "latest" && !is_declared(wanted));
        let other_version =
            other_version.map(|wanted| format!("{title} {installed} ran, since {wanted} is not installed"));
        let (script, socket, ready) = server;
        Ok(Self {
            script,
            folder: program.parent().unwrap_or(&program).to_owned(),
            socket,
            ready,
            other_version,
        })
    }
}

/// The wanted version if Debian's layout has it, else the one on `PATH`, else Debian's newest.
fn find_postgres(wanted: Option<&str>) -> Option<PathBuf> {
    let of = |major: &str| {
        Some(Path::new(DEBIAN_POSTGRES).join(major).join("bin/postgres")).filter(|program| program.exists())
    };
    let majors = std::fs::read_dir(DEBIAN_POSTGRES)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let newest = majors.filter(|major| of(&major.to_string()).is_some()).max();
    wanted
        .and_then(|version| of(version.split(['.', '-']).next()?))
        .or_else(|| find_program("postgres"))
        .or_else(|| of(&newest?.to_string()))
}

async fn version_of(program: &Path) -> String {
    let words = ask(&[&program.to_string_lossy(), "--version"]).await.unwrap_or_default();
    let version = words.split([' ', '=', '\n']).find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    version.unwrap_or("of an unknown version").to_owned()
}

pub(super) struct Local {
    confinement: Arc<Confinement>,
    folder: PathBuf,
    /// The running server, and its socket.
    running: Option<(Job, Arc<OwnedFd>)>,
    connections: DropGuard,
}

impl Local {
    pub(super) async fn confine(confiner: &Confiner) -> Result<Self, Fault> {
        let folder = confiner.new_folder("service")?;
        let purpose = Purpose {
            phase: Phase::Service,
            workspace: folder.clone(),
            home: confiner.new_home()?,
            read_only: Vec::new(),
            reach: Reach::Setup(Vec::new()),
            services: Vec::new(),
        };
        let (confinement, _) = confiner.confine(purpose).await?;
        Ok(Self { confinement, folder, running: None, connections: CancellationToken::new().drop_guard() })
    }

    /// Starts the server, and waits until it is ready.
    pub(super) async fn run(&mut self, server: &Server, confiner: &Confiner) -> Result<(), String> {
        let command = Command::new(["/bin/sh", "-c", server.script, &server.folder.to_string_lossy()])
            .envs(&confiner.variables)
            .envs([("PWD", WORKSPACE)]);
        let started = Job::start(&self.confinement.sandbox, command).await;
        let mut job = started.map_err(|cause| format!("the service could not be started: {cause}"))?;
        while !job.output.text().to_lowercase().contains(server.ready) {
            if let Ok(exit) = tokio::time::timeout(READY_PAUSE, job.process.wait()).await {
                let how = exit.map_or_else(|cause| cause.to_string(), |exit| exit.to_string());
                return Err(format!("the service {how}: {}", job.output.last_lines()));
            }
        }
        // Held open from now on. A client can have the server run commands, and so put a link in its place.
        let socket = rustix::fs::open(
            self.folder.join(server.socket),
            OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        );
        let socket = socket.ok().filter(|socket| {
            rustix::fs::fstat(socket).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_socket())
        });
        self.running = Some((job, socket.ok_or("the service made no socket")?.into()));
        Ok(())
    }

    pub(super) fn serve(&self, listener: TcpListener) {
        let Some((_, socket)) = &self.running else { return };
        let socket = socket.clone();
        let carry = |mut client: TcpStream, socket: Arc<OwnedFd>| async move {
            let mut server = UnixStream::connect(format!("/proc/self/fd/{}", socket.as_raw_fd())).await?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        };
        let entrance = jern_proxy::Server::new(MAX_CONNECTIONS, self.connections.token().clone());
        entrance.accept(listener, move |client| carry(client, socket.clone()));
    }

    pub(super) async fn seal(self) -> Result<(), Fault> {
        self.confinement.end().await
    }
}

pub(super) fn needs_sidecar(service: &Service) -> String {
    format!(
        "{service} cannot be started here: only one PostgreSQL and one Redis can. Any other needs services.\"{service}\".address in the spec"
    )
}
