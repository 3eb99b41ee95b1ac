//! The machine, and how much of it the attempt used.

use super::*;
use crate::MachineSize;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MachineFacts {
    #[serde(flatten)]
    pub size: MachineSize,
    pub wall_ms: u64,
    /// Of all that ran confined.
    pub cpu_ms: u64,
    pub peak_memory_mb: u64,
    /// For a named machine.
    pub cost_usd: Option<f64>,
}

#[derive(Default)]
pub(super) struct MachineSection;

impl Section for MachineSection {
    fn add(&mut self, receipt: &mut Receipt, event: &Event) {
        let machine = &mut receipt.machine;
        match event {
            Event::RunStarted(started) => machine.size = started.machine.clone(),
            Event::SandboxSealed { cpu_ms, peak_memory_mb, .. } => {
                add(&mut machine.cpu_ms, *cpu_ms);
                machine.peak_memory_mb = machine.peak_memory_mb.max(*peak_memory_mb);
            }
            Event::RunFinished { duration_ms, .. } => machine.wall_ms = *duration_ms,
            _ => {}
        }
        let hours = machine.wall_ms as f64 / 3.6e6;
        machine.cost_usd = machine.size.usd_per_hour.map(|rate| to_millionths(rate * hours));
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let MachineFacts { size, wall_ms, cpu_ms, peak_memory_mb, cost_usd } = &receipt.machine;
        let [wall, cpu] = [wall_ms, cpu_ms].map(|ms| *ms as f64 / 1000.0);
        let mut text = size.name.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
        text += &format!("{} vCPU, {:.0} GB", size.vcpus, size.memory_mb as f64 / 1024.0);
        text += &format!("; {wall:.1} s wall, {cpu:.1} s CPU, {peak_memory_mb} MB at the peak");
        if let Some((cost, rate)) = cost_usd.zip(size.usd_per_hour) {
            text += &format!("; {} at ${rate:.2} an hour", dollars(cost));
        }
        vec![("Machine", text)]
    }
}
