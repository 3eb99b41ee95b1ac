//! `policy suggest`: an attempt's refusals as a diff of its policy files, for a person to judge.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::ExitCode;

use jern_evidence::{Event, Folder, Phase, PolicySource};
use jern_policy::{Document, Kind, Policy, Remedy, RepoPath, Sources};
use serde_json::Value;

use crate::fault::Fault;
use crate::record::console;

const MAX_CHANGES: usize = 200;

#[derive(Default)]
struct Refusals {
    sources: Vec<PolicySource>,
    /// By the name of the source that refused.
    remedies: BTreeMap<String, BTreeSet<Remedy>>,
    left_out: Vec<String>,
}

pub(super) fn run(out: &Path) -> Result<ExitCode, Fault> {
    let mut refusals = Refusals::default();
    Folder::at(out).skim_trace(|line| refusals.add(line.event)).map_err(Fault::bad)?;
    let mut diff = String::new();
    for source in &refusals.sources {
        let kind = if source.source == "jern.json" { Kind::JernJson } else { Kind::Profile };
        let document = Document::parse(kind, &source.path, source.text.as_bytes())?;
        let mut remedies = refusals.remedies.remove(&document.label()).unwrap_or_default();
        // What a command wrote outside the radius met no tool's refusal, and was left out instead.
        let policy: Policy =
            Sources { operator: Some(document.clone()), ..Sources::default() }.pin().map_err(Fault::bad)?;
        let paths = refusals.left_out.iter().filter_map(|path| RepoPath::new(path).ok());
        remedies.extend(paths.filter_map(|path| policy.path(&path).err()?.remedy).take(MAX_CHANGES));

        let amended = document.amended(&remedies);
        let header = |side| format!("{side}/{}", source.path.trim_start_matches('/'));
        diff += &similar::TextDiff::from_lines(&document.text, &amended)
            .unified_diff()
            .header(&header("a"), &header("b"))
            .to_string();
    }
    if diff.is_empty() {
        console::complain("this attempt was refused nothing that a change of policy would allow");
    } else {
        console::complain(
            "nothing has been changed. The agent chose what to ask for, so judge each line before you apply it",
        );
        console::print(&console::harmless(&diff));
    }
    Ok(ExitCode::SUCCESS)
}

impl Refusals {
    fn add(&mut self, event: Event) {
        match event {
            Event::RunStarted(started) => self.sources = started.policy,
            Event::PolicyDecision { by, remedy: Some(remedy), .. }
            | Event::NetworkRefused {
                phase: Phase::Agent | Phase::Verification,
                by: Some(by),
                remedy: Some(remedy),
                ..
            }
            | Event::LimitExceeded { by, remedy: Some(remedy), .. } => self.add_remedy(by, remedy),
            Event::Checkpoint { left_out, .. } => {
                self.left_out = left_out.into_iter().map(|file| file.path).collect()
            }
            _ => {}
        }
    }

    fn add_remedy(&mut self, by: String, remedy: Value) {
        let remedies = self.remedies.entry(by).or_default();
        if remedies.len() < MAX_CHANGES {
            remedies.extend(serde_json::from_value::<Remedy>(remedy));
        }
    }
}
