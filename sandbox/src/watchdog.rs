//! Watches a sandbox's use of its bounds from outside, and enforces those that no cgroup does.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::fs::{Dir, Mode, OFlags, ResolveFlags, StatVfs, fstatvfs, openat2};
use rustix::process::{Signal, pidfd_send_signal};
use tokio::sync::watch;

use crate::Bounds;
use crate::cgroup::Cgroups;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// The pause is this many times what the last look took, so that watching stays cheap.
const PAUSE_FACTOR: u32 = 20;
/// Memory has changed much if it has by one part in this many.
const NOTABLE_PART: u64 = 16;
/// Forked processes that write to their shared pages use more memory, at the same resident sizes.
const FAIR_READING_LASTS: Duration = Duration::from_secs(1);
/// The free space that the workspace's disk must keep, unless it began with less than twice this.
const DISK_RESERVE_BYTES: u64 = 256 << 20;

/// A bound that a sandbox can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    /// Processes and threads.
    Processes,
    /// Memory.
    Memory,
    /// The space in `/tmp` or `/dev/shm`.
    Scratch,
    /// The free space on the workspace's disk.
    Disk,
}

impl Bound {
    /// Its name in the receipt.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Processes => "processes",
            Self::Memory => "memory",
            Self::Scratch => "scratch space",
            Self::Disk => "disk space",
        }
    }
}

pub(crate) struct Watchdog {
    /// The sandbox's own root folder.
    root: OwnedFd,
    bounds: Bounds,
    disk_exhausted: watch::Sender<bool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    cgroups: Cgroups,
    disk_reserve: Option<u64>,
    peak_bytes: u64,
    /// When the fair shares were last read, and the sum of resident sizes then.
    last_fair_reading: Option<(Instant, u64)>,
    own_kills: u64,
    hit: BTreeSet<Bound>,
    is_finished: bool,
}

/// One process's share, in bytes.
struct Member {
    pid: String,
    /// The folder in `/proc` from which its memory is read.
    folder: String,
    threads: u64,
    anonymous: u64,
    shared: u64,
}

impl Watchdog {
    pub(crate) fn start(root: OwnedFd, cgroups: Cgroups, bounds: Bounds) -> Arc<Self> {
        let state = Mutex::new(State { cgroups, ..State::default() });
        let watchdog = Arc::new(Self { root, bounds, disk_exhausted: watch::Sender::new(false), state });
        watchdog.check_disk(&mut watchdog.state());
        let watched = Arc::downgrade(&watchdog);
        tokio::spawn(async move {
            let mut pause = SHORTEST_PAUSE;
            loop {
                tokio::time::sleep(pause).await;
                let Some(watchdog) = watched.upgrade().filter(|watchdog| !watchdog.state().is_finished)
                else {
                    break;
                };
                let began = Instant::now();
                let _ = tokio::task::spawn_blocking(move || watchdog.sample()).await;
                pause = (began.elapsed() * PAUSE_FACTOR).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            }
        });
        watchdog
    }

    /// Opens a path in the sandbox, following no link.
    pub(crate) fn open(&self, path: &str, flags: OFlags) -> io::Result<OwnedFd> {
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        Ok(openat2(&self.root, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve)?)
    }

    pub(crate) fn memory_kills(&self) -> u64 {
        let state = self.state();
        state.own_kills + state.cgroups.memory_kills()
    }

    pub(crate) async fn disk_exhausted(&self) {
        let _ = self.disk_exhausted.subscribe().wait_for(|exhausted| *exhausted).await;
    }

    pub(crate) fn sample(&self) {
        let mut state = self.state();
        let members = self.members();
        // `RLIMIT_NPROC` keeps no count. The process whose fork failed may have gone by now.
        let threads: u64 = members.iter().map(|member| member.threads).sum();
        if state.cgroups.pids_version().is_none() && threads + 1 >= self.bounds.pids {
            state.hit.insert(Bound::Processes);
        }
        let scratch: Vec<_> = ["tmp", "dev/shm"].iter().filter_map(|folder| self.space(folder)).collect();
        if scratch.iter().any(|space| space.f_bavail == 0 || space.f_favail == 0) {
            state.hit.insert(Bound::Scratch);
        }
        let in_files = scratch.iter().map(|space| (space.f_blocks - space.f_bfree) * space.f_frsize).sum();
        self.check_memory(&mut state, members, in_files);
        self.check_disk(&mut state);
    }

    /// Stops watching and removes the cgroups. Returns the peak of memory and the bounds that were hit.
    pub(crate) fn finish(&self) -> (u64, Vec<Bound>) {
        let mut state = self.state();
        let cgroups = std::mem::take(&mut state.cgroups);
        if cgroups.has_reached_memory_bound() {
            state.hit.insert(Bound::Memory);
        }
        if cgroups.has_refused_a_fork() {
            state.hit.insert(Bound::Processes);
        }
        state.is_finished = true;
        (state.peak_bytes, state.hit.iter().copied().collect())
    }

