//! The effective policy, and its decisions.

use std::borrow::Cow;
use std::fmt::Display;
use std::num::NonZeroU64;

use crate::command::operator_in;
use crate::line;
use crate::rules::{Memory, Rules};
use crate::tool::{default_packs, policy_name};
use crate::{Decision, Denial, Document, Grant, Host, HostPattern, Remedy, RepoPath, Service, WEB_PORTS};

/// The paths that hold policy. No attempt may change them, or it could write the next one's rules.
pub(crate) const ALWAYS_PROTECTED: [&str; 2] = [".jern", "jern.json"];

/// The size of a change: files, and lines added plus removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Files changed.
    pub files: u64,
    /// Lines added plus lines removed.
    pub lines: u64,
}

/// The composed policy of one attempt. Its documents hold only the grants that apply.
#[derive(Clone, Debug)]
pub struct Policy {
    pub(crate) pinned: Document,
    pub(crate) others: Vec<Document>,
}

impl Policy {
    /// The source whose grants apply, and whose digest the receipt gives.
    pub fn pinned(&self) -> &Document {
        &self.pinned
    }

    /// Every source, the pinned one first.
    pub fn sources(&self) -> impl Iterator<Item = &Document> {
        std::iter::once(&self.pinned).chain(&self.others)
    }

