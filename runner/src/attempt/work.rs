//! The agent's phase, from its sandbox's start to its seal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jern_evidence::Phase;
use jern_gateway::Gateway;
use jern_worktree::WorkTree;

use super::checkpoints::Checkpoints;
use super::set_up::Prepared;
use crate::agent::{Agent, AgentLog, Ready, gateway};
use crate::confine::{Confiner, Stop, Supervised, listen, supervise};
use crate::fault::Fault;
use crate::support::random_hex;
use crate::tools::{Allowance, Session, Toolkit, Workplace, other_servers};
use crate::variables::{self, MCP_URL, MCP_URL_FILE};

/// How long an agent that has been refused at the cap gets to stop by itself.
const AFTER_THE_CAP: Duration = Duration::from_secs(5);

/// The agent's sandbox, with the MCP server and the gateway serving in it.
struct Serving<'a> {
    session: Session,
    gateway: Option<Arc<Gateway>>,
    ready: Ready<'a>,
}

/// Runs the agent until it ends or has to be ended, and seals its sandbox. Returns what went wrong.
pub(super) async fn work(
    kit: &Toolkit,
    prepared: &Prepared,
    tree: &Arc<WorkTree>,
    agent: &Agent,
    mut log: AgentLog,
    checkpoints: &Checkpoints<'_>,
) -> Vec<Fault> {
    let Confiner { plan, recorder, scratch, .. } = &*kit.confiner;
    let Serving { session, gateway, ready } = match serve(kit, prepared, tree, agent).await {
        Ok(serving) => serving,
        Err(fault) => return vec![fault],
    };
    recorder.phase(Phase::Agent, &format!("Running the agent ({})", plan.agent.kind()));
    let past_the_cap = async {
        gateway.as_ref()?.has_turned_away().await;
        tokio::time::sleep(AFTER_THE_CAP).await;
        Some(())
    };
    let run = async {
        other_servers::start(&session, &plan.agent.servers).await;
        tokio::select! {
            biased;
            exit = ready.run(&session, &mut log) => Some(exit),
            Some(()) = past_the_cap => None,
            never = checkpoints.keep_saving() => match never {},
        }
    };
    let Supervised { result, faults } = supervise(&session, Some(plan.limits.time), run).await;
    scratch.free_reserve();
    log.finish().await;

    let mut capped = None;
    if let Some(gateway) = gateway {
        gateway.shut_down().await;
        capped = gateway.failure().map(Fault::Capped);
    }
    let own = match result {
        Err(Stop::Signal(signal)) => Some(Fault::Interrupted(signal)),
        Err(Stop::OutOfTime(limit)) => Some(Fault::TimedOut(limit)),
        Err(Stop::TraceFailed(why)) => Some(Fault::Broken(why)),
        Err(stop @ Stop::DiskFull) => Some(Fault::broken(format!("the agent was stopped, since {stop}"))),
        Ok(Some(exit)) if capped.is_none() => agent.judge(exit, &session).err(),
        // At the token cap, the agent's exit status is ignored.
        Ok(_) => None,
    };
    own.into_iter().chain(capped).chain(faults).collect()
}

async fn serve<'a>(
    kit: &Toolkit,
    prepared: &Prepared,
    tree: &Arc<WorkTree>,
    agent: &'a Agent,
) -> Result<Serving<'a>, Fault> {
    let confiner = &*kit.confiner;
    let workplace = Workplace {
        phase: Phase::Agent,
        tree: tree.clone(),
        home: prepared.home.clone(),
        policy: kit.policy.clone(),
        registry_variables: prepared.registry_variables.clone(),
        screenshot_prefix: String::new(),
    };
    let (mut tools, sockets) = kit.open(workplace).await?;

    let listener = listen(sockets.mcp)?;
    let path = format!("/mcp/{}", random_hex()?);
    let url = format!("http://{}{path}", listener.local_addr()?);
    confiner.put(&prepared.home, MCP_URL_FILE, &url)?;
    let task = confiner.plan.task.as_deref().unwrap_or_default();
    tools.variables.extend(variables::of([(MCP_URL, url.as_str()), ("JERN_TASK", task)]));

    let mut gateway = None;
    if let Some(settings) = &confiner.plan.agent.gateway {
        let served = gateway::serve(settings, confiner, &kit.policy, listen(sockets.gateway)?)?;
        tools.variables.extend(served.variables);
        gateway = Some(served.gateway);
    }
    let limits = &confiner.plan.limits;
    tools.allowance = Some(Allowance {
        began: Instant::now(),
        time: limits.time,
        tokens: limits.tokens,
        gateway: gateway.clone(),
    });
    let ready = agent.get_ready(confiner, &tools, &prepared.home)?;
    let recorder = confiner.recorder.clone();
    let session = Session::new(tools, move |event| recorder.tool(event));
    jern_mcp::serve(&session.gate, listener, &path);
    Ok(Serving { session, gateway, ready })
}
