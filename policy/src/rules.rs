//! The `policy` and `environment` objects, as they are written.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::command::CommandPrefix;
use crate::path::PathPattern;
use crate::request::NetworkRules;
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

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rules {
    /// Tools that are granted: names, prefixes that end in `*`, or `pack:NAME`.
    #[schemars(with = "Vec<String>")]
    pub(crate) allow: Vec<ToolPattern>,
    /// Tools that are refused, whatever grants them.
    #[schemars(with = "Vec<String>")]
    pub(crate) deny: Vec<ToolPattern>,
    /// Commands, by their first words, that `shell` may run.
    #[schemars(with = "Vec<String>")]
    pub(crate) shell_allow: Vec<CommandPrefix>,
    /// If there are any, changes may lie only within these paths.
    #[schemars(with = "Vec<String>")]
    pub(crate) edits_within: Vec<PathPattern>,
    /// Paths that may not change.
    #[schemars(with = "Vec<String>")]
    pub(crate) protected_paths: Vec<PathPattern>,
    pub(crate) max_files_edited: Option<NonZeroU64>,
    pub(crate) max_lines_changed: Option<NonZeroU64>,
    /// For the `jern` runtime. The runner has no memory tool.
    pub(crate) memory: Option<Memory>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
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

pub(crate) const ENVIRONMENT_KEYS: [&str; 3] = ["services", "network_allow", "network_rules"];

/// Unknown keys are tolerated here, as Jern tolerates them.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Environment {
    /// Services that `start_service` may start, as in `postgres:16`.
    #[schemars(with = "Vec<String>")]
    pub(crate) services: Vec<Service>,
    /// Hosts that may be reached, each with an optional port.
    #[schemars(with = "Vec<String>")]
    pub(crate) network_allow: Vec<HostPattern>,
    /// For a host, the only requests that it may be sent, as in `GET /v1/items/*`. This grants no host.
    #[schemars(with = "BTreeMap<String, Vec<String>>")]
    pub(crate) network_rules: NetworkRules,
}
