//! Bounds on processes and memory by cgroup v2 or v1, made only beneath this process's own.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, Mode, OFlags};

use crate::Bounds;

/// Version 2 gives controllers only to the children of a cgroup that holds no process, so this
/// process steps aside into a child of this name.
const OWN_LEAF: &str = "sandbox-keeper";
const TAKE_BACK: &str = "-memory -pids";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Version {
    One,
    Two,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Group {
    path: PathBuf,
    version: Version,
}

/// One sandbox's cgroups. A controller that cannot be had is absent. Dropping this removes them.
#[derive(Debug, Default)]
pub(crate) struct Cgroups {
    memory: Option<Group>,
    pids: Option<Group>,
}

impl Cgroups {
    pub(crate) fn create(name: &str, bounds: Bounds) -> Self {
        let memory = Group::create("memory", name, |group| group.bound_memory(bounds.memory_bytes));
        let pids = Group::create("pids", name, |group| group.write("pids.max", bounds.pids));
        Self { memory, pids }
    }

    /// The files to which a process writes `0` to join.
    pub(crate) fn entrances(&self) -> Vec<PathBuf> {
        // Moving one thread by `tasks` spares version 1 a machine-wide lock that costs milliseconds.
        let entrance = |group: &Group| group.path.join(group.pick("tasks", "cgroup.procs"));
        self.groups().map(entrance).collect()
    }

    pub(crate) fn memory_version(&self) -> Option<&'static str> {
        self.memory.as_ref().map(Group::label)
    }

    pub(crate) fn pids_version(&self) -> Option<&'static str> {
        self.pids.as_ref().map(Group::label)
    }

    /// The kernel's count includes kills for want of memory further up, so the bound must have been reached too.
    pub(crate) fn memory_kills(&self) -> u64 {
        let count =
            |group: &Group| group.counter(group.pick("memory.oom_control", "memory.events"), "oom_kill");
        self.memory.as_ref().filter(|group| group.has_reached_memory_bound()).and_then(count).unwrap_or(0)
    }

    pub(crate) fn refused_forks(&self) -> u64 {
        self.pids.as_ref().and_then(|group| group.counter("pids.events", "max")).unwrap_or(0)
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        self.memory.iter().chain(self.pids.iter().filter(|pids| self.memory.as_ref() != Some(pids)))
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        self.groups().for_each(Group::remove);
    }
}

impl Group {
    fn create(controller: &str, name: &str, bound: impl Fn(&Self) -> Option<()>) -> Option<Self> {
        let own = Self::own(controller)?;
        let group = Self { path: own.path.join(name), ..own };
        let is_new = !group.path.exists();
        let bounded = (own.version == Version::One || own.delegate(controller).is_some())
            && (!is_new || fs::create_dir(&group.path).is_ok())
            && bound(&group).is_some();
        if !bounded && is_new {
            group.remove();
        }
        bounded.then_some(group)
    }

    /// This process's cgroup for `controller`, as it was before any stepping aside.
    fn own(controller: &str) -> Option<Self> {
        let read = |file| fs::read_to_string(Path::new("/proc/self").join(file)).ok();
        let mut group = locate(controller, &read("cgroup")?, &read("mountinfo")?)?;
        if group.path.ends_with(OWN_LEAF) {
            group.path.pop();
        }
        Some(group)
    }

    /// Lets this version 2 cgroup's children use `controller`.
    fn delegate(&self, controller: &str) -> Option<()> {
        self.read("cgroup.controllers")?.split_whitespace().find(|offered| *offered == controller)?;
        let (members, own) = (self.read("cgroup.procs")?, own_processes());
        if !members.is_empty() && members.lines().all(|member| own.iter().any(|pid| pid == member)) {
            let leaf = self.path.join(OWN_LEAF);
            fs::create_dir_all(&leaf).and_then(|()| move_own_processes(&leaf)).ok()?;
        }
        // Beside other processes the kernel would take `pids`, by making this cgroup a threaded one.
        let is_root = !self.path.join("cgroup.type").exists();
        (is_root || self.read("cgroup.procs")?.trim().is_empty()).then_some(())?;
        self.write("cgroup.subtree_control", format!("+{controller}"))
    }

    fn remove(&self) {
        // A cgroup that is busy stays, and is empty once its processes have gone.
        let _ = fs::remove_dir(&self.path);
        let Some(parent) = self.path.parent().filter(|parent| parent.join(OWN_LEAF).exists()) else { return };
        let children =
            fs::read_dir(parent).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
        if children.count() == 1 {
            let _ = fs::write(parent.join("cgroup.subtree_control"), TAKE_BACK)
                .and_then(|()| move_own_processes(parent))
                .and_then(|()| fs::remove_dir(parent.join(OWN_LEAF)));
        }
    }

    fn bound_memory(&self, bytes: u64) -> Option<()> {
        self.write(self.pick("memory.limit_in_bytes", "memory.max"), bytes)?;
        // These exist only where the kernel accounts for swap.
        match self.version {
            Version::One => self
                .write("memory.memsw.limit_in_bytes", bytes)
                .or_else(|| self.write("memory.swappiness", 0)),
            Version::Two => self.write("memory.swap.max", 0),
        };
        Some(())
    }

