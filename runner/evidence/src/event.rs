//! The events of a trace. Where Jern has the same event, the name and fields are Jern's.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One line of the trace. This list is closed; later events are a [`Detail`](crate::Detail).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    /// The first line.
    RunStarted(Box<RunStarted>),
    /// The limits on the change.
    PolicyLimits {
        /// The most files that may change.
        max_files_edited: Option<u64>,
        /// The most lines that may be added and removed.
        max_lines_changed: Option<u64>,
        /// The policy's own protected paths.
        protected_paths: Vec<String>,
    },
    /// A phase has begun.
    Phase {
        /// Which one.
        name: Phase,
    },
    /// The environment, and how the cache was used.
    Setup(Setup),
    /// The setup command has run.
    SetupOutput {
        /// The shell command.
        command: String,
        /// What it printed.
        output: String,
    },
    /// A sandbox is up.
    SandboxStarted {
        /// What it is for.
        phase: Phase,
        /// What confines it.
        held: Held,
    },
    /// A sandbox has been confirmed empty.
    SandboxSealed {
        /// What it was for.
        phase: Phase,
        /// The processor time of all that ran in it.
        cpu_ms: u64,
        /// The most memory that it used.
        peak_memory_mb: u64,
        /// The bounds that it reached.
        bounds_hit: Vec<String>,
    },

    /// A tool call has arrived.
    ToolCall {
        /// The call's number.
        id: u64,
        /// The tool and its arguments.
        call: Call,
    },
    /// Policy has judged a tool call.
    PolicyDecision {
        /// The call's number.
        id: u64,
        /// The tool's name in policy, with what the call concerns.
        call: String,
        /// `allow`, or the denial's text.
        decision: String,
        /// The source whose rule decided.
        by: String,
        /// The change of policy that would lift a denial.
        remedy: Option<Value>,
    },
    /// A tool call has ended.
    ToolResult {
        /// The call's number.
        id: u64,
        /// Its reply.
        result: ToolResult,
    },
    /// A tool has written a file.
    EditApplied {
        /// From the work tree's root.
        path: String,
        /// Added plus removed.
        lines_changed: u64,
    },
    /// The agent asked a person.
    Question {
        /// What it asked.
        question: String,
        /// Absent if nobody answered.
        answer: Option<String>,
    },
    /// A service is ready.
    ServiceStarted {
        /// The service, as it is declared.
        name: String,
        /// What serves it, where that is not simply the declared version.
        runs: Option<String>,
    },

    /// A model call is being sent. `request` lacks the first `prefix.items` items of its
    /// conversation, which call `prefix.call` holds.
    LlmCall {
        /// The model call's number.
        id: u64,
        /// The request's path.
        route: String,
        /// The request's JSON.
        request: Value,
        /// What is left out of `request`.
        prefix: Option<Prefix>,
    },
    /// A model call has ended.
    LlmResponse(Box<LlmResponse>),
    /// The gateway answered a request with an error of its own.
    LlmRefused {
        /// The error's message.
        why: String,
    },
    /// The token cap has stopped the model calls.
    HardTokenBudgetDenied {
        /// The cap.
        limit: u64,
        /// What had been counted.
        tokens: u64,
    },
    /// The agent's account of its work.
    AgentSummary {
        /// In its own words, which nothing has checked.
        text: String,
    },

    /// An allowed host was reached.
    NetworkContact {
        /// The sandbox that asked.
        phase: Phase,
        /// The contact's number in that sandbox.
        id: u64,
        /// The host's name.
        host: String,
        /// The port that was asked for.
        port: u16,
        /// `tunnel`, `http` or `fetch`.
        via: String,
    },
    /// A contact has ended.
    NetworkClosed {
        /// The sandbox that asked.
        phase: Phase,
        /// The contact's number.
        id: u64,
        /// Bytes that left the sandbox.
        sent: u64,
        /// Bytes that came back.
        received: u64,
    },
    /// A host was refused. With no `why`, this sums refusals that were too many to record singly.
    NetworkRefused {
        /// The sandbox that asked.
        phase: Phase,
        /// The name that was asked for.
        host: String,
        /// How many refusals this stands for.
        count: u64,
        /// `tunnel`, `http`, `fetch` or `lookup`.
        via: Option<String>,
        /// The denial's text.
        why: Option<String>,
        /// The source whose rule refused it.
        by: Option<String>,
        /// The change of policy that would lift the denial.
        remedy: Option<Value>,
    },
    /// An allowed host could not be reached.
    NetworkFailed {
        /// The sandbox that asked.
        phase: Phase,
        /// The host's name.
        host: String,
        /// How many failures this stands for.
        count: u64,
        /// Absent for a sum of failures.
        why: Option<String>,
    },
    /// A sandbox tried to send more than it may.
    EgressExceeded {
        /// Which sandbox.
        phase: Phase,
        /// What it may send.
        limit_bytes: u64,
    },

    /// The browser loaded a page.
    BrowserPage {
        /// Whose browser.
        phase: Phase,
        /// The page's address.
        url: String,
        /// Its host, with any port.
        host: String,
    },
    /// A screenshot was kept.
    BrowserScreenshot {
        /// Whose browser.
        phase: Phase,
        /// The picture's file.
        file: String,
        /// The page's address.
        url: String,
        /// The page's title.
        title: String,
    },
    /// What the browser's counts have grown by since the last such event.
    BrowserCounts {
        /// Whose browser.
        phase: Phase,
        /// Page loads.
        pages: u64,
        /// Console errors and uncaught exceptions.
        console_errors: u64,
        /// Requests that failed, or had an error for an answer.
        failed_requests: u64,
    },

    /// The change as it stood when both patches were last written.
    Checkpoint {
        /// What may be published.
        changed: Vec<FileChange>,
        /// What may not.
        left_out: Vec<LeftOut>,
    },
    /// The change is larger than policy allows.
    LimitExceeded {
        /// The denial's text.
        why: String,
        /// The source that sets the limit.
        by: String,
        /// The change of policy that would allow it.
        remedy: Option<Value>,
    },
    /// One step of a check, or with no `step`, what its server printed.
    CheckStep {
        /// The check's name.
        check: String,
        /// The tool call.
        step: Option<Call>,
        /// What the call returned, or the server printed.
        reply: String,
    },
    /// Verification has ended.
    Verification {
        /// Its result as a whole.
        status: VerificationStatus,
        /// Each check that ran.
        checks: Vec<Check>,
    },
    /// A commit was pushed.
    Pushed(Published),
    /// A push failed.
    PushFailed {
        /// What went wrong.
        why: String,
    },
    /// The SHA-256 of each other file of the evidence.
    Evidence {
        /// Each hash, by the file's name.
        files: BTreeMap<String, String>,
    },
    /// The last line.
    RunFinished {
        /// Jern's word for it: `ok`, `error`, `interrupted` or `budget-denied`.
        status: String,
        /// How the attempt ended.
        outcome: Outcome,
        /// Why it ended so.
        reason: Option<String>,
        /// How long it took.
        duration_ms: u64,
    },

    /// An event of a later version.
    #[serde(other)]
    Unknown,
}

