//! `env check`: an attempt with no agent, to see whether a repository is ready for one.

use std::path::PathBuf;
use std::process::ExitCode;

use jern_evidence::{Outcome, Receipt, VerificationStatus};
use serde_json::json;

use crate::attempt;
use crate::cli::flags::{Format, Output};
use crate::fault::{Fault, exit_code};
use crate::plan::{InferredTests, Plan};
use crate::record::redactor;
use crate::spec::{self, Spec};

#[derive(clap::Args)]
pub(in crate::cli) struct Flags {
    /// A folder or a git URL [default: the current folder]
    repo: Option<String>,
    /// A spec, for its repository, policy, environment, cache, network and limits
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub(super) async fn run(flags: Flags) -> Result<ExitCode, Fault> {
    let mut spec = Spec::load(flags.spec.as_deref())?;
    spec.repo.source = flags.repo.or(spec.repo.source);
    // Nothing is published or uploaded, no model is reached, and the criteria are for after a change.
    let spec::Agent { env, read_only, .. } = spec.agent;
    spec.agent = spec::Agent { command: Some(vec!["true".to_owned()]), env, read_only, ..Default::default() };
    spec.gateway = Default::default();
    spec.evidence = Default::default();
    spec.publish = None;
    spec.run_id = None;
    spec.acceptance.clear();
    spec.proof = spec::Proof { enabled: Some(false), ..Default::default() };
    let plan = Plan { inferred_tests: InferredTests::Always, ..Plan::new(spec, flags.output.out)? };

    let (findings, receipt) = match attempt::run(plan).await {
        Ok(finished) if finished.receipt.outcome == Outcome::Interrupted => {
            return Ok(exit_code(Outcome::Interrupted));
        }
        Ok(finished) => (Findings::of(&finished.receipt), Some(finished.receipt)),
        Err(Fault::BadInput(why)) => (Findings::refused(redactor().text(&why).into_owned()), None),
        Err(fault) => return Err(fault),
    };
    let is_ready = findings.advice.is_empty();
    let json = json!({
        "ready": is_ready,
        "setup": findings.setup,
        "tests": findings.tests,
        "notes": findings.notes,
        "advice": findings.advice,
        "receipt": receipt,
    });
    Format { json: flags.output.json }.print(&json, &findings.lines());
    Ok(if is_ready { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[derive(Default)]
struct Findings {
    setup: String,
    tests: String,
    notes: Vec<String>,
    /// What to change. There is none if the repository is ready.
    advice: Vec<String>,
}

impl Findings {
    fn refused(why: String) -> Self {
        Self {
            setup: "could not start".to_owned(),
            tests: "not run".to_owned(),
            notes: Vec::new(),
            advice: vec![why],
        }
    }

    fn of(receipt: &Receipt) -> Self {
        let (setup, verification) = (&receipt.setup, &receipt.verification);
        let mut findings =
            Self { notes: [&receipt.files.notes[..], &setup.notes].concat(), ..Self::default() };
        let refused = |hosts: &std::collections::BTreeMap<String, u64>| {
            (!hosts.is_empty()).then(|| hosts.keys().cloned().collect::<Vec<_>>().join(", "))
        };
        if verification.status == VerificationStatus::NotRun {
            findings.setup = receipt.reason.clone().unwrap_or_default();
            findings.tests = "not run".to_owned();
            findings.advice.push(match refused(&setup.traffic.refused) {
                Some(hosts) => format!("Setup was refused {hosts}. If it needs that, list it with the registries in environment.setup_hosts, in a spec."),
                None => "Mend what the output names, or give your own command in environment.setup, in a spec.".to_owned(),
            });
            return findings;
        }

        let why = setup.setup.why.as_deref().unwrap_or_default();
        findings.setup =
            if setup.setup.revision.is_some() { format!("done ({why})") } else { why.to_owned() };
        let command = verification
            .inferred_command
            .as_ref()
            .map_or("the policy's test_command".to_owned(), |command| format!("`{command}`"));
        match verification.checks.first().map(|check| &check.why) {
            None => {
                findings.tests = "none were found".to_owned();
                findings.advice.push(
                    "There is nothing to test. Name a command in test_command, in .jern/baseline.json."
                        .to_owned(),
                );
            }
            Some(None) => findings.tests = format!("{command} passed"),
            Some(Some(why)) => {
                findings.tests = format!("{command} failed: {why}");
                findings.advice.push(
                    "Mend the tests, or name the right command in test_command, in .jern/baseline.json."
                        .to_owned(),
                );
                if let Some(hosts) = refused(&verification.traffic.refused) {
                    findings.advice.push(format!(
                        "The tests were refused {hosts}. If they need that, add it to network_allow there."
                    ));
                }
            }
        }
        if findings.advice.is_empty() && receipt.outcome != Outcome::Unchanged {
            findings.advice.push(receipt.reason.clone().unwrap_or_default());
        }
        findings
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("Setup  {}", self.setup), format!("Tests  {}", self.tests)];
        lines.extend(self.notes.iter().map(|note| format!("Note   {note}")));
        lines.push(String::new());
        lines.push(
            if self.advice.is_empty() {
                "This repository is ready."
            } else {
                "This repository is not ready."
            }
            .to_owned(),
        );
        lines.extend(self.advice.clone());
        lines
    }
}
