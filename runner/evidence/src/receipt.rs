//! The receipt, as `receipt.json` holds it. It has counts, names and hashes, and none of the trace's content.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Check, FileChange, Held, LeftOut, MachineSize, Outcome, Published, Setup, Toolchain, VerificationStatus,
    sha256,
};

/// What held during one attempt.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub schema_version: u32,
    pub run_id: String,
    pub outcome: Outcome,
    pub reason: Option<String>,
    /// `script`, `command`, or a preset's name.
    pub agent: String,
    pub policy: PolicyFacts,
    pub model: ModelFacts,
    pub tokens: Tokens,
    /// Null where a price or a usage is unknown.
    pub spend_usd: Option<f64>,
    pub files: Files,
    pub services: Services,
    pub network: Network,
    pub browser: BrowserFacts,
    pub setup: SetupFacts,
    pub sandbox: SandboxFacts,
    pub machine: MachineFacts,
    pub verification: Verification,
    /// The last commit that was pushed.
    pub published: Option<Published>,
    /// The SHA-256 of each file of the evidence, by its name.
    pub evidence: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PolicyFacts {
    /// `baseline`, `profile`, `jern.json` or `open`.
    pub source: String,
    pub path: String,
    pub digest: String,
    pub file_sha256: String,
    /// Decisions on tool calls.
    pub allowed: u64,
    pub denied: u64,
    /// Whether the agent could also run commands of its own, which `shell_allow` did not bind.
    pub tool_calls_only: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ModelFacts {
    pub name: Option<String>,
    pub calls: u64,
    /// Calls whose reply was cut off.
    pub incomplete: u64,
    /// Calls that were answered without usage. Their tokens are unknown, not zero.
    pub unmetered: u64,
    /// Where the prices of the estimate came from.
    pub priced_by: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    /// With cache reads and writes in full.
    pub input: u64,
    pub output: u64,
    /// What counts towards the cap: cache reads at a tenth, and the rest in full.
    pub counted: u64,
    pub cap: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Files {
    /// Only what may be published.
    pub changed: Vec<FileChange>,
    pub left_out: Vec<LeftOut>,
    pub max_files: Option<u64>,
    pub max_lines: Option<u64>,
    pub protected: Vec<String>,
    /// How the work tree, or the published branch, differs from what one would expect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Services {
    pub declared: Vec<String>,
    pub started: Vec<String>,
    /// What served a started service, where that was not the declared version.
    pub served_by: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Network {
    pub allowed: Vec<String>,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// With one, checking addresses was that proxy's job.
    pub upstream_proxy: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Traffic {
    /// Tunnels, plain HTTP requests and page fetches, by host.
    pub contacts: BTreeMap<String, u64>,
    pub refused: BTreeMap<String, u64>,
    /// Allowed, but not reached.
    pub failed: BTreeMap<String, u64>,
    pub sent_bytes: u64,
    pub received_bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct BrowserFacts {
    /// Page loads.
    pub pages: u64,
    pub hosts: Vec<String>,
    pub screenshots: u64,
    pub console_errors: u64,
    pub failed_requests: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SetupFacts {
    #[serde(flatten)]
    pub setup: Setup,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// The versions that the repository asks for, and those that ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchains: Option<Vec<Toolchain>>,
    /// What was not set up as the repository asks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// The agent's sandbox, or setup's if the agent never started.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SandboxFacts {
    #[serde(flatten)]
    pub held: Held,
    /// Those of any sandbox of the attempt.
    pub bounds_hit: Vec<String>,
    /// Whether every sandbox was confirmed empty.
    pub sealed: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MachineFacts {
    #[serde(flatten)]
    pub size: MachineSize,
    pub wall_ms: u64,
    /// Of all that ran confined.
    pub cpu_ms: u64,
    pub peak_memory_mb: u64,
    /// For a named machine.
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Verification {
    pub status: VerificationStatus,
    pub checks: Vec<Check>,
    pub browser: BrowserFacts,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// The test command that ran for want of one in the policy. Its result changes no outcome.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inferred_command: Option<String>,
    /// What the checks do not show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Receipt {
    /// The exact text of `receipt.json`.
    pub fn to_json(&self) -> String {
        // Every key is a string, which leaves serialising no way to fail.
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    pub fn digest(&self) -> String {
        sha256(self.to_json())
    }
}
