//! Replaying one acceptance criterion.

use std::time::{Duration, Instant};

use jern_browser::Operation;
use jern_evidence::{Call, Event};
use jern_mcp::Reply;
use jern_sandbox::Exit;

use crate::confine::shell::{self, Job};
use crate::fault::Fault;
use crate::spec::{Criterion, Step};
use crate::tools::Session;

/// How long the first open goes on trying.
const SERVE_TIME: Duration = Duration::from_secs(60);
const SERVE_PAUSE: Duration = Duration::from_millis(100);
/// In the browser's refusal, these mean that the application is not up yet.
const NOT_YET_SERVED: [&str; 2] = ["ERR_CONNECTION_", "ERR_EMPTY_RESPONSE"];

pub(super) async fn accept(session: &Session, criterion: &Criterion) -> Result<(), Fault> {
    let tools = &session.tools;
    let mut server = None;
    if let Some(command) = &criterion.serve {
        let started = Job::start(&tools.confinement.sandbox, shell::command(command, &tools.variables)).await;
        server =
            Some(started.map_err(|cause| Fault::Failed(format!("serve could not be started: {cause}")))?);
    }
    let result = replay(session, criterion, server.as_mut()).await;
    // A failure is worth a picture too. Where no page is open there is none to take.
    let picture = Operation::Screenshot { name: Some(criterion.name.clone()), full_page: false };
    if tools.browser.perform(picture).await.is_ok() {
        tools.recorder.console.step("kept a screenshot");
    }
    if let Some(server) = server {
        tools.recorder.record(Event::CheckStep {
            check: criterion.name.clone(),
            step: None,
            reply: server.output.text(),
        });
    }
    result
}

async fn replay(session: &Session, criterion: &Criterion, mut server: Option<&mut Job>) -> Result<(), Fault> {
    let recorder = &session.tools.recorder;
    for (number, step) in (1..).zip(&criterion.steps) {
        let reply = match server.take_if(|_| jern_policy::served_name(&step.tool) == "browser_open") {
            Some(server) => open_once_served(session, step, server).await?,
            None => session.gate.call(&step.tool, step.input()).await,
        };
        let call = Call { name: step.tool.clone(), input: step.input() };
        recorder.record(Event::CheckStep {
            check: criterion.name.clone(),
            step: Some(call),
            reply: reply.text.clone(),
        });
        // A refusal may quote the very text that was expected, so it never passes.
        let miss = if reply.is_error {
            Some(format!("was refused by {}", step.tool))
        } else {
            step.missed_by(&reply)
        };
        if let Some(why) = miss {
            recorder.console.end_of(&reply.text);
            return Err(Fault::Failed(format!("step {number} {why}")));
        }
    }
    Ok(())
}

async fn open_once_served(session: &Session, step: &Step, server: &mut Job) -> Result<Reply, Fault> {
    let began = Instant::now();
    loop {
        let reply = session.gate.call(&step.tool, step.input()).await;
        let is_early = reply.is_error && NOT_YET_SERVED.iter().any(|sign| reply.text.contains(sign));
        if !is_early || began.elapsed() > SERVE_TIME {
            return Ok(reply);
        }
        match tokio::time::timeout(SERVE_PAUSE, server.process.wait()).await {
            Ok(Ok(exit)) if exit != Exit::SUCCESS => {
                session.tools.recorder.console.end_of(&server.output.text());
                return Err(Fault::Failed(format!("serve {exit}")));
            }
            // It has returned, and may have left a server behind.
            Ok(_) => tokio::time::sleep(SERVE_PAUSE).await,
            Err(_) => {}
        }
    }
}
