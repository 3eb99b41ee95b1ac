//! What happens once there is a receipt. None of it can change the receipt, so it goes to `delivery.json`.

use jern_evidence::{Event, Folder, Receipt};
use jern_worktree::Checkpoint;
use serde_json::{Value, json};

use crate::confine::Confiner;
use crate::fault::Fault;
use crate::forge::{Forge, Proposal};
use crate::plan::Upload;
use crate::publish::Publisher;
use crate::record::console::Console;
use crate::record::{Recorder, redactor};
use crate::upload::upload;

const MAX_QUESTIONS: usize = 20;

/// Returns whether all that had to be delivered was.
pub(super) async fn deliver(
    confiner: &Confiner,
    published: Option<(&Publisher, &Checkpoint)>,
    receipt: &Receipt,
) -> bool {
    let Recorder { folder, console, .. } = &*confiner.recorder;
    let warn_if_unwritten = |what: &str, written: Result<(), jern_evidence::Error>| {
        if let Err(why) = written {
            console.warn(&format!("{what} could not be written: {why}"));
        }
    };
    warn_if_unwritten(
        Folder::RECEIPT_MARKDOWN,
        folder.write(Folder::RECEIPT_MARKDOWN, receipt.to_markdown()),
    );
    warn_if_unwritten("the report", folder.write_report(receipt));

    let mut delivery = json!({"schema_version": 1, "pull_request": null, "check_run": null, "screenshots": null, "evidence": null});
    let to_the_forge = async {
        if let Some((publisher, frozen)) = published {
            tell_forge(confiner, publisher, frozen, receipt, &mut delivery).await;
        }
    };
    let to_the_receiver = async {
        match &confiner.plan.upload {
            Some(plan) => upload_evidence(confiner, plan, receipt).await,
            None => Value::Null,
        }
    };
    // Side by side, so that one which hangs does not use up the other's grace.
    let ((), evidence) = tokio::join!(to_the_forge, to_the_receiver);
    delivery["evidence"] = evidence;
    redactor().json_strings(&mut delivery);
    warn_if_unwritten(Folder::DELIVERY, folder.write(Folder::DELIVERY, format!("{delivery:#}\n")));
    ["pull_request", "evidence"].iter().all(|part| delivery[part]["error"].is_null())
}

async fn tell_forge(
    confiner: &Confiner,
    publisher: &Publisher,
    frozen: &Checkpoint,
    receipt: &Receipt,
    delivery: &mut Value,
) {
    let Some(forge) = &publisher.target().forge else { return };
    // The receipt speaks of the last checkpoint, so only the commit of that one may carry it.
    let Some(commit) = publisher.published_commit(frozen) else { return };
    if !receipt.files.changed.is_empty() {
        propose(confiner, publisher, &**forge, &commit, receipt, delivery).await;
    }
    let check = confiner.signals.within_grace(forge.create_check(&commit, receipt)).await;
    delivery["check_run"] = report(&confiner.recorder.console, "the check run", check);
}

async fn propose(
    confiner: &Confiner,
    publisher: &Publisher,
    forge: &dyn Forge,
    commit: &str,
    receipt: &Receipt,
    delivery: &mut Value,
) {
    let Recorder { folder, console, .. } = &*confiner.recorder;
    let mut proposal = Proposal {
        branch: &publisher.branch(),
        base: &publisher.base,
        title: &publisher.title,
        summary: None,
        questions: Vec::new(),
        pictures: None,
        branch_total: publisher.branch_total(commit).await,
        receipt,
    };
    // It was read a moment ago, to derive the receipt.
    let _ = folder.skim_trace(|line| match line.event {
        Event::AgentSummary { text } => proposal.summary = Some(text),
        Event::Question { question, answer: None } if proposal.questions.len() < MAX_QUESTIONS => {
            proposal.questions.push(question)
        }
        _ => {}
    });
    if publisher.target().shows_screenshots && !folder.screenshots().is_empty() {
        let pushed = confiner.signals.within_grace(publisher.push_screenshots()).await;
        let made = pushed.map(|pictures| json!({"commit": proposal.pictures.insert(pictures).commit}));
        delivery["screenshots"] = report(console, "the screenshots' branch", made);
    }
    let pull = confiner.signals.within_grace(forge.propose(&proposal)).await;
    delivery["pull_request"] = report(console, "the pull request", pull);
}

async fn upload_evidence(confiner: &Confiner, plan: &Upload, receipt: &Receipt) -> Value {
    let Recorder { folder, console, .. } = &*confiner.recorder;
    console.now("Uploading the evidence");
    match confiner.signals.within_grace(upload(&plan.to, folder, receipt, &confiner.plan.connector)).await {
        Ok(uploaded) => {
            for warning in uploaded.warnings() {
                console.warn(&warning);
            }
            let mut entry =
                json!({"to": plan.as_written, "delivered": true, "browser_error": uploaded.browser_error});
            if !uploaded.not_taken.is_empty() {
                entry["not_taken"] = json!(uploaded.not_taken);
            }
            entry
        }
        Err(why) => {
            let out = folder.path().display();
            console.warn(&format!(
                "the evidence was not delivered: {why}. It is all still here; `jern-runner evidence upload {out}` sends it later"
            ));
            json!({"to": plan.as_written, "delivered": false, "error": why.to_string()})
        }
    }
}

/// Tells the operator how one delivery went, and returns its entry.
fn report(console: &Console, what: &str, result: Result<Value, Fault>) -> Value {
    match result {
        Ok(made) => {
            console.step(&format!("made {what} {}", made["url"].as_str().unwrap_or_default()));
            for note in made["notes"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                console.warn(note);
            }
            made
        }
        Err(why) => {
            console.warn(&format!("{what} could not be made: {why}"));
            json!({"error": why.to_string()})
        }
    }
}
