//! Running one command of setup, in a sandbox with no secret, no gateway and no MCP server.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::time::Duration;

use jern_evidence::{Event, Phase};
use jern_policy::HostPattern;
use jern_proxy::Reach;
use jern_worktree::WorkTree;

use crate::confine::{Confiner, Purpose, Stop, Supervised, shell, supervise};
use crate::environment::QUIET;
use crate::fault::Fault;
use crate::record::console::Console;
use crate::variables::{self, Variables};

/// So much of the end of a failed command's output is in the reason.
const QUOTED_BYTES: usize = 300;

pub(super) struct Job<'a> {
    pub(super) command: &'a str,
    /// All that it may reach.
    pub(super) hosts: Vec<HostPattern>,
    pub(super) variables: Variables,
}

impl Job<'_> {
    /// Returns why the command failed, if it did. An error is a signal, or a fault of the sandbox itself.
    pub(super) async fn run(
        self,
        confiner: &Confiner,
        tree: &WorkTree,
        home: &Path,
    ) -> Result<Option<String>, Fault> {
        let Confiner { plan, recorder, .. } = confiner;
        let purpose = Purpose {
            phase: Phase::Setup,
            workspace: tree.path(),
            home: home.to_owned(),
            read_only: [".jern", "jern.json"].map(Into::into).into(),
            reach: Reach::Setup(self.hosts),
            services: Vec::new(),
        };
        let (confinement, _) = confiner.confine(purpose).await?;
        let mut variables = confinement.variables.clone();
        variables.extend(variables::of(QUIET));
        variables.extend(self.variables);
        let command = shell::command(&format!("set -o pipefail\n{}", self.command), &variables);
        let run = async {
            let job = shell::Job::start(&confinement.sandbox, command).await?;
            let output = job.output.clone();
            tokio::select! {
                ran = job.finish(&confinement.sandbox, plan.limits.setup) => io::Result::Ok(ran?),
                never = show_progress(&recorder.console, &output) => match never {},
            }
        };
        let Supervised { result, faults } = supervise(&*confinement, None, run).await;

        let failure = match result {
            Err(Stop::Signal(signal)) => return Err(Fault::Interrupted(signal)),
            Err(stop) => Some(stop.to_string()),
            Ok(Err(cause)) => Some(format!("it could not be run: {cause}")),
            Ok(Ok(ran)) => {
                recorder.record(Event::SetupOutput {
                    command: self.command.to_owned(),
                    output: ran.output.clone(),
                });
                let if_timed_out = format!(
                    "it timed out after {} s (environment.setup_timeout_s)",
                    plan.limits.setup.as_secs()
                );
                shell::why_failed(ran.ending, if_timed_out).map(|how| {
                    recorder.console.end_of(&ran.output);
                    explain(how, &confinement.proxy.refused_hosts(), ran.output.trim())
                })
            }
        };
        if faults.is_empty() {
            return Ok(failure);
        }
        let reasons: Vec<_> = faults.iter().map(Fault::to_string).chain(failure).collect();
        Err(Fault::Setup(reasons.join("; ")))
    }
}

fn explain(mut how: String, refused_hosts: &[String], output: &str) -> String {
    if !refused_hosts.is_empty() {
        how += &format!("; refused, as not among the setup hosts: {}", refused_hosts.join(", "));
    }
    let start = output.ceil_char_boundary(output.len().saturating_sub(QUOTED_BYTES));
    format!("{how}; its output ends: {}", &output[start..])
}

async fn show_progress(console: &Console, output: &shell::Output) -> Infallible {
    let mut shown = String::new();
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if let Some(line) = output.last_lines().lines().last().filter(|line| *line != shown) {
            console.progress(line);
            shown = line.to_owned();
        }
    }
}
