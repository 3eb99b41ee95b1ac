//! The effective policy as a list of rules, each with the source that it came from.

use serde::Serialize;

use crate::Policy;
use crate::decide::ALWAYS_PROTECTED;
use crate::tool::default_packs;

/// One key of one source, as far as it applies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Rule {
    /// As in `allow` or `edits_within`.
    pub key: &'static str,
    /// Its entries as text, or its one value.
    pub entries: Vec<String>,
    /// The file's label, `the defaults` or `the runner`.
    pub source: String,
}

impl Policy {
    /// Every rule in force, in the order of the keys.
    pub fn rules(&self) -> Vec<Rule> {
        let mut list = List(Vec::new());
        list.add("allow", default_packs(), "the defaults");
        self.sources().for_each(|s| list.add("allow", &s.rules.allow, &s.label()));
        self.sources().for_each(|s| list.add("deny", &s.rules.deny, &s.label()));
        self.sources().for_each(|s| list.add("shell_allow", &s.rules.shell_allow, &s.label()));
        self.sources().for_each(|s| list.add("edits_within", &s.rules.edits_within, &s.label()));
        list.add("protected_paths", ALWAYS_PROTECTED, "the runner");
        self.sources().for_each(|s| list.add("protected_paths", &s.rules.protected_paths, &s.label()));
        if let Some((limit, source)) = self.tightest(|rules| rules.max_files_edited) {
            list.add("max_files_edited", [limit], &source.label());
        }
        if let Some((limit, source)) = self.tightest(|rules| rules.max_lines_changed) {
            list.add("max_lines_changed", [limit], &source.label());
        }
        self.sources()
            .for_each(|s| list.add("memory", s.rules.memory.map(|memory| memory.as_str()), &s.label()));
        self.sources().for_each(|s| list.add("network_allow", &s.environment.network_allow, &s.label()));
        self.sources().for_each(|s| list.add("services", &s.environment.services, &s.label()));
        if let Some(source) = self.sources().find(|source| source.test_command.is_some()) {
            list.add("test_command", &source.test_command, &source.label());
        }
        list.0
    }
}

struct List(Vec<Rule>);

impl List {
    fn add(&mut self, key: &'static str, entries: impl IntoIterator<Item = impl ToString>, source: &str) {
        let entries: Vec<_> = entries.into_iter().map(|entry| entry.to_string()).collect();
        if !entries.is_empty() {
            self.0.push(Rule { key, entries, source: source.to_owned() });
        }
    }
}
