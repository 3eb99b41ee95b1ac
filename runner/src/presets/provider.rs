//! The providers of models.

use crate::operator::variable;

/// The variable from which Anthropic's clients take a key that is sent as a Bearer token.
pub(crate) const BEARER_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provider {
    Anthropic,
    OpenAi,
}

impl Provider {
    /// The model's provider, else the one whose key the operator has.
    pub(crate) fn of(model: Option<&str>) -> Self {
        let starts_with =
            |starts: &[&str]| starts.iter().any(|start| model.unwrap_or_default().starts_with(start));
        let has_key = |provider: Self| variable(provider.key_variable(false)).is_some();
        if starts_with(&["anthropic/", "claude"]) {
            Self::Anthropic
        } else if starts_with(&["openai/", "gpt", "o1", "o3", "o4"])
            || has_key(Self::OpenAi) && !has_key(Self::Anthropic)
        {
            Self::OpenAi
        } else {
            Self::Anthropic
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
        }
    }

    /// Its own API, written as its [`Self::url_variables`] would have it.
    pub(crate) fn url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
        }
    }

    /// The variables that send its clients elsewhere. The first that is set counts.
    pub(crate) fn url_variables(self) -> &'static [&'static str] {
        match self {
            Self::Anthropic => &["ANTHROPIC_BASE_URL"],
            Self::OpenAi => &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        }
    }

    /// The variable that holds the operator's key. With both a token and a key, the token is the other gateway's.
    pub(crate) fn key_variable(self, is_for_other_gateway: bool) -> &'static str {
        const KEY: &str = "ANTHROPIC_API_KEY";
        let takes_token =
            variable(BEARER_TOKEN).is_some() && (is_for_other_gateway || variable(KEY).is_none());
        match self {
            Self::Anthropic if takes_token => BEARER_TOKEN,
            Self::Anthropic => KEY,
            Self::OpenAi => "OPENAI_API_KEY",
        }
    }
}
