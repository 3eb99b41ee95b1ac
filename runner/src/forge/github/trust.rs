//! Whose text the reading tools pass on, under `trusted_authors`.

use serde::Deserialize;
use serde_json::Value;

use super::api::GitHub;
use super::error::Error;
use crate::spec::Association;

impl GitHub {
    /// Whether the author of an issue, pull request, comment or review is trusted. One whom GitHub does not
    /// place is not.
    pub(super) fn trusts_author(&self, post: &Value) -> bool {
        let Some(trusted) = &self.settings.trusted_authors else { return true };
        Association::deserialize(&post["author_association"]).is_ok_and(|author| trusted.contains(&author))
    }

    /// Whether a pull request's code is a trusted author's, or was pushed by somebody who may write here. Its
    /// code chooses the names of its checks, and all that they print.
    pub(super) fn trusts_code(&self, pull: &Value) -> bool {
        let from = pull["head"]["repo"]["full_name"].as_str().unwrap_or_default();
        self.trusts_author(pull)
            || from.eq_ignore_ascii_case(&self.settings.repository)
            || from.eq_ignore_ascii_case(self.head_repository())
    }

    /// Whether `check` ran on trusted code: the head of such a pull request, or of one of the repository's branches.
    pub(super) async fn trusts_check(&self, check: &Value) -> Result<bool, Error> {
        let (Some(_), Some(commit)) = (&self.settings.trusted_authors, check["head_sha"].as_str()) else {
            return Ok(true);
        };
        let recent = self.get("pulls?state=all&sort=updated&direction=desc&per_page=100").await?;
        let is_trusted_head = |pull: &Value| pull["head"]["sha"] == commit && self.trusts_code(pull);
        if recent.as_array().into_iter().flatten().any(is_trusted_head) {
            return Ok(true);
        }
        let commit: String = commit.chars().filter(char::is_ascii_alphanumeric).collect();
        let branches = self.get(&format!("commits/{commit}/branches-where-head")).await?;
        Ok(branches.as_array().is_some_and(|branches| !branches.is_empty()))
    }
}
