//! A script: tool calls that the runner makes in an agent's place, through the same gate.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use jern_mcp::Gate;
use jern_policy::json;

use super::log::AgentLog;
use crate::fault::{Fault, require};
use crate::spec::{McpServer, Step};
use crate::support::read_at_most;

const MAX_BYTES: u64 = 32 << 20;

/// Each step with its line number.
pub(crate) struct Script(Vec<(usize, Step)>);

impl Script {
    pub(super) fn read(file: &Path, servers: &BTreeMap<String, McpServer>) -> Result<Self, Fault> {
        let name = file.display().to_string();
        let bytes = read_at_most(file, MAX_BYTES + 1)
            .map_err(|cause| Fault::bad(format!("cannot read {name}: {cause}")))?;
        require(
            bytes.len() as u64 <= MAX_BYTES,
            format!("{name}: the file is larger than the limit of {} MiB", MAX_BYTES >> 20),
        )?;
        let steps: Vec<(usize, Step)> = json::read_lines(&name, &bytes)?;
        require(!steps.is_empty(), format!("{name}: the script has no steps"))?;
        // A step with an `expect` is left for the tool to refuse, since it may expect just that.
        let is_ours = |step: &Step| {
            !jern_mcp::split_other_tool(&step.tool).is_some_and(|(server, _)| servers.contains_key(server))
        };
        for (line, step) in steps.iter().filter(|(_, step)| step.expect.is_none() && is_ours(step)) {
            jern_mcp::check_call(&step.tool, &step.input())
                .map_err(|fault| Fault::bad(format!("{name}: line {line}: {fault}")))?;
        }
        Ok(Self(steps))
    }

    pub(super) async fn replay(&self, gate: &Arc<Gate>, log: &mut AgentLog) -> Result<(), Fault> {
        for (line, step) in &self.0 {
            let reply = gate.call(&step.tool, step.input()).await;
            log.write(format!("> {} {}\n{}\n\n", step.tool, step.input(), reply.text.trim_end()).as_bytes());
            if let Some(why) = step.missed_by(&reply) {
                log.show(format!("{}\n", reply.text).as_bytes()).await;
                return Err(Fault::Agent(format!("line {line} of the script {why}")));
            }
        }
        Ok(())
    }
}
