//! The effective policy as a list of rules, each with the source that it came from.

use std::fmt::Display;

use serde::Serialize;

use crate::decide::ALWAYS_PROTECTED;
use crate::tool::default_packs;
use crate::{Document, Policy};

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
        list.add_each("allow", self, |source| &source.rules.allow);
        list.add_each("deny", self, |source| &source.rules.deny);
        list.add_each("shell_allow", self, |source| &source.rules.shell_allow);
        list.add_each("edits_within", self, |source| &source.rules.edits_within);
        list.add("protected_paths", ALWAYS_PROTECTED, "the runner");
        list.add_each("protected_paths", self, |source| &source.rules.protected_paths);
        if let Some((limit, source)) = self.tightest(|rules| rules.max_files_edited) {
            list.add("max_files_edited", [limit], &source.label());
        }
        if let Some((limit, source)) = self.tightest(|rules| rules.max_lines_changed) {
            list.add("max_lines_changed", [limit], &source.label());
        }
        for source in self.sources() {
            list.add("memory", source.rules.memory.map(|memory| memory.as_str()), &source.label());
        }
        list.add_each("network_allow", self, |source| &source.environment.network_allow);
        for source in self.sources() {
            let lists = source.environment.network_rules.0.iter();
            let entries =
                lists.flat_map(|(host, rules)| rules.iter().map(move |rule| format!("{host}: {rule}")));
            list.add("network_rules", entries, &source.label());
        }
        list.add_each("services", self, |source| &source.environment.services);
        if let Some(source) = self.sources().find(|source| source.test_command.is_some()) {
            list.add("test_command", &source.test_command, &source.label());
        }
        list.0
    }
}

struct List(Vec<Rule>);

impl List {
    fn add_each<T: Display>(&mut self, key: &'static str, policy: &Policy, entries: fn(&Document) -> &[T]) {
        for source in policy.sources() {
            self.add(key, entries(source), &source.label());
        }
    }

    fn add(&mut self, key: &'static str, entries: impl IntoIterator<Item = impl ToString>, source: &str) {
        let entries: Vec<_> = entries.into_iter().map(|entry| entry.to_string()).collect();
        if !entries.is_empty() {
            self.0.push(Rule { key, entries, source: source.to_owned() });
        }
    }
}
