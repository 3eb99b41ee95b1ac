//! The receipt, as `receipt.json` holds it. It has counts, names and hashes, and none of the trace's content.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sections::browser::BrowserFacts;
use crate::sections::files::Files;
use crate::sections::machine::MachineFacts;
use crate::sections::model::{ModelFacts, Tokens};
use crate::sections::network::Network;
use crate::sections::policy::PolicyFacts;
use crate::sections::sandbox::SandboxFacts;
use crate::sections::services::Services;
use crate::sections::setup::SetupFacts;
use crate::sections::verification::Verification;
use crate::sections::{self, Row};
use crate::{Error, Folder, Outcome, Published, sha256};

/// What held during one attempt.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// The format of the trace and of this receipt.
    pub schema_version: u32,
    /// The attempt's id.
    pub run_id: String,
    /// How it ended.
    pub outcome: Outcome,
    /// Why it ended so.
    pub reason: Option<String>,
    /// `script`, `command`, or a preset's name.
    pub agent: String,
    /// The pinned policy, and its decisions.
    pub policy: PolicyFacts,
    /// The model calls.
    pub model: ModelFacts,
    /// Their tokens.
    pub tokens: Tokens,
    /// Null where a price or a usage is unknown.
    pub spend_usd: Option<f64>,
    /// The change, and its limits.
    pub files: Files,
    /// The services that were declared and started.
    pub services: Services,
    /// What the agent could reach, and did.
    pub network: Network,
    /// What the agent's browser opened.
    pub browser: BrowserFacts,
    /// The environment, the cache, and what setup reached.
    pub setup: SetupFacts,
    /// What confined the attempt.
    pub sandbox: SandboxFacts,
    /// The machine, and how much of it was used.
    pub machine: MachineFacts,
    /// The checks that ran on the change.
    #[serde(flatten, with = "crate::later")]
    #[schemars(with = "crate::later::Keys")]
    pub verification: Verification,
    /// The last commit that was pushed.
    pub published: Option<Published>,
    /// The SHA-256 of each file of the evidence, by its name.
    pub evidence: BTreeMap<String, String>,
}

impl Receipt {
    /// Derives the receipt from a folder's trace, in one pass and bounded memory. A trace that has no end
    /// gives an `abandoned` receipt.
    pub fn derive(folder: &Folder) -> Result<Self, Error> {
        let mut receipt = Self::default();
        let mut sections = sections::all();
        let mut began_ms = None;
        let end = folder.skim_trace(|line| {
            // This stands if the trace was cut off. Its last event has the exact time.
            let at = line.ts.parse::<jiff::Timestamp>().map_or(0, |at| at.as_millisecond());
            receipt.machine.wall_ms = at.saturating_sub(*began_ms.get_or_insert(at)).max(0).unsigned_abs();
            for section in &mut sections {
                section.add(&mut receipt, &line.event);
                if let Some(detail) = &line.detail {
                    section.add_detail(&mut receipt, detail);
                }
            }
        })?;
        if receipt.run_id.is_empty() {
            let fault = "the trace does not begin with run-started".to_owned();
            return Err(Error::Trace { line: 1, fault });
        }
        receipt.evidence.insert(Folder::TRACE.to_owned(), end.sha256);
        for section in sections {
            section.finish(&mut receipt);
        }
        Ok(receipt)
    }

    pub(crate) fn rows(&self) -> Vec<Row> {
        let rows = sections::all().into_iter().flat_map(|section| section.rows(self));
        rows.chain([("Receipt digest", self.digest())]).collect()
    }

    /// The exact text of `receipt.json`.
    pub fn to_json(&self) -> String {
        // Every key is a string, which leaves serialising no way to fail.
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    /// The SHA-256 of `receipt.json`.
    pub fn digest(&self) -> String {
        sha256(self.to_json())
    }
}
