//! Bounds on processes and memory by cgroup v2 or v1.

mod group;
mod parent;
mod step_aside;
mod user_manager;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use self::group::{Group, Version};
use crate::Layer::Control;
use crate::error::Step;
use crate::{Bounds, Error, remedy};

/// How long systemd, or another runner that is changing the same cgroup, may take.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(2);
/// The last request that fitted may have left this much of a version 1 bound unused.
const SLACK_BYTES: u64 = 2 << 20;

/// One sandbox's cgroups. A controller that cannot be had is absent. Dropping this removes them.
#[derive(Debug, Default)]
pub(crate) struct Cgroups {
    memory: Option<Group>,
    pids: Option<Group>,
}

impl Cgroups {
    /// Returns them with the reason for each controller that cannot be had.
    /// `keeper` is the child of this process whose own child is to join them.
    pub(crate) fn create(name: &str, bounds: Bounds, keeper: u32) -> (Self, Vec<Error>) {
        let memory = make("memory", name, keeper, |group| bound_memory(group, bounds.memory_bytes));
        let bound_pids = |group: &Group| group.write("pids.max", bounds.pids);
        let pids = match &memory {
            // A process can be in only one cgroup of version 2.
            Ok(group) if group.version == Version::Two && is_version_two("pids") => {
                bound_pids(group).map(|()| group.clone())
            }
            _ => make("pids", name, keeper, bound_pids),
        };
        let errors = [&memory, &pids].into_iter().filter_map(|group| group.clone().err());
        let errors = errors.map(|error| remedy::advise_on_cgroup(error, is_version_two("memory"))).collect();
        (Self { memory: memory.ok(), pids: pids.ok() }, errors)
    }

    /// The files to which a process writes `0` to join.
    pub(crate) fn join_files(&self) -> Vec<PathBuf> {
        // Moving one thread by `tasks` spares version 1 a machine-wide lock that costs milliseconds.
        self.groups().map(|group| group.path.join(group.pick("tasks", "cgroup.procs"))).collect()
    }

    pub(crate) fn memory_version(&self) -> Option<&'static str> {
        self.memory.as_ref().map(Group::label)
    }

    pub(crate) fn pids_version(&self) -> Option<&'static str> {
        self.pids.as_ref().map(Group::label)
    }

    /// Whether memory was ever full, even if the kernel then made room by dropping cached files.
    pub(crate) fn has_reached_memory_bound(&self) -> bool {
        let Some(group) = &self.memory else { return false };
        let was_full = |peak: &str, limit: &str, slack: u64| {
            let both = group.number(peak).zip(group.number(limit));
            both.is_some_and(|(peak, limit)| peak.saturating_add(slack) >= limit)
        };
        match group.version {
            Version::One => {
                was_full("memory.max_usage_in_bytes", "memory.limit_in_bytes", SLACK_BYTES)
                    || was_full("memory.memsw.max_usage_in_bytes", "memory.memsw.limit_in_bytes", SLACK_BYTES)
            }
            Version::Two => {
                group.counter("memory.events", "max") > 0 || was_full("memory.peak", "memory.max", 0)
            }
        }
    }

    /// The kernel's count includes kills for want of memory further up, so this bound must have run out too.
    pub(crate) fn memory_kills(&self) -> u64 {
        match &self.memory {
            Some(group) if group.version == Version::One && self.has_reached_memory_bound() => {
                group.counter("memory.oom_control", "oom_kill")
            }
            Some(group) if group.version == Version::Two && group.counter("memory.events", "oom") > 0 => {
                group.counter("memory.events", "oom_kill")
            }
            _ => 0,
        }
    }

    /// The kernel's count can include forks that a bound further up refused. The peak tells, where there is one.
    pub(crate) fn has_refused_a_fork(&self) -> bool {
        let Some(group) = &self.pids else { return false };
        let both = group.number("pids.peak").zip(group.number("pids.max"));
        group.counter("pids.events", "max") > 0 && both.is_none_or(|(peak, limit)| peak >= limit)
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        self.memory.iter().chain(self.pids.iter().filter(|pids| self.memory.as_ref() != Some(pids)))
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        self.groups().for_each(remove);
    }
}

fn is_version_two(controller: &str) -> bool {
    Group::own(controller).is_ok_and(|own| own.version == Version::Two)
}

