//! The values of `publish.github` that are one of a few.

use schemars::JsonSchema;
use serde::Deserialize;

/// Whether the pull request is a draft.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"write true, false or "unless-proven""#)]
pub(crate) enum Draft {
    Fixed(bool),
    When(DraftCondition),
}

impl Default for Draft {
    fn default() -> Self {
        Self::Fixed(false)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum DraftCondition {
    UnlessProven,
}

/// How an author is related to the repository, in GitHub's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Association {
    Owner,
    Member,
    Collaborator,
    Contributor,
    FirstTimeContributor,
    FirstTimer,
    Mannequin,
    None,
}
