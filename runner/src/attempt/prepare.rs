//! Everything before anything runs: files and secrets are read, the work tree is made, and policy is pinned.

use std::path::PathBuf;
use std::sync::Arc;

use jern_evidence::{
    Cloud, Detail, Event, Folder, Phase, PolicySource, Redactor, RunStarted, SCHEMA_VERSION, SigningKey,
    Topic,
};
use jern_policy::Policy;
use jern_sandbox::{Identity, View};
use jern_worktree::{Carried, Layers, Place, StartingPoint, WorkTree};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::work::Worker;
use super::{rescue, resume};
use crate::agent::{Agent, Forwards, gateway};
use crate::confine::{Confiner, Scratch, Trust, chromium, layer_folder, layer_store};
use crate::environment::Environment;
use crate::fault::{Fault, require};
use crate::plan::{Plan, PlannedCredential, PolicyFiles, Readers, Receiver, Upload, policy_warnings};
use crate::publish;
use crate::record::console::Console;
use crate::record::{Recorder, redactor};
use crate::runs;
use crate::signals::Signals;
use crate::spec::read_optional;
use crate::support::blocking;
use crate::tools::Toolkit;
use crate::variables::{self, Variables};

/// Enough for the proxy's connections. Confined programs inherit it.
const DESCRIPTORS: u64 = 16_384;

/// What an attempt starts with. Its evidence folder is claimed, and its trace has begun.
pub(super) struct Start {
    pub(super) kit: Toolkit,
    pub(super) tree: WorkTree,
    pub(super) starting_point: StartingPoint,
    pub(super) worker: Worker,
    /// An earlier run's change, to go into the tree after setup.
    pub(super) carried: Option<Carried>,
    pub(super) rescue_note: rescue::Note,
    /// The pull request's base, if the attempt publishes.
    pub(super) base: Option<String>,
    pub(super) signing_key: Option<SigningKey>,
}

