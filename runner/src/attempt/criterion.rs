//! Replaying one acceptance criterion.

use std::time::{Duration, Instant};

use jern_browser::Operation;
use jern_evidence::{Call, Event, Folder};
use jern_mcp::Reply;
use jern_sandbox::Exit;
use tokio::task::block_in_place;

use super::trial::{Occasion, Trial};
use crate::confine::shell::{self, Job};
use crate::fault::Fault;
use crate::plan::Criterion;
use crate::proof::{Likeness, Picture, Shot};
use crate::record::Recorder;
use crate::spec::Step;
use crate::tools::{Session, Tools};

/// How long the first open goes on trying.
const SERVE_TIME: Duration = Duration::from_secs(60);
const SERVE_PAUSE: Duration = Duration::from_millis(100);
/// In the browser's refusal, these mean that the application is not up yet.
const NOT_YET_SERVED: [&str; 2] = ["ERR_CONNECTION_", "ERR_EMPTY_RESPONSE"];

/// What a run of a criterion kept. A `String` is a file's name in the evidence.
#[derive(Default)]
pub(super) struct Pictures {
    pub(super) shot: Option<Shot>,
    pub(super) reference: Option<String>,
    pub(super) reference_difference: Option<String>,
}

/// With `will_compare`, the page's last picture is returned even if the criterion itself has no use for it.
pub(super) async fn accept(
    session: &Session,
    criterion: &Criterion,
    trial: Trial<'_>,
    will_compare: bool,
    pictures: &mut Pictures,
) -> Result<(), Fault> {
    let tools = &session.tools;
    let mut server = None;
    if let Some(command) = &criterion.serve {
        let started = Job::start(&tools.confinement.sandbox, shell::command(command, &tools.variables)).await;
        server =
            Some(started.map_err(|cause| Fault::Failed(format!("serve could not be started: {cause}")))?);
    }
    let mut result = replay(session, criterion, trial, server.as_mut()).await;
    let is_repeat = matches!(trial.occasion, Occasion::Again(..));
    // A failure is worth a picture too. Where no page is open there is none to take.
    let file = if is_repeat { None } else { keep_screenshot(tools, criterion).await };
    if criterion.looks_like.is_some() || will_compare && file.is_some() {
        pictures.shot = tools.browser.capture().await.ok().map(|[jpeg, png]| Shot { file, jpeg, png });
    }
    if let Some(likeness) = &criterion.looks_like {
        result = result.and(block_in_place(|| compare(tools, trial, likeness, pictures)));
    }
    if let Some(server) = server {
        tools.recorder.record(Event::CheckStep {
            check: trial.name(),
            step: None,
            reply: server.output.text(),
        });
    }
    result
}

/// Returns its name in the evidence.
async fn keep_screenshot(tools: &Tools, criterion: &Criterion) -> Option<String> {
    let earlier = tools.recorder.folder.screenshots();
    let picture = Operation::Screenshot { name: Some(criterion.name.clone()), full_page: false };
    tools.browser.perform(picture).await.ok()?;
    tools.recorder.console.step("kept a screenshot");
    tools.recorder.folder.screenshots().into_iter().find(|file| !earlier.contains(file))
}

/// Keeps a picture that the runner made beside the screenshots, and returns its name in the evidence.
pub(super) fn keep_picture(
    recorder: &Recorder,
    trial: Trial<'_>,
    name: &str,
    picture: &Picture,
) -> Option<String> {
    let file = format!("{}/{}{name}.jpg", Folder::SCREENSHOTS, trial.prefix());
    let write = |jpeg| recorder.folder.write(&file, jpeg).map_err(|cause| cause.to_string());
    let kept = block_in_place(|| picture.to_jpeg().and_then(write));
    kept.inspect_err(|why| recorder.console.warn(&format!("{file} could not be kept: {why}")))
        .ok()
        .map(|()| file)
}

/// Holds the page to `looks_like`.
fn compare(
    tools: &Tools,
    trial: Trial<'_>,
    likeness: &Likeness,
    pictures: &mut Pictures,
) -> Result<(), Fault> {
    let Some(shot) = &pictures.shot else {
        return Err(Fault::Failed("there is no page to hold to looks_like".to_owned()));
    };
    let reference = Picture::decode(&likeness.reference).map_err(Fault::Broken)?;
    let difference = shot.difference_from_reference(&reference).map_err(Fault::Broken)?;
    if trial.occasion == Occasion::Published {
        pictures.reference = keep_picture(&tools.recorder, trial, "reference", &reference);
        pictures.reference_difference =
            keep_picture(&tools.recorder, trial, "reference-difference", &difference.marked);
    }
    if difference.share <= likeness.tolerance {
        return Ok(());
    }
    let [share, tolerance] = [difference.share, likeness.tolerance].map(|share| share * 100.0);
    let mut why = format!("{share:.3}% of the page's pixels differ from looks_like, and {tolerance:.3}% may");
    if let Some([(width, height), (page_width, page_height)]) = difference.unequal_sizes {
        why += &format!("; that picture is {width}×{height}, and the page {page_width}×{page_height}");
    }
    Err(Fault::Failed(why))
}

async fn replay(
    session: &Session,
    criterion: &Criterion,
    trial: Trial<'_>,
    mut server: Option<&mut Job>,
) -> Result<(), Fault> {
    let recorder = &session.tools.recorder;
    for (number, step) in (1..).zip(&criterion.steps) {
        let reply = match server.take_if(|_| jern_policy::served_name(&step.tool) == "browser_open") {
            Some(server) => open_once_served(session, step, trial, server).await?,
            None => session.gate.call(&step.tool, step.input()).await,
        };
        let call = Call { name: step.tool.clone(), input: step.input() };
        recorder.record(Event::CheckStep {
            check: trial.name(),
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
            trial.show_failure(&session.tools, &reply.text);
            return Err(Fault::Failed(format!("step {number} {why}")));
        }
    }
    Ok(())
}

async fn open_once_served(
    session: &Session,
    step: &Step,
    trial: Trial<'_>,
    server: &mut Job,
) -> Result<Reply, Fault> {
    let began = Instant::now();
    loop {
        let reply = session.gate.call(&step.tool, step.input()).await;
        let is_early = reply.is_error && NOT_YET_SERVED.iter().any(|sign| reply.text.contains(sign));
        if !is_early || began.elapsed() > SERVE_TIME {
            return Ok(reply);
        }
        match tokio::time::timeout(SERVE_PAUSE, server.process.wait()).await {
            Ok(Ok(exit)) if exit != Exit::SUCCESS => {
                trial.show_failure(&session.tools, &server.output.text());
                return Err(Fault::Failed(format!("serve {exit}")));
            }
            // It has returned, and may have left a server behind.
            Ok(_) => tokio::time::sleep(SERVE_PAUSE).await,
            Err(_) => {}
        }
    }
}
