//! Setup: the dependencies come from the cache, or from a command in a sandbox of its own. Then the project is built.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jern_evidence::{CacheUse, Detail, Event, Phase, Topic};
use jern_worktree::{Frozen, Stack, WorkTree};
use tokio::task::block_in_place;

use super::cache::{Cache, Lookup};
use super::install;
use crate::confine::Confiner;
use crate::environment::products::Products;
use crate::environment::{Answer, Build, Setup, install_warnings};
use crate::fault::Fault;
use crate::plan::InferredTests;
use crate::tools::Toolkit;
use crate::variables::Variables;

/// What setup made, beside what it left in the work tree.
pub(super) struct Prepared {
    /// The home that setup and the agent share.
    pub(super) home: PathBuf,
    pub(super) registry_variables: Variables,
    /// Absent where no check can run, or where a check is as well off with a plain checkout.
    pub(super) pristine: Option<Arc<Pristine>>,
    /// What the operator's own setup command built from the project's sources.
    pub(super) products: Products,
}

/// The tree and the home with the dependencies installed, and the project not yet built. Each check starts from them.
pub(super) struct Pristine {
    pub(super) tree: jern_worktree::Pristine,
    /// Absent where setup had nothing to do.
    pub(super) home: Option<Frozen>,
}

/// Leaves the tree and the home as the agent is to find them. Nothing that it made counts as a change, even if it fails.
pub(super) async fn set_up(kit: &Toolkit, tree: &mut WorkTree) -> Result<Prepared, Fault> {
    let Toolkit { confiner, environment, .. } = kit;
    let recorder = &confiner.recorder;
    let mut record = jern_evidence::Setup {
        environment: Some(environment.name.to_owned()),
        revision: environment.revision.clone(),
        image: Some(confiner.plan.environment.image.clone().unwrap_or_else(|| "unpinned".to_owned())),
        cache: CacheUse::None,
        why: environment.setup.as_ref().err().map(|why| (*why).to_owned()),
    };
    for note in &environment.notes {
        recorder.note(Topic::Setup, note.clone());
    }
    let mut home = Stack::new(confiner.layers.clone(), confiner.new_home()?);
    environment.furnish(confiner, home.path())?;
    let has_work = environment.setup.is_ok() || environment.build.first().is_some();
    if has_work {
        recorder.phase(Phase::Setup, &format!("Setting up {}", environment.name));
    }

    let installed = match &environment.setup {
        Ok(setup) => get_dependencies(kit, setup, tree, &mut home, &mut record).await,
        Err(_) => Ok(Variables::new()),
    };
    report_toolchains(kit, home.path());
    let mut prepared = installed.map(|registry_variables| Prepared {
        home: home.path().to_owned(),
        registry_variables,
        pristine: None,
        products: Products::default(),
    });
    if has_work {
        if let Ok(installed) = prepared {
            let has_run = record.cache == CacheUse::Miss;
            prepared = build(kit, tree, &mut home, installed, has_run).await;
        }
        let absorbed = block_in_place(|| tree.absorb_setup()).map_err(unrecorded);
        prepared = prepared.and_then(|prepared| absorbed.map(|()| prepared));
    } else if let Ok(prepared) = &mut prepared
        && may_check(kit)
        && tree.is_worth_keeping()
    {
        let tree = block_in_place(|| tree.keep_pristine(false))?;
        prepared.pristine = Some(Pristine { tree, home: None }.into());
    }
    recorder.record(Event::Setup(record));
    prepared
}

