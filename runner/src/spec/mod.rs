//! The spec: all that an operator says about one attempt, as it was written. `Plan` checks it, and fills in defaults.

mod credential;
mod github;
mod host_credential;
mod load;
mod step;
mod text;

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;

use jern_policy::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::credential::{Credential, read_optional};
pub(crate) use self::github::{Association, Draft};
pub(crate) use self::host_credential::{CredentialPhase, HostCredential};
pub(crate) use self::step::Step;
pub(crate) use self::text::{Forward, ServiceUrl, is_run_id, local_folder};
use crate::presets::Preset;

/// Declares parts of the spec. Every field is optional, and an unknown key is an error.
macro_rules! sections {
    ($($item:item)*) => {
        $(#[derive(Clone, Debug, Default, Deserialize, JsonSchema)] #[serde(default, deny_unknown_fields)] $item)*
    };
}

sections! {
    /// All that an operator says about one attempt.
    pub(crate) struct Spec {
        /// For an editor. The runner does not read it.
        #[serde(rename = "$schema")]
        _schema: Option<String>,
        pub(crate) schema_version: Option<u32>,
        /// `run_` and 32 hex digits.
        pub(crate) run_id: Option<String>,
        pub(crate) task: Option<String>,
        pub(crate) session: Session,
        pub(crate) repo: Repo,
        pub(crate) agent: Agent,
        pub(crate) policy: Policy,
        pub(crate) environment: Environment,
        pub(crate) cache: Cache,
        pub(crate) machine: Option<Size>,
        pub(crate) limits: Limits,
        pub(crate) sandbox: Sandbox,
        pub(crate) network: Network,
        pub(crate) gateway: Gateway,
        pub(crate) browser: Browser,
        /// Variables for the agent, whose values the runner hides in all that it writes.
        pub(crate) secrets: BTreeMap<String, Credential>,
        /// The scheduler's sidecars, by declared name.
        pub(crate) services: BTreeMap<String, Sidecar>,
        pub(crate) acceptance: Vec<Criterion>,
        /// With false, verification runs no inferred test command. The default is true.
        pub(crate) verify: Option<bool>,
        pub(crate) proof: Proof,
        pub(crate) publish: Option<Publish>,
        pub(crate) evidence: Destination,
        /// The spec's own file, which the sandbox must not see.
        #[serde(skip)]
        pub(crate) file: Option<PathBuf>,
    }

    pub(crate) struct Session {
        /// The run whose work this one goes on from: its id, the start of that, `last`, or its evidence folder.
        #[serde(rename = "continue")]
        pub(crate) previous: Option<String>,
    }

    pub(crate) struct Repo {
        /// A folder or a git URL. The default is the current folder.
        pub(crate) source: Option<String>,
        /// A branch, tag or commit. Without one, a folder is taken as it is on disk.
        #[serde(rename = "ref")]
        pub(crate) reference: Option<String>,
        pub(crate) token: Option<Credential>,
    }

    pub(crate) struct Agent {
        pub(crate) command: Option<Vec<String>>,
        pub(crate) preset: Option<Preset>,
        /// The only model that the gateway lets it call.
        pub(crate) model: Option<String>,
        /// A file of tool calls to replay.
        pub(crate) script: Option<PathBuf>,
        pub(crate) env: BTreeMap<String, String>,
        /// Files and folders of the machine that the agent may read.
        pub(crate) read_only: Vec<PathBuf>,
        /// Whether the command gets a terminal.
        pub(crate) tty: bool,
        /// More MCP servers, by name. The tool `add` of `notes` is `notes__add`, and in policy `mcp__notes__add`.
        pub(crate) mcp_servers: BTreeMap<String, McpServer>,
        /// These are for a person at the machine, and so are only flags.
        #[serde(skip)]
        pub(crate) interactive: bool,
        #[serde(skip)]
        pub(crate) forward: Vec<Forward>,
    }

    /// It runs in the agent's sandbox, and speaks on its standard input and output.
    pub(crate) struct McpServer {
        pub(crate) command: Vec<String>,
        /// Variables, beside those that the agent's commands have.
        pub(crate) env: BTreeMap<String, String>,
        /// How long its start, and each call, may take. The default is 60.
        pub(crate) timeout_s: Option<NonZeroU64>,
    }

    pub(crate) struct Policy {
        /// `open`, or a file in the baseline's format.
        pub(crate) profile: Option<PathBuf>,
        pub(crate) baseline: Option<PathBuf>,
        /// Adds the browser tools to a profile.
        pub(crate) browser: bool,
        /// Policy digests and file hashes whose grants are accepted.
        #[schemars(with = "Vec<String>")]
        pub(crate) trust: Vec<Digest>,
    }

    pub(crate) struct Environment {
        /// The default is what `env recommend` says.
        pub(crate) name: Option<String>,
        /// The run is refused unless this machine has this one.
        pub(crate) revision: Option<String>,
        /// The digest of the image that the runner is in.
        pub(crate) image: Option<String>,
        /// A shell command, in place of the environment's own. An empty one means that there is no setup.
        pub(crate) setup: Option<String>,
        /// A shell command that builds what the tests load from the project's sources, in place of the package
        /// managers' own. It runs after setup and before each check, and is never cached.
        pub(crate) build: Option<String>,
        /// In place of the hosts that the package managers name.
        pub(crate) setup_hosts: Option<Vec<String>>,
        /// More globs for the files that the cache key is made from.
        pub(crate) lockfiles: Vec<String>,
        pub(crate) setup_timeout_s: Option<NonZeroU64>,
    }

    pub(crate) struct Cache {
        /// `file:///...` or `s3://...`. The default is a folder in `$XDG_CACHE_HOME`.
        pub(crate) url: Option<String>,
    }

    pub(crate) struct Limits {
        pub(crate) time_s: Option<NonZeroU64>,
        pub(crate) checkpoint_s: Option<NonZeroU64>,
        pub(crate) grace_s: Option<NonZeroU64>,
        pub(crate) verification_s: Option<NonZeroU64>,
        pub(crate) tokens: Option<NonZeroU64>,
        /// How many times a check that failed goes back to the agent. The default is 0.
        pub(crate) repairs: u32,
        pub(crate) pids: Option<NonZeroU64>,
        pub(crate) memory_mb: Option<NonZeroU64>,
        /// The size of `/tmp`. The default is half of `memory_mb`.
        pub(crate) scratch_mb: Option<NonZeroU64>,
        pub(crate) egress_mb: Option<NonZeroU64>,
    }

    pub(crate) struct Network {
        /// From `host:port` to the `address:port` to dial instead. It grants nothing.
        pub(crate) resolve: BTreeMap<String, String>,
        /// Ranges, in CIDR form, that may be dialled although they are not public.
        pub(crate) allow_private: Vec<String>,
        /// `http://host:port`
        pub(crate) upstream_proxy: Option<String>,
        pub(crate) credentials: Vec<HostCredential>,
    }

    pub(crate) struct Gateway {
        /// An origin with an optional prefix. A request's path is appended, less its `/v1` if this ends in a version.
        pub(crate) url: Option<String>,
        pub(crate) key: Option<Credential>,
        /// Send the key as a Bearer token alone. The default is true only for the variable `ANTHROPIC_AUTH_TOKEN`.
        pub(crate) bearer: Option<bool>,
        /// Dollars for a million tokens, by model. These win over the built-in list.
        pub(crate) prices: BTreeMap<String, jern_evidence::Price>,
    }

    pub(crate) struct Sandbox {
        /// Go on without Landlock if the kernel has none, or only ABI 1. The receipt then says so.
        pub(crate) accept_no_landlock: bool,
    }

    pub(crate) struct Browser {
        /// Chromium's program. The default is `JERN_CHROMIUM`, and then a search of `PATH`.
        pub(crate) path: Option<PathBuf>,
    }

    pub(crate) struct Sidecar {
        /// `host:port`
        pub(crate) address: Option<String>,
    }

    pub(crate) struct Criterion {
        pub(crate) name: String,
        /// A command that starts the application. It may return, or keep running.
        pub(crate) serve: Option<String>,
        pub(crate) steps: Vec<Step>,
        /// A PNG or JPEG file that the page must look like after the last step.
        pub(crate) looks_like: Option<PathBuf>,
        /// The share of pixels that may differ from `looks_like`. The default is 0.001.
        pub(crate) tolerance: Option<f64>,
    }

    pub(crate) struct Proof {
        /// With false, the checks run only on the published tree, and there is no verdict. The default is true.
        pub(crate) enabled: Option<bool>,
        /// Any lesser verdict makes the attempt a failure.
        pub(crate) require: Option<Required>,
        /// Globs for the test files, in place of each ecosystem's conventions.
        pub(crate) test_paths: Vec<String>,
    }

    pub(crate) struct Publish {
        /// A git URL. The default is the repository's source, if that is one.
        pub(crate) remote: Option<String>,
        /// The default is `jern/` and the run's id. If it exists, the attempt continues from it.
        pub(crate) branch: Option<String>,
        /// The pull request's base. The default is the remote's default branch.
        pub(crate) base: Option<String>,
        /// The default is `repo.token`, where the remote is the source.
        pub(crate) token: Option<Credential>,
        /// Whether changes under `.github/workflows/` may be published.
        pub(crate) workflows: bool,
        /// Whether to show the screenshots in the pull request, from a branch of their own.
        pub(crate) screenshots: bool,
        /// Who the commits are from.
        pub(crate) author: Option<Author>,
        /// A private SSH key without a passphrase, which signs each commit.
        pub(crate) signing_key: Option<Credential>,
        pub(crate) github: Option<GitHub>,
    }

    pub(crate) struct Author {
        pub(crate) name: String,
        pub(crate) email: String,
    }

    pub(crate) struct GitHub {
        pub(crate) api: Option<String>,
        /// `owner/name`
        pub(crate) repository: String,
        /// A token that can write checks and nothing else. The default is `publish.token`.
        pub(crate) checks_token: Option<Credential>,
        pub(crate) details_url: Option<String>,
        pub(crate) draft: Draft,
        /// They are added to the pull request.
        pub(crate) labels: Vec<String>,
        /// `owner/name` of the fork that the branch is pushed to.
        pub(crate) head_repository: Option<String>,
        /// The reading tools withhold the text of anybody else. The default is to withhold nothing.
        pub(crate) trusted_authors: Option<Vec<Association>>,
    }

    /// The spec's `evidence`.
    #[derive(Serialize)]
    pub(crate) struct Destination {
        /// `file:///...` or `s3://...` for a store; `https://...` for Jern's control plane.
        pub(crate) url: Option<String>,
        /// The run's token, for the control plane.
        pub(crate) token: Option<Credential>,
        /// The age public keys that a store's evidence is encrypted to.
        pub(crate) recipients: Vec<String>,
        /// An Ed25519 private key in PEM.
        pub(crate) signing_key: Option<Credential>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(crate) kms: Option<KeyService>,
    }

    /// The key that wraps each run's data key, for a store.
    #[derive(Serialize)]
    pub(crate) struct KeyService {
        /// `awskms:///` and a key's id, alias or ARN; or `hashivault://` and a transit key, at `VAULT_ADDR`.
        pub(crate) url: String,
        /// In place of `VAULT_TOKEN`, or of `AWS_SESSION_TOKEN`.
        pub(crate) token: Option<Credential>,
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, clap::ValueEnum)]
pub(crate) enum Size {
    #[serde(rename = "shared-2x")]
    #[value(name = "shared-2x")]
    Shared2x,
    #[serde(rename = "performance-4x")]
    #[value(name = "performance-4x")]
    Performance4x,
    #[serde(rename = "performance-8x")]
    #[value(name = "performance-8x")]
    Performance8x,
}

/// A verdict that can be required.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Required {
    Proven,
    Passing,
}

impl Environment {
    /// The operator's setup command, unless that switches setup off.
    pub(crate) fn own_setup(&self) -> Option<&str> {
        self.setup.as_deref().filter(|command| !command.is_empty())
    }
}

impl Spec {
    /// The files that its credentials are read from.
    pub(crate) fn credential_files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let Destination { token, signing_key, kms, .. } = &mut self.evidence;
        let mut named = vec![&mut self.repo.token, &mut self.gateway.key, token, signing_key];
        named.extend(kms.as_mut().map(|kms| &mut kms.token));
        if let Some(publish) = &mut self.publish {
            named.extend([&mut publish.token, &mut publish.signing_key]);
            named.extend(publish.github.as_mut().map(|github| &mut github.checks_token));
        }
        let for_hosts = self.network.credentials.iter_mut().map(|credential| &mut credential.value);
        let all = self.secrets.values_mut().chain(for_hosts).chain(named.into_iter().flatten());
        all.filter_map(|credential| credential.file.as_mut())
    }
}
