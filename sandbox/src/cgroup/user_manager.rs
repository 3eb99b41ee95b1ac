//! The way from a login session, whose cgroup is root's, to those that systemd gives the user.
//!
//! Only systemd can move a process across. It is asked to move the sandbox's keeper alone: the runner
//! stays in the session, and so keeps the user's systemd running after a logout.

use std::io::Read;
use std::process::{Command, Stdio};

use super::group::Group;
use super::wait_for;
use crate::Error;
use crate::Layer::Control;
use crate::error::Step;

const MAX_COMPLAINT_BYTES: u64 = 1024;

/// The cgroup of this user's systemd, if `own` is that of one of the user's sessions.
pub(super) fn find(own: &Group) -> Option<Group> {
    let user = rustix::process::geteuid().as_raw();
    let slice = own.above().next().filter(|slice| slice.path.ends_with(format!("user-{user}.slice")))?;
    Some(slice.child(&format!("user@{user}.service")))
}

/// Has the user's systemd move the process `pid` into a new scope, which ends when that process does.
pub(super) fn adopt(pid: u32, name: &str) -> Result<(), Error> {
    const STEP: &str = "ask the user's systemd for a scope";
    let scope = format!("{name}.scope");
    let mut busctl = Command::new("busctl")
        .args(["--user", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"])
        .args(["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))", &scope, "fail"])
        // Two properties, and no other units.
        .args(["2", "PIDs", "au", "1", &pid.to_string(), "CollectMode", "s", "inactive-or-failed", "0"])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .step(Control, format_args!("run busctl, to {STEP}"))?;
    let status = wait_for(|| busctl.try_wait().ok().flatten());
    let _ = (busctl.kill(), busctl.wait());
    if !status.step(Control, STEP)?.success() {
        let mut complaint = String::new();
        if let Some(output) = busctl.stderr.take() {
            let _ = output.take(MAX_COMPLAINT_BYTES).read_to_string(&mut complaint);
        }
        return Err(Error::new(Control, STEP, complaint.trim()));
    }
    // The answer says only that the job is queued.
    let has_moved =
        || std::fs::read_to_string(format!("/proc/{pid}/cgroup")).is_ok_and(|own| own.contains(&scope));
    wait_for(|| has_moved().then_some(())).step(Control, STEP)
}
