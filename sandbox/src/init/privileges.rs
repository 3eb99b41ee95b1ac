//! Giving up every privilege, for a thread of init and so for all that it starts.

use caps::CapSet;
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit};
use rustix::thread::{
    CapabilitySet, remove_capability_from_bounding_set, set_no_new_privs, set_thread_groups,
    set_thread_res_gid, set_thread_res_uid,
};

use crate::Error;
use crate::Layer::Identity;
use crate::error::Step;
use crate::wire::Setup;

pub(super) fn drop_all(setup: &Setup) -> Result<(), Error> {
    // A core file would land in the work tree, or run the machine's crash handler as root.
    limit(Resource::Core, 0).step(Identity, "turn core files off")?;
    if setup.needs_rlimit {
        // The keeper counts too where it has our user id.
        let keeper = u64::from(setup.plan.identity.is_rootless());
        limit(Resource::Nproc, setup.plan.bounds.pids.saturating_add(keeper))
            .step(Identity, "bound processes")?;
    }
    // By number, since the kernel may have capabilities that the `caps` crate does not know.
    for bit in 0..u64::BITS {
        match remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            // Past the last capability that this kernel has.
            Err(Errno::INVAL) => break,
            result => result.step(Identity, "empty the capability bounding set")?,
        }
    }
    // These calls change the calling thread alone.
    if let Some((user, group)) = setup.plan.identity.owner() {
        set_thread_groups(&[]).step(Identity, "leave root's groups")?;
        set_thread_res_gid(group, group, group).step(Identity, "change the group id")?;
        set_thread_res_uid(user, user, user).step(Identity, "change the user id")?;
    }
    // This empties the effective and ambient sets too, which cannot exceed the permitted one.
    caps::clear(None, CapSet::Permitted).step(Identity, "drop capabilities")?;
    caps::clear(None, CapSet::Inheritable).step(Identity, "drop inheritable capabilities")?;
    set_no_new_privs(true).step(Identity, "set no_new_privs")?;
    // Init shares its user id with what it starts. This closes its memory and descriptors to them.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).step(Identity, "close init to inspection")
}

/// Lowers a limit for good.
fn limit(resource: Resource, value: u64) -> rustix::io::Result<()> {
    let value = Some(getrlimit(resource).maximum.map_or(value, |maximum| maximum.min(value)));
    setrlimit(resource, Rlimit { current: value, maximum: value })
}
