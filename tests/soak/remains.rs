//! What a world's attempts have on the machine: processes, mounts, cgroups, scratch folders and half-written files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::harness::*;

/// The argument of the `sleep` that each agent leaves running.
pub(super) const DAEMON: &str = "900.0417";
const ENTRIES: &str = "home/.cache/jern-runner/dependencies/v1";
const PATIENCE: Duration = Duration::from_secs(180);

pub(super) struct Remains<'a> {
    world: &'a World,
    /// Of every scratch folder that has been seen. An attempt's cgroups are named after its folder.
    scratch_names: BTreeSet<String>,
    has_seen_a_live_attempt: bool,
}

impl<'a> Remains<'a> {
    pub(super) fn of(world: &'a World) -> Self {
        Self { world, scratch_names: BTreeSet::new(), has_seen_a_live_attempt: false }
    }

    pub(super) fn note_scratch_folders(&mut self) {
        self.scratch_names.extend(names_in(&self.world.path("scratch")));
    }

    pub(super) fn has_a_file_of_the_cache_open(&self, runner: &Running) -> bool {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", runner.pid())).into_iter().flatten().flatten();
        let mut files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
        files.any(|file| file.starts_with(self.world.path(ENTRIES)))
    }

    /// Shows, once, that what is looked for can be found. Call while an agent is at work.
    pub(super) fn check_that_a_live_attempt_shows(&mut self) {
        if std::mem::replace(&mut self.has_seen_a_live_attempt, true) {
            return;
        }
        self.note_scratch_folders();
        wait_until("the agent's daemon shows", || self.processes().iter().any(|line| line.contains(DAEMON)));
        assert!(!self.mounts().is_empty());
        assert!(self.world.is_rootless() || !self.cgroups().is_empty());
    }

    /// Calls `clear` until nothing remains, and fails with what does.
    pub(super) fn wait_until_none(&self, clear: impl Fn()) {
        let began = Instant::now();
        loop {
            clear();
            let scratch = names_in(&self.world.path("scratch"));
            let left =
                [self.processes(), self.mounts(), self.cgroups(), scratch, self.half_written_entries()];
            if left.iter().all(Vec::is_empty) {
                return;
            }
            assert!(began.elapsed() < PATIENCE, "these remain: {left:#?}");
            std::thread::sleep(Duration::from_secs(2));
        }
    }

    /// Outside a sandbox they are in the test's network namespace. Inside one they have a mount of the world's.
    fn processes(&self) -> Vec<String> {
        let network = fs::read_link("/proc/thread-self/ns/net").unwrap();
        let is_ours = |process: &PathBuf| {
            fs::read_link(process.join("ns/net")).is_ok_and(|other| other == network)
                || !self.mounts_of(process).is_empty()
        };
        let others = all_processes().filter(|process| !process.ends_with(std::process::id().to_string()));
        let describe = |process: PathBuf| {
            let words = fs::read_to_string(process.join("cmdline")).unwrap_or_default();
            format!("{}: {}", process.display(), words.replace('\0', " "))
        };
        others.filter(is_ours).map(describe).collect()
    }

    fn mounts(&self) -> Vec<String> {
        all_processes().flat_map(|process| self.mounts_of(&process)).collect()
    }

    fn mounts_of(&self, process: &Path) -> Vec<String> {
        let folder = self.world.path("");
        let name = folder.file_name().unwrap().to_str().unwrap();
        let mounts = fs::read_to_string(process.join("mountinfo")).unwrap_or_default();
        mounts.lines().filter(|mount| mount.contains(name)).map(str::to_owned).collect()
    }

    fn cgroups(&self) -> Vec<String> {
        // Other tests' cgroups may go while they are listed.
        let all = self.world.outside("find /sys/fs/cgroup -type d -name 'jern-runner-*' 2>/dev/null || true");
        let is_ours = |path: &&str| self.scratch_names.iter().any(|name| path.contains(name));
        all.lines().filter(is_ours).map(str::to_owned).collect()
    }

    fn half_written_entries(&self) -> Vec<String> {
        let mut names = names_in(&self.world.path(ENTRIES));
        names.retain(|name| !name.ends_with(".tar.zst"));
        names
    }
}

fn all_processes() -> impl Iterator<Item = PathBuf> {
    let pids = names_in(Path::new("/proc")).into_iter().filter(|name| name.parse::<u32>().is_ok());
    pids.map(|pid| Path::new("/proc").join(pid))
}

/// A folder that is not there yet has none.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}
