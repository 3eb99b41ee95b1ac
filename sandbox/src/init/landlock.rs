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
    fn writable(self) -> &'static [&'static str] {
        match self {
            Self::Shared => &[WORKSPACE, HOME, "/tmp", "/dev/shm"],
            Self::Apart => &[APART_HOME],
        }
    }
}

/// Puts the calling thread, and all that it starts, into `domain`. Returns the ABI in force.
pub(super) fn enter(domain: Domain, plan: &Plan) -> Result<Option<u32>, Error> {
    const STEP: &str = "apply Landlock";
    let lack = match kernel_abi() {
        ..=0 => "this kernel does not offer it",
        1 => {
            "this kernel has only ABI 1, under which no file can be moved to another folder, so git and npm fail"
        }
        _ => {
            let apply = || restrict(domain, plan).step(Layer::Landlock, STEP);
            return super::check::landlock(apply);
        }
    };
    match plan.landlock {
        Landlock::IfAvailable => Ok(None),
        Landlock::Required => Err(Error::new(Layer::Landlock, STEP, lack)),
    }
}

/// Negative without Landlock. The `landlock` crate tells the ABI only once it is too late to go without.
fn kernel_abi() -> libc::c_long {
    const ASK_FOR_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the kernel reads no memory, and makes no descriptor.
    unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0_usize, ASK_FOR_VERSION)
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
