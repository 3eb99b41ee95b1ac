//! `policy show` and `policy check`.

use std::path::PathBuf;
use std::process::ExitCode;

use jern_evidence::{Redactor, terminal_text};
use jern_policy::{Decision, Denial, Host, Policy};
use jern_worktree::{Cancel, Origin, WorkTree};
use serde_json::json;

use crate::cli::{PolicyOf, Question};
use crate::console;
use crate::failure::Failure;
use crate::policy_files::{self, PolicyFiles};
use crate::scratch::Scratch;
use crate::spec::{self, Repo};

pub(super) async fn show(of: &PolicyOf) -> Result<ExitCode, Failure> {
    let Loaded { policy, warnings, .. } = &load(of).await?;
    let (pinned, rules) = (policy.pinned(), policy.rules());
    let described = |source: &jern_policy::Document| json!({"source": source.source(), "path": source.path, "digest": source.digest, "file_sha256": source.file_sha256});
    if of.json {
        let mut whole = described(pinned);
        whole["sources"] = policy.sources().map(described).collect();
        whole["rules"] = json!(rules);
        whole["warnings"] = json!(warnings);
        console::print(&format!("{whole:#}\n"));
        return Ok(ExitCode::SUCCESS);
    }
    let mut lines = vec![
        format!("Pinned       {} ({})", pinned.label(), pinned.source()),
        format!("Digest       {}", pinned.digest),
        format!("File SHA-256 {}", pinned.file_sha256),
    ];
    lines.extend(
        policy.sources().skip(1).map(|other| format!("Also applies {}, digest {}", other.path, other.digest)),
    );
    for rule in rules {
        lines.extend([String::new(), format!("{}, from {}", rule.key, rule.source)]);
        lines.extend(rule.entries.iter().map(|entry| format!("  {entry}")));
    }
    console::print(&lines.iter().map(|line| terminal_text(line) + "\n").collect::<String>());
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn check(of: &PolicyOf, question: Question) -> Result<ExitCode, Failure> {
    let Loaded { policy, root, .. } = &load(of).await?;
    let decision = match question {
        Question { command: Some(command), .. } => policy.command(&command),
        Question { tool: Some(tool), .. } => policy.tool(&tool),
        Question { host: Some(host), .. } => judge_host(policy, &host),
        Question { path, .. } => jern_worktree::resolve_in(root, &path.unwrap_or_default())
            .map_err(|why| Denial::by_runner(why.to_string()))
            .and_then(|path| policy.path(&path)),
    };
    console::print(&match &decision {
        Ok(grant) if of.json => format!("{:#}\n", json!({"allowed": true, "by": grant.by})),
        Err(denial) if of.json => format!(
            "{:#}\n",
            json!({"allowed": false, "by": denial.by, "why": denial.message, "remedy": denial.remedy})
        ),
        Ok(grant) => format!("allowed by {}\n", terminal_text(&grant.by)),
        Err(denial) => {
            let remedy = denial
                .remedy
                .as_ref()
                .map(|remedy| format!("To change that, {remedy}.\n"))
                .unwrap_or_default();
            format!("denied: {}\n{remedy}", terminal_text(&denial.message))
        }
    });
    Ok(u8::from(decision.is_err()).into())
}

fn judge_host(policy: &Policy, text: &str) -> Decision {
    let url = url::Url::parse(text).ok().filter(url::Url::has_host);
    let from_url = url.as_ref().and_then(|url| url.host_str().zip(url.port_or_known_default()));
    let (host, port) = from_url
        .or_else(|| text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?))))
        .unwrap_or((text, 443));
    let host: Host = host.parse().map_err(|why| Denial::by_runner(format!("{text} is refused: {why}")))?;
    policy.host(&host, port)
}

struct Loaded {
    policy: Policy,
    /// The folder that it was read from.
    root: PathBuf,
    warnings: Vec<String>,
    /// Keeps `root` on disk, if that is a clone.
    _scratch: Option<Scratch>,
}

async fn load(of: &PolicyOf) -> Result<Loaded, Failure> {
    let mut named = spec::Policy::default();
    named.apply(&of.flags);
    let files = PolicyFiles::of_operator(&named)?;
    let repo = Repo { source: Some(of.repo.clone()), ..Repo::default() };
    let (root, scratch) = match repo.origin(Vec::new(), &Redactor::default()).await.map_err(Failure::bad)? {
        Origin::Folder { path, .. } => (path, None),
        origin => {
            let scratch = Scratch::create()?;
            (
                WorkTree::create(scratch.place(None, Cancel::default()), &origin, None)
                    .map_err(Failure::bad)?
                    .path(),
                Some(scratch),
            )
        }
    };
    let policy = files.with_repository(&root)?.pin()?;
    let warnings = policy_files::warnings(&policy, &root);
    warnings.iter().for_each(|warning| console::complain(&format!("warning: {warning}")));
    Ok(Loaded { policy, root, warnings, _scratch: scratch })
}
