//! The agent's phase, from its sandbox's start to its seal.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jern_evidence::{Event, Phase};
use jern_gateway::Gateway;
use jern_mcp::Gate;

use super::Attempt;
use super::ending::Ending;
use super::equip::ToolsPlan;
use crate::agent::{Agent, AgentLog, Brief, Launch};
use crate::confinement::listen;
use crate::failure::Failure;
use crate::gateway;
use crate::tools::Tools;
use crate::variables::{self, MCP_URL, MCP_URL_FILE, Variables};

/// How long an agent that has been refused at the cap gets to stop by itself.
const AFTER_THE_CAP: Duration = Duration::from_secs(5);

struct Equipped {
    tools: Arc<Tools>,
    gate: Arc<Gate>,
    gateway: Option<Arc<Gateway>>,
    launch: Launch,
    log: AgentLog,
}

impl Attempt {
    /// An error means that nothing has run, in this phase or before it.
    pub(super) async fn run_agent(&self, ending: &mut Ending) -> Result<(), Failure> {
        if ending.is_cut_short {
            AgentLog::create(self.recorder.clone())
                .err()
                .into_iter()
                .for_each(|why| ending.fail(why.to_string()));
            return Ok(());
        }
        match self.equip_agent().await {
            Ok(equipped) => self.work(equipped, ending).await,
            Err(failure)
                if ending.has_run_setup
                    || self.environment.setup.is_ok() && !matches!(failure, Failure::CannotConfine(_)) =>
            {
                ending.abort(failure.to_string())
            }
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    async fn equip_agent(&self) -> Result<Equipped, Failure> {
        self.leave_note()?;
        let home = self.home.clone();
        let plan = ToolsPlan {
            phase: Phase::Agent,
            tree: self.tree.clone(),
            home: home.clone(),
            policy: self.policy.clone(),
            screenshot_prefix: String::new(),
            sockets: 1 + usize::from(self.spec.gateway.url.is_some()),
        };
        let (mut tools, mut sockets) = self.equip(plan).await?;
        let listener =
            listen(sockets.pop().ok_or_else(|| Failure::broken("the sandbox gave no socket for MCP"))?)?;
        let path = format!("/mcp/{}", crate::random_hex()?);
        let url = format!("http://{}{path}", listener.local_addr()?);
        self.site.put(&home, MCP_URL_FILE, &url)?;
        tools.variables.extend(variables::of([
            (MCP_URL, url.as_str()),
            ("JERN_TASK", self.spec.task.as_deref().unwrap_or_default()),
        ]));

        let served = sockets
            .pop()
            .map(|socket| gateway::serve(&self.spec, &self.policy, &self.site, listen(socket)?))
            .transpose()?;
        let gateway = served.map(|served| {
            tools.variables.extend(served.variables);
            served.gateway
        });
        let launch = self.plan_launch(&tools.variables, &home)?;
        let (tools, recorder) = (Arc::new(tools), self.recorder.clone());
        let gate = Gate::new(self.policy.clone(), tools.clone(), move |event| recorder.tool(event));
        jern_mcp::serve(&gate, listener, &path);
        Ok(Equipped { tools, gate, gateway, launch, log: AgentLog::create(self.recorder.clone())? })
    }

    fn plan_launch(&self, variables: &Variables, home: &Path) -> Result<Launch, Failure> {
        let mut launch = Launch::default();
        if let Agent::Preset { preset, .. } = &self.agent {
            let brief = Brief {
                run_id: &self.run_id,
                task: self.spec.task.as_deref().unwrap_or_default(),
                settings_name: &format!(".settings-{}", crate::random_hex()?),
                model: self.spec.agent.pinned_model(),
                provider: preset.provider(self.spec.agent.model.as_deref()),
                token_cap: self.spec.limits.tokens(),
                policy: &self.policy,
                tree: &self.tree.path(),
                variables,
            };
            launch = preset.launch(&brief).map_err(Failure::bad)?;
            // The repository's dependencies must not supply the `node` that it runs on. The `jern` runtime's tools need them.
            launch.variables.extend(
                self.site
                    .variables
                    .get_key_value("PATH")
                    .filter(|_| !self.agent.is_jern())
                    .map(|(name, path)| (name.clone(), path.clone())),
            );
        }
        launch.files.iter().try_for_each(|(name, content)| self.site.put(home, name, content))?;
        Ok(Launch { variables: variables.clone().into_iter().chain(launch.variables).collect(), ..launch })
    }

    /// Runs the agent until it ends or has to be ended, and seals its sandbox.
    async fn work(&self, Equipped { tools, gate, gateway, launch, mut log }: Equipped, ending: &mut Ending) {
        self.recorder.phase(Phase::Agent, &format!("Running the agent ({})", self.agent.kind()));
        let (sandbox, limit) = (&tools.confinement.sandbox, self.spec.limits.time());
        let capped = async {
            gateway.as_ref()?.has_turned_away().await;
            tokio::time::sleep(AFTER_THE_CAP).await;
            Some(())
        };
        let mut own_end = None;
        tokio::select! {
            biased;
            signal = self.signals.first() => ending.interrupt(signal),
            why = self.recorder.trace.failed() => ending.abort(why),
            () = sandbox.disk_exhausted() => ending.abort("the agent was stopped, since the disk was running out of space".to_owned()),
            result = self.agent.run(sandbox, &gate, launch, &mut log) => own_end = Some(result),
            Some(()) = capped => {}
            () = tokio::time::sleep(limit) => ending.time_out(limit),
            never = self.keep_checkpointing() => match never {},
        }
        gate.close().await;
        let faults = self.seal(&tools).await;
        self.site.scratch.drop_ballast();
        log.finish().await;
        if let Some(gateway) = gateway {
            gateway.shut_down().await;
            // How the agent took it is beside the point.
            if let Some(why) = gateway.failure() {
                (ending.is_capped, own_end) = (true, None);
                ending.abort(why);
            }
        }
        let verdict = own_end.map(|result| self.judge_agent(result, &gate));
        verdict.and_then(Result::err).into_iter().chain(faults).for_each(|why| ending.fail(why));
    }

    /// A preset's exit status does not tell all.
    fn judge_agent(&self, exit: Result<(), String>, gate: &Gate) -> Result<(), String> {
        let summary = self.agent.summary(&self.recorder.folder);
        if let Some(Ok(text) | Err(text)) = &summary {
            self.recorder.record(Event::AgentSummary { text: text.clone() });
        }
        if matches!(self.agent, Agent::Preset { .. }) && !gate.was_reached() {
            return Err(exit.err().map(|why| why + ", and ").unwrap_or_else(|| "the agent ".to_owned())
                + "never reached the jern MCP server");
        }
        exit.and(
            summary
                .transpose()
                .map(drop)
                .map_err(|_| "the agent reported an error, which agent.log has".to_owned()),
        )
    }
}
