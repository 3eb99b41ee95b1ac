//! One sandbox of an attempt, with its proxy and name service, from start to seal.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jern_evidence::{Bound, Detail, Event, Held, Phase};
use jern_proxy::{Opening, Proxy, Reach};
use jern_sandbox::{Endpoint, Identity, Sandbox, View};
use jern_worktree::Layers;
use tokio::net::{TcpListener, UdpSocket};

use super::scratch::Scratch;
use super::trust::Trust;
use crate::fault::Fault;
use crate::plan::Plan;
use crate::record::Recorder;
use crate::signals::Signals;
use crate::variables::{self, Variables};

/// A port of the kernel's choosing, so that none of the usual ones is taken from the agent.
const ANY_PORT: SocketAddr = loopback(0);
const BACKLOG: i32 = 4096;
const GIT_CONFIG: &str =
    "[user]\n\tname = agent\n\temail = agent@sandbox.invalid\n[init]\n\tdefaultBranch = main\n";

pub(crate) const fn loopback(port: u16) -> SocketAddr {
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), port)
}

/// Starts the sandboxes of one attempt, with what they all have in common.
pub(crate) struct Confiner {
    pub(crate) plan: Arc<Plan>,
    pub(crate) identity: Identity,
    pub(crate) scratch: Scratch,
    pub(crate) layers: Arc<Layers>,
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) signals: Signals,
    /// What each sees of the machine.
    pub(crate) view: View,
    /// What every confined process gets.
    pub(crate) variables: Variables,
    /// Present if any host's TLS may have to be opened.
    pub(crate) trust: Option<Trust>,
    pub(crate) names_given: AtomicU64,
}

/// What is particular to one sandbox.
pub(crate) struct Purpose {
    pub(crate) phase: Phase,
    pub(crate) workspace: PathBuf,
    pub(crate) home: PathBuf,
    pub(crate) read_only: Vec<PathBuf>,
    pub(crate) reach: Reach,
    /// Where declared services are to appear.
    pub(crate) services: Vec<SocketAddr>,
}

/// Bound inside a sandbox, and not yet listening. Dropping one frees its port.
pub(crate) struct Sockets {
    pub(crate) mcp: OwnedFd,
    pub(crate) gateway: OwnedFd,
    /// One for each of the purpose's.
    pub(crate) services: Vec<OwnedFd>,
}

pub(crate) struct Confinement {
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) proxy_address: SocketAddr,
    /// The confiner's variables, and the proxy's.
    pub(crate) variables: Variables,
    /// What Chromium needs in order to trust the proxy.
    pub(crate) chromium_flag: Option<String>,
    pub(super) recorder: Arc<Recorder>,
    pub(super) signals: Signals,
    phase: Phase,
    egress_mb: u64,
}

