//! Machine sizes, and the default bounds that follow from them.

use jern_evidence::MachineSize;
use jern_sandbox::Bounds;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::spec::{Limits, or};

/// The least memory that is left to the runner and the system.
const RESERVE_MB: u64 = 512;

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, clap::ValueEnum)]
pub(crate) enum Size {
    #[serde(rename = "shared-2x")]
    #[value(name = "shared-2x")]
    Shared2x,
    #[serde(rename = "performance-4x")]
    #[value(name = "performance-4x")]
    Performance4x,
    #[serde(rename = "performance-8x")]
    #[value(name = "performance-8x")]
    Performance8x,
}

/// Without a size, the real machine.
pub(crate) fn describe(size: Option<Size>) -> MachineSize {
    let (name, vcpus, gigabytes, usd_per_hour) = match size {
        Some(Size::Shared2x) => ("shared-2x", 2, 2, 0.10),
        Some(Size::Performance4x) => ("performance-4x", 4, 8, 0.50),
        Some(Size::Performance8x) => ("performance-8x", 8, 16, 1.00),
        None => {
            let vcpus = std::thread::available_parallelism().map_or(1, |count| count.get() as u64);
            return MachineSize {
                name: None,
                vcpus,
                memory_mb: jern_sandbox::machine_memory() >> 20,
                usd_per_hour: None,
            };
        }
    };
    MachineSize {
        name: Some(name.to_owned()),
        vcpus,
        memory_mb: gigabytes * 1024,
        usd_per_hour: Some(usd_per_hour),
    }
}

pub(crate) fn bounds(machine: &MachineSize, limits: &Limits) -> Bounds {
    let reserve = RESERVE_MB.max(machine.memory_mb / 16).min(machine.memory_mb / 2);
    let memory_mb = or(limits.memory_mb, machine.memory_mb - reserve);
    Bounds {
        pids: limits.pids(),
        memory_bytes: memory_mb << 20,
        scratch_bytes: or(limits.scratch_mb, memory_mb / 2) << 20,
    }
}