    fn check_memory(&self, state: &mut State, mut members: Vec<Member>, in_files: u64) {
        // Mapped shared memory and scratch files are often the same pages, so only the larger counts.
        let total = |members: &[Member]| {
            let sum = |part: fn(&Member) -> u64| members.iter().map(part).sum::<u64>();
            sum(|member| member.anonymous) + sum(|member| member.shared).max(in_files)
        };
        // Resident sizes count a page once for each process that shares it. The fair shares cost more to read,
        // and hold up each process meanwhile, so within the bound they are not read at every look.
        let resident = total(&members);
        let is_settled = state.last_fair_reading.is_some_and(|(at, then)| {
            at.elapsed() < FAIR_READING_LASTS && resident.abs_diff(then) < then / NOTABLE_PART
        });
        if resident <= self.bounds.memory_bytes && (resident <= state.peak_bytes || is_settled) {
            return;
        }
        state.last_fair_reading = Some((Instant::now(), resident));
        for member in &mut members {
            let shares = self.read(&format!("{}/smaps_rollup", member.folder)).unwrap_or_default();
            member.anonymous = number(&shares, "Pss_Anon:").map_or(member.anonymous, |kib| kib << 10);
            member.shared = number(&shares, "Pss_Shmem:").map_or(member.shared, |kib| kib << 10);
        }
        state.peak_bytes = state.peak_bytes.max(total(&members));
        if state.cgroups.memory_version().is_some() {
            return;
        }
        members.retain(|member| member.pid != "1");
        members.sort_by_key(|member| member.anonymous + member.shared);
        while total(&members) > self.bounds.memory_bytes
            && let Some(largest) = members.pop()
        {
            let folder = self.open(&format!("proc/{}", largest.pid), OFlags::DIRECTORY);
            if folder.is_ok_and(|process| pidfd_send_signal(process, Signal::KILL).is_ok()) {
                state.own_kills += 1;
                state.hit.insert(Bound::Memory);
            }
        }
    }

    fn check_disk(&self, state: &mut State) {
        let Some(space) = self.space(&crate::WORKSPACE[1..]) else { return };
        let free = space.f_bavail.saturating_mul(space.f_frsize);
        if free < *state.disk_reserve.get_or_insert(DISK_RESERVE_BYTES.min(free / 2)) {
            state.hit.insert(Bound::Disk);
            self.disk_exhausted.send_replace(true);
        }
    }

    fn members(&self) -> Vec<Member> {
        self.numbered("proc").filter_map(|pid| self.member(pid)).collect()
    }

    fn member(&self, pid: String) -> Option<Member> {
        let with_status = |folder: String| Some((self.read(&format!("{folder}/status"))?, folder));
        let has_memory = |(status, _): &(String, String)| status.contains("\nRssAnon:");
        let mut found = with_status(format!("proc/{pid}"))?;
        // A first thread that has exited shows no memory, whatever the others hold.
        if !has_memory(&found) {
            let mut threads = self
                .numbered(&format!("proc/{pid}/task"))
                .filter_map(|id| with_status(format!("proc/{pid}/task/{id}")));
            found = threads.find(has_memory).unwrap_or(found);
        }
        let (status, folder) = found;
        let bytes = |key| number(&status, key).unwrap_or(0) << 10;
        Some(Member {
            pid,
            folder,
            threads: number(&status, "Threads:")?,
            anonymous: bytes("RssAnon:"),
            shared: bytes("RssShmem:"),
        })
    }

    /// The names in `folder` that are numbers.
    fn numbered(&self, folder: &str) -> impl Iterator<Item = String> + use<> {
        let listing = self.open(folder, OFlags::DIRECTORY).ok().and_then(|folder| Dir::new(folder).ok());
        let names = listing
            .into_iter()
            .flatten()
            .map_while(Result::ok)
            .map(|entry| entry.file_name().to_string_lossy().into_owned());
        names.filter(|name| name.bytes().all(|byte| byte.is_ascii_digit()))
    }

    fn space(&self, folder: &str) -> Option<StatVfs> {
        fstatvfs(self.open(folder, OFlags::PATH).ok()?).ok()
    }

    /// A process chooses its own name, which need not be UTF-8.
    fn read(&self, path: &str) -> Option<String> {
        let mut bytes = Vec::with_capacity(2048);
        io::Read::read_to_end(&mut File::from(self.open(path, OFlags::RDONLY).ok()?), &mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn number(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}
