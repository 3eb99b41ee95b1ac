//! The `policy` and `environment` objects, as they are written.

use std::num::NonZeroU64;

use serde::Deserialize;

use crate::command::CommandPrefix;
use crate::path::PathPattern;
use crate::tool::ToolPattern;
use crate::{HostPattern, Service};

pub(crate) const POLICY_KEYS: [&str; 8] = [
    "allow",
    "deny",
    "shell_allow",
    "edits_within",
    "protected_paths",
    "max_files_edited",
    "max_lines_changed",
    "memory",
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rules {
    pub(crate) allow: Vec<ToolPattern>,
    pub(crate) deny: Vec<ToolPattern>,
    pub(crate) shell_allow: Vec<CommandPrefix>,
    pub(crate) edits_within: Vec<PathPattern>,
    pub(crate) protected_paths: Vec<PathPattern>,
    pub(crate) max_files_edited: Option<NonZeroU64>,
    pub(crate) max_lines_changed: Option<NonZeroU64>,
    pub(crate) memory: Option<Memory>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Memory {
    Allow,
    Ask,
    Deny,
}

impl Memory {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

pub(crate) const ENVIRONMENT_KEYS: [&str; 2] = ["services", "network_allow"];

/// Unknown keys are tolerated here, as Jern tolerates them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Environment {
    pub(crate) services: Vec<Service>,
    pub(crate) network_allow: Vec<HostPattern>,
}
