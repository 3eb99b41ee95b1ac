//! Emptying this process's version 2 cgroup into a leaf beneath it, so that its children can have
//! controllers, and undoing that after the last sandbox.

use std::fs::{self, File};
use std::io::Write;

use rustix::fs::{Dir, Mode, OFlags};

use super::group::{Group, LEAF};
use super::wait_for;
use crate::Layer::Control;
use crate::error::Step;
use crate::{Error, pid_one, remedy};

/// Processes can fork while they are being moved, so the list is read up to this many times.
const MAX_SWEEPS: u32 = 16;
/// A process that is further beneath this one is taken for another's.
const MAX_GENERATIONS: usize = 64;

/// Makes the cgroup `name` beneath `own`, with `controller`.
pub(super) fn make_child(own: &Group, controller: &str, name: &str) -> Result<Group, Error> {
    let refuse = |cause| {
        Err(Error::new(
            Control,
            format!("use the {controller} controller beneath {}", own.path.display()),
            cause,
        ))
    };
    if !own.lists("cgroup.controllers", controller) || !own.is_writable() || is_ruled_by_systemd(own) {
        return refuse("it is not delegated to that cgroup");
    }
    let _lock = lock(&open(own)?)?;
    // The machine's root alone has no type, and may hold processes.
    let others = if own.path.join("cgroup.type").exists() { members(own)? } else { Vec::new() };
    if !is_a_containers(own) && !others.iter().all(|pid| is_ours(*pid)) {
        return refuse("other processes are in that cgroup");
    }
    let build = || {
        if !others.is_empty() {
            let leaf = own.child(LEAF);
            fs::create_dir_all(&leaf.path).step(Control, format_args!("make {}", leaf.path.display()))?;
            move_all(own, &leaf)?;
        }
        own.write("cgroup.subtree_control", format!("+{controller}"))?;
        // The processes are bounded in the same cgroup, if they can be.
        let _ = own.write("cgroup.subtree_control", "+pids");
        own.make_child(name)
    };
    build().inspect_err(|_| _ = undo(own))
}

/// Puts `parent` back as it was, if its processes stepped aside and no sandbox is left in it.
pub(super) fn step_back(parent: &Group) -> Result<(), Error> {
    if !parent.child(LEAF).path.exists() {
        return Ok(());
    }
    let _lock = lock(&open(parent)?)?;
    undo(parent)
}

/// The part of [`step_back`] that needs no path: processes can join `folder` again.
pub(super) fn admit_processes(folder: &File) -> Result<(), Error> {
    let _lock = lock(folder)?;
    disable_controllers_if_idle(folder).map(drop)
}

fn undo(parent: &Group) -> Result<(), Error> {
    if !disable_controllers_if_idle(&open(parent)?)? {
        return Ok(());
    }
    let leaf = parent.child(LEAF);
    move_all(&leaf, parent)?;
    fs::remove_dir(&leaf.path).step(Control, format_args!("remove {}", leaf.path.display()))
}

/// Returns whether the leaf is the only child.
fn disable_controllers_if_idle(folder: &File) -> Result<bool, Error> {
    const STEP: &str = "take a cgroup's controllers back";
    let entries = Dir::read_from(folder).step(Control, STEP)?.map_while(Result::ok);
    let children = entries.filter(|entry| entry.file_type().is_dir());
    let names = children.map(|entry| entry.file_name().to_string_lossy().into_owned());
    if names.filter(|name| !matches!(name.as_str(), "." | "..")).ne([LEAF]) {
        return Ok(false);
    }
    let flags = OFlags::WRONLY | OFlags::CLOEXEC;
    let control =
        rustix::fs::openat(folder, "cgroup.subtree_control", flags, Mode::empty()).step(Control, STEP)?;
    let mut control = File::from(control);
    // One at a time, since a kernel that has one of them switched off does not know its name.
    control.write_all(b"-memory").or(control.write_all(b"-pids")).step(Control, STEP)?;
    Ok(true)
}

/// Systemd takes the controllers back from a unit that it has not delegated, and the bounds go with them.
fn is_ruled_by_systemd(group: &Group) -> bool {
    let has_mark = |mark: &str| {
        let is_set =
            |space| rustix::fs::getxattr(&group.path, format!("{space}.{mark}"), &mut [0_u8; 64]).is_ok();
        is_set("user") || is_set("trusted")
    };
    has_mark("invocation_id") && !has_mark("delegate")
}

/// All the processes in a container's cgroup may be moved, the shell that started this one included.
fn is_a_containers(group: &Group) -> bool {
    group.above().next().is_none() || remedy::in_container() && group.lists("cgroup.procs", "1")
}

/// Whether `pid` is this process, one beneath it, or the pid 1 that stands in for it. One that has gone counts too.
fn is_ours(pid: u32) -> bool {
    let parent = |pid: &u32| {
        // "pid (name) state parent ...", where the name may hold anything.
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
    };
    let mut line = std::iter::successors(Some(pid), parent).take(MAX_GENERATIONS);
    let has_gone = || {
        let pid = rustix::process::Pid::from_raw(pid.cast_signed());
        pid.is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH))
    };
    line.any(|pid| pid == std::process::id()) || pid == 1 && pid_one::has_stepped_aside() || has_gone()
}

/// A process of another pid namespace is listed as 0.
fn members(group: &Group) -> Result<Vec<u32>, Error> {
    Ok(group.read("cgroup.procs")?.lines().filter_map(|pid| pid.parse().ok()).collect())
}

fn move_all(from: &Group, to: &Group) -> Result<(), Error> {
    for _ in 0..MAX_SWEEPS {
        let members = members(from)?;
        if members.is_empty() {
            return Ok(());
        }
        for pid in members {
            // It may have ended meanwhile. One that cannot be moved is listed again.
            let _ = to.write("cgroup.procs", pid);
        }
    }
    Err(Error::new(Control, format!("empty {}", from.path.display()), "a process in it cannot be moved"))
}

fn open(group: &Group) -> Result<File, Error> {
    File::open(&group.path).step(Control, format_args!("open {}", group.path.display()))
}

/// While this lasts, no other runner changes the same cgroup.
struct Lock(File);

fn lock(folder: &File) -> Result<Lock, Error> {
    const STEP: &str = "wait for another runner to finish with its cgroup";
    let folder = folder.try_clone().step(Control, STEP)?;
    wait_for(|| folder.try_lock().ok()).step(Control, STEP)?;
    Ok(Lock(folder))
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing would not do: a process that was forked meanwhile may still have the file open.
        let _ = self.0.unlock();
    }
}