impl Confiner {
    /// A name that no other folder or sandbox of this attempt has.
    pub(crate) fn fresh_name(&self, kind: &str) -> String {
        format!("{kind}-{}", self.names_given.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn new_folder(&self, kind: &str) -> io::Result<PathBuf> {
        self.scratch.folder_for(&self.fresh_name(kind), self.identity)
    }

    /// An empty home, but for git's identity.
    pub(crate) fn new_home(&self) -> io::Result<PathBuf> {
        let home = self.new_folder("home")?;
        self.put(&home, ".gitconfig", GIT_CONFIG)?;
        Ok(home)
    }

    /// Writes a file into a folder that a sandbox may have written to, following no link.
    pub(crate) fn put(&self, folder: &Path, name: &str, content: impl AsRef<[u8]>) -> io::Result<()> {
        jern_worktree::write_plain_file(folder, name, content.as_ref(), self.identity.owner())
    }

    pub(crate) async fn confine(&self, purpose: Purpose) -> Result<(Arc<Confinement>, Sockets), Fault> {
        let Purpose { phase, workspace, home, read_only, reach, services } = purpose;
        let direct = reach.direct_addresses();
        // The sockets come back in this order. The fixed ports are bound before the kernel chooses any.
        let tcp = direct.iter().chain(&services).chain(&[ANY_PORT; 3]).copied().map(Endpoint::Tcp);
        let plan = jern_sandbox::Plan {
            name: self.fresh_name(&self.scratch.name()),
            identity: self.identity,
            workspace,
            read_only,
            home,
            view: self.view.clone(),
            program: "jern-runner".to_owned(),
            sockets: tcp.chain([Endpoint::Udp(loopback(53))]).collect(),
            bounds: self.plan.limits.bounds,
            landlock: self.plan.landlock,
        };
        let (sandbox, sockets) = Sandbox::start(plan).await?;
        self.recorder.sandbox_started(phase, self.held(sandbox.held()));
        tracing::debug!(?phase, cgroup_errors = ?sandbox.cgroup_errors(), "a sandbox has started");
        let mut sockets = sockets.into_iter();
        let direct: Vec<_> = sockets.by_ref().take(direct.len()).collect();
        let services = sockets.by_ref().take(services.len()).collect();
        let Ok([entrance, mcp, gateway, names]) = <[_; 4]>::try_from(Vec::from_iter(sockets)) else {
            return Err(Fault::broken("the sandbox gave too few sockets"));
        };

        let recorder = self.recorder.clone();
        let egress_mb = self.plan.limits.egress_mb;
        let proxy = Proxy::with_opening(
            reach,
            self.plan.connector.clone(),
            egress_mb << 20,
            self.opening(phase),
            move |event| recorder.network(phase, event),
        );
        proxy.serve_names(UdpSocket::from_std(names.into())?);
        let entrance = listen(entrance)?;
        let proxy_address = entrance.local_addr()?;
        proxy.serve(entrance);
        for socket in direct {
            proxy.serve_direct_once_asked(socket);
        }
        let sandbox = Arc::new(sandbox);
        // The proxy's tasks must not keep the sandbox alive.
        let inside = Arc::downgrade(&sandbox);
        proxy.reach_inside(move |address| {
            let inside = inside.upgrade();
            async move { inside.ok_or(io::ErrorKind::NotConnected)?.connect(address).await }
        });
        let confinement = Confinement {
            variables: self.variables.clone().into_iter().chain(variables::proxy(proxy_address)).collect(),
            chromium_flag: self.trust.as_ref().map(Trust::chromium_flag),
            recorder: self.recorder.clone(),
            signals: self.signals.clone(),
            sandbox,
            proxy,
            proxy_address,
            phase,
            egress_mb,
        };
        Ok((confinement.into(), Sockets { mcp, gateway, services }))
    }

    /// The authority, with the credentials of this phase alone.
    fn opening(&self, phase: Phase) -> Option<Opening> {
        let authority = self.trust.as_ref()?.authority.clone();
        let planned = self.plan.credentials.iter().filter(|planned| planned.phases.contains(&phase));
        let credentials = planned.map(|planned| planned.credential.clone()).collect();
        let recorder = self.recorder.clone();
        Some(Opening::new(authority, credentials, move |host| {
            recorder.trace.record_detail(&Detail::TlsOpened { phase, host: host.to_owned() });
        }))
    }

    fn held(&self, held: &jern_sandbox::Held) -> Held {
        let bounds = self.plan.limits.bounds;
        let bound = |limit, by: &str| Bound { limit, by: by.to_owned() };
        Held {
            namespaces: held.namespaces.clone(),
            uid: Some(held.uid),
            rootless: self.identity.is_rootless(),
            // No sandbox starts unless its filter has been seen to refuse a call.
            seccomp: true,
            landlock_abi: held.landlock_abi,
            pids: bound(bounds.pids, &held.pids_by),
            memory_mb: bound(bounds.memory_bytes >> 20, &held.memory_by),
            scratch_mb: bound(bounds.scratch_bytes >> 20, "tmpfs"),
        }
    }
}

impl Confinement {
    /// Ends every process and connection. Only a seal that was confirmed is recorded.
    pub(crate) async fn end(&self) -> Result<(), Fault> {
        let usage = self.sandbox.seal().await;
        self.proxy.shut_down().await;
        let usage = usage.map_err(|error| Fault::Unsealed(error.to_string()))?;
        self.recorder.record(Event::SandboxSealed {
            phase: self.phase,
            cpu_ms: usage.cpu.as_millis() as u64,
            peak_memory_mb: usage.peak_memory_bytes.div_ceil(1 << 20),
            bounds_hit: usage.bounds_hit.iter().map(|bound| bound.as_str().to_owned()).collect(),
        });
        Ok(())
    }

    pub(crate) fn egress_fault(&self) -> Option<Fault> {
        self.proxy.is_egress_exceeded().then_some(Fault::Egress(self.egress_mb))
    }
}

pub(crate) fn listen(socket: OwnedFd) -> io::Result<TcpListener> {
    rustix::net::listen(&socket, BACKLOG)?;
    TcpListener::from_std(socket.into())
}
