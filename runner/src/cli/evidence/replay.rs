//! `evidence replay`: an attempt's checks again, on this machine.
//!
//! Evidence may come from anybody. It says what runs in the sandboxes, and under which policy. It can name no file of this
//! machine, no credential, no address for a name, and no host for setup. Only the reviewer's own `--spec` gives those.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use base64::Engine;
use jern_evidence::{Folder, Outcome, PolicySource, Receipt, RunResult, terminal_text};
use jern_policy::{Digest, Document};
use jern_worktree::Lineage;
use serde::Deserialize;

use super::folder::Dir;
use super::recorded::Recorded;
use crate::attempt;
use crate::confine::Scratch;
use crate::fault::{Fault, exit_code, require, require_folder};
use crate::plan::Plan;
use crate::record::console;
use crate::spec::{self, Spec};

const MAX_PATCH_BYTES: u64 = 1 << 30;
const LONGEST_CHECK_S: u64 = 6 * 3600;

#[derive(clap::Args)]
pub(in crate::cli) struct Flags {
    #[command(flatten)]
    dir: Dir,
    /// A repository that has the attempt's starting point. It is not changed
    #[arg(long, value_name = "REPO")]
    repo: PathBuf,
    /// A spec of your own, for this machine's network, cache, secrets, services and limits
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    /// Where the replay's own evidence goes [default: $XDG_STATE_HOME/jern-runner/runs/<run_id>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// As `ProofPlan` records them.
#[derive(Deserialize)]
struct Settings {
    /// Each `looks_like` is the picture itself, in base64.
    acceptance: Vec<spec::Criterion>,
    test_paths: Vec<String>,
    environment: spec::Environment,
    env: BTreeMap<String, String>,
    trust: Vec<Digest>,
    verify: Option<bool>,
    verification_s: Option<NonZeroU64>,
}

pub(super) async fn run(flags: Flags) -> Result<ExitCode, Fault> {
    let folder = flags.dir.open()?;
    require_folder(&flags.repo)?;
    let original = folder.verify()?.receipt;
    let recorded = Recorded::read(&folder)?;
    let trees = recorded.trees().map_err(Fault::bad)?;
    let settings =
        recorded.settings.as_ref().ok_or_else(|| Fault::bad("no check ran, so there is none to replay"))?;
    let settings =
        Settings::deserialize(settings).map_err(|fault| Fault::bad(fault).about("the recorded checks"))?;

    let scratch = Scratch::create()?;
    let mut spec = Spec::load(flags.spec.as_deref())?;
    spec.repo = starting_point(&flags.repo, &recorded, &trees[0])?;
    spec.policy = policy(&recorded.policy, scratch.path())?;
    settings.lay_over(&mut spec, scratch.path())?;
    spec.proof.enabled = Some(original.proof().is_some());
    let plan = Plan::new(spec, flags.out)?;

    let patch = match original.files.changed[..] {
        [] => Vec::new(),
        _ => folder.read(Folder::PATCH, MAX_PATCH_BYTES)?,
    };
    let replayed = attempt::replay(plan, attempt::Recorded { patch, trees }).await?.receipt;
    if replayed.outcome == Outcome::Interrupted {
        return Ok(exit_code(replayed.outcome));
    }
    Ok(report(&original, &replayed))
}

/// The starting commit, or another with the same tree. Failing both, the folder as it is may be that tree.
fn starting_point(repo: &Path, recorded: &Recorded, tree: &str) -> Result<spec::Repo, Fault> {
    let reference = match (Lineage::around(repo), &recorded.clean_commit) {
        (Ok(lineage), Some(commit)) => match lineage.commit(commit) {
            Ok(commit) => Some(commit),
            Err(missing) => Some(lineage.commit_with_tree(tree, None)?.ok_or_else(|| Fault::bad(missing))?),
        },
        (Ok(lineage), None) => lineage.commit_with_tree(tree, None)?,
        (Err(_), _) => None,
    };
    let source = Some(std::path::absolute(repo)?.to_string_lossy().into_owned());
    Ok(spec::Repo { source, reference, token: None })
}

/// The pinned policy as it was recorded. The repository's `jern.json` is in the starting tree.
fn policy(sources: &[PolicySource], scratch: &Path) -> Result<spec::Policy, Fault> {
    let mut policy = spec::Policy::default();
    let Some(pinned) = sources.first() else { return Ok(policy) };
    let file = scratch.join("recorded-policy.json");
    std::fs::write(&file, &pinned.text)?;
    match pinned.source.as_str() {
        "baseline" => policy.baseline = Some(file),
        "profile" => policy.profile = Some(file),
        "open" => policy.profile = Some(Document::OPEN.into()),
        _ => {}
    }
    Ok(policy)
}

impl Settings {
    /// Of `spec`, only what describes this machine is kept.
    fn lay_over(mut self, spec: &mut Spec, scratch: &Path) -> Result<(), Fault> {
        for (index, criterion) in self.acceptance.iter_mut().enumerate() {
            let Some(picture) = &mut criterion.looks_like else { continue };
            let bytes =
                base64::engine::general_purpose::STANDARD.decode(picture.as_os_str().as_encoded_bytes());
            *picture = scratch.join(format!("reference-{index}"));
            std::fs::write(&*picture, bytes.map_err(|fault| Fault::bad(fault).about("a recorded picture"))?)?;
        }
        require(
            spec.limits.verification_s.is_some()
                || self.verification_s.is_none_or(|limit| limit.get() <= LONGEST_CHECK_S),
            "the recorded checks may each take over six hours; give limits.verification_s in --spec",
        )?;
        self.env.append(&mut spec.agent.env);
        let read_only = std::mem::take(&mut spec.agent.read_only);
        let command = Some(vec!["true".to_owned()]);
        spec.agent = spec::Agent { command, env: self.env, read_only, ..Default::default() };
        let spec::Environment { name, setup, build, lockfiles, .. } = self.environment;
        let setup_hosts = spec.environment.setup_hosts.take();
        let setup_timeout_s = spec.environment.setup_timeout_s;
        spec.environment = spec::Environment {
            name,
            setup,
            build,
            lockfiles,
            setup_hosts,
            setup_timeout_s,
            ..Default::default()
        };
        spec.acceptance = self.acceptance;
        spec.proof = spec::Proof { test_paths: self.test_paths, ..Default::default() };
        spec.policy.trust = self.trust;
        spec.verify = self.verify;
        spec.limits.verification_s = spec.limits.verification_s.or(self.verification_s);
        spec.gateway = Default::default();
        spec.evidence = Default::default();
        spec.publish = None;
        spec.run_id = None;
        Ok(())
    }
}

fn report(original: &Receipt, replayed: &Receipt) -> ExitCode {
    let then = findings(original);
    let now = findings(replayed);
    let result_in = |all: &[(String, String)], what: &String| {
        all.iter().find(|(name, _)| name == what).map_or("nothing".to_owned(), |(_, result)| result.clone())
    };
    let new = now.iter().filter(|(what, _)| then.iter().all(|(known, _)| known != what));
    let mut lines = Vec::new();
    let mut is_same = true;
    for (what, _) in then.iter().chain(new) {
        let recorded = result_in(&then, what);
        let here = result_in(&now, what);
        is_same &= recorded == here;
        lines.push(if recorded == here {
            format!("same     {what}: {recorded}")
        } else {
            format!("DIFFERS  {what}: recorded {recorded}, and here {here}")
        });
    }
    lines.push(match &replayed.reason {
        _ if is_same => "Every check gave the recorded result.".to_owned(),
        Some(reason) => format!("The replay differs from the receipt. Here, {reason}."),
        None => "The replay differs from the receipt.".to_owned(),
    });
    console::print(&lines.iter().map(|line| terminal_text(line) + "\n").collect::<String>());
    if is_same { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Each result that a replay should give again, by what it is of. Pictures may differ with a machine's fonts.
fn findings(receipt: &Receipt) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (number, check) in (1..).zip(&receipt.verification.checks) {
        found.push((
            format!("check {number}, {}", check.name),
            RunResult::of(check.passed).as_str().to_owned(),
        ));
    }
    let Some(proof) = receipt.proof() else { return found };
    if let Some(tests) = &proof.tests {
        for (tree, result) in tests.runs() {
            found.push((format!("the tests on {tree}"), result.as_str().to_owned()));
        }
        for list in tests.lists().into_iter().filter(|list| list.key != "flaky") {
            found.push((format!("tests {}", list.key.replace('_', " ")), list.names.join(", ")));
        }
    }
    for (number, criterion) in (1..).zip(&proof.criteria) {
        let what = format!("criterion {number}, {}, on the starting tree", criterion.name);
        found.extend(criterion.before.map(|result| (what, result.as_str().to_owned())));
    }
    found.push(("the verdict".to_owned(), proof.verdict.as_str().to_owned()));
    found
}
