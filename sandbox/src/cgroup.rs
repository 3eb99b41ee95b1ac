//! Bounds on processes and memory by cgroup v2 or v1, made only beneath this process's own.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, Mode, OFlags};

use crate::Layer::Control;
use crate::error::Step;
use crate::{Bounds, Error};

/// Version 2 gives controllers only to the children of a cgroup that holds no process, so this
/// process steps aside into a child of this name.
const OWN_LEAF: &str = "sandbox-keeper";
const DISABLE_CONTROLLERS: &str = "-memory -pids";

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
    /// Returns them with the reason for each controller that cannot be had.
    pub(crate) fn create(name: &str, bounds: Bounds) -> (Self, Vec<Error>) {
        let memory = Group::create("memory", name, |group| group.bound_memory(bounds.memory_bytes));
        let pids = Group::create("pids", name, |group| group.write("pids.max", bounds.pids));
        let errors = [&memory, &pids].into_iter().filter_map(|group| group.clone().err()).collect();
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
    fn create(
        controller: &str,
        name: &str,
        bound: impl Fn(&Self) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let own = Self::own(controller)?;
        let group = Self { path: own.path.join(name), ..own };
        // In version 2, the other controller may have made it already.
        let is_new = !group.path.exists();
        let build = || {
            if own.version == Version::Two {
                own.delegate(controller)?;
            }
            if is_new {
                fs::create_dir(&group.path).step(Control, format_args!("make {}", group.path.display()))?;
            }
            bound(&group)
        };
        let built = build();
        if built.is_err() && is_new {
            group.remove();
        }
        built.map(|()| group)
    }

    /// This process's cgroup for `controller`, as it was before any move to [`OWN_LEAF`].
    fn own(controller: &str) -> Result<Self, Error> {
        let step = format!("find this process's {controller} cgroup");
        let read = |file| fs::read_to_string(Path::new("/proc/self").join(file)).step(Control, &step);
        let group = locate(controller, &read("cgroup")?, &read("mountinfo")?);
        let mut group = group.ok_or("it is not mounted").step(Control, &step)?;
        if group.path.ends_with(OWN_LEAF) {
            group.path.pop();
        }
        Ok(group)
    }

    /// Lets this version 2 cgroup's children use `controller`.
    fn delegate(&self, controller: &str) -> Result<(), Error> {
        let step = format!("use the {controller} controller beneath {}", self.path.display());
        if !self.read("cgroup.controllers")?.split_whitespace().any(|offered| offered == controller) {
            return Err(Error::new(Control, step, "it is not delegated to that cgroup"));
        }
        let members = self.read("cgroup.procs")?;
        let own = own_processes();
        if !members.is_empty() && members.lines().all(|member| own.iter().any(|pid| pid == member)) {
            let leaf = self.path.join(OWN_LEAF);
            fs::create_dir_all(&leaf).and_then(|()| move_own_processes(&leaf)).step(Control, &step)?;
        }
        // Beside other processes the kernel would take `pids`, by making this cgroup a threaded one.
        let is_root = !self.path.join("cgroup.type").exists();
        if !is_root && !self.read("cgroup.procs")?.trim().is_empty() {
            return Err(Error::new(Control, step, "other processes are in that cgroup"));
        }
        self.write("cgroup.subtree_control", format!("+{controller}"))
    }

    fn remove(&self) {
        // A cgroup that is busy stays, and is empty once its processes have gone.
        let _ = fs::remove_dir(&self.path);
        let Some(parent) = self.path.parent().filter(|parent| parent.join(OWN_LEAF).exists()) else { return };
        let children =
            fs::read_dir(parent).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
        if children.count() == 1 {
            let _ = fs::write(parent.join("cgroup.subtree_control"), DISABLE_CONTROLLERS)
                .and_then(|()| move_own_processes(parent))
                .and_then(|()| fs::remove_dir(parent.join(OWN_LEAF)));
        }
    }

    fn bound_memory(&self, bytes: u64) -> Result<(), Error> {
        self.write(self.pick("memory.limit_in_bytes", "memory.max"), bytes)?;
        // These exist only where the kernel accounts for swap.
        let _ = match self.version {
            Version::One => self
                .write("memory.memsw.limit_in_bytes", bytes)
                .or_else(|_| self.write("memory.swappiness", 0)),
            Version::Two => self.write("memory.swap.max", 0),
        };
        Ok(())
    }

    fn has_reached_memory_bound(&self) -> bool {
        let number = |file: String| self.read(&file).ok()?.trim().parse::<u64>().ok();
        // The last request that fitted may have left this much of the bound unused.
        const SLACK_BYTES: u64 = 2 << 20;
        let was_full = |counter| {
            let peak = number(format!("{counter}.max_usage_in_bytes"));
            let limit = number(format!("{counter}.limit_in_bytes"));
            peak.zip(limit).is_some_and(|(peak, limit)| peak + SLACK_BYTES >= limit)
        };
        match self.version {
            Version::One => ["memory", "memory.memsw"].into_iter().any(was_full),
            Version::Two => self.counter("memory.events", "oom").is_some_and(|count| count > 0),
        }
    }

    fn label(&self) -> &'static str {
        self.pick("cgroup v1", "cgroup v2")
    }

    fn pick<T>(&self, one: T, two: T) -> T {
        if self.version == Version::One { one } else { two }
    }

    fn counter(&self, file: &str, key: &str) -> Option<u64> {
        self.read(file).ok()?.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
    }

    fn read(&self, file: &str) -> Result<String, Error> {
        let path = self.path.join(file);
        fs::read_to_string(&path).step(Control, format_args!("read {}", path.display()))
    }

    fn write(&self, file: &str, value: impl ToString) -> Result<(), Error> {
        let path = self.path.join(file);
        fs::write(&path, value.to_string()).step(Control, format_args!("write {}", path.display()))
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
        File::from(control).write_all(DISABLE_CONTROLLERS.as_bytes())?;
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
    for own in ["memory", "pids"].into_iter().flat_map(Group::own) {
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
    let Ok(own) = Group::own("memory") else { return machine };
    let file = own.pick("memory.limit_in_bytes", "memory.max");
    let limit = |folder: &Path| fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok();
    own.path.ancestors().filter_map(limit).fold(machine, u64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Why `pids` cannot be delegated from a version 2 cgroup that has these files.
    fn refusal(files: &[(&str, &str)]) -> Option<String> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let group = Group { path: folder.path().to_owned(), version: Version::Two };
        group.delegate("pids").err().map(|error| error.to_string())
    }

    #[test]
    fn a_controller_that_cannot_be_had_says_why() {
        let (offered, child) = (("cgroup.controllers", "pids"), ("cgroup.type", "domain"));
        assert_eq!(refusal(&[offered, child, ("cgroup.procs", "")]), None);
        assert!(refusal(&[offered, child, ("cgroup.procs", "0")]).unwrap().contains("other processes"));
        assert!(refusal(&[("cgroup.controllers", "memory")]).unwrap().contains("not delegated"));
        assert!(refusal(&[]).unwrap().contains("cgroup.controllers: No such file"));
    }

    #[test]
    fn the_own_cgroup_is_found_in_each_layout_of_mounts() {
        let hybrid = "1 0 0:1 / /cg/unified rw - cgroup2 cgroup2 rw\n2 0 0:2 /pod /cg/memory rw - cgroup cgroup rw,memory";
        let found = locate("memory", "4:memory:/pod/a\n0::/b", hybrid).unwrap();
        assert_eq!(found, Group { path: "/cg/memory/a".into(), version: Version::One });
        let found = locate("pids", "4:memory:/pod/a\n0::/b", hybrid).unwrap();
        assert_eq!(found, Group { path: "/cg/unified/b".into(), version: Version::Two });
        assert_eq!(locate("memory", "4:memory:/elsewhere", hybrid), None);
        assert_eq!(locate("pids", "0::/../outside", hybrid), None);
    }
}
