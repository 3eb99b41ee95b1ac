//! What happens once there is a receipt. None of it can change the receipt, so it goes to `delivery.json`.

use jern_evidence::{Event, Folder, Receipt};
use serde_json::{Value, json};

use super::Attempt;

use crate::github::{GitHub, Proposal};

const MAX_QUESTIONS: usize = 20;

impl Attempt {
    /// Returns whether all that had to be delivered was.
    pub(super) async fn deliver(&self, receipt: &Receipt) -> bool {
        let mut delivery = json!({"schema_version": 1, "pull_request": null, "check_run": null, "screenshots": null, "evidence": null});
        let folder = &self.recorder.folder;
        self.warn_if_unwritten(
            Folder::RECEIPT_MARKDOWN,
            folder.write(Folder::RECEIPT_MARKDOWN, receipt.to_markdown()),
        );
        self.warn_if_unwritten("the report", folder.write_report(receipt));
        if let Some(github) = GitHub::of(&self.spec, &self.site.connector, &self.recorder.redactor) {
            self.tell_github(&github, receipt, &mut delivery).await;
        }
        if self.spec.evidence.url.is_some() {
            delivery["evidence"] = self.upload(receipt).await;
        }
        self.recorder.redactor.json(&mut delivery);
        self.warn_if_unwritten(Folder::DELIVERY, folder.write(Folder::DELIVERY, format!("{delivery:#}\n")));
        ["pull_request", "evidence"].iter().all(|part| delivery[part]["error"].is_null())
    }

    fn warn_if_unwritten<T>(&self, what: &str, written: Result<T, jern_evidence::Error>) {
        if let Err(why) = written {
            self.recorder.console.warn(&format!("{what} could not be written: {why}"));
        }
    }

    async fn upload(&self, receipt: &Receipt) -> Value {
        let (destination, recorder) = (&self.spec.evidence, &self.recorder);
        let upload = destination.upload(&recorder.folder, receipt, &self.site.connector, &recorder.redactor);
        match self.within_grace(upload).await {
            Ok(uploaded) => {
                uploaded.browser_error.iter().for_each(|why| {
                    recorder.console.warn(&format!("the pictures were not delivered: {why}"))
                });
                json!({"to": destination, "delivered": true, "browser_error": uploaded.browser_error})
            }
            Err(why) => {
                let out = recorder.folder.path().display();
                recorder.console.warn(&format!("the evidence was not delivered: {why}. It is all still here; `jern-runner evidence upload {out}` sends it later"));
                json!({"to": destination, "delivered": false, "error": why})
            }
        }
    }

    async fn tell_github(&self, github: &GitHub, receipt: &Receipt, delivery: &mut Value) {
        let Some(publish) = &self.spec.publish else { return };
        // The receipt speaks of the last checkpoint, so only the commit of that one may carry it.
        let Some(commit) = self.published_commit() else { return };
        if !receipt.files.changed.is_empty() {
            let branch = self.branch();
            let mut proposal = Proposal {
                branch: &branch,
                base: publish.base.as_deref().unwrap_or_default(),
                title: self.title(),
                summary: None,
                questions: Vec::new(),
                pictures: None,
                receipt,
            };
            // It was read a moment ago, to derive the receipt.
            let _ = self.recorder.folder.read_trace(|line| match line.event {
                Event::AgentSummary { text } => proposal.summary = Some(text),
                Event::Question { question, answer: None } if proposal.questions.len() < MAX_QUESTIONS => {
                    proposal.questions.push(question)
                }
                _ => {}
            });
            if publish.screenshots && !self.recorder.folder.screenshots().is_empty() {
                let pushed = self.within_grace(self.push_screenshots()).await;
                delivery["screenshots"] = self.noted(
                    "the screenshots' branch",
                    pushed.clone().map(|(commit, _)| json!({"commit": commit})),
                );
                proposal.pictures = pushed.ok();
            }
            let pull = self
                .within_grace(async { github.propose(&proposal).await.map_err(|why| why.to_string()) })
                .await;
            delivery["pull_request"] = self.noted(
                "the pull request",
                pull.map(|pull| json!({"number": pull["number"], "url": pull["html_url"]})),
            );
        }
        let check = self
            .within_grace(async {
                github.create_check(&commit, receipt).await.map_err(|why| why.to_string())
            })
            .await;
        delivery["check_run"] = self
            .noted("the check run", check.map(|check| json!({"id": check["id"], "url": check["html_url"]})));
    }

    /// The commit on the remote that holds exactly what the receipt says may be published.
    fn published_commit(&self) -> Option<String> {
        if crate::lock(&self.pushes).is_displaced {
            return None;
        }
        let frozen = crate::lock(&self.latest_checkpoint).clone()?;
        let continued = || self.continued_branch().and(self.tree.commit()).map(str::to_owned);
        let on_remote = crate::lock(&self.pushes).last_commit().or_else(continued);
        self.tree.commit_holding(&frozen).filter(|commit| Some(commit) == on_remote.as_ref())
    }

    async fn push_screenshots(&self) -> Result<(String, Vec<String>), String> {
        let files: Vec<_> =
            self.recorder.folder.screenshots().iter().map(|name| self.recorder.folder.file(name)).collect();
        let commit = self
            .tree
            .commit_files(&files, &format!("Screenshots of {}\n", self.run_id))
            .map_err(|why| why.to_string())?;
        self.push_commit(&commit, &format!("jern-screenshots/{}", self.run_id)).await?;
        Ok((
            commit,
            files.iter().filter_map(|file| Some(file.file_name()?.to_string_lossy().into_owned())).collect(),
        ))
    }

    /// Tells the operator how one delivery went, and returns its entry.
    fn noted(&self, what: &str, result: Result<Value, String>) -> Value {
        let console = &self.recorder.console;
        match result {
            Ok(made) => {
                console.step(&format!("made {what} {}", made["url"].as_str().unwrap_or_default()));
                made
            }
            Err(why) => {
                console.warn(&format!("{what} could not be made: {why}"));
                json!({"error": why})
            }
        }
    }
}