/// Makes the cgroup `name`, and sets its `bound`.
fn make(
    controller: &str,
    name: &str,
    keeper: u32,
    bound: impl Fn(&Group) -> Result<(), Error>,
) -> Result<Group, Error> {
    let own = Group::own(controller)?;
    let group = match own.version {
        Version::One => own.make_child(name)?,
        Version::Two => parent::make_child(&own, controller, name, keeper)?,
    };
    bound(&group).inspect_err(|_| remove(&group))?;
    Ok(group)
}

fn bound_memory(group: &Group, bytes: u64) -> Result<(), Error> {
    group.write(group.pick("memory.limit_in_bytes", "memory.max"), bytes)?;
    // These exist only where the kernel accounts for swap.
    let _ = match group.version {
        Version::One => {
            group.write("memory.memsw.limit_in_bytes", bytes).or_else(|_| group.write("memory.swappiness", 0))
        }
        Version::Two => group.write("memory.swap.max", 0),
    };
    Ok(())
}

fn remove(group: &Group) {
    // A cgroup that is busy stays, and is empty once its processes have gone.
    let _ = fs::remove_dir(&group.path);
    if let Some(parent) = group.above().next() {
        let _ = step_aside::step_back(&parent);
    }
}

/// Removes a dead runner's cgroup `name` from `folder`. The caller may have lost sight of the machine's files.
pub(crate) fn remove_orphan(folder: &File, name: &OsStr) -> Result<(), Error> {
    rustix::fs::unlinkat(folder, name, rustix::fs::AtFlags::REMOVEDIR).step(Control, "remove a cgroup")?;
    step_aside::admit_processes(folder)
}

/// Removes the empty cgroups whose names start with `prefix`, which a dead run left behind.
pub fn remove_leftover_cgroups(prefix: &str) {
    for own in ["memory", "pids"].into_iter().flat_map(Group::own) {
        for parent in parent::candidates(&own) {
            for entry in fs::read_dir(&parent.path).into_iter().flatten().flatten() {
                if entry.file_name().to_string_lossy().starts_with(prefix) {
                    remove(&Group { path: entry.path(), ..own });
                }
            }
        }
    }
}

/// The memory that this process may use in all: the machine's, or its cgroup's if that is less.
pub fn machine_memory() -> u64 {
    let machine = rustix::system::sysinfo();
    let machine = machine.totalram.saturating_mul(machine.mem_unit.into());
    let Ok(own) = Group::own("memory") else { return machine };
    let file = own.pick("memory.limit_in_bytes", "memory.max");
    let limit = |folder: &Path| fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok();
    own.path.ancestors().filter_map(limit).fold(machine, u64::min)
}

/// Asks until there is an answer, for at most [`LONGEST_WAIT`].
fn wait_for<T>(mut ask: impl FnMut() -> Option<T>) -> Result<T, &'static str> {
    let began = Instant::now();
    while began.elapsed() < LONGEST_WAIT {
        if let Some(answer) = ask() {
            return Ok(answer);
        }
        std::thread::sleep(PAUSE);
    }
    ask().ok_or("it took too long")
}

#[cfg(test)]
mod tests {
    use super::group::tests::Tree;
    use super::*;

    fn with_files<T>(files: &[(&str, &str)], ask: fn(&Cgroups) -> T) -> T {
        let tree = Tree::new();
        let group = tree.add("sandbox", files);
        ask(&Cgroups { memory: Some(group.clone()), pids: Some(group) })
    }

    #[test]
    fn version_two_reports_a_memory_bound_that_killed_nothing() {
        let reached = |peak, events| {
            let files = [("memory.max", "4096\n"), ("memory.peak", peak), ("memory.events", events)];
            with_files(&files, |cgroups| (cgroups.has_reached_memory_bound(), cgroups.memory_kills()))
        };
        assert_eq!(reached("4095\n", "max 0\noom 0\noom_kill 0\n"), (false, 0));
        assert_eq!(reached("4096\n", "max 0\noom 0\noom_kill 0\n"), (true, 0));
        assert_eq!(reached("", "max 3\noom 0\noom_kill 0\n"), (true, 0));
        assert_eq!(reached("", "max 3\noom 1\noom_kill 2\n"), (true, 2));
        // The machine ran out, and not the sandbox.
        assert_eq!(reached("100\n", "max 0\noom 0\noom_kill 1\n"), (false, 0));
    }

    #[test]
    fn a_fork_that_was_refused_further_up_is_not_counted() {
        let refused = |peak| {
            let files = [("pids.max", "40\n"), ("pids.peak", peak), ("pids.events", "max 1\n")];
            with_files(&files, Cgroups::has_refused_a_fork)
        };
        assert_eq!([refused("40\n"), refused("12\n"), refused("")], [true, false, true]);
    }
}
