//! The events of a trace. Where Jern has the same event, the name and fields are Jern's.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    RunStarted(Box<RunStarted>),
    PolicyLimits {
        max_files_edited: Option<u64>,
        max_lines_changed: Option<u64>,
        protected_paths: Vec<String>,
    },
    Phase {
        name: Phase,
    },
    Setup(Setup),
    SetupOutput {
        command: String,
        output: String,
    },
    SandboxStarted {
        phase: Phase,
        held: Held,
    },
    SandboxSealed {
        phase: Phase,
        cpu_ms: u64,
        peak_memory_mb: u64,
        bounds_hit: Vec<String>,
    },

    ToolCall {
        id: u64,
        call: Call,
    },
    /// `decision` is `allow`, or the denial's text. `remedy` is the change of policy that would lift it.
    PolicyDecision {
        id: u64,
        call: String,
        decision: String,
        by: String,
        remedy: Option<Value>,
    },
    ToolResult {
        id: u64,
        result: ToolResult,
    },
    EditApplied {
        path: String,
        lines_changed: u64,
    },
    Question {
        question: String,
        answer: Option<String>,
    },
    /// `runs` says what serves it, where that is not simply the declared version.
    ServiceStarted {
        name: String,
        runs: Option<String>,
    },

    /// `request` lacks the first `prefix.items` items of its conversation, which call `prefix.call` holds.
    LlmCall {
        id: u64,
        route: String,
        request: Value,
        prefix: Option<Prefix>,
    },
    LlmResponse(Box<LlmResponse>),
    LlmRefused {
        why: String,
    },
    HardTokenBudgetDenied {
        limit: u64,
        tokens: u64,
    },
    AgentSummary {
        text: String,
    },

    NetworkContact {
        phase: Phase,
        id: u64,
        host: String,
        port: u16,
        via: String,
    },
    NetworkClosed {
        phase: Phase,
        id: u64,
        sent: u64,
        received: u64,
    },
    /// With a `count` above 1 or no `why`, this sums refusals that were too many to record singly.
    NetworkRefused {
        phase: Phase,
        host: String,
        count: u64,
        via: Option<String>,
        why: Option<String>,
        by: Option<String>,
        remedy: Option<Value>,
    },
    NetworkFailed {
        phase: Phase,
        host: String,
        count: u64,
        why: Option<String>,
    },
    EgressExceeded {
        phase: Phase,
        limit_bytes: u64,
    },

    BrowserPage {
        phase: Phase,
        url: String,
        host: String,
    },
    BrowserScreenshot {
        phase: Phase,
        file: String,
        url: String,
        title: String,
    },
    /// What has been added since the last such event.
    BrowserCounts {
        phase: Phase,
        pages: u64,
        console_errors: u64,
        failed_requests: u64,
    },

    /// The change as it stood when both patches were last written.
    Checkpoint {
        changed: Vec<FileChange>,
        left_out: Vec<LeftOut>,
    },
    LimitExceeded {
        why: String,
        by: String,
        remedy: Option<Value>,
    },
    /// One step of a check, or with no `step`, what its server printed.
    CheckStep {
        check: String,
        step: Option<Call>,
        reply: String,
    },
    Verification {
        status: VerificationStatus,
        checks: Vec<Check>,
    },
    Pushed(Published),
    PushFailed {
        why: String,
    },
    /// The SHA-256 of each other file of the evidence.
    Evidence {
        files: BTreeMap<String, String>,
    },
    RunFinished {
        status: String,
        outcome: Outcome,
        reason: Option<String>,
        duration_ms: u64,
    },

    /// An event of a later version.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunStarted {
    pub schema_version: u32,
    pub run_id: String,
    pub task: Option<String>,
    pub model: Option<String>,
    /// `script`, `command`, or a preset's name.
    pub agent: String,
    pub sandbox: String,
    pub cloud: Cloud,
    /// The pinned source first.
    pub policy: Vec<PolicySource>,
    pub runner: String,
    pub repository: String,
    pub commit: Option<String>,
    /// Whether the agent can run commands other than through the tools.
    pub agent_is_ungated: bool,
    pub network_allow: Vec<String>,
    pub upstream_proxy: Option<String>,
    pub services: Vec<String>,
    pub machine: MachineSize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cloud {
    pub run_id: String,
    pub token_cap: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PolicySource {
    pub source: String,
    pub path: String,
    pub digest: String,
    pub file_sha256: String,
    /// Whether this is the pinned source.
    pub protected: bool,
    /// The file itself.
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MachineSize {
    /// Absent for the real machine.
    pub name: Option<String>,
    pub vcpus: u64,
    pub memory_mb: u64,
    pub usd_per_hour: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Setup,
    Agent,
    Service,
    Verification,
    Publish,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Setup {
    pub environment: Option<String>,
    pub revision: Option<String>,
    /// The image's digest, or `unpinned`.
    pub image: Option<String>,
    pub cache: CacheUse,
    /// Why it was a hit or a miss, or why no setup ran.
    pub why: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CacheUse {
    Hit,
    Miss,
    #[default]
    None,
}

/// What a sandbox's init applied and then checked from inside.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Held {
    pub namespaces: Vec<String>,
    pub uid: Option<u32>,
    pub rootless: bool,
    pub seccomp: bool,
    /// Null if Landlock did not hold.
    pub landlock_abi: Option<u32>,
    pub pids: Bound,
    pub memory_mb: Bound,
    pub scratch_mb: Bound,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Bound {
    pub limit: u64,
    /// What enforces it.
    pub by: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub input: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolResult {
    pub content: String,
    pub is_error: bool,
}

/// The part of a request that an earlier call already holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prefix {
    pub call: u64,
    pub items: usize,
    /// Top-level keys that are left out because they are as in that call.
    pub same: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LlmResponse {
    pub id: u64,
    pub model: Option<String>,
    pub status: u16,
    /// False if the reply was cut off.
    pub complete: bool,
    pub response: ModelReply,
    /// Dollars a million tokens, as they stood at the call. Absent for an unknown model.
    pub price: Option<Price>,
    /// Where that price came from.
    pub priced_by: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelReply {
    /// Absent if the provider gave none.
    pub usage: Option<Usage>,
    /// The reply's text, event stream or JSON.
    pub body: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input_tokens: u64,
    pub cache_read_input_tokens: u64,
    pub cache_creation_input_tokens: u64,
    pub output_tokens: u64,
    /// What counts towards the cap.
    pub counted: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// Without it, the price of input.
    pub cache_read: Option<f64>,
    /// Without it, the price of input.
    pub cache_write: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    pub path: String,
    pub added: u64,
    pub removed: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    pub path: String,
    pub why: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VerificationStatus {
    Passed,
    Failed,
    /// There was no test command and no criterion.
    None,
    #[default]
    #[serde(rename = "not run")]
    NotRun,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub passed: bool,
    pub why: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Published {
    pub branch: String,
    pub commit: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Success,
    Unchanged,
    Failure,
    Interrupted,
    TimedOut,
    /// The trace was cut off before the attempt's end.
    #[default]
    Abandoned,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Unchanged => "unchanged",
            Self::Failure => "failure",
            Self::Interrupted => "interrupted",
            Self::TimedOut => "timed_out",
            Self::Abandoned => "abandoned",
        }
    }
}
