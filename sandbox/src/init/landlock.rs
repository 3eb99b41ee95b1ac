//! Landlock: a second fence around the file system, which holds even if a mount is wrong.

use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, LandlockStatus, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, path_beneath_rules,
};

use super::mounts::OWN_FILES;
use crate::error::Step;
use crate::view::Sight;
use crate::{APART_HOME, BIN, Error, HOME, Landlock, Layer, Plan, WORKSPACE};

/// The newest that the `landlock` crate knows. It falls back to the best that the kernel has.
const NEWEST: ABI = ABI::V10;

/// Processes in one domain can inspect each other, as `lsof` and `jstack` need. Across two they cannot.
#[derive(Clone, Copy)]
pub(super) enum Domain {
    Shared,
    Apart,
}

impl Domain {
    pub(super) fn writable(self) -> &'static [&'static str] {
        match self {
            Self::Shared => &[WORKSPACE, HOME, "/tmp", "/dev/shm"],
            Self::Apart => &[APART_HOME],
        }
    }

    /// A folder that the mounts leave open to our user, and that only Landlock closes.
    fn canary(self) -> &'static str {
        match self {
            Self::Shared => APART_HOME,
            Self::Apart => "/tmp",
        }
    }
}

/// Puts the calling thread, and all that it starts, into `domain`. Returns the ABI in force.
pub(super) fn enter(domain: Domain, plan: &Plan) -> Result<Option<u32>, Error> {
    match restrict(domain, plan).step(Layer::Landlock, "apply Landlock")? {
        Some(abi) => super::check::cannot_write_in(domain.canary()).map(|()| Some(abi)),
        None if plan.landlock == Landlock::IfAvailable => Ok(None),
        None => Err(Error::new(Layer::Landlock, "apply Landlock", "this kernel does not offer it")),
    }
}

fn restrict(domain: Domain, plan: &Plan) -> Result<Option<u32>, RulesetError> {
    let shown =
        plan.view.mounts().into_iter().filter(|(_, sight)| *sight == Sight::Shown).map(|(path, _)| path);
    let readable = shown.chain(["/proc", "/sys", BIN, OWN_FILES].map(Path::new));
    let devices =
        ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/pts"];
    let everything = AccessFs::from_all(NEWEST);

    let status = Ruleset::default()
        .handle_access(everything)?
        .scope(Scope::AbstractUnixSocket)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(
            devices,
            AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev,
        ))?
        .add_rules(path_beneath_rules(
            domain.writable(),
            everything & !(AccessFs::MakeChar | AccessFs::MakeBlock),
        ))?
        .restrict_self()?;
    Ok(match status.landlock {
        LandlockStatus::Available { effective_abi, .. } if status.ruleset != RulesetStatus::NotEnforced => {
            Some(effective_abi as u32)
        }
        _ => None,
    })
}
