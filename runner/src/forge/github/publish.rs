//! The pull request, and the `Jern receipt` check.

use hyper::Method;
use jern_evidence::{Outcome, Receipt, markdown_text};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::api::{Error, GitHub, json, retry};
use crate::forge::interface::{Pictures, Proposal};

/// GitHub takes 65,535 bytes, of which the receipt's table may need half.
const LONGEST_PROSE: usize = 24_000;
const MAX_PICTURES: usize = 24;

impl GitHub {
    /// Opens the pull request, or updates the branch's open one. Returns it.
    pub(super) async fn open_pull_request(&self, proposal: &Proposal<'_>) -> Result<Value, Error> {
        let body = self.describe(proposal);
        let owner = self.settings.repository.split('/').next().unwrap_or_default();
        let head: String =
            url::form_urlencoded::byte_serialize(format!("{owner}:{}", proposal.branch).as_bytes()).collect();
        // Each try looks first, since the last may have worked although its answer was lost.
        retry(|| async {
            let open = self.list(&format!("pulls?state=open&head={head}")).await.map_err(Error::lasting)?;
            let (method, path, request) = match open.iter().find(|pull| pull["head"]["ref"] == proposal.branch) {
                Some(pull) => (Method::PATCH, format!("pulls/{}", pull["number"].as_u64().unwrap_or(0)), json!({"body": body})),
                None => (Method::POST, "pulls".to_owned(), json!({"title": proposal.title, "head": proposal.branch, "base": proposal.base, "body": body})),
            };
            let response = self.send(method, &self.url(&path), Some(&self.token), Some(&request)).await;
            let is_twin = |error: &Error| error.message.contains("already exists");
            json(response.map_err(|error| if is_twin(&error) { Error::passing(error) } else { error })?).await
        })
        .await
    }

    pub(super) async fn create_check_run(&self, commit: &str, receipt: &Receipt) -> Result<Value, Error> {
        let conclusion = match receipt.outcome {
            Outcome::Success | Outcome::Unchanged => "success",
            Outcome::Interrupted => "neutral",
            _ => "failure",
        };
        let mut check = json!({
            "name": "Jern receipt",
            "head_sha": commit,
            "external_id": receipt.run_id,
            "status": "completed",
            "conclusion": conclusion,
            "output": {"title": format!("Outcome: {}", receipt.outcome.as_str()), "summary": receipt.to_markdown()},
        });
        if let Some(url) = &self.settings.details_url {
            check["details_url"] = url.as_str().into();
        }
        let token = self.settings.checks_token.as_ref().unwrap_or(&self.token);
        retry(|| async {
            json(self.send(Method::POST, &self.url("check-runs"), Some(token), Some(&check)).await?).await
        })
        .await
    }

    fn describe(&self, proposal: &Proposal) -> String {
        let quoted = |text: &str| {
            text.lines().map(|line| format!("> {}  \n", markdown_text(line))).collect::<String>()
        };
        let bounded = |text: String, room| {
            if text.len() > room { jern_evidence::clip(&text, room) + "\n" } else { text }
        };
        let mut sections = vec![format!(
            "### The agent's summary\n\n{}",
            bounded(quoted(proposal.summary.as_deref().unwrap_or("It gave none.")), LONGEST_PROSE / 2)
        )];
        if !proposal.questions.is_empty() {
            let questions: Vec<_> = proposal.questions.iter().map(|question| quoted(question)).collect();
            sections.push(format!(
                "### Questions that nobody could answer\n\n{}",
                bounded(questions.join("\n"), LONGEST_PROSE / 4)
            ));
        }
        if let Some(Pictures { commit, names }) = &proposal.pictures {
            let site = self.api.as_str().trim_end_matches("/api/v3").replacen("://api.", "://", 1);
            let picture = |name: &String| {
                let file = utf8_percent_encode(name, NON_ALPHANUMERIC)
                    .to_string()
                    .replace("%2D", "-")
                    .replace("%2E", ".");
                format!(
                    "![{}]({site}/{}/blob/{commit}/{file}?raw=true)\n",
                    markdown_text(name),
                    self.settings.repository
                )
            };
            sections.push(format!(
                "### Screenshots\n\n{}",
                bounded(names.iter().take(MAX_PICTURES).map(picture).collect(), LONGEST_PROSE / 4)
            ));
        }
        sections.push(proposal.receipt.to_markdown());
        sections.join("\n")
    }
}
