//! Giving the agent, or a check, a confinement with all that the tools need around it.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use jern_browser::Browser;
use jern_evidence::Phase;
use jern_policy::{Policy, RepoPath};
use jern_proxy::Reach;
use jern_worktree::WorkTree;

use super::Attempt;
use crate::chromium;
use crate::confinement::{ANY_PORT, Purpose};
use crate::failure::Failure;
use crate::github::GitHub;
use crate::record::BrowserEvidence;
use crate::services::{Declared, Services};
use crate::tools::Tools;

/// Each is a mount. Past this many, the rest are held by the diff alone.
const MAX_READ_ONLY: usize = 256;

pub(super) struct ToolsPlan {
    pub(super) phase: Phase,
    pub(super) tree: Arc<WorkTree>,
    pub(super) home: PathBuf,
    /// What the tools are held to. Hosts and services are always the attempt's own.
    pub(super) policy: Arc<Policy>,
    pub(super) screenshot_prefix: String,
    /// How many more sockets, on ports of the kernel's choosing, the caller has a use for.
    pub(super) sockets: usize,
}

impl Attempt {
    pub(super) async fn equip(&self, plan: ToolsPlan) -> Result<(Tools, Vec<OwnedFd>), Failure> {
        let ToolsPlan { phase, tree, home, policy, screenshot_prefix, sockets } = plan;
        let declared = Declared::all(&self.policy, &self.spec.services);
        let is_scratch = |path: &RepoPath| self.agent.is_jern() && path.as_bytes() == b".jern";
        let protected = tree.outermost(|path| policy.unprotected(path).is_err() && !is_scratch(path));
        let read_only =
            protected.iter().map(|path| path.as_path().to_owned()).filter(|path| path.to_str().is_some());
        let purpose = Purpose {
            phase,
            workspace: tree.path(),
            home: home.clone(),
            read_only: read_only.take(MAX_READ_ONLY).collect(),
            reach: Reach::Policy(self.policy.clone()),
            addresses: declared.iter().map(Declared::address).chain(vec![ANY_PORT; sockets]).collect(),
        };
        let (confinement, sockets) = self.site.confine(purpose).await?;
        let mut sockets = sockets.into_iter();

        let mut variables = confinement.variables.clone();
        self.add_installed(&mut variables, &tree.path(), &home);
        variables.extend(declared.iter().flat_map(Declared::variables));
        variables.extend(self.spec.agent.env.clone().into_iter().chain(self.secrets.clone()));
        let launcher = chromium::Confined {
            confinement: confinement.clone(),
            program: self.chromium.clone(),
            redactor: self.recorder.redactor.clone(),
            output: None.into(),
        };
        let browser = Browser::new(
            Box::new(launcher),
            Box::new(BrowserEvidence::new(self.recorder.clone(), phase, screenshot_prefix)),
        );
        let services =
            Services::new(self.site.clone(), confinement.clone(), declared.into_iter().zip(sockets.by_ref()));
        let github = GitHub::of(&self.spec, &self.site.connector, &self.recorder.redactor);
        Ok((
            Tools {
                github,
                tree,
                policy,
                confinement,
                variables,
                test_command: self.command_of_run_tests(),
                browser,
                services,
                recorder: self.recorder.clone(),
            },
            sockets.collect(),
        ))
    }

    /// The tests, after building anew whatever the agent's edits may have made stale.
    fn command_of_run_tests(&self) -> Option<String> {
        let tests = self.policy.test_command().or(self.environment.test_command.as_deref())?;
        Some(match self.environment.build.again() {
            Some(build) => format!("(\n{build}\n) || exit\n{tests}"),
            None => tests.to_owned(),
        })
    }

    /// Seals all that the tools could reach, and returns what is wrong, if anything. Their gate must be closed first.
    pub(super) async fn seal(&self, tools: &Tools) -> Vec<String> {
        let sealed = tools.confinement.seal().await.map(drop);
        tools.browser.finish().await;
        let limit = self.spec.limits.egress_mb();
        let egress = tools
            .confinement
            .proxy
            .is_egress_exceeded()
            .then(|| format!("egress went over limits.egress_mb ({limit})"));
        [sealed.err(), tools.services.seal().await.err(), egress].into_iter().flatten().collect()
    }
}
