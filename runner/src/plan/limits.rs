//! An attempt's limits: their ranges, and their defaults, some of which follow from the machine's size.

use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::time::Duration;

use jern_evidence::MachineSize;
use jern_sandbox::Bounds;

use crate::fault::{Fault, require};
use crate::spec::{Size, Spec};

const MAX_SECONDS: u64 = 4 * 3600;
const MAX_REPAIRS: u32 = 20;
/// The least memory that is left to the runner and the system.
const RESERVE_MB: u64 = 512;

pub(crate) struct Limits {
    pub(crate) setup: Duration,
    /// The agent's.
    pub(crate) time: Duration,
    /// Between two checkpoints.
    pub(crate) checkpoint: Duration,
    /// For delivery, after a signal.
    pub(crate) grace: Duration,
    /// For each check.
    pub(crate) verification: Duration,
    pub(crate) tokens: u64,
    pub(crate) repairs: u32,
    pub(crate) egress_mb: u64,
    pub(crate) bounds: Bounds,
    pub(crate) machine: MachineSize,
}

impl Limits {
    pub(crate) fn new(spec: &Spec) -> Result<Self, Fault> {
        let limits = &spec.limits;
        let seconds =
            |key, value, default| within(key, value, 1..=MAX_SECONDS, default).map(Duration::from_secs);
        let setup_s = spec.environment.setup_timeout_s.map_or(600, NonZeroU64::get);
        require(setup_s <= MAX_SECONDS, "environment.setup_timeout_s: it may be four hours at most")?;
        require(limits.repairs <= MAX_REPAIRS, format!("limits.repairs: it may be {MAX_REPAIRS} at most"))?;
        let machine = describe(spec.machine);
        let reserve = RESERVE_MB.max(machine.memory_mb / 16).min(machine.memory_mb / 2);
        let memory_mb = within("memory_mb", limits.memory_mb, 16..=1 << 30, machine.memory_mb - reserve)?;
        Ok(Self {
            setup: Duration::from_secs(setup_s),
            time: seconds("time_s", limits.time_s, 2700)?,
            checkpoint: seconds("checkpoint_s", limits.checkpoint_s, 180)?,
            grace: seconds("grace_s", limits.grace_s, 60)?,
            verification: seconds("verification_s", limits.verification_s, 600)?,
            tokens: within("tokens", limits.tokens, 1..=1 << 50, 2_000_000)?,
            repairs: limits.repairs,
            egress_mb: within("egress_mb", limits.egress_mb, 1..=1 << 30, 4096)?,
            bounds: Bounds {
                pids: within("pids", limits.pids, 8..=1 << 22, 1024)?,
                memory_bytes: memory_mb << 20,
                scratch_bytes: within("scratch_mb", limits.scratch_mb, 1..=1 << 30, memory_mb / 2)? << 20,
            },
            machine,
        })
    }
}

/// The spec's value of `limits.KEY`, which has to be in `range`, or else `default`.
fn within(
    key: &str,
    value: Option<NonZeroU64>,
    range: RangeInclusive<u64>,
    default: u64,
) -> Result<u64, Fault> {
    let Some(value) = value else { return Ok(default) };
    let hours = if *range.end() == MAX_SECONDS { " (four hours)" } else { "" };
    require(
        range.contains(&value.get()),
        format!("limits.{key}: it must be from {} to {}{hours}", range.start(), range.end()),
    )?;
    Ok(value.get())
}

/// Without a size, the real machine.
fn describe(size: Option<Size>) -> MachineSize {
    let named = |name: &str, vcpus, gigabytes: u64, usd_per_hour| MachineSize {
        name: Some(name.to_owned()),
        vcpus,
        memory_mb: gigabytes * 1024,
        usd_per_hour: Some(usd_per_hour),
    };
    match size {
        Some(Size::Shared2x) => named("shared-2x", 2, 2, 0.10),
        Some(Size::Performance4x) => named("performance-4x", 4, 8, 0.50),
        Some(Size::Performance8x) => named("performance-8x", 8, 16, 1.00),
        None => MachineSize {
            name: None,
            vcpus: std::thread::available_parallelism().map_or(1, |count| count.get() as u64),
            memory_mb: jern_sandbox::machine_memory() >> 20,
            usd_per_hour: None,
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn limits(spec: Value) -> Result<Limits, Fault> {
        Limits::new(&serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn memory_follows_from_the_machines_size() {
        for (size, memory_mb) in [("shared-2x", 1536), ("performance-4x", 7680), ("performance-8x", 15_360)] {
            let bounds = limits(json!({"machine": size})).unwrap().bounds;
            assert_eq!((bounds.memory_bytes >> 20, bounds.scratch_bytes >> 20), (memory_mb, memory_mb / 2));
        }
    }

    #[test]
    fn scratch_is_half_of_the_memory_that_the_spec_gives() {
        assert_eq!(limits(json!({"limits": {"memory_mb": 100}})).unwrap().bounds.scratch_bytes, 50 << 20);
    }

    #[test]
    fn a_limit_is_taken_up_to_the_edge_of_its_range() {
        for (key, edge, beyond) in [("time_s", 14_400, 14_401), ("pids", 8, 7), ("memory_mb", 16, 15)] {
            assert!(limits(json!({"limits": {key: edge}})).is_ok());
            let fault = limits(json!({"limits": {key: beyond}})).err().unwrap();
            assert!(fault.to_string().starts_with(&format!("limits.{key}: it must be from")), "{fault}");
        }
    }
}
