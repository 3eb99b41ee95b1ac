//! One sandbox of an attempt, with its proxy and name service, from start to seal.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jern_evidence::{Bound, Event, Held, Phase};
use jern_proxy::{Connector, Proxy, Reach};
use jern_sandbox::{Bounds, Endpoint, Identity, Landlock, Plan, Sandbox, Usage, View};
use tokio::net::{TcpListener, UdpSocket};

use crate::failure::Failure;
use crate::record::Recorder;
use crate::scratch::Scratch;
use crate::variables::{self, Variables};

/// A port of the kernel's choosing, so that none of the usual ones is taken from the agent.
pub(crate) const ANY_PORT: SocketAddr = loopback(0);
const BACKLOG: i32 = 4096;
const GIT_CONFIG: &str =
    "[user]\n\tname = agent\n\temail = agent@sandbox.invalid\n[init]\n\tdefaultBranch = main\n";

pub(crate) const fn loopback(port: u16) -> SocketAddr {
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), port)
}

/// What all the sandboxes of one attempt have in common.
pub(crate) struct Site {
    pub(crate) identity: Identity,
    pub(crate) scratch: Scratch,
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) view: View,
    pub(crate) variables: Variables,
    pub(crate) bounds: Bounds,
    pub(crate) landlock: Landlock,
    pub(crate) connector: Arc<Connector>,
    pub(crate) egress_bytes: u64,
    pub(crate) made: AtomicU64,
}

/// What is particular to one sandbox.
pub(crate) struct Purpose {
    pub(crate) phase: Phase,
    pub(crate) workspace: PathBuf,
    pub(crate) home: PathBuf,
    pub(crate) read_only: Vec<PathBuf>,
    pub(crate) reach: Reach,
    /// Addresses inside on which the runner has something more to serve.
    pub(crate) addresses: Vec<SocketAddr>,
}

pub(crate) struct Confinement {
    pub(crate) sandbox: Sandbox,
    pub(crate) proxy: Arc<Proxy>,
    pub(crate) proxy_address: SocketAddr,
    /// The site's variables, and the proxy's.
    pub(crate) variables: Variables,
    phase: Phase,
    recorder: Arc<Recorder>,
}

impl Site {
    /// A name that no other folder or sandbox of this attempt has.
    fn fresh_name(&self, kind: &str) -> String {
        format!("{kind}-{}", self.made.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn new_folder(&self, kind: &str) -> io::Result<PathBuf> {
        self.scratch.folder_for(&self.fresh_name(kind), self.identity)
    }

    /// An empty home, but for git's identity.
    pub(crate) fn new_home(&self) -> io::Result<PathBuf> {
        let home = self.new_folder("home")?;
        self.put(&home, ".gitconfig", GIT_CONFIG).map(|()| home)
    }

    /// Writes a file into a folder that a sandbox may have written to, following no link.
    pub(crate) fn put(&self, folder: &Path, name: &str, content: impl AsRef<[u8]>) -> io::Result<()> {
        jern_worktree::write_plain_file(folder, name, content.as_ref(), self.identity.owner())
    }

    /// Starts a sandbox. Returns it with a socket, bound but not listening, for each of `purpose.addresses`.
    pub(crate) async fn confine(
        &self,
        purpose: Purpose,
    ) -> Result<(Arc<Confinement>, Vec<OwnedFd>), Failure> {
        let Purpose { phase, workspace, home, read_only, reach, addresses } = purpose;
        let direct = reach.direct_addresses();
        let tcp = [ANY_PORT].into_iter().chain(direct.iter().copied()).chain(addresses).map(Endpoint::Tcp);
        let plan = Plan {
            name: self.fresh_name(&self.scratch.name()),
            identity: self.identity,
            workspace,
            read_only,
            home,
            view: self.view.clone(),
            program: "jern-runner".to_owned(),
            sockets: [Endpoint::Udp(loopback(53))].into_iter().chain(tcp).collect(),
            bounds: self.bounds,
            landlock: self.landlock,
        };
        let (sandbox, sockets) = Sandbox::start(plan).await?;
        self.recorder.record(Event::SandboxStarted { phase, held: self.held(sandbox.held()) });

        let recorder = self.recorder.clone();
        let proxy = Proxy::new(reach, self.connector.clone(), self.egress_bytes, move |event| {
            recorder.network(phase, event)
        });
        let mut sockets = sockets.into_iter();
        let (names, entrance) = sockets
            .next()
            .zip(sockets.next())
            .ok_or_else(|| Failure::broken("the sandbox gave no sockets"))?;
        proxy.serve_names(UdpSocket::from_std(names.into())?);
        let entrance = listen(entrance)?;
        let proxy_address = entrance.local_addr()?;
        proxy.serve(entrance);
        for socket in sockets.by_ref().take(direct.len()) {
            proxy.serve_direct(listen(socket)?);
        }
        let variables = self.variables.clone().into_iter().chain(variables::proxy(proxy_address)).collect();
        let confinement =
            Confinement { sandbox, proxy, proxy_address, variables, phase, recorder: self.recorder.clone() };
        Ok((confinement.into(), sockets.collect()))
    }

    fn held(&self, held: &jern_sandbox::Held) -> Held {
        let bound = |limit, by: &str| Bound { limit, by: by.to_owned() };
        Held {
            namespaces: held.namespaces.clone(),
            uid: Some(held.uid),
            rootless: self.identity.is_rootless(),
            // No sandbox starts unless its filter has been seen to refuse a call.
            seccomp: true,
            landlock_abi: held.landlock_abi,
            pids: bound(self.bounds.pids, &held.pids_by),
            memory_mb: bound(self.bounds.memory_bytes >> 20, &held.memory_by),
            scratch_mb: bound(self.bounds.scratch_bytes >> 20, "tmpfs"),
        }
    }
}

impl Confinement {
    /// Ends every process and connection. Only a seal that was confirmed is recorded.
    pub(crate) async fn seal(&self) -> Result<Usage, String> {
        let usage = self.sandbox.seal().await;
        self.proxy.shut_down().await;
        let usage = usage.map_err(|error| error.to_string())?;
        self.recorder.record(Event::SandboxSealed {
            phase: self.phase,
            cpu_ms: usage.cpu.as_millis() as u64,
            peak_memory_mb: usage.peak_memory_bytes.div_ceil(1 << 20),
            bounds_hit: usage.bounds_hit.iter().map(|bound| bound.as_str().to_owned()).collect(),
        });
        Ok(usage)
    }
}

pub(crate) fn listen(socket: OwnedFd) -> io::Result<TcpListener> {
    rustix::net::listen(&socket, BACKLOG)?;
    TcpListener::from_std(socket.into())
}
