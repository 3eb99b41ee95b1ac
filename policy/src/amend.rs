//! A policy file's text with some remedies applied, and all else as its author laid it out.

use std::collections::BTreeSet;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};

use crate::rules::{ENVIRONMENT_KEYS, POLICY_KEYS};
use crate::{Document, Remedy};

impl Document {
    /// The file's text with `remedies` applied. Its comments and layout are kept.
    pub fn amended(&self, remedies: &BTreeSet<Remedy>) -> String {
        let Ok(root) = CstRootNode::parse(&self.text, &ParseOptions::default()) else {
            return self.text.clone();
        };
        let top = root.object_value_or_set();
        let is_bare = top.get("policy").is_none() && POLICY_KEYS.iter().any(|key| top.get(key).is_some());
        let holder = |key: &str| match key {
            _ if ENVIRONMENT_KEYS.contains(&key) => top.object_value_or_set("environment"),
            _ if is_bare => top.clone(),
            _ => top.object_value_or_set("policy"),
        };
        // In this order a command comes before those that it covers, and a lower limit before a higher.
        let mut commands: Vec<&str> = Vec::new();
        for remedy in remedies {
            match remedy {
                Remedy::Add { key, entry }
                    if key == "shell_allow"
                        && commands.iter().any(|wider| entry.starts_with(&format!("{wider} "))) => {}
                Remedy::Add { key, entry } => {
                    if key == "shell_allow" {
                        commands.push(entry);
                    }
                    holder(key).array_value_or_set(key).append(entry.clone().into());
                }
                Remedy::Remove { key, entry } => remove(&holder(key), key, entry),
                Remedy::Raise { key, to } => {
                    if let Some(limit) = holder(key).get(key) {
                        limit.set_value(CstInputValue::Number(to.to_string()));
                    }
                }
            }
        }
        root.to_string()
    }
}

fn remove(holder: &CstObject, key: &str, entry: &str) {
    for element in holder.array_value(key).iter().flat_map(|list| list.elements()) {
        let text = element.as_string_lit().and_then(|text| text.decoded_value().ok());
        if text.as_deref() == Some(entry) {
            element.remove();
        }
    }
}
