//! Choosing the pinned source, and composing it with the others.

use crate::rules::Memory;
use crate::{Digest, Document, Kind, Policy, json};

/// Where a repository keeps its baseline.
pub const BASELINE_PATH: &str = ".jern/baseline.json";
/// Where a repository keeps the Jern runtime's settings.
pub const JERN_JSON_PATH: &str = "jern.json";

/// Every document that bears on an attempt. The first that is present is pinned; with none, Open is.
#[derive(Debug, Default)]
pub struct Sources {
    /// The baseline or profile that the operator named.
    pub operator: Option<Document>,
    /// The repository's `.jern/baseline.json`.
    pub baseline: Option<Document>,
    /// The repository's `jern.json`.
    pub jern_json: Option<Document>,
    /// Policy digests and file hashes whose grants the operator accepts.
    pub trust: Vec<Digest>,
    /// Whether to add the browser tools to the pinned profile.
    pub browser: bool,
}

/// Why the sources cannot be composed.
#[derive(Debug, thiserror::Error)]
pub enum PinError {
    /// The browser switch is on, and this pinned file is not a profile.
    #[error(
        "the browser switch is for profiles, and {0} is pinned; \
         to grant the browser, add \"mcp__jern__browser_*\" to policy.allow in that file"
    )]
    BrowserBesideBaseline(String),
    /// The Open profile could not be parsed.
    #[error(transparent)]
    Unreadable(#[from] json::Error),
}

impl Sources {
    /// Composes the effective policy: the grants of the pinned source and of a trusted `jern.json`,
    /// and the restrictions of all.
    pub fn pin(self) -> Result<Policy, PinError> {
        let mut documents = [self.operator, self.baseline, self.jern_json].into_iter().flatten();
        let mut pinned = documents.next().map_or_else(Document::open, Ok)?;
        let mut others: Vec<_> = documents.collect();
        check_rule_hosts(&mut pinned, &mut others)?;
        if self.browser {
            if pinned.kind != Kind::Profile {
                return Err(PinError::BrowserBesideBaseline(pinned.path));
            }
            pinned.add_browser();
        }
        if pinned.kind == Kind::JernJson {
            keep_trusted_grants(&mut pinned, &self.trust);
        }
        for document in &mut others {
            if document.kind == Kind::JernJson {
                keep_trusted_grants(document, &self.trust);
            } else {
                drop_tool_grants(document);
                drop_environment_grants(document);
            }
        }
        Ok(Policy { pinned, others })
    }
}

fn keep_trusted_grants(document: &mut Document, trust: &[Digest]) {
    let Document { digest, file_sha256, .. } = *document;
    if trust.contains(&file_sha256) {
        return;
    }
    if !trust.contains(&digest) && drop_tool_grants(document) {
        let path = &document.path;
        document.warnings.push(format!(
            "{path} grants tools or commands that are not trusted, so they do not apply; \
             to accept them, pass --trust {digest}"
        ));
    }
    if drop_environment_grants(document) {
        let path = &document.path;
        document.warnings.push(format!(
            "{path} names hosts or services that are not trusted, so they do not apply; \
             to accept the whole file, pass --trust {file_sha256}"
        ));
    }
}

/// Finds the rules for a host that no source allows. If its name is misspelt, the real host has no rules.
///
/// That is an error in a pinned baseline or profile. Any other file may be meant for another operator's hosts.
fn check_rule_hosts(pinned: &mut Document, others: &mut [Document]) -> Result<(), json::Error> {
    let sources = std::iter::once(&*pinned).chain(&*others);
    let allowed: Vec<_> = sources.flat_map(|source| source.environment.network_allow.clone()).collect();
    let fault_in = |source: &Document| {
        let mut keys = source.environment.network_rules.0.iter().map(|(key, _)| key);
        let key = keys.find(|key| !allowed.iter().any(|entry| key.restricts(entry)))?;
        Some(format!("environment.network_rules: \"{key}\" could match nothing: it is not in network_allow"))
    };
    if let Some(fault) = fault_in(pinned).filter(|_| pinned.kind != Kind::JernJson) {
        return Err(json::Error::new(&pinned.path, fault));
    }
    for source in std::iter::once(pinned).chain(others) {
        if let Some(fault) = fault_in(source) {
            source.warnings.push(format!("{}: {fault}", source.path));
        }
    }
    Ok(())
}

/// Removes a document's grants of hosts and services. Returns whether it had any.
fn drop_environment_grants(document: &mut Document) -> bool {
    let had_hosts = !std::mem::take(&mut document.environment.network_allow).is_empty();
    let had_services = !std::mem::take(&mut document.environment.services).is_empty();
    had_hosts || had_services
}

/// Removes a document's grants of tools, commands and memory. Returns whether it had any.
fn drop_tool_grants(document: &mut Document) -> bool {
    let rules = &mut document.rules;
    let had_tools = !std::mem::take(&mut rules.allow).is_empty();
    let had_commands = !std::mem::take(&mut rules.shell_allow).is_empty();
    let had_memory = rules.memory.take_if(|memory| *memory == Memory::Allow).is_some();
    had_tools || had_commands || had_memory
}