/// What an attempt was asked to do, and under what.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunStarted {
    /// The trace's format: [`SCHEMA_VERSION`](crate::SCHEMA_VERSION).
    pub schema_version: u32,
    /// The attempt's id.
    pub run_id: String,
    /// The task, as the operator wrote it.
    pub task: Option<String>,
    /// The pinned model.
    pub model: Option<String>,
    /// `script`, `command`, or a preset's name.
    pub agent: String,
    /// Jern's word for who confines the agent: `external`.
    pub sandbox: String,
    /// The id again, and the token cap.
    pub cloud: Cloud,
    /// The pinned source first.
    pub policy: Vec<PolicySource>,
    /// The runner's version.
    pub runner: String,
    /// The repository's path or URL.
    pub repository: String,
    /// The commit that the attempt starts from.
    pub commit: Option<String>,
    /// Whether the agent can run commands other than through the tools.
    pub agent_is_ungated: bool,
    /// The hosts that policy allows.
    pub network_allow: Vec<String>,
    /// The company proxy's host and port.
    pub upstream_proxy: Option<String>,
    /// The declared services.
    pub services: Vec<String>,
    /// The machine's size.
    pub machine: MachineSize,
}

/// The `cloud` object of Jern's own first event.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cloud {
    /// The attempt's id.
    pub run_id: String,
    /// The most tokens that may be counted.
    pub token_cap: u64,
}

/// One policy file that bears on the attempt.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PolicySource {
    /// `baseline`, `profile`, `jern.json` or `open`.
    pub source: String,
    /// Where the file came from.
    pub path: String,
    /// Jern's digest of its `policy` object.
    pub digest: String,
    /// The hash of its bytes.
    pub file_sha256: String,
    /// Whether this is the pinned source.
    pub protected: bool,
    /// The file itself.
    pub text: String,
}

/// The size and price of the machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MachineSize {
    /// Absent for the real machine.
    pub name: Option<String>,
    /// Its processors.
    pub vcpus: u64,
    /// Its memory.
    pub memory_mb: u64,
    /// The price of a named machine.
    pub usd_per_hour: Option<f64>,
}

/// A part of an attempt, or the sandbox that serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Installing dependencies.
    Setup,
    /// The agent's work.
    Agent,
    /// A service that runs beside it.
    Service,
    /// Checking the change.
    Verification,
    /// Publishing the change.
    Publish,
}

