//! Everything before anything runs: inputs are checked, the work tree is made, and policy is pinned.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use jern_evidence::{
    Cloud, Event, Folder, MachineSize, PolicySource, Redactor, RunStarted, SCHEMA_VERSION, SigningKey,
};
use jern_sandbox::{Identity, Landlock, View};
use jern_worktree::{Place, WorkTree};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{Attempt, publish, rescue};
use crate::agent::Agent;
use crate::confinement::Site;
use crate::console::Console;
use crate::environment::Environment;
use crate::failure::Failure;
use crate::policy_files::{self, PolicyFiles};
use crate::record::Recorder;
use crate::scratch::Scratch;
use crate::spec::{Spec, read_optional};
use crate::stop::Signals;
use crate::variables::{self, Variables};
use crate::{blocking, chromium, machine_size};

/// Enough for the proxy's connections. Confined programs inherit it.
const DESCRIPTORS: u64 = 16_384;

impl Attempt {
    pub(super) async fn prepare(spec: Spec, out: Option<PathBuf>) -> Result<Self, Failure> {
        let redactor = Arc::new(Redactor::default());
        let console = Arc::new(Console::new(redactor.clone())?);
        let prepared = Self::gather(spec, out, console.clone(), redactor.clone()).await;
        if prepared.is_err() {
            console.flush().await;
        }
        prepared.map_err(|failure| match failure {
            Failure::BadInput(fault) => Failure::bad(redactor.text(&fault)),
            other => other,
        })
    }

    async fn gather(
        mut spec: Spec,
        out: Option<PathBuf>,
        console: Arc<Console>,
        redactor: Arc<Redactor>,
    ) -> Result<Self, Failure> {
        let (began, signals) = (Instant::now(), Signals::listen()?);
        let run_id =
            spec.run_id.clone().map_or_else(|| crate::random_hex().map(|hex| format!("run_{hex}")), Ok)?;
        let out = out.map_or_else(|| runs_folder().map(|runs| runs.join(&run_id)), Ok)?;
        spec.complete_publish(&run_id);
        crate::console::name_run(&run_id);

        // What needs no repository is checked before one is fetched.
        Folder::at(&out).check_vacant().map_err(Failure::bad)?;
        let mut view = View::system();
        let agent = Agent::from_spec(&spec.agent, &mut view)?;
        let policy_files = PolicyFiles::of_operator(&spec.policy)?;
        let secrets = read_secrets(&spec, &redactor).await?;
        let signing_key = read_keys(&spec, &redactor).await.map_err(Failure::bad)?;
        let identity = Identity::choose()?;
        identity.check_capabilities()?;
        raise_descriptor_limit();
        tokio::task::block_in_place(|| rescue::clear_dead_runs(&console));

        let scratch = Scratch::create()?;
        let mut private = spec.private_files();
        private.extend([out.clone(), scratch.path().to_owned()].into_iter().chain(runs_folder().ok()));
        let place = scratch.place(Some(identity), signals.cancel.clone());
        let tree = make_tree(&mut spec, place, private.clone(), &console, &redactor).await;
        let mut tree = tree.map_err(|why| {
            if signals.received().is_some() { Failure::Interrupted } else { Failure::bad(why) }
        })?;
        tree.withheld.secrets = secrets.clone().into_iter().collect();
        if agent.is_jern() {
            tree.ignore("/.jern/");
        }
        let policy_files = policy_files.with_repository(&tree.policy_root())?;
        let policy = Arc::new(policy_files.pin()?);
        policy_files::warnings(&policy, &tree.path()).iter().for_each(|warning| console.warn(warning));
        let environment = Environment::choose(&spec.environment, &tree.path()).await.map_err(Failure::bad)?;
        tree.ignore(&environment.leftovers);

        let variables = variables::basics(&mut view).await;
        environment.toolchains.show(&mut view);
        let chromium = chromium::find(spec.browser.path.as_deref(), &mut view);
        show_read_only(&spec, &mut view)?;
        let (folder, trace) = Folder::claim(&out, redactor.clone()).map_err(Failure::bad)?;
        hide_private(&spec, &environment, &private, &mut view);

        let (recorder, size) =
            (Recorder::new(folder, trace, console, redactor), machine_size::describe(spec.machine));
        let site = Site {
            identity,
            scratch,
            recorder: recorder.clone(),
            view,
            variables,
            bounds: machine_size::bounds(&size, &spec.limits),
            landlock: if spec.sandbox.accept_no_landlock {
                Landlock::IfAvailable
            } else {
                Landlock::Required
            },
            connector: spec.network.connector().map_err(Failure::bad)?.into(),
            egress_bytes: spec.limits.egress_mb() << 20,
            made: 0.into(),
        };
        let attempt = Self {
            home: site.new_home()?,
            tree: tree.into(),
            site: site.into(),
            registry_variables: Variables::new(),
            products: Default::default(),
            pristine: None,
            latest_checkpoint: Arc::default(),
            pushes: Default::default(),
            run_id,
            spec,
            agent,
            policy,
            recorder,
            environment,
            policy_files,
            signals,
            chromium,
            secrets,
            signing_key,
            began,
        };
        attempt.record_start(size);
        for note in attempt.tree.notes() {
            attempt.note_of_repository(note.clone());
        }
        Ok(attempt)
    }

