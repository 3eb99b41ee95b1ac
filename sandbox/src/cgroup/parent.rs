//! Where a sandbox's cgroup goes under version 2, which gives controllers only to the children of a
//! cgroup that holds no process. In order:
//!
//! 1. Beneath this process's own cgroup, if its processes may [step aside](super::step_aside).
//! 2. Beside it, beneath the nearest cgroup around it that this user may write.
//! 3. From a login session, beneath [the user's own systemd](super::user_manager).
//!
//! The last two are outside this process's cgroup, so they are taken only if that escapes no limit.

use std::iter::once;

use super::group::Group;
use super::{step_aside, user_manager};
use crate::Error;
use crate::Layer::Control;

/// The files that limit a cgroup. `pids.max` is not among them: systemd sets one on nearly every unit, and the
/// sandbox has its own.
const LIMITS: [&str; 6] = ["memory.max", "memory.high", "cpu.max", "cpuset.cpus", "cpuset.mems", "io.max"];

/// Makes the cgroup `name`, with `controller`, where a child of the process `keeper` can join it.
pub(super) fn make_child(own: &Group, controller: &str, name: &str, keeper: u32) -> Result<Group, Error> {
    let refusal = match step_aside::make_child(own, controller, name) {
        Ok(child) => return Ok(child),
        Err(refusal) => refusal,
    };
    let is_open = |parent: &Group| parent.lists("cgroup.subtree_control", controller) && parent.is_writable();
    if let Some(parent) = own.above().find(is_open) {
        check_limits(own, &parent)?;
        return parent.make_child(name);
    }
    let manager = user_manager::find(own).filter(is_open).ok_or(refusal)?;
    check_limits(own, &manager)?;
    user_manager::adopt(keeper, name)?;
    manager.make_child(name)
}

/// Every cgroup beneath which [`make_child`] might have made one.
pub(super) fn candidates(own: &Group) -> impl Iterator<Item = Group> {
    once(own.clone()).chain(own.above()).chain(user_manager::find(own))
}

/// Fails if a limit holds in `own`, and would not beneath `parent`.
fn check_limits(own: &Group, parent: &Group) -> Result<(), Error> {
    for left in once(own.clone()).chain(own.above()).take_while(|group| !parent.path.starts_with(&group.path))
    {
        let is_set = |file: &&str| {
            left.read(file)
                .is_ok_and(|text| text.split_whitespace().next().is_some_and(|first| first != "max"))
        };
        if let Some(limit) = LIMITS.into_iter().find(is_set) {
            let step = format!("make a cgroup beneath or beside {}", left.path.display());
            return Err(Error::new(
                Control,
                step,
                format!("it is not the runner's own, and its {limit} must hold"),
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cgroup::group::tests::Tree;

    const OFFERS: (&str, &str) = ("cgroup.controllers", "memory pids");
    const GIVES: (&str, &str) = ("cgroup.subtree_control", "memory pids");
    /// A process of another pid namespace.
    const SHARED: (&str, &str) = ("cgroup.procs", "0\n");

    /// Where the cgroup goes, for a process in `top/slice/own` when that has these files.
    fn place(slice: &[(&str, &str)], own: &[(&str, &str)]) -> Result<String, String> {
        let tree = Tree::new();
        let top = tree.add("top", &[GIVES]);
        tree.add("top/slice", slice);
        let made = make_child(&tree.add("top/slice/own", own), "memory", "new", 0);
        let made = made.map_err(|error| error.to_string())?;
        Ok(made.path.strip_prefix(top.path).unwrap().display().to_string())
    }

    #[test]
    fn the_cgroup_goes_beneath_the_nearest_one_that_can_take_it() {
        assert_eq!(place(&[GIVES], &[OFFERS]).unwrap(), "slice/own/new");
        assert_eq!(place(&[GIVES], &[]).unwrap(), "slice/new");
        assert_eq!(place(&[], &[]).unwrap(), "new");
    }

    #[test]
    fn no_limit_is_escaped() {
        let unset = [("memory.max", "max\n"), ("cpu.max", "max 100000\n"), ("io.max", "")];
        assert_eq!(place(&[GIVES, ("memory.max", "4096\n")], &unset).unwrap(), "slice/new");
        assert!(
            place(&[GIVES], &[("cpu.max", "50000 100000\n")]).unwrap_err().contains("its cpu.max must hold")
        );
        assert!(place(&[("memory.max", "4096\n")], &unset).unwrap_err().contains("slice: it is not"));
    }

    #[test]
    fn a_controller_that_cannot_be_had_says_why() {
        let refusal = |files| {
            let tree = Tree::new();
            tree.add("top", &[]);
            make_child(&tree.add("top/own", files), "memory", "new", 0).unwrap_err().cause
        };
        assert_eq!(refusal(&[("cgroup.controllers", "pids")]), "it is not delegated to that cgroup");
        assert_eq!(refusal(&[OFFERS, SHARED]), "other processes are in that cgroup");
    }
}
