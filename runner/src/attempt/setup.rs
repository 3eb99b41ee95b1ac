//! Setup: the dependencies come from the cache, or from a command in a sandbox of its own. Then the project is built.

use std::path::Path;
use std::sync::Arc;

use jern_cache::{Root, Roots};
use jern_evidence::{CacheUse, Detail, Event, Phase, Topic};
use jern_mcp::CommandEnd;
use jern_policy::HostPattern;
use jern_proxy::Reach;
use jern_sandbox::{BIN, HOME, WORKSPACE};

use super::Attempt;
use super::cache::Cache;
use super::ending::Ending;
use crate::confinement::Purpose;
use crate::environment::products::Products;
use crate::environment::{Answer, Build, HELPERS, Setup, WARNINGS};
use crate::failure::Failure;
use crate::shell::{self, Job};
use crate::variables::{self, Variables};

/// Where package managers put programs, in the work tree and in the home.
const IN_WORKSPACE: [&str; 3] = [".venv/bin", "venv/bin", "node_modules/.bin"];
const IN_HOME: [&str; 5] = [".venv/bin", ".local/bin", ".cargo/bin", "go/bin", ".dotnet/tools"];
/// Downloads that were only a means to an install are not worth keeping, and browsers come from no registry.
pub(super) const QUIET: [(&str, &str); 14] = [
    ("CI", "true"),
    ("PIP_NO_CACHE_DIR", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("UV_CACHE_DIR", "/tmp/uv"),
    ("UV_LINK_MODE", "copy"),
    ("npm_config_cache", "/tmp/npm"),
    ("npm_config_audit", "false"),
    ("npm_config_fund", "false"),
    ("HUSKY", "0"),
    ("CYPRESS_INSTALL_BINARY", "0"),
    ("ELECTRON_SKIP_BINARY_DOWNLOAD", "1"),
    ("PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD", "1"),
    ("PUPPETEER_SKIP_DOWNLOAD", "1"),
    ("PUPPETEER_SKIP_CHROMIUM_DOWNLOAD", "1"),
];
const MAX_WARNING_BYTES: u64 = 1 << 20;
const MAX_WARNINGS: usize = 20;

impl Attempt {
    /// Leaves the tree and the home as the agent is to find them. An error means that nothing ran.
    pub(super) async fn set_up(&mut self, ending: &mut Ending) -> Result<(), Failure> {
        let mut record = jern_evidence::Setup {
            environment: Some(self.environment.name.to_owned()),
            revision: self.environment.revision.clone(),
            image: Some(self.spec.environment.image.clone().unwrap_or_else(|| "unpinned".to_owned())),
            cache: CacheUse::None,
            why: self.environment.setup.as_ref().err().map(|why| (*why).to_owned()),
        };
        for note in &self.environment.notes {
            self.recorder.note(Topic::Setup, note.clone());
        }
        let has_work = self.environment.setup.is_ok() || self.environment.build.first().is_some();
        self.furnish(&self.home)?;
        if has_work {
            self.recorder.phase(Phase::Setup, &format!("Setting up {}", self.environment.name));
        }
        if let Ok(setup) = &self.environment.setup {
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
        }
        self.report_toolchains();
        if has_work && let Err(why) = self.build_and_absorb(ending).await {
            if matches!(why, Failure::CannotConfine(_)) && !ending.has_run_setup {
                return Err(why);
            }
            ending.abort(format!("what setup made cannot be recorded: {why}"));
        }
        self.recorder.record(Event::Setup(record));
        Ok(())
    }

    /// Gives a fresh home the links to the chosen tools, and the helpers that the managers' steps use.
    pub(super) fn furnish(&self, home: &Path) -> std::io::Result<()> {
        if self.environment.setup.is_ok() || !self.environment.toolchains.path().is_empty() {
            for (name, content) in HELPERS {
                self.site.put(home, name, content)?;
            }
        }
        self.environment.toolchains.link_into(home)
    }

    fn report_toolchains(&self) {
        let (toolchains, notes) = self.environment.toolchains.report(Some(&self.home));
        self.recorder.trace.record_detail(&Detail::Toolchains { toolchains });
        for note in self.warnings().into_iter().chain(notes) {
            self.recorder.note(Topic::Setup, note);
        }
    }

    /// What the install had to do without.
    fn warnings(&self) -> Vec<String> {
        let bytes = jern_worktree::read_plain_file(&self.home, WARNINGS, MAX_WARNING_BYTES).ok().flatten();
        let text = String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned();
        text.lines().take(MAX_WARNINGS).map(|line| jern_evidence::clip(line, 300)).collect()
    }

    fn find_products(&self) -> Products {
        if self.spec.environment.own_setup().is_none() {
            return Products::default();
        }
        tokio::task::block_in_place(|| {
            Products::find(&self.tree.path(), &self.home, |path| self.tree.started_with(path))
        })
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
        let installed =
            self.run_confined(&setup.command, answer.hosts.clone(), answer.variables.clone(), ending).await?;
        if let Err(why) = installed {
            ending.abort(format!("setup failed: {why}"));
        }
        let saved = if ending.is_cut_short || !self.warnings().is_empty() {
            Err("setup did not finish".to_owned())
        } else {
            cache.save(before, !self.find_products().is_empty()).await
        };
        let Err(why) = saved else { return Ok(format!("{why_missed}; saved")) };
        self.recorder.console.step(&format!("not cached: {why}"));
        Ok(format!("{why_missed}; not cached: {why}"))
    }

    /// With no secret, no gateway and no MCP server, and the network open to `hosts` alone. Returns why the
    /// command failed, if it did. What is wrong with the sandbox itself ends the attempt.
    async fn run_confined(
        &self,
        command: &str,
        hosts: Vec<HostPattern>,
        more: Variables,
        ending: &mut Ending,
    ) -> Result<Result<(), String>, Failure> {
        let purpose = Purpose {
            phase: Phase::Setup,
            workspace: self.tree.path(),
            home: self.home.clone(),
            read_only: [".jern", "jern.json"].map(Into::into).into(),
            reach: Reach::Setup(hosts),
            addresses: Vec::new(),
        };
        let (confinement, _) = self.site.confine(purpose).await?;
        ending.has_run_setup = true;
        let mut variables = confinement.variables.clone();
        variables.extend(variables::of(QUIET).into_iter().chain(more));
        let (sandbox, limit) = (&confinement.sandbox, self.spec.environment.setup_timeout());
        let run = async {
            let job = Job::start(
                sandbox,
                shell::command(&format!("set -o pipefail\n{command}"), &variables),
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
                .record(Event::SetupOutput { command: command.to_owned(), output: ran.output.clone() });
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
        if let Some(why) = sealed.err().or(egress) {
            ending.abort(format!("setup failed: {why}"));
        }
        Ok(result)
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

    /// Keeps a copy for verification, builds the project, and makes the result the starting point.
    async fn build_and_absorb(&mut self, ending: &mut Ending) -> Result<(), Failure> {
        if self.may_have_checks() && !ending.is_cut_short {
            if matches!(self.environment.build, Build::WithinSetup { .. }) {
                self.products = self.find_products();
            }
            let pristine = self.site.scratch.path().join("pristine");
            tokio::task::block_in_place(|| {
                std::fs::create_dir(&pristine)?;
                jern_worktree::copy_sealed(&self.tree.path(), &pristine.join("tree"))?;
                Ok::<_, Failure>(jern_worktree::copy_sealed(&self.home, &pristine.join("home"))?)
            })?;
            self.pristine = Some(pristine);
        }
        if let Some(command) = self.environment.build.first().filter(|_| !ending.is_cut_short) {
            self.recorder.console.step("building the project");
            let mut variables = self.site.variables.clone();
            self.add_installed(&mut variables, &self.tree.path(), &self.home);
            // With no network, as in a check. The agent starts all the same, since its task may be to mend this.
            if let Err(why) = self.run_confined(command, Vec::new(), variables, ending).await? {
                self.recorder
                    .note(Topic::Setup, format!("the project did not build before the agent started: {why}"));
            }
        }
        let tree = Arc::get_mut(&mut self.tree).ok_or_else(|| Failure::broken("the work tree is in use"))?;
        Ok(tokio::task::block_in_place(|| tree.absorb_setup())?)
    }

    /// Puts what was installed on `PATH`, after the runner's own program and before the machine's.
    pub(super) fn add_installed(&self, variables: &mut Variables, workspace: &Path, home: &Path) {
        let environment = &self.environment;
        let mut folders = Vec::new();
        if environment.setup.is_ok() {
            let in_workspace =
                IN_WORKSPACE.into_iter().chain(environment.program_folders.iter().map(String::as_str));
            let in_workspace =
                in_workspace.filter(|folder| workspace.join(folder).is_dir() && !folder.contains(':'));
            folders.extend(in_workspace.map(|folder| format!("{WORKSPACE}/{folder}")));
            let in_home = IN_HOME.iter().filter(|folder| home.join(folder).is_dir());
            folders.extend(in_home.map(|folder| format!("{HOME}/{folder}")));
        }
        folders.extend(environment.toolchains.path());
        let folders: String = folders.iter().map(|folder| format!(":{folder}")).collect();
        variables.entry("PATH".to_owned()).and_modify(|path| path.insert_str(BIN.len(), &folders));
        variables.extend(self.registry_variables.clone());
        variables.extend(environment.variables.clone());
    }
}
