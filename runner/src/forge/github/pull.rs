//! Opening the pull request, or updating the branch's open one.

use hyper::Method;
use serde_json::{Value, json};

use super::api::{GitHub, json, retry};
use super::error::Error;
use crate::forge::interface::Proposal;
use crate::spec::Draft;

const NO_DRAFTS: &str = "this repository offers no drafts, so the pull request is an ordinary one";

impl GitHub {
    /// Returns the pull request's entry in `delivery.json`. Its `notes` say what is not as the spec asked.
    pub(super) async fn put_pull_request(&self, proposal: &Proposal<'_>) -> Result<Value, Error> {
        let wants_draft = match self.settings.draft {
            Draft::Fixed(is_draft) => is_draft,
            Draft::When(_) => !proposal.is_proven(),
        };
        let mut request = self.new_pull_request(proposal, wants_draft).await;
        let mut notes = Vec::new();
        // Each arm that goes on has removed its own cause.
        let pull = loop {
            match self.open_or_update(proposal.branch, &request).await {
                Err(error) if request["draft"] == true && error.is_invalid_for("draft") => {
                    request["draft"] = false.into();
                    request["body"] =
                        format!("**Meant as a draft:** {NO_DRAFTS}.\n\n{}", self.describe(proposal)).into();
                    notes.push(NO_DRAFTS.to_owned());
                }
                // Only the person who owns a fork can let maintainers push to it.
                Err(error)
                    if request["maintainer_can_modify"] != false && error.is_invalid_for("fork_collab") =>
                {
                    request["maintainer_can_modify"] = false.into();
                }
                answer => break answer?,
            }
        };
        // The REST API cannot change this for one that is open.
        match (pull["draft"].as_bool(), self.settings.draft) {
            (Some(false), _) if request["draft"] == true => {
                notes.push("the pull request was open already, and was not made a draft".to_owned());
            }
            (Some(true), Draft::When(_)) if !wants_draft => {
                notes.push(
                    "the change is proven, but the pull request was a draft already, and still is".to_owned(),
                );
            }
            _ => {}
        }
        if let Err(why) = self.add_labels(&pull).await {
            notes.push(format!("the pull request's labels could not be added: {why}"));
        }
        let mut entry =
            json!({"number": pull["number"], "url": pull["html_url"], "draft": pull["draft"] == true});
        if !notes.is_empty() {
            entry["notes"] = notes.into();
        }
        Ok(entry)
    }

    async fn new_pull_request(&self, proposal: &Proposal<'_>, is_draft: bool) -> Value {
        let mut request = json!({
            "title": proposal.title,
            "head": proposal.branch,
            "base": proposal.base,
            "body": self.describe(proposal),
        });
        if is_draft {
            request["draft"] = true.into();
        }
        if let Some(fork) = &self.settings.head_repository {
            request["head"] = self.head(proposal.branch).into();
            request["head_repo"] = fork.as_str().into();
            // The proposal's base is then the fork's default branch, which need not be the repository's.
            if !self.is_base_named
                && let Some(default) = self.default_branch().await
            {
                request["base"] = default.into();
            }
        }
        request
    }

    async fn default_branch(&self) -> Option<String> {
        Some(self.get("").await.ok()?["default_branch"].as_str()?.to_owned())
    }

    /// The repository that the attempt's branch is in.
    pub(super) fn head_repository(&self) -> &str {
        self.settings.head_repository.as_deref().unwrap_or(&self.settings.repository)
    }

    fn head(&self, branch: &str) -> String {
        format!("{}:{branch}", self.head_repository().split('/').next().unwrap_or_default())
    }

    async fn open_or_update(&self, branch: &str, request: &Value) -> Result<Value, Error> {
        let head: String = url::form_urlencoded::byte_serialize(self.head(branch).as_bytes()).collect();
        // One owner may have both the repository and a fork, with a branch of this name in each.
        let is_ours = |pull: &&Value| {
            let repository = pull["head"]["repo"]["full_name"].as_str();
            pull["head"]["ref"] == branch
                && repository.is_none_or(|name| name.eq_ignore_ascii_case(self.head_repository()))
        };
        // Each try looks first, since the last may have worked although its answer was lost.
        retry(|| async {
            let open = self.list(&format!("pulls?state=open&head={head}")).await.map_err(Error::lasting)?;
            let (method, path, body) = match open.iter().find(is_ours) {
                Some(pull) => {
                    (Method::PATCH, format!("pulls/{}", number_of(pull)), json!({"body": request["body"]}))
                }
                None => (Method::POST, "pulls".to_owned(), request.clone()),
            };
            match self.send(method, &self.url(&path), Some(&self.token), Some(&body)).await {
                Err(twin) if twin.is_invalid_for("already exists") => Err(twin.worth_another_try()),
                response => json(response?).await,
            }
        })
        .await
    }

    async fn add_labels(&self, pull: &Value) -> Result<(), Error> {
        if !self.settings.labels.is_empty() {
            let path = format!("issues/{}/labels", number_of(pull));
            self.post(&path, &self.token, &json!({"labels": self.settings.labels})).await?;
        }
        Ok(())
    }
}

fn number_of(pull: &Value) -> u64 {
    pull["number"].as_u64().unwrap_or(0)
}
