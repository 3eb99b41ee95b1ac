//! The runner's side of a sandbox: start it, put processes in it, and seal it.

use std::io;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Signal, pidfd_send_signal};
use rustix::pty::OpenptFlags;
use tokio::io::unix::AsyncFd;
use tokio::net::unix::pipe;
use tokio::net::{TcpSocket, TcpStream};
use tokio::process::Child;
use tokio::time::timeout;

use crate::cgroup::Cgroups;
use crate::error::Step;
use crate::watchdog::Watchdog;
use crate::wire::{self, Farewell, Ready, Request, Setup};
use crate::{Bound, Command, Error, Held, Identity, Layer, Plan, Process, init, remedy};

/// How long init may take over one message.
const MESSAGE_TIME: Duration = Duration::from_secs(20);
/// How long init gets to end the others and add up their usage, before it is killed too.
const ORDERLY_SEAL: Duration = Duration::from_secs(3);
/// How long the kernel then gets to empty the pid namespace.
const FORCED_SEAL: Duration = Duration::from_secs(5);

/// A running confinement. If it is dropped, or this process dies, init ends everything inside.
pub struct Sandbox {
    held: Held,
    cgroup_errors: Vec<Error>,
    identity: Identity,
    control: Mutex<UnixStream>,
    /// Readable once init has exited, which the kernel lets it do only after every other process.
    init: AsyncFd<OwnedFd>,
    /// Init's parent, outside the pid namespace.
    keeper: tokio::sync::Mutex<Child>,
    watchdog: Arc<Watchdog>,
}

/// What a sandbox used, from start to seal.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// The processor time of all its processes.
    pub cpu: Duration,
    /// The most memory that was seen in use.
    pub peak_memory_bytes: u64,
    /// The bounds that it reached.
    pub bounds_hit: Vec<Bound>,
}

impl Sandbox {
    /// Builds the confinement. Returns it with the sockets that the plan asked for, in that order.
    pub async fn start(plan: Plan) -> Result<(Self, Vec<OwnedFd>), Error> {
        let identity = plan.identity;
        let (control, theirs) = UnixStream::pair().step(Layer::Control, "make the control socket")?;
        let mut keeper = tokio::process::Command::new("/proc/self/exe")
            .arg0(init::NAME)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .step(Layer::Control, "start the sandbox's init")?;
        let keeper_id = keeper.id().ok_or("it has ended").step(Layer::Control, "start the sandbox's init")?;
        let (name, bounds) = (plan.name.clone(), plan.bounds);
        let made = tokio::task::spawn_blocking(move || Cgroups::create(&name, bounds, keeper_id)).await;
        let (cgroups, cgroup_errors) = made.step(Layer::Control, "make the cgroups")?;

        let setup = Setup {
            executable: std::env::current_exe().step(Layer::Control, "find this program's file")?,
            cgroups: cgroups.join_files(),
            needs_rlimit: cgroups.pids_version().is_none(),
            plan: plan.clone(),
        };
        let answer = tokio::task::spawn_blocking(move || handshake(control, &setup)).await;
        let (control, ready, fds) = match answer.step(Layer::Control, "wait for the sandbox's init")? {
            Ok(answer) => answer,
            Err(error) => {
                // Its cgroups can be removed only once it has gone.
                let _ = timeout(FORCED_SEAL, keeper.wait()).await;
                return Err(remedy::advise(error, identity));
            }
        };
        let mut fds = fds.into_iter();
        let (init, root) = fds
            .next()
            .zip(fds.next())
            .ok_or("they are missing")
            .step(Layer::Control, "take init's descriptors")?;
        // SAFETY: an `OwnedFd` names the same open file for as long as it lives.
        let init = unsafe { AsyncFd::register(init) }.step(Layer::Control, "watch the sandbox's init")?;

        let held = Held {
            namespaces: ready.namespaces,
            uid: identity.id(),
            landlock_abi: ready.landlock_abi,
            pids_by: cgroups.pids_version().unwrap_or("rlimit").to_owned(),
            memory_by: cgroups.memory_version().unwrap_or("watchdog").to_owned(),
        };
        let sandbox = Self {
            held,
            cgroup_errors,
            identity,
            control: Mutex::new(control),
            init,
            keeper: keeper.into(),
            watchdog: Watchdog::start(root, cgroups, plan.bounds),
        };
        Ok((sandbox, fds.collect()))
    }

    /// What confines it.
    pub fn held(&self) -> &Held {
        &self.held
    }

    /// Why each cgroup that this sandbox lacks could not be made. [`Held`] says what bounds it instead.
    pub fn cgroup_errors(&self) -> &[Error] {
        &self.cgroup_errors
    }

    /// Starts a process inside.
    pub async fn spawn(&self, command: Command) -> io::Result<Process> {
        let (ours, theirs) = tokio::net::UnixStream::pair()?;
        let output = match command.output {
            Some(output) => output,
            None => self.watchdog.open("dev/null", OFlags::WRONLY)?,
        };
        let fds: Vec<_> = [theirs.into_std()?.into(), output]
            .into_iter()
            .chain(command.channels.into_iter().flatten())
            .collect();
        wire::send(
            &self.control(),
            &Request::Spawn(command.spawn),
            &fds.iter().map(AsFd::as_fd).collect::<Vec<_>>(),
        )?;
        drop(fds);
        timeout(MESSAGE_TIME, Process::started(ours)).await?
    }

