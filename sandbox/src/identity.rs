//! Who confined processes run as.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::MetadataExt;

use rustix::process::{Gid, Uid, geteuid};
use serde::{Deserialize, Serialize};

use crate::{Error, Layer};

/// Ids that neither Debian nor systemd hands out, and that a container's 65,536 ids include.
const SPARE_IDS: std::ops::Range<u32> = 60_706..61_184;
const ROOTLESS_ID: u32 = 1000;

/// Who confined processes run as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Identity {
    /// We are root, and confined processes get this spare user and group id.
    Spare(u32),
    /// Confined processes keep our own id on the machine, in a user namespace.
    Rootless,
}

impl Identity {
    /// Picks an identity that is not uid 0 on the machine.
    pub fn choose() -> Result<Self, Error> {
        // Runs that overlap rarely share an id, and so rarely share the kernel's per-user quotas. A process id
        // would not do: it is the same in every container.
        let random = RandomState::new().hash_one(()) as u32;
        let spare = SPARE_IDS.start + random % (SPARE_IDS.end - SPARE_IDS.start);
        if geteuid().is_root() && is_mapped("uid_map", spare) && is_mapped("gid_map", spare) {
            return Ok(Self::Spare(spare));
        }
        // The machine's root owns this file, whatever a user namespace calls that user.
        if fs::metadata("/proc/version").is_ok_and(|file| file.uid() != geteuid().as_raw()) {
            return Ok(Self::Rootless);
        }
        Err(Error {
            remedy: Some("Run outside this user namespace, or as an ordinary user".to_owned()),
            ..Error::new(
                Layer::Identity,
                "leave uid 0",
                "this is the machine's root, with no other id to change to",
            )
        })
    }

    /// Whether sandboxes are built in a user namespace, without root.
    pub fn is_rootless(self) -> bool {
        self == Self::Rootless
    }

    /// The user and group id inside.
    pub fn id(self) -> u32 {
        match self {
            Self::Spare(id) => id,
            Self::Rootless => ROOTLESS_ID,
        }
    }

    /// The owner to give a file that confined processes should own, where that is not us.
    pub fn owner(self) -> Option<(Uid, Gid)> {
        (!self.is_rootless()).then(|| (Uid::from_raw(self.id()), Gid::from_raw(self.id())))
    }
}

fn is_mapped(map: &str, id: u32) -> bool {
    // A kernel without user namespaces has no such file, and every id.
    let Ok(text) = fs::read_to_string(format!("/proc/self/{map}")) else { return true };
    text.lines().any(|line| {
        let numbers: Vec<u64> = line.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        matches!(numbers[..], [first, _, count] if (first..first + count).contains(&id.into()))
    })
}
