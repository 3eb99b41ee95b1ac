//! The JSON Schema of a baseline, in the form that `policy init` writes.

use schemars::{JsonSchema, Schema, SchemaGenerator};

use crate::rules::{Environment, Rules};

/// What an agent may do in a repository. The runner also reads a bare policy, without this wrapper.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "`Document` reads these keys one by one, to tell the dialects apart")]
struct Baseline {
    policy: Rules,
    environment: Option<Environment>,
    /// The shell command that `run_tests` runs, and that verifies the change.
    test_command: Option<String>,
}

/// The JSON Schema of a baseline.
pub fn baseline_schema(generator: SchemaGenerator) -> Schema {
    generator.into_root_schema_for::<Baseline>()
}
