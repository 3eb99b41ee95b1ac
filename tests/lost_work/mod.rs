//! Whatever the agent wrote is published, or saved, or named on the receipt with the reason.

mod delivery;
mod disks;
mod files;
mod killed;
mod rule;
mod set_aside;

use std::path::PathBuf;
use std::process::Command;

use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;

use crate::harness::*;

/// Lets the agent commit and stash.
const IDENTITY: &str = "git config user.name t; git config user.email t@t.test";

/// Commits `repo`, and clones it to `remote.git`. Returns the spec that publishes to the branch `work` there.
fn with_remote(world: &World) -> Value {
    world.commit().outside("git clone -q --bare repo remote.git");
    json!({"publish": {"remote": "remote.git", "branch": "work"}})
}

fn at_main() -> Value {
    json!({"repo": {"ref": "main"}})
}

/// Starts an attempt that runs `script`, and returns once that is done and the agent only waits.
pub(crate) fn start_and_wait(world: &World, spec: Value, script: &str) -> Running {
    let mut running = world.start(merged(shell_agent(&format!("{script}\necho ready; sleep 300")), spec));
    running.wait_for("agent.log", "ready\n");
    running
}

/// Runs `script` as the agent, and kills the runner.
pub(crate) fn kill_after(world: &World, spec: Value, script: &str) -> Run {
    let running = start_and_wait(world, spec, script);
    running.signal(Signal::SIGKILL);
    running.wait()
}

/// Gives the world's first attempt's command again, as a scheduler would.
fn run_again(world: &World) -> Run {
    world.cli(&["run", "--spec", "spec0.json", "--out", "out0"])
}

/// A tmpfs that only this thread, and what it starts, can see.
pub(crate) struct SmallDisk(PathBuf);

impl SmallDisk {
    pub(crate) fn at(world: &World, folder: &str, size: &str) -> Self {
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        world.outside(&format!(
            "mount --make-rprivate /; mkdir -p {folder}; mount -t tmpfs -o size={size} none {folder}"
        ));
        Self(world.path(folder))
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}