    /// Connects to a server inside. The socket is of the sandbox's network, so it can reach nothing else.
    pub async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(MESSAGE_TIME))?;
        wire::send(&self.control(), &Request::TcpSocket { is_ipv6: address.is_ipv6() }, &[theirs.as_fd()])?;
        drop(theirs);
        let answer = tokio::task::spawn_blocking(move || wire::receive::<()>(&ours)).await??;
        let socket = answer.and_then(|((), mut fds)| fds.pop()).ok_or(io::ErrorKind::UnexpectedEof)?;
        timeout(MESSAGE_TIME, TcpSocket::from_std_stream(socket.into()).connect(address)).await?
    }

    /// A pipe for a process's output. The confined user owns it, or `/dev/stderr` would not open.
    pub fn pipe(&self) -> io::Result<(pipe::Receiver, OwnedFd)> {
        let (sender, receiver) = pipe::pipe()?;
        Ok((receiver, self.hand_over(sender.into_blocking_fd()?)?))
    }

    /// A new pseudo-terminal of the sandbox's own: the side to relay, and the side to run on.
    pub fn terminal(&self) -> io::Result<(OwnedFd, OwnedFd)> {
        let relay = self.watchdog.open("dev/pts/ptmx", OFlags::RDWR | OFlags::NOCTTY)?;
        rustix::pty::unlockpt(&relay)?;
        let terminal = rustix::pty::ioctl_tiocgptpeer(
            &relay,
            OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC,
        )?;
        rustix::fs::fchmod(&terminal, Mode::RUSR | Mode::WUSR)?;
        Ok((relay, self.hand_over(terminal)?))
    }

    /// The sandbox's root folder. Its links lead where they would for the caller, so none may be followed.
    pub fn root(&self) -> io::Result<OwnedFd> {
        self.watchdog.open(".", OFlags::PATH | OFlags::DIRECTORY)
    }

    /// How many processes the memory bound has killed so far.
    pub fn memory_kills(&self) -> u64 {
        self.watchdog.memory_kills()
    }

    /// Resolves if the disk beneath the workspace is about to fill. Only sealing can stop that.
    pub async fn disk_exhausted(&self) {
        self.watchdog.disk_exhausted().await;
    }

    /// Ends every process inside, and confirms that none is left.
    pub async fn seal(&self) -> Result<Usage, Error> {
        self.watchdog.sample();
        // The end of its input tells init to seal. This fails only if init has died already.
        let _ = self.control().shutdown(Shutdown::Write);
        if timeout(ORDERLY_SEAL, self.init.readable()).await.is_err() {
            let _ = pidfd_send_signal(self.init.get_ref(), Signal::KILL);
        }
        const STEP: &str = "confirm that the sandbox is empty";
        let _gone = timeout(FORCED_SEAL, self.init.readable())
            .await
            .step(Layer::Control, STEP)?
            .step(Layer::Control, STEP)?;
        let mut keeper = self.keeper.lock().await;
        timeout(FORCED_SEAL, keeper.wait()).await.step(Layer::Control, STEP)?.step(Layer::Control, STEP)?;

        let farewell = wire::receive::<Farewell>(&self.control()).ok().flatten();
        let farewell = farewell.map(|(farewell, _)| farewell).unwrap_or_default();
        let (peak, bounds_hit) = self.watchdog.finish();
        Ok(Usage {
            cpu: Duration::from_millis(farewell.cpu_ms),
            peak_memory_bytes: peak.max(farewell.largest_process_bytes),
            bounds_hit,
        })
    }

    fn control(&self) -> std::sync::MutexGuard<'_, UnixStream> {
        self.control.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the confined user the owner of `fd`.
    fn hand_over(&self, fd: OwnedFd) -> io::Result<OwnedFd> {
        if let Some((user, group)) = self.identity.owner() {
            rustix::fs::fchown(&fd, Some(user), Some(group))?;
        }
        Ok(fd)
    }
}

fn handshake(control: UnixStream, setup: &Setup) -> Result<(UnixStream, Ready, Vec<OwnedFd>), Error> {
    const STEP: &str = "talk to the sandbox's init";
    control.set_read_timeout(Some(MESSAGE_TIME)).step(Layer::Control, STEP)?;
    control.set_write_timeout(Some(MESSAGE_TIME)).step(Layer::Control, STEP)?;
    wire::send(&control, setup, &[]).step(Layer::Control, STEP)?;
    let answer = wire::receive::<Result<Ready, Error>>(&control).step(Layer::Control, STEP)?;
    let (ready, fds) = answer
        .ok_or("it ended without a word; the memory bound may be too low")
        .step(Layer::Control, STEP)?;
    Ok((control, ready?, fds))
}
