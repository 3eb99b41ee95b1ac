//! The providers of models.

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
        let has_key = |provider: Self| std::env::var_os(provider.key_variable()).is_some();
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

    pub(crate) fn url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com",
        }
    }

    pub(crate) fn key_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::OpenAi => "OPENAI_API_KEY",
        }
    }
}