    fn record_start(&self, machine: MachineSize) {
        let run_id = self.run_id.clone();
        let (policy, pinned) = (&self.policy, self.policy.pinned());
        let sources = policy.sources().enumerate().map(|(index, source)| PolicySource {
            source: source.source().to_owned(),
            path: source.path.clone(),
            digest: source.digest.to_string(),
            file_sha256: source.file_sha256.to_string(),
            protected: index == 0,
            text: source.text.clone(),
        });
        self.recorder.record(Event::RunStarted(Box::new(RunStarted {
            schema_version: SCHEMA_VERSION,
            run_id: run_id.clone(),
            task: self.spec.task.clone(),
            model: self.spec.agent.pinned_model().map(str::to_owned),
            agent: self.agent.kind().to_owned(),
            sandbox: "external".to_owned(),
            cloud: Cloud { run_id, token_cap: self.spec.limits.tokens() },
            policy: sources.collect(),
            runner: env!("CARGO_PKG_VERSION").to_owned(),
            repository: self.spec.repo.shown(),
            commit: self.tree.commit().map(str::to_owned),
            agent_is_ungated: self.agent.is_ungated(),
            network_allow: policy.hosts().iter().map(ToString::to_string).collect(),
            upstream_proxy: self
                .site
                .connector
                .upstream
                .as_ref()
                .map(|upstream| upstream.authority().to_owned()),
            services: policy.services().iter().map(ToString::to_string).collect(),
            machine,
        })));
        self.recorder.record(Event::PolicyLimits {
            max_files_edited: policy.max_files(),
            max_lines_changed: policy.max_lines(),
            protected_paths: policy.protected_paths(),
        });
        self.recorder.console.phase(&format!("{} under {}", self.spec.repo.shown(), pinned.label()));
        if self.spec.network.upstream_proxy.is_some() && !self.spec.network.resolve.is_empty() {
            self.recorder
                .console
                .warn("network.resolve has no effect beside network.upstream_proxy, which gets every name");
        }
    }
}

/// Where attempts without `--out` go.
pub(super) fn runs_folder() -> Result<PathBuf, Failure> {
    crate::operator::own_folder("XDG_STATE_HOME", ".local/state")
        .map(|folder| folder.join("runs"))
        .map_err(|why| Failure::bad(format!("{why}; give --out")))
}

/// Read now, so that a bad one stops the run before it starts. No sandbox gets them before the agent's.
async fn read_secrets(spec: &Spec, redactor: &Redactor) -> Result<Variables, Failure> {
    let mut secrets = Variables::new();
    for (name, credential) in &spec.secrets {
        let value = credential
            .read(name, redactor)
            .await
            .map_err(|fault| Failure::bad(format!("secrets: {fault}")))?;
        if value.len() < Redactor::SHORTEST {
            return Err(Failure::bad(format!(
                "secrets.{name}: a value under {} bytes cannot be told from ordinary text",
                Redactor::SHORTEST
            )));
        }
        secrets.insert(name.clone(), value);
    }
    Ok(secrets)
}

/// Tries the gateway's key now, so that a missing one stops the run before it starts. Returns the signing key.
async fn read_keys(spec: &Spec, redactor: &Redactor) -> Result<Option<SigningKey>, String> {
    read_optional(spec.gateway.key.as_ref(), "gateway.key", redactor).await?;
    let pem = read_optional(spec.evidence.signing_key.as_ref(), "evidence.signing_key", redactor).await?;
    pem.map(|pem| SigningKey::from_pem(&pem))
        .transpose()
        .map_err(|fault| format!("evidence.signing_key: {fault}"))
}

async fn make_tree(
    spec: &mut Spec,
    place: Place,
    private: Vec<PathBuf>,
    console: &Console,
    redactor: &Redactor,
) -> Result<WorkTree, String> {
    let mut origin = spec.repo.origin(private, redactor).await?;
    let target = publish::settle(spec, &mut origin, redactor, console, &place.cancel).await?;
    let create = move || match target {
        Some((remote, continued)) => WorkTree::create_to_publish(place, &origin, continued.as_ref(), &remote),
        None => WorkTree::create(place, &origin, None),
    };
    let mut tree = blocking(create).await.map_err(|why| why.to_string())?;
    if spec.withholds_workflows() {
        publish::withhold_workflows(&mut tree);
    }
    Ok(tree)
}

fn hide_private(spec: &Spec, environment: &Environment, private: &[PathBuf], view: &mut View) {
    if let Some(cache) =
        spec.cache.location().ok().filter(|cache| environment.setup.is_ok() && cache.folder().is_some())
    {
        // Only what exists can be hidden. If it cannot be made, that is a miss.
        let _ = cache.open();
    }
    // The operator's folder holds what git ignores, such as `.env`, and the base holds other runs' trees.
    let base = Scratch::base();
    private
        .iter()
        .map(PathBuf::as_path)
        .chain(spec.repo.folder())
        .chain([base.as_path()])
        .for_each(|path| view.hide(path));
}

fn show_read_only(spec: &Spec, view: &mut View) -> Result<(), Failure> {
    let refused = |path: &&PathBuf| !std::path::absolute(path).is_ok_and(|path| view.show(path));
    match spec.agent.read_only.iter().find(refused).map(|path| Path::display(path)) {
        None => Ok(()),
        Some(path) => Err(Failure::bad(format!(
            "agent.read_only: {path} cannot be shown whole; name a folder or file within it"
        ))),
    }
}

fn raise_descriptor_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(DESCRIPTORS, |maximum| maximum.min(DESCRIPTORS));
    if current.is_some_and(|current| current < wanted) {
        // The proxy sizes itself to whatever the limit turns out to be.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