/// Restores them or installs them, and says which in `record`. Returns the variables that name their registries.
async fn get_dependencies(
    kit: &Toolkit,
    setup: &Setup,
    tree: &mut WorkTree,
    stack: &mut Stack,
    record: &mut jern_evidence::Setup,
) -> Result<Variables, Fault> {
    let confiner = &*kit.confiner;
    let console = &confiner.recorder.console;
    let home = &stack.path().to_owned();
    let cache = Cache::new(kit, setup, tree, home)?;
    let ask = ask_registries(confiner, setup, home);
    // The package managers are slow to answer, but an entry may count on the files that they give.
    let (answer, lookup) = if setup.inquiry.may_give_files() {
        (ask.await, cache.restore(tree, stack).await)
    } else {
        tokio::join!(ask, cache.restore(tree, stack))
    };
    let Answer { hosts, variables, .. } = answer?;
    let why_missed = match lookup? {
        Lookup::Miss(why) => why,
        Lookup::Hit(why) => {
            record.cache = CacheUse::Hit;
            record.why = Some(why);
            return Ok(variables);
        }
    };

    console.step(&format!("cache miss: {why_missed}"));
    let before = cache.snapshot().await;
    let job = install::Job { command: &setup.command, hosts, variables: variables.clone() };
    let installed = match job.run(confiner, tree, home).await {
        Ok(Some(why)) => Err(Fault::Setup(why)),
        other => other.map(drop),
    };
    let saved = if installed.is_ok() && install_warnings(home).is_empty() {
        cache.save(before, !find_products(confiner, tree, home).is_empty()).await
    } else {
        Err(Fault::broken("setup did not finish"))
    };
    record.cache = CacheUse::Miss;
    record.why = Some(match saved {
        Ok(()) => format!("{why_missed}; saved"),
        Err(why) => {
            console.step(&format!("not cached: {why}"));
            format!("{why_missed}; not cached: {why}")
        }
    });
    installed.map(|()| variables)
}

async fn ask_registries(confiner: &Confiner, setup: &Setup, home: &Path) -> Result<Answer, Fault> {
    let answer = setup.inquiry.ask().await?;
    for (name, content) in &answer.files {
        confiner.put(home, name, content)?;
    }
    Ok(answer)
}

fn report_toolchains(kit: &Toolkit, home: &Path) {
    let recorder = &kit.confiner.recorder;
    let (toolchains, notes) = kit.environment.toolchains.report(Some(home));
    recorder.trace.record_detail(&Detail::Toolchains { toolchains });
    for note in install_warnings(home).into_iter().chain(notes) {
        recorder.note(Topic::Setup, note);
    }
}

fn may_check(kit: &Toolkit) -> bool {
    let plan = &kit.confiner.plan;
    let may_infer = kit.environment.test_command.is_some() && plan.inferred_tests != InferredTests::Never;
    may_infer || kit.policy.test_command().is_some() || !plan.acceptance.is_empty()
}

/// Keeps the tree and the home for verification, and then builds the project. `has_run` says whether a command of
/// setup's has.
async fn build(
    kit: &Toolkit,
    tree: &mut WorkTree,
    home: &mut Stack,
    mut prepared: Prepared,
    has_run: bool,
) -> Result<Prepared, Fault> {
    let Toolkit { confiner, environment, .. } = kit;
    let recorder = &confiner.recorder;
    if may_check(kit) {
        if matches!(environment.build, Build::WithinSetup { .. }) {
            prepared.products = find_products(confiner, tree, &prepared.home);
        }
        let pristine = Pristine {
            tree: block_in_place(|| tree.keep_pristine(has_run)).map_err(unrecorded)?,
            home: Some(block_in_place(|| home.freeze(has_run)).map_err(unrecorded)?),
        };
        prepared.pristine = Some(pristine.into());
    }
    if let Some(command) = environment.build.first() {
        recorder.console.step("building the project");
        let mut variables = confiner.variables.clone();
        variables.extend(prepared.registry_variables.clone());
        environment.add_installed(&mut variables, &tree.path(), &prepared.home);
        // With no network, as in a check. The agent starts all the same, since its task may be to mend this.
        let job = install::Job { command, hosts: Vec::new(), variables };
        if let Some(why) = job.run(confiner, tree, &prepared.home).await? {
            recorder.note(Topic::Setup, format!("the project did not build before the agent started: {why}"));
        }
    }
    Ok(prepared)
}

fn find_products(confiner: &Confiner, tree: &WorkTree, home: &Path) -> Products {
    if confiner.plan.environment.own_setup().is_none() {
        return Products::default();
    }
    // A virtual environment that the repository itself holds is looked into all the same.
    let has_packages = !tree.outermost(|path| path.as_bytes().ends_with(b"site-packages")).is_empty();
    let is_untouched = tree.untouched_folders();
    let is_spared = |folder: &str| !has_packages && is_untouched(folder);
    block_in_place(|| Products::find(&tree.path(), home, |path| tree.started_with(path), is_spared))
}

fn unrecorded(cause: impl ToString) -> Fault {
    Fault::broken(cause).about("what setup made cannot be recorded")
}