/// The environment, and how the dependency cache was used.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Setup {
    /// The environment's name.
    pub environment: Option<String>,
    /// The environment's revision.
    pub revision: Option<String>,
    /// The image's digest, or `unpinned`.
    pub image: Option<String>,
    /// Whether the cache spared the setup command.
    pub cache: CacheUse,
    /// Why it was a hit or a miss, or why no setup ran.
    pub why: Option<String>,
}

/// How the dependency cache was used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CacheUse {
    /// An entry was restored.
    Hit,
    /// The setup command ran.
    Miss,
    /// No setup ran.
    #[default]
    None,
}

/// What a sandbox's init applied and then checked from inside.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Held {
    /// The namespaces that are the sandbox's own.
    pub namespaces: Vec<String>,
    /// The user id inside. Null if no sandbox was started.
    pub uid: Option<u32>,
    /// Whether the sandbox was built without root.
    pub rootless: bool,
    /// Whether the system call filter held.
    pub seccomp: bool,
    /// Null if Landlock did not hold.
    pub landlock_abi: Option<u32>,
    /// The bound on processes and threads.
    pub pids: Bound,
    /// The bound on memory.
    pub memory_mb: Bound,
    /// The size of `/tmp`.
    pub scratch_mb: Bound,
}

/// A limit, and what enforces it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Bound {
    /// In the unit that its key names.
    pub limit: u64,
    /// What enforces it.
    pub by: String,
}

/// A tool call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The tool.
    pub name: String,
    /// Its arguments.
    pub input: Value,
}

/// A tool's reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolResult {
    /// Its text.
    pub content: String,
    /// The call was refused, or could not be carried out.
    pub is_error: bool,
}

/// The part of a request that an earlier call already holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prefix {
    /// The id of that call.
    pub call: u64,
    /// How many items of the conversation are left out, from its start.
    pub items: usize,
    /// Top-level keys that are left out because they are as in that call.
    pub same: Vec<String>,
}

/// How a model call ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LlmResponse {
    /// The call's number.
    pub id: u64,
    /// The model that was asked for, or else the one that answered.
    pub model: Option<String>,
    /// The HTTP status, or 0 if the provider never answered.
    pub status: u16,
    /// False if the reply was cut off.
    pub complete: bool,
    /// The reply.
    pub response: ModelReply,
    /// Dollars a million tokens, as they stood at the call; the average, if its tokens had several rates.
    /// Absent if a rate is unknown.
    pub price: Option<Price>,
    /// Where that price came from.
    pub priced_by: Option<String>,
}

/// What a provider answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelReply {
    /// Absent if the provider gave none.
    pub usage: Option<Usage>,
    /// The reply's text, event stream or JSON.
    pub body: String,
}

/// The tokens of one model call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input_tokens: u64,
    /// Input that was read from the cache.
    pub cache_read_input_tokens: u64,
    /// Input that was written to the cache.
    pub cache_creation_input_tokens: u64,
    /// What the model wrote.
    pub output_tokens: u64,
    /// What counts towards the cap.
    pub counted: u64,
}

/// A model's prices, in dollars a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For input that is not cached.
    pub input: f64,
    /// For what the model writes.
    pub output: f64,
    /// Without it, the price of input.
    pub cache_read: Option<f64>,
    /// Without it, the price of input.
    pub cache_write: Option<f64>,
}

/// One changed file.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    /// From the repository's root.
    pub path: String,
    /// Lines added.
    pub added: u64,
    /// Lines removed.
    pub removed: u64,
    /// Its path before, if it was renamed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
}

/// A change that may not be published.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    /// From the repository's root.
    pub path: String,
    /// The rule that keeps it out.
    pub why: String,
}

/// The result of verification as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VerificationStatus {
    /// Every check passed.
    Passed,
    /// A check failed.
    Failed,
    /// There was no test command and no criterion.
    None,
    /// Verification did not run.
    #[default]
    #[serde(rename = "not run")]
    NotRun,
}

/// The test command, or one acceptance criterion.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// What it is called.
    pub name: String,
    /// Whether it passed.
    pub passed: bool,
    /// Why it failed.
    pub why: Option<String>,
}

/// A commit that was pushed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Published {
    /// The branch that it was pushed to.
    pub branch: String,
    /// Its hash.
    pub commit: String,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It made a change, and nothing failed it.
    Success,
    /// It changed nothing, and nothing failed it.
    Unchanged,
    /// Something failed it. The receipt's `reason` says what.
    Failure,
    /// A signal stopped it.
    Interrupted,
    /// It reached its time limit.
    TimedOut,
    /// The trace was cut off before the attempt's end.
    #[default]
    Abandoned,
}

impl Outcome {
    /// Its name in the receipt.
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
