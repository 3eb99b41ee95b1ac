//! The agent's phase. Each round of it runs from a new sandbox's start to its seal.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jern_evidence::{Phase, Topic};
use jern_worktree::WorkTree;

use super::checkpoints::Checkpoints;
use super::set_up::Prepared;
use crate::agent::gateway::{self, Metered};
use crate::agent::{Agent, AgentLog, Conversation, Forwards, Launched, Message, Ready};
use crate::confine::{Confiner, Stop, Supervised, listen, supervise};
use crate::fault::Fault;
use crate::record::console::{self, Gauge};
use crate::support::{blocking, lock, random_hex};
use crate::tools::{Allowance, Session, Toolkit, Workplace, other_servers};
use crate::variables::{self, FEEDBACK, MCP_URL, MCP_URL_FILE};

/// How long an agent that has been refused at the cap gets to stop by itself.
const AFTER_THE_CAP: Duration = Duration::from_secs(5);
const MEASURING_PAUSE: Duration = Duration::from_secs(1);

/// The agent, with all that its rounds share.
pub(super) struct Worker {
    agent: Agent,
    forwards: Forwards,
    gateway: Option<Metered>,
    log: AgentLog,
    conversation: Option<Conversation>,
    time_left: Duration,
}

/// Where the agent works, and why.
pub(super) struct Round<'a> {
    /// Counted from 0.
    pub(super) number: u32,
    pub(super) kit: &'a Toolkit,
    pub(super) prepared: &'a Prepared,
    pub(super) tree: &'a Arc<WorkTree>,
    pub(super) checkpoints: &'a Checkpoints<'a>,
    /// Why the last round's work did not pass.
    pub(super) feedback: Option<String>,
}

impl Worker {
    /// `conversation` is an earlier run's. It goes into this one's evidence too, until there is a newer one.
    pub(super) fn new(
        kit: &Toolkit,
        agent: Agent,
        forwards: Forwards,
        conversation: Option<Conversation>,
    ) -> Result<Self, Fault> {
        let Confiner { plan, recorder, .. } = &*kit.confiner;
        if let Some(conversation) = &conversation {
            conversation.save(&recorder.folder)?;
        }
        let gateway =
            plan.agent.gateway.as_ref().map(|settings| gateway::start(settings, &kit.confiner, &kit.policy));
        let log = AgentLog::create(recorder.clone())?;
        Ok(Self {
            agent,
            forwards,
            gateway: gateway.transpose()?,
            log,
            conversation,
            time_left: plan.limits.time,
        })
    }

    /// Runs the agent until it ends or has to be ended, and seals its sandbox. Returns what went wrong.
    pub(super) async fn work(&mut self, round: Round<'_>) -> Vec<Fault> {
        self.try_work(&round).await.unwrap_or_else(|fault| vec![fault])
    }

    /// Call after the last round. Returns why the gateway stopped serving, if it did.
    pub(super) async fn dismiss(&self) -> Option<Fault> {
        let gateway = &self.gateway.as_ref()?.gateway;
        gateway.shut_down().await;
        gateway.failure().map(Fault::Capped)
    }

    async fn try_work(&mut self, round: &Round<'_>) -> Result<Vec<Fault>, Fault> {
        let confiner = &*round.kit.confiner;
        let Confiner { plan, recorder, scratch, .. } = confiner;
        let task = plan.task.as_deref().unwrap_or_default();
        let message =
            Message { task, feedback: round.feedback.as_deref(), conversation: self.conversation.as_ref() };
        let (session, ready) =
            serve(round, &self.agent, self.gateway.as_ref(), message, self.time_left).await?;
        let title = match round.number {
            0 => format!("Running the agent ({})", plan.agent.kind()),
            number => format!("Repair {number} of at most {}", plan.limits.repairs),
        };
        recorder.phase(Phase::Agent, &title);
        lock(&recorder.console.status).time_limit = Some(self.time_left);
        let forwards = self.forwards.serve(&session.tools.confinement.sandbox, recorder)?;

        let past_the_cap = async {
            self.gateway.as_ref()?.gateway.has_turned_away().await;
            tokio::time::sleep(AFTER_THE_CAP).await;
            Some(())
        };
        let logged = self.log.length();
        let run = async {
            other_servers::start(&session, &plan.agent.servers).await;
            tokio::select! {
                biased;
                exit = ready.run(&session, &mut self.log) => Some(exit),
                Some(()) = past_the_cap => None,
                never = round.checkpoints.keep_saving() => match never {},
                never = keep_measuring(round) => match never {},
            }
        };
        let began = Instant::now();
        let Supervised { result, faults } = supervise(&session, Some(self.time_left), run).await;
        self.time_left = self.time_left.saturating_sub(began.elapsed());
        forwards.shut_down().await;
        scratch.free_reserve();
        self.log.finish().await;

        let may_go_on = round.number < plan.limits.repairs && matches!(result, Ok(Some(_)));
        let capped = match &self.gateway {
            Some(metered) if may_go_on => metered.gateway.failure().map(Fault::Capped),
            _ => self.dismiss().await,
        };
        let own = match (result, &ready) {
            (Err(Stop::Signal(signal)), _) => Some(Fault::Interrupted(signal)),
            (Err(Stop::OutOfTime(_)), _) => Some(Fault::TimedOut(plan.limits.time)),
            (Err(Stop::TraceFailed(why)), _) => Some(Fault::Broken(why)),
            (Err(stop @ Stop::DiskFull), _) => {
                Some(Fault::broken(format!("the agent was stopped, since {stop}")))
            }
            // At the token cap, the agent's exit status is ignored.
            (Ok(None), _) => None,
            (Ok(_), _) if capped.is_some() => None,
            (Ok(Some(exit)), Ready::Known(launched)) => launched.judge(exit, &session, logged).err(),
            (Ok(Some(exit)), _) => exit.err(),
        };
        if let Ready::Known(launched) = &ready
            && let Some(newer) = keep_conversation(round, launched).await
        {
            self.conversation = Some(newer);
        }
        Ok(own.into_iter().chain(capped).chain(faults).collect())
    }
}

