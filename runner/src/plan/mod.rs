//! The plan: what an attempt will do. It is made once from the spec, with every field checked and every default
//! filled in, and never changes.

mod agent;
mod check;
mod credentials;
mod evidence;
mod gateway;
mod limits;
mod network;
mod policy_files;
mod proof;
mod publish;
mod session;
mod source;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jern_proxy::Connector;
use jern_sandbox::Landlock;
use jern_store::Location;

pub(crate) use self::agent::{AgentPlan, Program};
pub(crate) use self::credentials::PlannedCredential;
pub(crate) use self::evidence::{Readers, Receiver, Upload};
pub(crate) use self::gateway::GatewayPlan;
pub(crate) use self::limits::Limits;
pub(crate) use self::network::connector;
pub(crate) use self::policy_files::{PolicyFiles, policy_warnings};
pub(crate) use self::proof::{Criterion, ProofPlan};
pub(crate) use self::publish::Target;
pub(crate) use self::session::Previous;
pub(crate) use self::source::Source;
use crate::fault::{Fault, require};
use crate::operator::own_folder;
use crate::runs;
use crate::spec::{self, Credential, Spec, is_run_id};
use crate::support::random_hex;

pub(crate) struct Plan {
    pub(crate) run_id: String,
    pub(crate) task: Option<String>,
    /// The evidence folder.
    pub(crate) out: PathBuf,
    pub(crate) previous: Option<Previous>,
    pub(crate) source: Source,
    pub(crate) agent: AgentPlan,
    pub(crate) policy: spec::Policy,
    pub(crate) environment: spec::Environment,
    /// Or why there is none, which makes every lookup a miss.
    pub(crate) cache: Result<Location, Fault>,
    pub(crate) limits: Limits,
    pub(crate) landlock: Landlock,
    pub(crate) connector: Arc<Connector>,
    pub(crate) credentials: Vec<PlannedCredential>,
    pub(crate) chromium: Option<PathBuf>,
    pub(crate) secrets: BTreeMap<String, Credential>,
    /// Each sidecar's `host:port`, by declared name.
    pub(crate) sidecars: BTreeMap<String, String>,
    pub(crate) acceptance: Vec<Criterion>,
    pub(crate) inferred_tests: InferredTests,
    pub(crate) proof: ProofPlan,
    pub(crate) publish: Option<Target>,
    pub(crate) upload: Option<Upload>,
    pub(crate) signing_key: Option<Credential>,
    /// The operator's files and folders that no sandbox may read, wherever they lie.
    pub(crate) private: Vec<PathBuf>,
}

/// When verification runs a test command that no policy names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InferredTests {
    Never,
    AfterAChange,
    Always,
}

