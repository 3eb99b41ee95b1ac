//! `policy show` and `policy check`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use jern_policy::{Decision, Denial, Document, Host, Policy, Request};
use jern_worktree::{Cancel, Origin, WorkTree};
use serde_json::json;

use crate::cli::flags::{Format, PolicyFlags};
use crate::confine::Scratch;
use crate::fault::Fault;
use crate::plan::{PolicyFiles, Source, policy_warnings};
use crate::record::console;
use crate::spec::{self, Repo};

#[derive(Args)]
pub(in crate::cli) struct Subject {
    /// A folder or a git URL
    #[arg(default_value = ".")]
    repo: String,
    #[command(flatten)]
    flags: PolicyFlags,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(in crate::cli) struct Question {
    /// May the shell tool run this?
    #[arg(long)]
    command: Option<String>,
    /// May this path be changed?
    #[arg(long)]
    path: Option<String>,
    /// May this tool be called?
    #[arg(long)]
    tool: Option<String>,
    /// May this host be contacted?
    #[arg(long, value_name = "HOST[:PORT]")]
    host: Option<String>,
    /// May this request be sent? As in "POST https://api.example.com/v1/search"
    #[arg(long, value_name = "METHOD URL")]
    request: Option<String>,
}

pub(super) async fn show(subject: Subject) -> Result<ExitCode, Fault> {
    let Loaded { policy, warnings, .. } = &load(subject.repo, subject.flags).await?;
    let pinned = policy.pinned();
    let rules = policy.rules();
    let described = |source: &Document| json!({"source": source.source(), "path": source.path, "digest": source.digest, "file_sha256": source.file_sha256});
    let mut whole = described(pinned);
    whole["sources"] = policy.sources().map(described).collect();
    whole["rules"] = json!(rules);
    whole["warnings"] = json!(warnings);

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
    subject.format.print(&whole, &lines);
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn check(subject: Subject, question: Question) -> Result<ExitCode, Fault> {
    let Loaded { policy, root, .. } = &load(subject.repo, subject.flags).await?;
    let decision = match question {
        Question { command: Some(command), .. } => policy.command(&command),
        Question { tool: Some(tool), .. } => policy.tool(&jern_mcp::name_in_policy(&tool)),
        Question { host: Some(host), .. } => judge_host(policy, &host),
        Question { request: Some(request), .. } => judge_request(policy, &request)?,
        Question { path, .. } => jern_worktree::resolve_in(root, &path.unwrap_or_default())
            .map_err(|why| Denial::by_runner(why.to_string()))
            .and_then(|path| policy.path(&path)),
    };
    match &decision {
        Ok(grant) => subject
            .format
            .print(&json!({"allowed": true, "by": grant.by}), &[format!("allowed by {}", grant.by)]),
        Err(denial) => {
            let mut lines = vec![format!("denied: {}", denial.message)];
            lines.extend(denial.remedy.as_ref().map(|remedy| format!("To change that, {remedy}.")));
            let json =
                json!({"allowed": false, "by": denial.by, "why": denial.message, "remedy": denial.remedy});
            subject.format.print(&json, &lines);
        }
    }
    Ok(u8::from(decision.is_err()).into())
}

fn judge_host(policy: &Policy, text: &str) -> Decision {
    let url = url::Url::parse(text).ok().filter(url::Url::has_host);
    let from_url = url.as_ref().and_then(|url| url.host_str().zip(url.port_or_known_default()));
    let (host, port) = from_url
        .or_else(|| text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?))))
        .unwrap_or((text, 443));
    let host: Host = host.parse().map_err(|why| Denial::by_runner(format!("{text} is refused: {why}")))?;
    let grant = policy.host(&host, port)?;
    // A URL with a path is what a client would GET.
    if let Some(path) = url.and(path_of(text)).filter(|path| *path != "/") {
        policy.request(&host, port, &Request::new("GET", path))?;
    }
    Ok(grant)
}

fn judge_request(policy: &Policy, text: &str) -> Result<Decision, Fault> {
    let form =
        || Fault::bad("--request: write a method and a URL, as in \"GET https://api.example.com/v1/items\"");
    let (method, address) = text.trim().split_once(' ').ok_or_else(form)?;
    let url = url::Url::parse(address).map_err(|_| form())?;
    let (host, port) = url.host_str().zip(url.port_or_known_default()).ok_or_else(form)?;
    let request = Request::new(method, path_of(address).unwrap_or("/"));
    let host = host.parse::<Host>().map_err(|why| Denial::by_runner(format!("{host} is refused: {why}")));
    Ok(host.and_then(|host| {
        let grant = policy.host(&host, port)?;
        policy.request(&host, port, &request).map(|()| grant)
    }))
}

/// A URL's path as it is written. A parser would resolve its dot segments.
fn path_of(url: &str) -> Option<&str> {
    let (_, rest) = url.split(['?', '#']).next()?.split_once("://")?;
    rest.find('/').map(|slash| &rest[slash..])
}

struct Loaded {
    policy: Policy,
    /// The folder that it was read from.
    root: PathBuf,
    warnings: Vec<String>,
    /// Keeps `root` on disk, if that is a clone.
    _scratch: Option<Scratch>,
}

async fn load(repo: String, flags: PolicyFlags) -> Result<Loaded, Fault> {
    let mut named = spec::Policy::default();
    flags.lay_over(&mut named);
    let files = PolicyFiles::of_operator(&named)?;
    let source = Source::new(&Repo { source: Some(repo), ..Repo::default() })?;
    let (root, scratch) = match source.origin_at(None, Vec::new()).await? {
        Origin::Folder { path, .. } => (path, None),
        origin => {
            let scratch = Scratch::create()?;
            let tree = WorkTree::create(scratch.place(None, Cancel::default()), &origin, None)
                .map_err(Fault::bad)?;
            (tree.path(), Some(scratch))
        }
    };
    let policy = files.with_repository(&root)?.pin()?;
    let warnings = policy_warnings(&policy, &root);
    for warning in &warnings {
        console::complain(&format!("warning: {warning}"));
    }
    Ok(Loaded { policy, root, warnings, _scratch: scratch })
}
