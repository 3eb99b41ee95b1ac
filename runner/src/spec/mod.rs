//! The spec: all that an operator says about one attempt.

mod check;
mod credential;
mod load;
mod network;
mod publish;
mod repo;

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use check::{check_service_url, is_run_id};
pub(crate) use credential::{Credential, read_optional};
use jern_policy::Digest;
use jern_store::Location;
pub(crate) use load::read_bounded;
pub(crate) use network::Network;
pub(crate) use publish::{GitHub, Publish};
pub(crate) use repo::Repo;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Preset;
use crate::machine_size::Size;
use crate::script::Step;

/// Declares parts of the spec. Every field is optional, and an unknown key is an error.
macro_rules! sections {
    ($($item:item)*) => {
        $(#[derive(Clone, Debug, Default, Deserialize, JsonSchema)] #[serde(default, deny_unknown_fields)] $item)*
    };
}
use sections;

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
        pub(crate) publish: Option<Publish>,
        pub(crate) evidence: crate::upload::Destination,
        /// The spec's own file, which the sandbox must not see.
        #[serde(skip)]
        pub(crate) file: Option<PathBuf>,
        /// For `env check`: the inferred tests run although nothing changed.
        #[serde(skip)]
        pub(crate) is_trial: bool,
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
        setup_timeout_s: Option<NonZeroU64>,
    }

    pub(crate) struct Cache {
        /// `file:///...` or `s3://...`. The default is a folder in `$XDG_CACHE_HOME`.
        pub(crate) url: Option<String>,
    }

    pub(crate) struct Limits {
        time_s: Option<NonZeroU64>,
        checkpoint_s: Option<NonZeroU64>,
        grace_s: Option<NonZeroU64>,
        verification_s: Option<NonZeroU64>,
        tokens: Option<NonZeroU64>,
        pids: Option<NonZeroU64>,
        pub(crate) memory_mb: Option<NonZeroU64>,
        /// The size of `/tmp`. The default is half of `memory_mb`.
        pub(crate) scratch_mb: Option<NonZeroU64>,
        egress_mb: Option<NonZeroU64>,
    }

    pub(crate) struct Gateway {
        /// An origin with an optional prefix. A request's path is appended.
        pub(crate) url: Option<String>,
        pub(crate) key: Option<Credential>,
        /// Dollars for a million tokens, by model. These win over the built-in list.
        pub(crate) prices: BTreeMap<String, jern_evidence::Price>,
    }

    pub(crate) struct Sandbox {
        /// Go on if the kernel has no Landlock. The receipt then says so.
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
    }
}

impl Agent {
    /// The model as its provider knows it. Some presets are told `provider/model`.
    pub(crate) fn pinned_model(&self) -> Option<&str> {
        let model = self.model.as_deref()?;
        let bare = ["anthropic/", "openai/"].iter().find_map(|provider| model.strip_prefix(provider));
        bare.filter(|_| self.preset.is_some()).or(Some(model))
    }
}

impl Environment {
    /// The operator's setup command, unless that switches setup off.
    pub(crate) fn own_setup(&self) -> Option<&str> {
        self.setup.as_deref().filter(|command| !command.is_empty())
    }

    pub(crate) fn setup_timeout(&self) -> Duration {
        Duration::from_secs(or(self.setup_timeout_s, 600))
    }
}

impl Cache {
    pub(crate) fn location(&self) -> Result<Location, String> {
        match &self.url {
            Some(url) => Location::parse(url).map_err(|fault| format!("cache.url: {fault}")),
            None => crate::operator::own_folder("XDG_CACHE_HOME", ".cache")
                .map(|folder| Location::Folder(folder.join("dependencies"))),
        }
    }
}

impl Limits {
    pub(crate) fn time(&self) -> Duration {
        Duration::from_secs(or(self.time_s, 2700))
    }

    pub(crate) fn checkpoint(&self) -> Duration {
        Duration::from_secs(or(self.checkpoint_s, 180))
    }

    pub(crate) fn grace(&self) -> Duration {
        Duration::from_secs(or(self.grace_s, 60))
    }

    /// For each check.
    pub(crate) fn verification(&self) -> Duration {
        Duration::from_secs(or(self.verification_s, 600))
    }

    pub(crate) fn tokens(&self) -> u64 {
        or(self.tokens, 2_000_000)
    }

    pub(crate) fn pids(&self) -> u64 {
        or(self.pids, 1024)
    }

    pub(crate) fn egress_mb(&self) -> u64 {
        or(self.egress_mb, 4096)
    }
}

pub(crate) fn or(value: Option<NonZeroU64>, default: u64) -> u64 {
    value.map_or(default, NonZeroU64::get)
}

impl Spec {
    fn credentials(&mut self) -> impl Iterator<Item = &mut Credential> {
        let publishing = self.publish.iter_mut().flat_map(|publish| {
            publish
                .token
                .iter_mut()
                .chain(publish.github.iter_mut().flat_map(|github| &mut github.checks_token))
        });
        self.secrets
            .values_mut()
            .chain(
                [
                    &mut self.repo.token,
                    &mut self.gateway.key,
                    &mut self.evidence.token,
                    &mut self.evidence.signing_key,
                ]
                .into_iter()
                .flatten(),
            )
            .chain(publishing)
    }

    fn is_dry_run(&self) -> bool {
        self.publish.is_none() && self.evidence.url.is_none()
    }

    /// The operator's files that no sandbox may read, wherever they lie.
    pub(crate) fn private_files(&self) -> Vec<PathBuf> {
        let stores = [
            self.cache.location().ok(),
            self.evidence.url.as_deref().and_then(|url| Location::parse(url).ok()),
        ];
        let stores = stores.into_iter().filter_map(|store| store?.folder().map(PathBuf::from));
        self.clone()
            .credentials()
            .filter_map(|credential| credential.file.clone())
            .chain(self.file.clone())
            .chain(stores)
            .collect()
    }
}