    /// Untrusted grants and likely mistakes, for the operator.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.sources().flat_map(|source| &source.warnings)
    }

    /// The `test_command` of the first source that has one.
    pub fn test_command(&self) -> Option<&str> {
        self.sources().find_map(|source| source.test_command.as_deref())
    }

    /// The lowest `max_files_edited` of any source.
    pub fn max_files(&self) -> Option<u64> {
        self.tightest(|rules| rules.max_files_edited).map(|(limit, _)| limit)
    }

    /// The lowest `max_lines_changed` of any source.
    pub fn max_lines(&self) -> Option<u64> {
        self.tightest(|rules| rules.max_lines_changed).map(|(limit, _)| limit)
    }

    /// The policy's own `protected_paths`, as written.
    pub fn protected_paths(&self) -> Vec<String> {
        distinct(self.sources().flat_map(|source| &source.rules.protected_paths).map(ToString::to_string))
    }

    /// The entries of `network_allow` that apply, each once.
    pub fn hosts(&self) -> Vec<&HostPattern> {
        distinct(self.sources().flat_map(|source| &source.environment.network_allow))
    }

    /// The declared services, each once.
    pub fn services(&self) -> Vec<&Service> {
        distinct(self.sources().flat_map(|source| &source.environment.services))
    }

    /// May `tool` be called at all? `shell` may if any command may; [`Self::command`] judges each.
    pub fn tool(&self, tool: &str) -> Decision {
        let name = policy_name(tool);
        self.not_denied(&name)?;
        if default_packs().any(|pack| pack.matches(&name)) {
            return Ok(Grant { by: "the defaults".to_owned() });
        }
        let grants = |rules: &Rules| {
            rules.allow.iter().any(|entry| entry.matches(&name))
                || name == "shell" && !rules.shell_allow.is_empty()
        };
        self.grant(|source| grants(&source.rules)).ok_or_else(|| {
            let message = format!("{name} is not granted: it is not in allow in {}", self.pinned.label());
            self.pinned.denies(message, Remedy::add("allow", &name))
        })
    }

    /// May `tool` be called, if whatever grants `other` grants it too? Denying either refuses it.
    pub fn tool_with(&self, tool: &str, other: &str) -> Decision {
        self.not_denied(&policy_name(tool))?;
        self.not_denied(&policy_name(other))?;
        self.tool(tool).or_else(|denial| self.tool(other).or(Err(denial)))
    }

    /// May the `shell` tool run `command`?
    pub fn command(&self, command: &str) -> Decision {
        self.not_denied("shell")?;
        let grants = |rules: &Rules| {
            allows_any_command(rules) || rules.shell_allow.iter().any(|entry| entry.matches(command))
        };
        self.grant(|source| grants(&source.rules)).ok_or_else(|| {
            let source = self.pinned.label();
            let entries = distinct(self.sources().flat_map(|source| &source.rules.shell_allow).map(|e| format!("`{e}`")));
            let (why, remedy) = match (operator_in(command), line::rewrite(command)) {
                (Some(operator), _) => (
                    format!("it holds {operator:?}, which shell_allow in {source} never matches, even quoted; run one plain command at a time"),
                    Remedy::add("allow", "shell"),
                ),
                (None, Err(why)) => (
                    format!("{why}. shell_allow in {source} matches only a plain command"),
                    Remedy::add("allow", "shell"),
                ),
                (None, Ok(_)) if command.split(' ').next().is_some_and(|word| word.contains('=')) => (
                    format!("it begins by setting a variable, as no entry of shell_allow in {source} does; give the value as an argument"),
                    Remedy::add("shell_allow", command),
                ),
                (None, Ok(_)) => (format!("it matches no entry of shell_allow in {source}"), Remedy::add("shell_allow", command)),
            };
            self.pinned.denies(format!("this command is not allowed: {why}. Allowed: {}", listed(entries)), remedy)
        })
    }

    /// What a shell is to be given for `command`, if that is allowed.
    ///
    /// Unless every command is, this is a line written afresh, in which the shell can only expand file names
    /// and plain variables.
    pub fn shell_line<'a>(&self, command: &'a str) -> Result<Cow<'a, str>, Denial> {
        self.command(command)?;
        if self.sources().any(|source| allows_any_command(&source.rules)) {
            return Ok(command.into());
        }
        line::rewrite(command).map(Cow::Owned).map_err(|why| Denial::by_runner(why.to_string()))
    }

    /// May `path`, with its links already resolved, be changed?
    pub fn path(&self, path: &RepoPath) -> Decision {
        self.unprotected(path)?;
        let mut narrowing = self.sources().filter(|source| !source.rules.edits_within.is_empty());
        match narrowing.find(|source| !source.rules.edits_within.iter().any(|entry| entry.covers(path))) {
            None => Ok(Grant { by: self.pinned.label() }),
            Some(source) => {
                let entries = listed(&source.rules.edits_within);
                let message = format!("{path} is outside edits_within ({entries}) in {}", source.label());
                Err(source.denies(message, Remedy::add("edits_within", path)))
            }
        }
    }

    /// Refuses a path that is protected, whatever `edits_within` says.
    pub fn unprotected(&self, path: &RepoPath) -> Result<(), Denial> {
        // Without regard to case, since the next checkout may be on a file system that has none.
        let first = path.segments().next().unwrap_or_default();
        if ALWAYS_PROTECTED.iter().any(|name| name.as_bytes().eq_ignore_ascii_case(first)) {
            return Err(Denial::by_runner(format!(
                "{path} is always protected: no attempt may write policy"
            )));
        }
        for source in self.sources() {
            if let Some(entry) = source.rules.protected_paths.iter().find(|entry| entry.covers(path)) {
                let message =
                    format!("{path} is protected by protected_paths ({entry}) in {}", source.label());
                return Err(source.denies(message, Remedy::remove("protected_paths", entry)));
            }
        }
        Ok(())
    }

    /// May a change be this large? Reaching a limit is allowed.
    pub fn totals(&self, totals: Totals) -> Result<(), Denial> {
        let limits = [
            ("max_files_edited", "files", totals.files, self.tightest(|rules| rules.max_files_edited)),
            ("max_lines_changed", "lines", totals.lines, self.tightest(|rules| rules.max_lines_changed)),
        ];
        for (key, unit, total, limit) in limits {
            if let Some((limit, source)) = limit.filter(|(limit, _)| total > *limit) {
                let message =
                    format!("a change of {total} {unit} exceeds {key} ({limit}) in {}", source.label());
                return Err(source.denies(message, Remedy::Raise { key: key.to_owned(), to: total }));
            }
        }
        Ok(())
    }

    /// May `host` be contacted on `port`?
    pub fn host(&self, host: &Host, port: u16) -> Decision {
        let allows = |entry: &HostPattern| entry.names(host) && entry.ports().contains(&port);
        self.grant(|source| source.environment.network_allow.iter().any(allows)).ok_or_else(|| {
            let hosts = self.hosts();
            let why = if let Some(entry) = hosts.iter().find(|entry| entry.names(host)) {
                format!("; the entry \"{entry}\" does not cover port {port}")
            } else if let Some(entry) = hosts.iter().find(|entry| entry.has_apex(host)) {
                format!("; the entry \"{entry}\" covers subdomains, not the apex")
            } else {
                String::new()
            };
            let entry = if WEB_PORTS.contains(&port) { host.to_string() } else { format!("{host}:{port}") };
            let message = format!("{entry} is not in network_allow in {}{why}", self.pinned.label());
            let mut denial = self.pinned.denies(message, Remedy::add("network_allow", &entry));
            denial.remedy.take_if(|_| HostPattern::try_from(entry).is_err());
            denial
        })
    }

    /// The declared service that `name` means, with or without its version.
    pub fn service(&self, name: &str) -> Result<&Service, Denial> {
        let services = self.services();
        let found = services.iter().find(|service| service.to_string() == name || service.name() == name);
        found.copied().ok_or_else(|| {
            let source = self.pinned.label();
            let message =
                format!("the service {name:?} is not declared in {source}. Declared: {}", listed(services));
            let mut denial = self.pinned.denies(message, Remedy::add("services", name));
            denial.remedy.take_if(|_| Service::try_from(name.to_owned()).is_err());
            denial
        })
    }

    fn not_denied(&self, name: &str) -> Result<(), Denial> {
        for source in self.sources() {
            if let Some(entry) = source.rules.deny.iter().find(|entry| entry.matches(name)) {
                let message = format!("{name} is refused by deny ({entry}) in {}", source.label());
                return Err(source.denies(message, Remedy::remove("deny", entry)));
            }
            // Unattended, `ask` has nobody to ask.
            if let Some(memory @ (Memory::Ask | Memory::Deny)) = source.rules.memory
                && matches!(name, "memory_read" | "memory_write")
            {
                let message =
                    format!("{name} is refused by memory ({}) in {}", memory.as_str(), source.label());
                return Err(Denial { by: source.label(), message, remedy: None });
            }
        }
        Ok(())
    }

    fn grant(&self, grants: impl Fn(&Document) -> bool) -> Option<Grant> {
        self.sources().find(|source| grants(source)).map(|source| Grant { by: source.label() })
    }

    pub(crate) fn tightest(&self, limit: fn(&Rules) -> Option<NonZeroU64>) -> Option<(u64, &Document)> {
        let limits = self.sources().filter_map(|source| Some((limit(&source.rules)?.get(), source)));
        limits.min_by_key(|(limit, _)| *limit)
    }
}

impl Document {
    fn denies(&self, message: String, remedy: Remedy) -> Denial {
        Denial { by: self.label(), message, remedy: Some(remedy) }
    }
}

fn allows_any_command(rules: &Rules) -> bool {
    rules.allow.iter().any(|entry| entry.matches("shell"))
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}