pub(super) async fn prepare(plan: Arc<Plan>, console: Arc<Console>) -> Result<Start, Fault> {
    let signals = Signals::listen(plan.limits.grace)?;
    // First, since a scheduler gives a killed run's command again, and its evidence folder is then refused.
    tokio::task::block_in_place(|| rescue::clear_dead_runs(&console));

    // What needs no repository is checked before one is fetched.
    Folder::at(&plan.out).check_vacant().map_err(Fault::bad)?;
    let mut view = View::system();
    let agent = Agent::find(&plan.agent, &mut view)?;
    let forwards = Forwards::bind(&plan.agent.forward)?;
    let conversation = plan.previous.as_ref().map(resume::conversation).transpose()?.flatten();
    let policy_files = PolicyFiles::of_operator(&plan.policy)?;
    let secrets = read_secrets(&plan).await?;
    let signing_key = read_keys(&plan).await?;
    let identity = Identity::choose()?;
    identity.check_capabilities()?;
    raise_descriptor_limit();

    let scratch = Scratch::create()?;
    let layers = scratch.layers(layer_store()?, Some(identity));
    let mut private = [&plan.private[..], &[scratch.path().to_owned()]].concat();
    private.extend(layer_folder());
    console.now("Copying the repository");
    let make = async |commit| {
        let place = scratch.place(Some(identity), signals.cancel.clone());
        match make_tree(&plan, layers.clone(), place, private.clone(), commit, &console).await {
            Err(_) if signals.received().is_some() => Err(Fault::InterruptedAtStart),
            made => made,
        }
    };
    let (made, mut variables) = tokio::join!(make(None), variables::basics(&mut view));
    let (mut tree, mut base) = made?;
    // The policy is today's, even where the files are those of a session's first day.
    let policy_files = policy_files.with_repository(&tree.policy_root())?;
    // A published attempt starts from a commit, whatever its folder holds.
    let mut copied = plan.source.as_on_disk().filter(|_| plan.publish.is_none());
    if let Some(commit) = resume::first_commit(&plan, &tree) {
        tree.discard();
        (tree, base) = match make(Some(commit)).await {
            Ok(made) => {
                copied = None;
                made
            }
            Err(_) => {
                tree.discard();
                make(None).await?
            }
        };
    }
    let carried =
        plan.previous.as_ref().map(|previous| resume::fit(previous, &mut tree)).transpose()?.flatten();
    let starting_point = tokio::task::block_in_place(|| tree.starting_point(copied))?;
    tree.withheld.secrets = secrets.clone().into_iter().collect();
    if let Some(target) = &plan.publish {
        let committer = target.committer().await?;
        let tried = tokio::task::block_in_place(|| tree.commit_as(committer));
        tried.map_err(|why| Fault::bad(why).about("publish.signing_key"))?;
    }
    let policy = Arc::new(policy_files.pin()?);
    agent.check(&policy)?;
    for warning in policy_warnings(&policy, &tree.path()) {
        console.warn(&warning);
    }
    let environment = Environment::choose(&plan.environment, &tree).await?;
    let mut leftovers = environment.leftovers.clone();
    if plan.agent.is_runtime() {
        leftovers += "\n/.jern/";
    }
    tree.ignore(&leftovers);

    let may_open_tls = policy.has_network_rules() || !plan.credentials.is_empty();
    let trust =
        may_open_tls.then(|| Trust::establish(scratch.path(), &mut view, &mut variables)).transpose()?;
    environment.toolchains.show(&mut view);
    let chromium = chromium::find(plan.chromium.as_deref(), &mut view);
    show_read_only(&plan, &mut view)?;
    let (folder, trace) = Folder::claim(&plan.out, redactor().clone()).map_err(Fault::bad)?;
    hide_private(&plan, &environment, private, &mut view);

    let recorder = Recorder::new(folder, trace, console);
    record_start(&plan, &policy, &tree, &recorder);
    recorder.trace.record_detail(&Detail::StartingPoint {
        commit: tree.commit().map(str::to_owned),
        dirty: starting_point.is_dirty,
        tree: starting_point.tree.clone(),
    });
    if let Some(previous) = &plan.previous {
        resume::record(previous, &starting_point, &recorder);
    }
    let rescue_note = rescue::Note::new(&plan, &recorder.folder, policy_files, leftovers);
    let confiner = Confiner {
        plan,
        identity,
        scratch,
        layers,
        recorder,
        signals,
        view,
        variables,
        trust,
        names_given: 0.into(),
    };
    let kit = Toolkit { confiner: confiner.into(), policy, environment, chromium, secrets };
    tree.shield_from_git(&kit.read_only(&tree, &kit.policy))?;
    let worker = Worker::new(&kit, agent, forwards, conversation)?;
    Ok(Start { kit, tree, starting_point, worker, carried, rescue_note, base, signing_key })
}

/// Read now, so that a bad one stops the run before it starts. No sandbox gets them before the agent's.
async fn read_secrets(plan: &Plan) -> Result<Variables, Fault> {
    let mut secrets = Variables::new();
    for (name, credential) in &plan.secrets {
        let value = credential.read(name).await.map_err(|fault| fault.about("secrets"))?;
        require(
            value.len() >= Redactor::SHORTEST,
            format!(
                "secrets.{name}: a value under {} bytes cannot be told from ordinary text",
                Redactor::SHORTEST
            ),
        )?;
        secrets.insert(name.clone(), value);
    }
    Ok(secrets)
}

/// Tries the keys and the hosts' credentials now, so that a missing one stops the run before it starts. Returns the signing key.
async fn read_keys(plan: &Plan) -> Result<Option<SigningKey>, Fault> {
    const NAME: &str = "evidence.signing_key";
    if let Some(settings) = &plan.agent.gateway {
        read_optional(settings.key.as_ref(), gateway::KEY_NAME).await?;
    }
    if let Some(Upload { to: Receiver::Plane { token, .. }, .. }) = &plan.upload {
        read_optional(token.as_ref(), "evidence.token").await?;
    }
    if let Some(Upload { to: Receiver::Store { readers: Readers::Service(kms, _), .. }, .. }) = &plan.upload {
        kms.try_token().await?;
    }
    for planned in &plan.credentials {
        planned.credential.check().await.map_err(Fault::bad)?;
    }
    let Some(pem) = read_optional(plan.signing_key.as_ref(), NAME).await? else { return Ok(None) };
    SigningKey::from_pem(&pem).map(Some).map_err(|fault| Fault::bad(fault).about(NAME))
}

