//! Giving the agent, or a check, a sandbox with all that the tools need around it.

use std::path::PathBuf;
use std::sync::Arc;

use jern_browser::Browser;
use jern_evidence::Phase;
use jern_mcp::Gate;
use jern_policy::{Policy, RepoPath};
use jern_proxy::Reach;
use jern_worktree::{Surroundings, WorkTree};

use super::files::Files;
use super::machine::Tools;
use super::project_browsers;
use crate::confine::services::{Declared, Services};
use crate::confine::{Confined, Confinement, Confiner, Purpose, Sockets, chromium};
use crate::environment::Environment;
use crate::fault::Fault;
use crate::record::BrowserEvidence;
use crate::variables::Variables;

/// Each is a mount. Past this many, the rest are held by the diff alone.
const MAX_READ_ONLY: usize = 256;

/// What the agent's sandbox and each check's have in common.
pub(crate) struct Toolkit {
    pub(crate) confiner: Arc<Confiner>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) environment: Environment,
    /// Or why there is none.
    pub(crate) chromium: Result<PathBuf, String>,
    pub(crate) secrets: Variables,
}

/// What is particular to one of them.
pub(crate) struct Workplace {
    pub(crate) phase: Phase,
    pub(crate) tree: Arc<WorkTree>,
    pub(crate) home: PathBuf,
    /// What the tools are held to. Hosts and services are always the attempt's own.
    pub(crate) policy: Arc<Policy>,
    /// So that a later install, under a policy that allows the host, goes to the same registry as setup.
    pub(crate) registry_variables: Variables,
    pub(crate) screenshot_prefix: String,
}

/// Tools, and the gate that every call to them passes.
pub(crate) struct Session {
    pub(crate) tools: Arc<Tools>,
    pub(crate) gate: Arc<Gate>,
}

impl Toolkit {
    /// Starts a sandbox, and returns its tools.
    pub(crate) async fn open(&self, workplace: Workplace) -> Result<(Tools, Sockets), Fault> {
        let Workplace { phase, tree, home, policy, registry_variables, screenshot_prefix } = workplace;
        let Confiner { plan, recorder, .. } = &*self.confiner;
        let declared = Declared::all(&self.policy, &plan.sidecars);
        let read_only = self.read_only(&tree, &policy);
        let purpose = Purpose {
            phase,
            workspace: tree.path(),
            home: home.clone(),
            read_only: read_only.iter().map(|path| path.as_path().to_owned()).collect(),
            reach: Reach::Policy(self.policy.clone()),
            services: declared.iter().map(Declared::address).collect(),
        };
        let (confinement, mut sockets) = self.confiner.confine(purpose).await?;

        let mut variables = confinement.variables.clone();
        variables.extend(registry_variables);
        self.environment.add_installed(&mut variables, &tree.path(), &home);
        variables.extend(project_browsers::provide(
            &self.confiner,
            self.chromium.as_deref().ok(),
            &tree.path(),
            &home,
        ));
        variables.extend(declared.iter().flat_map(Declared::variables));
        variables.extend(plan.agent.variables.clone());
        variables.extend(self.secrets.clone());

        let starter = chromium::Starter {
            confinement: confinement.clone(),
            program: self.chromium.clone(),
            output: None.into(),
        };
        let evidence = BrowserEvidence::new(recorder.clone(), phase, screenshot_prefix);
        let ports = declared.into_iter().zip(sockets.services.drain(..));
        let surroundings = Surroundings::new(confinement.sandbox.root()?, self.confiner.identity.owner());
        let tools = Tools {
            files: Files {
                tree: tree.clone(),
                surroundings: surroundings.into(),
                view: self.confiner.view.clone().into(),
            },
            allowance: None,
            services: Services::new(self.confiner.clone(), confinement.clone(), ports),
            browser: Browser::new(Box::new(starter), Box::new(evidence)),
            test_command: self.environment.command_of_run_tests(self.policy.test_command()),
            forge: plan.publish.as_ref().and_then(|target| target.forge.clone()),
            recorder: recorder.clone(),
            read_only,
            tree,
            policy,
            confinement,
            variables,
        };
        Ok((tools, sockets))
    }

    /// The protected paths that can be mounted read-only. The `jern` runtime has to write in `.jern`.
    pub(crate) fn read_only(&self, tree: &WorkTree, policy: &Policy) -> Vec<RepoPath> {
        let is_runtimes =
            |path: &RepoPath| self.confiner.plan.agent.is_runtime() && path.as_bytes() == b".jern";
        let protected = tree.outermost(|path| policy.unprotected(path).is_err() && !is_runtimes(path));
        protected.into_iter().filter(|path| path.as_path().to_str().is_some()).take(MAX_READ_ONLY).collect()
    }
}

impl Session {
    /// `report` gets each event of each call, and returns whether it was recorded.
    pub(crate) fn new(
        tools: Tools,
        report: impl Fn(jern_mcp::Event) -> bool + Send + Sync + 'static,
    ) -> Self {
        let tools = Arc::new(tools);
        Self { gate: Gate::new(tools.policy.clone(), tools.clone(), report), tools }
    }
}

impl Confined for Session {
    fn confinement(&self) -> &Confinement {
        &self.tools.confinement
    }

    async fn seal(&self) -> Vec<Fault> {
        let Tools { confinement, browser, services, .. } = &*self.tools;
        self.gate.close().await;
        let ended = confinement.end().await;
        browser.finish().await;
        [ended.err(), services.seal().await.err(), confinement.egress_fault()].into_iter().flatten().collect()
    }
}
