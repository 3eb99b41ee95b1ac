//! The receipt's top-level keys that came after the first release.
//!
//! [`Receipt`] is released with all its fields public, so it can gain none. These keys are kept in a private part of
//! its `verification`, and this module writes and reads them beside that one. So a `Receipt` is still the whole of
//! `receipt.json`, for its digest and its signature.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::sections::verification::Verification;
use crate::{Proof, Receipt, Repo, Session};

/// A new top-level key is a field here, with a method below. Each is absent unless the trace has its events.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Later {
    /// What the attempt started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repo: Option<Repo>,
    /// What the checks show about the change. Absent if proof was switched off, or could not be finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) proof: Option<Proof>,
    /// The attempt's place in its session. Absent for a first attempt that needed no repair.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) session: Option<Session>,
}

impl Receipt {
    /// What the attempt started from. Evidence of the first release does not say.
    pub fn repo(&self) -> Option<&Repo> {
        self.verification.later.repo.as_ref()
    }

    /// What the checks show about the change. There is none if proof was switched off, or could not be finished.
    pub fn proof(&self) -> Option<&Proof> {
        self.verification.later.proof.as_ref()
    }

    /// The attempt's place in its session. There is none for a first attempt that needed no repair.
    pub fn session(&self) -> Option<&Session> {
        self.verification.later.session.as_ref()
    }

    pub(crate) fn later_mut(&mut self) -> &mut Later {
        &mut self.verification.later
    }
}

/// The keys of `receipt.json` that the field `verification` stands for.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Keys {
    /// The checks that ran on the change.
    verification: Verification,
    #[serde(flatten)]
    later: Later,
}

pub(crate) fn serialize<S: Serializer>(verification: &Verification, to: S) -> Result<S::Ok, S::Error> {
    Keys { verification: verification.clone(), later: verification.later.clone() }.serialize(to)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Verification, D::Error> {
    let Keys { verification, later } = Keys::deserialize(from)?;
    Ok(Verification { later, ..verification })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_keys_are_written_at_the_top_level_and_read_back() {
        let mut receipt = Receipt::default();
        assert!(!receipt.to_json().contains("\"proof\""));

        receipt.later_mut().proof = Some(Proof::default());
        let json: serde_json::Value = serde_json::from_str(&receipt.to_json()).unwrap();
        assert_eq!(json["proof"]["verdict"], "unchecked");
        assert_eq!(serde_json::from_value::<Receipt>(json).unwrap().to_json(), receipt.to_json());
    }
}
