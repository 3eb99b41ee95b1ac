//! The attempt's place in its session, and the rounds that it took.

use super::*;
use crate::Check;

/// An attempt that continues another, or that was sent back to repair its work.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Session {
    /// Its number in the session, counted from 1.
    pub attempt: u64,
    /// How many times a check went back to the agent in this attempt.
    pub repairs: u64,
    /// For each of those times, the checks that had failed.
    pub repaired: Vec<Vec<Check>>,
    /// The run that it goes on from.
    pub previous: Option<Previous>,
}

/// An earlier run of a session.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Previous {
    /// Its id.
    pub run_id: String,
    /// The SHA-256 of its `receipt.json`.
    pub receipt_digest: String,
}

#[derive(Default)]
pub(super) struct SessionSection;

impl Section for SessionSection {
    fn add_detail(&mut self, receipt: &mut Receipt, detail: &Detail) {
        match detail {
            Detail::Continued { attempt, run_id, receipt_digest } => {
                let session = session(receipt);
                session.attempt = *attempt;
                session.previous =
                    Some(Previous { run_id: run_id.clone(), receipt_digest: receipt_digest.clone() });
            }
            Detail::Repair { failed } => {
                let session = session(receipt);
                add(&mut session.repairs, 1);
                if session.repaired.len() < MAX_KEPT {
                    session.repaired.push(failed.clone());
                }
            }
            _ => {}
        }
    }

    fn rows(&self, receipt: &Receipt) -> Vec<Row> {
        let Some(Session { attempt, repaired, previous, .. }) = receipt.session() else { return Vec::new() };
        let continued = previous.as_ref().map(|Previous { run_id, receipt_digest }| {
            format!(
                "attempt {attempt}, after {} (receipt {receipt_digest:.12}); the files and limits cover the whole session",
                item(run_id)
            )
        });
        let rounds = (1..).zip(repaired).map(|(round, failed)| {
            let names: Vec<_> = failed.iter().map(|check| item(&check.name)).collect();
            Some(format!("round {round} failed {}, and went back to the agent", names.join(", ")))
        });
        vec![("Session", clauses([continued].into_iter().chain(rounds)))]
    }
}

fn session(receipt: &mut Receipt) -> &mut Session {
    receipt.later_mut().session.get_or_insert(Session {
        attempt: 1,
        repairs: 0,
        repaired: Vec::new(),
        previous: None,
    })
}