/// Starts the agent's sandbox, with the MCP server and the gateway serving in it.
async fn serve<'a>(
    round: &Round<'_>,
    agent: &'a Agent,
    gateway: Option<&Metered>,
    message: Message<'_>,
    time_left: Duration,
) -> Result<(Session, Ready<'a>), Fault> {
    let Round { kit, prepared, tree, .. } = *round;
    let confiner = &*kit.confiner;
    let workplace = Workplace {
        phase: Phase::Agent,
        tree: tree.clone(),
        home: prepared.home.clone(),
        policy: kit.policy.clone(),
        registry_variables: prepared.registry_variables.clone(),
        screenshot_prefix: if round.number == 0 { String::new() } else { format!("repair{}-", round.number) },
    };
    let (mut tools, sockets) = kit.open(workplace).await?;

    let listener = listen(sockets.mcp)?;
    let path = format!("/mcp/{}", random_hex()?);
    let url = format!("http://{}{path}", listener.local_addr()?);
    confiner.put(&prepared.home, MCP_URL_FILE, &url)?;
    tools.variables.extend(variables::of([(MCP_URL, url.as_str()), ("JERN_TASK", message.task)]));
    tools.variables.extend(variables::of(message.feedback.map(|feedback| (FEEDBACK, feedback))));
    if let Some(gateway) = gateway {
        tools.variables.extend(gateway.serve(listen(sockets.gateway)?)?);
    }
    tools.allowance = Some(Allowance {
        began: Instant::now(),
        time: time_left,
        tokens: confiner.plan.limits.tokens,
        gateway: gateway.map(|metered| metered.gateway.clone()),
    });
    let ready = agent.get_ready(confiner, &tools, &prepared.home, message)?;
    let recorder = confiner.recorder.clone();
    let earlier_calls = recorder.last_call();
    let session = Session::new(tools, move |event| recorder.tool(event, earlier_calls));
    jern_mcp::serve(&session.gate, listener, &path);
    Ok((session, ready))
}

/// Losing it costs the next message its memory, and this attempt nothing.
async fn keep_conversation(round: &Round<'_>, launched: &Launched<'_>) -> Option<Conversation> {
    let confiner = &round.kit.confiner;
    let keep = async {
        let conversation = launched.conversation(confiner, &round.tree.path(), &round.prepared.home).await?;
        if let Some(conversation) = &conversation {
            conversation.save(&confiner.recorder.folder)?;
        }
        Ok(conversation)
    };
    keep.await.unwrap_or_else(|why: Fault| {
        confiner.recorder.note(Topic::Repository, format!("the agent's conversation was not kept: {why}"));
        None
    })
}

/// Keeps the size of the change on the status line, if there is one.
async fn keep_measuring(round: &Round<'_>) -> Infallible {
    while console::is_watched() {
        let tree = round.tree.clone();
        let policy = round.kit.policy.clone();
        let began = Instant::now();
        if let Ok(totals) = blocking(move || tree.change(&policy).map(|change| change.totals())).await {
            let policy = &round.kit.policy;
            lock(&round.kit.confiner.recorder.console.status).change = Some([
                Gauge { used: totals.files, limit: policy.max_files() },
                Gauge { used: totals.lines, limit: policy.max_lines() },
            ]);
        }
        // On a large tree, this takes a tenth of the time at most.
        tokio::time::sleep(MEASURING_PAUSE.max(began.elapsed() * 10)).await;
    }
    std::future::pending().await
}
