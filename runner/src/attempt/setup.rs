//! Setup: the dependencies come from the cache, or from a command in a sandbox of its own.

use std::path::Path;
use std::sync::Arc;

use jern_cache::{Root, Roots};
use jern_evidence::{CacheUse, Event, Phase};
use jern_mcp::CommandEnd;
use jern_proxy::Reach;
use jern_sandbox::{BIN, HOME, WORKSPACE};

use super::Attempt;
use super::cache::Cache;
use super::ending::Ending;
use crate::confinement::Purpose;
use crate::environment::{Answer, Setup};
use crate::failure::Failure;
use crate::shell::{self, Job};
use crate::variables::{self, Variables};

/// Where package managers put programs, in the work tree and in the home.
const PROGRAM_FOLDERS: [(&str, &[&str]); 2] = [
    (WORKSPACE, &[".venv/bin", "venv/bin", "node_modules/.bin"]),
    (HOME, &[".venv/bin", ".local/bin", ".cargo/bin", "go/bin", ".dotnet/tools"]),
];
/// Downloads that were only a means to an install are not worth keeping.
const QUIET: [(&str, &str); 7] = [
    ("CI", "true"),
    ("PIP_NO_CACHE_DIR", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("npm_config_cache", "/tmp/npm"),
    ("npm_config_audit", "false"),
    ("npm_config_fund", "false"),
    ("npm_config_update_notifier", "false"),
];

impl Attempt {
    /// Leaves the tree and the home as the agent is to find them. An error means that nothing ran.
    pub(super) async fn set_up(&mut self, ending: &mut Ending) -> Result<(), Failure> {
        let mut record = jern_evidence::Setup {
            environment: Some(self.environment.name.clone()),
            revision: self.environment.revision.clone(),
            image: Some(self.spec.environment.image.clone().unwrap_or_else(|| "unpinned".to_owned())),
            cache: CacheUse::None,
            why: self.environment.setup.as_ref().err().map(|why| (*why).to_owned()),
        };
        if let Ok(setup) = &self.environment.setup {
            self.recorder.phase(Phase::Setup, &format!("Setting up {}", self.environment.name));
            let cache = Cache::new(self, setup, self.cache_roots(setup))?;
            // The package managers are slow to answer, but an entry may count on the files that they give.
            let (answer, restored) = match setup.inquiry.may_give_files() {
                true => (self.ask_registries(setup).await, cache.restore().await),
                false => tokio::join!(self.ask_registries(setup), cache.restore()),
            };
            let answer = answer?;
            (record.cache, record.why) = match restored? {
                Ok(why) => (CacheUse::Hit, Some(why)),
                Err(why) => {
                    (CacheUse::Miss, Some(self.run_and_save(setup, &answer, &cache, why, ending).await?))
                }
            };
            self.registry_variables = answer.variables;
            if let Err(why) = self.absorb_setup(ending) {
                ending.abort(format!("what setup made cannot be recorded: {why}"));
            }
        }
        self.recorder.record(Event::Setup(record));
        Ok(())
    }

    fn cache_roots(&self, setup: &Setup) -> Roots {
        Roots {
            workspace: Root { path: self.tree.path(), seen_at: WORKSPACE },
            home: Root { path: self.home.clone(), seen_at: HOME },
            owner: self.site.identity.owner(),
            tools: setup.tools.clone(),
        }
    }

    async fn ask_registries(&self, setup: &Setup) -> Result<Answer, Failure> {
        let answer = setup.inquiry.ask().await.map_err(Failure::bad)?;
        answer.files.iter().try_for_each(|(name, content)| self.site.put(&self.home, name, content))?;
        Ok(answer)
    }

    /// Returns what the receipt is to say of the cache.
    async fn run_and_save(
        &self,
        setup: &Setup,
        answer: &Answer,
        cache: &Cache<'_>,
        why_missed: String,
        ending: &mut Ending,
    ) -> Result<String, Failure> {
        self.recorder.console.step(&format!("cache miss: {why_missed}"));
        let before = cache.snapshot().await;
        self.run_setup(setup, answer, ending).await?;
        let saved = if ending.is_cut_short {
            Err("setup did not finish".to_owned())
        } else {
            cache.save(before).await
        };
        let Err(why) = saved else { return Ok(format!("{why_missed}; saved")) };
        self.recorder.console.step(&format!("not cached: {why}"));
        Ok(format!("{why_missed}; not cached: {why}"))
    }

    /// With no secret, no gateway and no MCP server, and the network open to the setup hosts alone.
    async fn run_setup(&self, setup: &Setup, answer: &Answer, ending: &mut Ending) -> Result<(), Failure> {
        let purpose = Purpose {
            phase: Phase::Setup,
            workspace: self.tree.path(),
            home: self.home.clone(),
            read_only: [".jern", "jern.json"].map(Into::into).into(),
            reach: Reach::Setup(answer.hosts.clone()),
            addresses: Vec::new(),
        };
        let (confinement, _) = self.site.confine(purpose).await?;
        ending.has_run_setup = true;
        let mut variables = confinement.variables.clone();
        variables.extend(variables::of(QUIET).into_iter().chain(answer.variables.clone()));
        let (sandbox, limit) = (&confinement.sandbox, self.spec.environment.setup_timeout());
        let run = async {
            let job = Job::start(
                sandbox,
                shell::command(&format!("set -o pipefail\n{}", setup.command), &variables),
                &self.recorder.redactor,
            )
            .await?;
            let output = job.output.clone();
            tokio::select! {
                ran = job.finish(sandbox, limit) => ran,
                never = self.show_progress(&output) => match never {},
            }
        };
        let ran = tokio::select! {
            ran = run => Some(ran.map_err(|cause| format!("it could not be run: {cause}"))),
            () = sandbox.disk_exhausted() => Some(Err("the disk was running out of space".to_owned())),
            signal = self.signals.first() => {
                ending.interrupt(signal);
                None
            }
        };
        let sealed = confinement.seal().await.map(drop);
        let result = ran.map_or(Ok(()), |ran| {
            let ran = ran?;
            self.recorder
                .record(Event::SetupOutput { command: setup.command.clone(), output: ran.output.clone() });
            let how = match ran.ending {
                CommandEnd::Status(0) => return Ok(()),
                CommandEnd::Status(status) => format!("it exited with status {status}"),
                CommandEnd::Killed(how) => format!("it {how}"),
                CommandEnd::TimedOut => {
                    format!("it timed out after {} s (environment.setup_timeout_s)", limit.as_secs())
                }
            };
            self.show_end_of(&ran.output);
            let refused = confinement.proxy.refused_hosts();
            let refused = if refused.is_empty() {
                String::new()
            } else {
                format!("; refused, as not among the setup hosts: {}", refused.join(", "))
            };
            let output = ran.output.trim();
            Err(format!(
                "{how}{refused}; its output ends: {}",
                &output[output.ceil_char_boundary(output.len().saturating_sub(300))..]
            ))
        });
        let egress =
            confinement.proxy.is_egress_exceeded().then(|| "egress went over limits.egress_mb".to_owned());
        result
            .and(sealed)
            .err()
            .or(egress)
            .into_iter()
            .for_each(|why| ending.abort(format!("setup failed: {why}")));
        Ok(())
    }

    async fn show_progress(&self, output: &shell::Output) -> std::convert::Infallible {
        let mut shown = String::new();
        loop {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            if let Some(line) = output.last_lines().lines().last().filter(|line| *line != shown) {
                self.recorder.console.step(line);
                shown = line.to_owned();
            }
        }
    }

    /// Makes what setup left the starting point, and keeps a copy of it for verification.
    fn absorb_setup(&mut self, ending: &Ending) -> Result<(), Failure> {
        let tree = Arc::get_mut(&mut self.tree).ok_or_else(|| Failure::broken("the work tree is in use"))?;
        tokio::task::block_in_place(|| tree.absorb_setup())?;
        let has_checks = self.policy.test_command().is_some() || !self.spec.acceptance.is_empty();
        if has_checks && !ending.is_cut_short {
            let pristine = self.site.scratch.path().join("pristine");
            tokio::task::block_in_place(|| {
                std::fs::create_dir(&pristine)?;
                jern_worktree::copy_sealed(&self.tree.path(), &pristine.join("tree"))?;
                Ok::<_, Failure>(jern_worktree::copy_sealed(&self.home, &pristine.join("home"))?)
            })?;
            self.pristine = Some(pristine);
        }
        Ok(())
    }

    /// Puts what was installed on `PATH`, after the runner's own program and before the machine's.
    pub(super) fn add_installed(&self, variables: &mut Variables, workspace: &Path, home: &Path) {
        let folders = PROGRAM_FOLDERS.iter().zip([workspace, home]).flat_map(|((seen_at, folders), real)| {
            folders
                .iter()
                .filter(|folder| real.join(folder).is_dir())
                .map(move |folder| format!(":{seen_at}/{folder}"))
        });
        let installed: String = folders.filter(|_| self.environment.setup.is_ok()).collect();
        variables.entry("PATH".to_owned()).and_modify(|path| path.insert_str(BIN.len(), &installed));
        variables.extend(self.registry_variables.clone());
    }
}
