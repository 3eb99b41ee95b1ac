//! The agent's phase, from its sandbox's start to its seal.

use std::sync::Arc;

use jern_evidence::Phase;
use jern_mcp::Gate;

use super::Attempt;
use super::ending::Ending;
use super::stage::StagePlan;
use crate::agent::AgentLog;
use crate::confinement::listen;
use crate::failure::Failure;
use crate::tools::Tools;
use crate::variables::{self, MCP_URL, MCP_URL_FILE};

pub(super) struct AgentsStage {
    tools: Arc<Tools>,
    gate: Arc<Gate>,
    log: AgentLog,
}

impl Attempt {
    pub(super) async fn open_agents_stage(&self) -> Result<AgentsStage, Failure> {
        let home = self.site.new_home()?;
        let plan = StagePlan {
            phase: Phase::Agent,
            tree: self.tree.clone(),
            home: home.clone(),
            policy: self.policy.clone(),
            screenshot_prefix: String::new(),
            sockets: 1,
        };
        let (mut tools, mut sockets) = self.open_stage(plan).await?;
        let listener =
            listen(sockets.pop().ok_or_else(|| Failure::broken("the sandbox gave no socket for MCP"))?)?;
        let path = format!("/mcp/{}", crate::random_hex()?);
        let url = format!("http://{}{path}", listener.local_addr()?);
        self.site.put(&home, MCP_URL_FILE, &url)?;
        tools.variables.extend(variables::of([
            (MCP_URL, url.as_str()),
            ("JERN_TASK", self.spec.task.as_deref().unwrap_or_default()),
        ]));

        let (tools, recorder) = (Arc::new(tools), self.recorder.clone());
        let gate = Gate::new(self.policy.clone(), tools.clone(), move |event| recorder.tool(event));
        jern_mcp::serve(&gate, listener, &path);
        Ok(AgentsStage { tools, gate, log: AgentLog::create(self.recorder.clone())? })
    }

    /// Runs the agent until it ends or has to be ended, and seals its sandbox.
    pub(super) async fn work(&self, AgentsStage { tools, gate, mut log }: AgentsStage, ending: &mut Ending) {
        self.recorder.phase(Phase::Agent, &format!("Running the {}", self.agent.kind()));
        let (sandbox, limit) = (&tools.confinement.sandbox, self.spec.limits.time());
        tokio::select! {
            biased;
            signal = self.signals.first() => ending.interrupt(signal),
            why = self.recorder.trace.failed() => ending.abort(why),
            () = sandbox.disk_exhausted() => ending.abort("the agent was stopped, since the disk was running out of space".to_owned()),
            result = self.agent.run(sandbox, &gate, &tools.variables, &mut log) => result.unwrap_or_else(|why| ending.fail(why)),
            () = tokio::time::sleep(limit) => ending.time_out(limit),
            never = self.keep_checkpointing() => match never {},
        }
        gate.close().await;
        let faults = self.seal_stage(&tools).await;
        self.site.scratch.drop_ballast();
        faults.into_iter().for_each(|why| ending.fail(why));
        log.finish().await;
    }
}
