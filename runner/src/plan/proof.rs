//! What the checks are, and what they must show.

use base64::Engine;
use jern_evidence::Verdict;
use serde_json::{Value, json};

use crate::fault::{Fault, require};
use crate::proof::{Likeness, Picture, TestFiles};
use crate::spec::{self, Required, Spec, Step};
use crate::support::read_at_most;

const DEFAULT_TOLERANCE: f64 = 0.001;
const MAX_REFERENCE_BYTES: u64 = 4 << 20;
const MAX_TEST_PATHS: usize = 100;

pub(crate) struct ProofPlan {
    pub(crate) is_enabled: bool,
    /// Any verdict that does not meet this one fails the attempt.
    pub(crate) required: Option<Verdict>,
    pub(crate) test_files: TestFiles,
    /// What a replay needs of the spec, for the trace.
    pub(crate) settings: Value,
}

/// An acceptance criterion, with its reference picture read. No agent has run yet, so none can have changed that.
pub(crate) struct Criterion {
    pub(crate) name: String,
    pub(crate) serve: Option<String>,
    pub(crate) steps: Vec<Step>,
    pub(crate) looks_like: Option<Likeness>,
}

impl ProofPlan {
    pub(super) fn new(spec: &Spec, criteria: &[Criterion]) -> Result<Self, Fault> {
        let spec::Proof { enabled, require: required, test_paths } = &spec.proof;
        let is_enabled = enabled.unwrap_or(true);
        require(
            is_enabled || required.is_none(),
            "proof.require: with proof switched off, there is no verdict",
        )?;
        require(
            test_paths.len() <= MAX_TEST_PATHS,
            format!("proof.test_paths: there may be {MAX_TEST_PATHS} at most"),
        )?;
        let test_files =
            TestFiles::new(test_paths).map_err(|fault| Fault::bad(fault).about("proof.test_paths"))?;
        let spec::Environment { name, setup, build, lockfiles, .. } = &spec.environment;
        let settings = json!({
            "acceptance": criteria.iter().map(Criterion::to_json).collect::<Value>(),
            "test_paths": test_paths,
            "environment": {"name": name, "setup": setup, "build": build, "lockfiles": lockfiles},
            "env": spec.agent.env,
            "trust": spec.policy.trust,
            "verify": spec.verify,
            "verification_s": spec.limits.verification_s,
        });
        Ok(Self { is_enabled, required: required.map(Verdict::from), test_files, settings })
    }
}

impl From<Required> for Verdict {
    fn from(required: Required) -> Self {
        match required {
            Required::Proven => Self::Proven,
            Required::Passing => Self::Passing,
        }
    }
}

impl Criterion {
    pub(super) fn all(written: &[spec::Criterion]) -> Result<Vec<Self>, Fault> {
        let each = |(index, written): (usize, &spec::Criterion)| {
            let spec::Criterion { name, serve, steps, .. } = written.clone();
            let looks_like = likeness(&format!("acceptance[{index}]"), written)?;
            Ok(Self { name, serve, steps, looks_like })
        };
        written.iter().enumerate().map(each).collect()
    }

    fn to_json(&self) -> Value {
        let likeness = self.looks_like.as_ref();
        json!({
            "name": self.name,
            "serve": self.serve,
            "steps": self.steps,
            "looks_like": likeness.map(|like| base64::engine::general_purpose::STANDARD.encode(&like.reference)),
            "tolerance": likeness.map(|like| like.tolerance),
        })
    }
}

fn likeness(key: &str, criterion: &spec::Criterion) -> Result<Option<Likeness>, Fault> {
    let Some(file) = &criterion.looks_like else {
        require(
            criterion.tolerance.is_none(),
            format!("{key}.tolerance: it means nothing without looks_like"),
        )?;
        return Ok(None);
    };
    let tolerance = criterion.tolerance.unwrap_or(DEFAULT_TOLERANCE);
    require(
        (0.0..=1.0).contains(&tolerance),
        format!("{key}.tolerance: it is a share of the pixels, from 0 to 1"),
    )?;
    let refusal = |why: String| Fault::bad(format!("{key}.looks_like: {}: {why}", file.display()));
    let reference =
        read_at_most(file, MAX_REFERENCE_BYTES + 1).map_err(|cause| refusal(cause.to_string()))?;
    if reference.len() as u64 > MAX_REFERENCE_BYTES {
        return Err(refusal(format!("it is over {} MiB", MAX_REFERENCE_BYTES >> 20)));
    }
    Picture::decode(&reference).map_err(refusal)?;
    Ok(Some(Likeness { reference, tolerance }))
}