impl Plan {
    /// Checks all that can be known without the repository. An error begins with the key at fault.
    pub(crate) fn new(mut spec: Spec, out: Option<PathBuf>) -> Result<Self, Fault> {
        require(spec.run_id.as_deref().is_none_or(is_run_id), "run_id: it is `run_` and 32 hex digits")?;
        let previous = Previous::adopt(&mut spec)?;
        check::spec(&spec)?;
        let run_id = match spec.run_id.take() {
            Some(run_id) => run_id,
            None => format!("run_{}", random_hex()?),
        };
        let out = match out {
            Some(out) => out,
            None => runs::folder()?.join(&run_id),
        };
        let cache = match cache_location(&spec.cache) {
            Err(fault) if spec.cache.url.is_some() => return Err(fault),
            cache => cache,
        };
        let connector = Arc::new(connector(&spec.network)?);
        let upload = Upload::new(&spec.evidence)?;
        let acceptance = Criterion::all(&spec.acceptance)?;

        let mut private: Vec<_> = spec.credential_files().map(|file| file.clone()).collect();
        private.extend(spec.file.take());
        let stores = cache.iter().chain(upload.as_ref().and_then(Upload::store));
        private.extend(stores.filter_map(Location::folder).map(PathBuf::from));
        private.extend([out.clone()].into_iter().chain(runs::folder().ok()));
        if let Some(previous) = &previous {
            // The session's evidence may lie within the repository's folder.
            let earlier = runs::all().unwrap_or_default();
            private.extend(earlier.iter().chain([&previous.run]).map(|run| run.folder.path().to_owned()));
        }

        Ok(Self {
            source: Source::new(&spec.repo)?,
            agent: AgentPlan::new(&spec)?,
            credentials: credentials::credentials(&spec.network.credentials)?,
            limits: Limits::new(&spec)?,
            proof: ProofPlan::new(&spec, &acceptance)?,
            publish: Target::new(&spec, &run_id, &connector)?,
            sidecars: network::sidecars(spec.services)?,
            landlock: if spec.sandbox.accept_no_landlock {
                Landlock::IfAvailable
            } else {
                Landlock::Required
            },
            inferred_tests: if spec.verify == Some(false) {
                InferredTests::Never
            } else {
                InferredTests::AfterAChange
            },
            task: spec.task,
            policy: spec.policy,
            environment: spec.environment,
            chromium: spec.browser.path,
            secrets: spec.secrets,
            signing_key: spec.evidence.signing_key,
            acceptance,
            previous,
            run_id,
            out,
            cache,
            connector,
            upload,
            private,
        })
    }

    pub(crate) fn withholds_workflows(&self) -> bool {
        self.publish.as_ref().is_some_and(|target| target.withholds_workflows)
    }
}

pub(crate) fn cache_location(cache: &spec::Cache) -> Result<Location, Fault> {
    match &cache.url {
        Some(url) => Location::parse(url).map_err(|fault| Fault::bad(fault).about("cache.url")),
        None => Ok(Location::Folder(own_folder("XDG_CACHE_HOME", ".cache")?.join("dependencies"))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn plan(mut spec: Value) -> Result<Plan, Fault> {
        if spec["agent"].is_null() {
            spec["agent"] = json!({"command": ["true"]});
        }
        Plan::new(serde_json::from_value(spec).unwrap(), Some("out".into()))
    }

    #[test]
    fn a_refusal_begins_with_the_key_at_fault() {
        for (spec, key) in [
            (json!({"run_id": "run_1"}), "run_id"),
            (json!({"repo": {"ref": "--upload-pack=x"}}), "repo.ref"),
            (json!({"agent": {"preset": "claude"}}), "task"),
            (json!({"gateway": {"url": "http://gateway.test"}}), "gateway.url"),
            (json!({"publish": {}}), "publish.remote"),
            (json!({"proof": {"enabled": false, "require": "proven"}}), "proof.require"),
            (json!({"proof": {"test_paths": ["a["]}}), "proof.test_paths"),
            (json!({"cache": {"url": "ftp://cache.test"}}), "cache.url"),
            (json!({"evidence": {"token": {"env": "A"}}}), "evidence.url"),
            (json!({"secrets": {"JERN_TASK": {"env": "A"}}}), "secrets"),
        ] {
            let fault = plan(spec).err().unwrap();
            assert!(
                matches!(&fault, Fault::BadInput(words) if words.starts_with(&format!("{key}: "))),
                "{fault}"
            );
        }
    }

    #[test]
    fn the_branch_is_named_after_the_run() {
        let plan = plan(json!({"repo": {"source": "https://git.test/a.git"}, "publish": {}})).unwrap();
        assert_eq!(plan.publish.unwrap().branch, format!("jern/{}", plan.run_id));
    }

    #[test]
    fn credentials_stores_and_evidence_are_private() {
        let spec = json!({"secrets": {"A": {"file": "/keys/a"}}, "cache": {"url": "file:///cache"}});
        let private = plan(spec).unwrap().private;
        for path in ["/keys/a", "/cache", "out"] {
            assert!(private.contains(&path.into()), "{path}");
        }
    }
}