/// `commit` takes the place of the source's own ref. Also returns the pull request's base, if the attempt publishes.
async fn make_tree(
    plan: &Plan,
    layers: Arc<Layers>,
    place: Place,
    private: Vec<PathBuf>,
    commit: Option<&str>,
    console: &Console,
) -> Result<(WorkTree, Option<String>), Fault> {
    let mut origin = plan.source.origin_at(commit, private).await?;
    let Some(target) = &plan.publish else {
        let tree = blocking(move || WorkTree::create_on(layers, place, &origin, None, None)).await;
        return Ok((tree.map_err(Fault::bad)?, None));
    };
    let settled = publish::settle(target, &mut origin, console, &place.cancel).await?;
    let base = settled.base.clone();
    let past = match &plan.previous {
        Some(previous) => publish::Past::Session(previous.receipt.published.clone()),
        None => publish::Past::OfTheBranch,
    };
    let mut tree = blocking(move || settled.make_tree(layers, place, &origin, past)).await?;
    if plan.withholds_workflows() {
        publish::withhold_workflows(&mut tree);
    }
    Ok((tree, Some(base)))
}

fn show_read_only(plan: &Plan, view: &mut View) -> Result<(), Fault> {
    for path in &plan.agent.read_only {
        require(
            std::path::absolute(path).is_ok_and(|path| view.show(path)),
            format!(
                "agent.read_only: {} cannot be shown whole; name a folder or file within it",
                path.display()
            ),
        )?;
    }
    Ok(())
}

fn hide_private(plan: &Plan, environment: &Environment, mut private: Vec<PathBuf>, view: &mut View) {
    if let Ok(cache) = &plan.cache
        && environment.setup.is_ok()
        && cache.folder().is_some()
    {
        // Only what exists can be hidden. If it cannot be made, that is a miss.
        let _ = cache.open();
    }
    // The operator's folder holds what git ignores, such as `.env`, and the base holds other runs' trees.
    private.extend(plan.source.folder().map(PathBuf::from));
    private.push(Scratch::base());
    for path in private {
        view.hide(&path);
    }
}

fn record_start(plan: &Plan, policy: &Policy, tree: &WorkTree, recorder: &Recorder) {
    let sources = policy.sources().enumerate().map(|(index, source)| PolicySource {
        source: source.source().to_owned(),
        path: source.path.clone(),
        digest: source.digest.to_string(),
        file_sha256: source.file_sha256.to_string(),
        protected: index == 0,
        text: source.text.clone(),
    });
    let connector = &plan.connector;
    recorder.record(Event::RunStarted(Box::new(RunStarted {
        schema_version: SCHEMA_VERSION,
        run_id: plan.run_id.clone(),
        task: plan.task.clone(),
        model: plan.agent.model.clone(),
        agent: plan.agent.kind().to_owned(),
        sandbox: "external".to_owned(),
        cloud: Cloud { run_id: plan.run_id.clone(), token_cap: plan.limits.tokens },
        policy: sources.collect(),
        runner: env!("CARGO_PKG_VERSION").to_owned(),
        repository: plan.source.shown(),
        commit: tree.commit().map(str::to_owned),
        agent_is_ungated: plan.agent.is_ungated(),
        network_allow: policy.hosts().iter().map(ToString::to_string).collect(),
        upstream_proxy: connector.upstream.as_ref().map(|upstream| upstream.authority().to_owned()),
        services: policy.services().iter().map(ToString::to_string).collect(),
        machine: plan.limits.machine.clone(),
    })));
    recorder.record(Event::PolicyLimits {
        max_files_edited: policy.max_files(),
        max_lines_changed: policy.max_lines(),
        protected_paths: policy.protected_paths(),
    });
    recorder.console.phase(&format!("{} under {}", plan.source.shown(), policy.pinned().label()));
    if connector.upstream.is_some() && !connector.resolve.is_empty() {
        recorder
            .console
            .warn("network.resolve has no effect beside network.upstream_proxy, which gets every name");
    }
    for PlannedCredential { credential, phases } in &plan.credentials {
        if !phases.contains(&Phase::Setup) && policy.host(credential.host(), credential.port()).is_err() {
            let host = format!("{}:{}", credential.host(), credential.port());
            recorder
                .console
                .warn(&format!("the credential for {host} is not used: the policy does not allow that host"));
        }
    }
    runs::remember(&plan.run_id, recorder.folder.path());
    for note in tree.notes() {
        recorder.note(Topic::Repository, note.clone());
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
