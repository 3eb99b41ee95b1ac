//! The sections of the receipt. Each file here has one's JSON, how events fold into that, and its rows.
//!
//! Stored receipts are verified by deriving them again, so for a released `schema_version` every fold
//! must go on giving the same bytes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::words::*;
use crate::{Detail, Event, Phase, Receipt, Topic};

/// Declares each module, and lists its section.
macro_rules! sections {
    ($($file:ident::$section:ident,)*) => {
        $(pub(crate) mod $file;)*
        pub(crate) fn all() -> Vec<Box<dyn Section>> {
            vec![$(Box::<$file::$section>::default()),*]
        }
    };
}

// In the order of their rows.
sections! {
    proof::ProofSection,
    outcome::OutcomeSection,
    repo::RepoSection,
    session::SessionSection,
    policy::PolicySection,
    setup::SetupSection,
    model::ModelSection,
    files::FilesSection,
    services::ServicesSection,
    network::NetworkSection,
    browser::BrowserSection,
    verification::VerificationSection,
    sandbox::SandboxSection,
    machine::MachineSection,
}

/// A list or a table of the receipt keeps this many entries.
const MAX_KEPT: usize = 500;

/// A label and its text. The text is plain, and may hold anything that a file name can.
pub(crate) type Row = (&'static str, String);

/// One part of the receipt. Its own fields hold what it must remember between events.
pub(crate) trait Section {
    /// Takes each event of the trace, in order.
    fn add(&mut self, _receipt: &mut Receipt, _event: &Event) {}
    /// Takes each detail, in order among the events.
    fn add_detail(&mut self, _receipt: &mut Receipt, _detail: &Detail) {}
    /// Runs after the trace's last line.
    fn finish(&self, _receipt: &mut Receipt) {}
    /// Its rows in the terminal, the Markdown and the report. They depend on the receipt alone.
    fn rows(&self, receipt: &Receipt) -> Vec<Row>;
}

fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}

fn add_once(list: &mut Vec<String>, entry: &str) {
    if list.len() < MAX_KEPT && !list.iter().any(|kept| kept == entry) {
        list.push(entry.to_owned());
    }
}

fn to_millionths(dollars: f64) -> f64 {
    (dollars * 1e6).round() / 1e6
}