    fn has_reached_memory_bound(&self) -> bool {
        let number = |file: String| self.read(&file)?.trim().parse::<u64>().ok();
        // The last request that fitted may have left this much of the bound unused.
        const SLACK_BYTES: u64 = 2 << 20;
        let was_full = |counter| {
            number(format!("{counter}.max_usage_in_bytes")).map(|peak| peak + SLACK_BYTES)
                >= number(format!("{counter}.limit_in_bytes")).or(Some(u64::MAX))
        };
        match self.version {
            Version::One => ["memory", "memory.memsw"].into_iter().any(was_full),
            Version::Two => self.counter("memory.events", "oom") > Some(0),
        }
    }

    fn label(&self) -> &'static str {
        self.pick("cgroup v1", "cgroup v2")
    }

    fn pick<T>(&self, one: T, two: T) -> T {
        if self.version == Version::One { one } else { two }
    }

    fn counter(&self, file: &str, key: &str) -> Option<u64> {
        self.read(file)?.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.path.join(file)).ok()
    }

    fn write(&self, file: &str, value: impl ToString) -> Option<()> {
        fs::write(self.path.join(file), value.to_string()).ok()
    }
}

/// This process, and the pid 1 that stands in for it in a container.
fn own_processes() -> Vec<String> {
    let pid_one = crate::pid_one::has_stepped_aside().then_some(1);
    pid_one.into_iter().chain([std::process::id()]).map(|pid| pid.to_string()).collect()
}

fn move_own_processes(cgroup: &Path) -> std::io::Result<()> {
    own_processes().iter().try_for_each(|pid| fs::write(cgroup.join("cgroup.procs"), pid))
}

/// Removes a dead runner's cgroup `name` from `folder`. After the last, version 2 lets processes into `folder` again.
pub(crate) fn remove_orphan(folder: &File, name: &OsStr) -> std::io::Result<()> {
    rustix::fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?;
    let children = Dir::read_from(folder)?.map_while(Result::ok).filter(|entry| entry.file_type().is_dir());
    let children = children.map(|entry| entry.file_name().to_string_lossy().into_owned());
    if children.filter(|name| !matches!(name.as_str(), "." | "..")).eq([OWN_LEAF]) {
        let control = rustix::fs::openat(folder, "cgroup.subtree_control", OFlags::WRONLY, Mode::empty())?;
        File::from(control).write_all(TAKE_BACK.as_bytes())?;
    }
    Ok(())
}

/// Finds a process's cgroup folder from its `cgroup` and `mountinfo` files.
fn locate(controller: &str, memberships: &str, mounts: &str) -> Option<Group> {
    let lists = |list: &str| list.split(',').any(|name| name == controller);
    let membership = |wanted: &dyn Fn(&str) -> bool| {
        let mut lines = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        lines.find(|(controllers, _)| wanted(controllers)).map(|(_, path)| Path::new(path))
    };
    let (version, path) = match membership(&lists) {
        Some(path) => (Version::One, path),
        None => (Version::Two, membership(&str::is_empty)?),
    };
    mounts.lines().rev().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let (mount, filesystem): (Vec<_>, Vec<_>) =
            (mount.split(' ').collect(), filesystem.split(' ').collect());
        let fits = match (version, &filesystem[..]) {
            (Version::One, ["cgroup", _, options]) => lists(options),
            (Version::Two, ["cgroup2", ..]) => true,
            _ => false,
        };
        let beneath = path.strip_prefix(mount.get(3)?).ok().filter(|rest| fits && !rest.starts_with(".."))?;
        Some(Group { path: Path::new(mount.get(4)?).join(beneath), version })
    })
}

/// Removes the empty cgroups whose names start with `prefix`, which a dead run left behind.
pub fn remove_leftover_cgroups(prefix: &str) {
    for own in ["memory", "pids"].into_iter().filter_map(Group::own) {
        for entry in fs::read_dir(&own.path).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(prefix) {
                Group { path: entry.path(), ..own }.remove();
            }
        }
    }
}

/// The memory that this process may use in all: the machine's, or its cgroup's if that is less.
pub fn machine_memory() -> u64 {
    let machine = rustix::system::sysinfo();
    let machine = machine.totalram.saturating_mul(machine.mem_unit.into());
    let Some(own) = Group::own("memory") else { return machine };
    let file = own.pick("memory.limit_in_bytes", "memory.max");
    let limit = |folder: &Path| fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok();
    own.path.ancestors().filter_map(limit).fold(machine, u64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_own_cgroup_is_found_on_hybrid_unified_and_container_mounts() {
        let hybrid = "1 0 0:1 / /cg/unified rw - cgroup2 cgroup2 rw\n2 0 0:2 /pod /cg/memory rw - cgroup cgroup rw,memory";
        let found = locate("memory", "4:memory:/pod/a\n0::/b", hybrid).unwrap();
        assert_eq!(found, Group { path: "/cg/memory/a".into(), version: Version::One });
        let found = locate("pids", "4:memory:/pod/a\n0::/b", hybrid).unwrap();
        assert_eq!(found, Group { path: "/cg/unified/b".into(), version: Version::Two });
        assert_eq!(locate("memory", "4:memory:/elsewhere", hybrid), None);
        assert_eq!(locate("pids", "0::/../outside", hybrid), None);
    }
}
