//! The `Jern receipt` check: a check run, or a commit status where the token may not make one.

use jern_evidence::{Outcome, Receipt};
use serde_json::{Value, json};

use super::api::GitHub;
use super::error::Error;

const NAME: &str = "Jern receipt";

impl GitHub {
    /// Returns the check's entry in `delivery.json`.
    pub(super) async fn put_check(&self, commit: &str, receipt: &Receipt) -> Result<Value, Error> {
        let refusal = match self.create_check_run(commit, receipt).await {
            Ok(check) => return Ok(json!({"id": check["id"], "url": check["html_url"]})),
            Err(refusal) if refusal.is_forbidden() => refusal,
            Err(error) => return Err(error),
        };
        let status = self
            .create_status(commit, receipt)
            .await
            .map_err(|why| Error::lasting(format!("{refusal}; and for a commit status, {why}")))?;
        let note =
            format!("the check is a commit status, since the token may not make a check run: {refusal}");
        Ok(json!({"id": status["id"], "url": status["url"], "kind": "status", "notes": [note]}))
    }

    async fn create_check_run(&self, commit: &str, receipt: &Receipt) -> Result<Value, Error> {
        let conclusion = match receipt.outcome {
            Outcome::Success | Outcome::Unchanged => "success",
            Outcome::Interrupted => "neutral",
            _ => "failure",
        };
        let mut check = json!({
            "name": NAME,
            "head_sha": commit,
            "external_id": receipt.run_id,
            "status": "completed",
            "conclusion": conclusion,
            "output": {"title": format!("Outcome: {}", receipt.outcome.as_str()), "summary": receipt.to_markdown()},
        });
        if let Some(url) = &self.settings.details_url {
            check["details_url"] = url.as_str().into();
        }
        self.post("check-runs", self.settings.checks_token.as_ref().unwrap_or(&self.token), &check).await
    }

    async fn create_status(&self, commit: &str, receipt: &Receipt) -> Result<Value, Error> {
        // A status has no neutral state, and a pending one would never end.
        let state = match receipt.outcome {
            Outcome::Success | Outcome::Unchanged => "success",
            Outcome::Interrupted => "error",
            _ => "failure",
        };
        // GitHub takes 140 characters.
        let description =
            format!("Outcome: {}. Receipt digest {}", receipt.outcome.as_str(), receipt.digest());
        let mut status = json!({"context": NAME, "state": state, "description": description});
        if let Some(url) = &self.settings.details_url {
            status["target_url"] = url.as_str().into();
        }
        let path = format!("statuses/{commit}");
        match (self.post(&path, &self.token, &status).await, &self.settings.checks_token) {
            (Err(refusal), Some(token)) if refusal.is_forbidden() => self.post(&path, token, &status).await,
            (answer, _) => answer,
        }
    }
}
