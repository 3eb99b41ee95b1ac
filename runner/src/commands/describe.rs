//! What the binary says of itself, all made from its own types: schemas, completions and man pages.

use std::path::Path;
use std::process::ExitCode;

use clap::CommandFactory;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;

use crate::cli::{Cli, Format};
use crate::console;
use crate::failure::Failure;
use crate::spec::Spec;

pub(super) fn schema(format: Format) -> ExitCode {
    let written =
        || SchemaSettings::draft2020_12().with_transform(RecursiveTransform(allow_comments)).into_generator();
    let schema = match format {
        Format::Spec => written().into_root_schema_for::<Spec>(),
        Format::Baseline => jern_policy::baseline_schema(written()),
        Format::Receipt => {
            let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
            generator.into_root_schema_for::<jern_evidence::Receipt>()
        }
    };
    console::print(&format!("{:#}\n", schema.as_value()));
    ExitCode::SUCCESS
}

/// In what people write, any object may have a `"//"` key.
fn allow_comments(schema: &mut Schema) {
    if schema.get("additionalProperties").is_some() {
        schema.insert("patternProperties".to_owned(), serde_json::json!({"^//$": true}));
    }
}

pub(super) fn completions(shell: clap_complete::Shell) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
    // For bash, the generator spells a program's hyphen in two ways, and then no command matches its own case.
    console::print(&String::from_utf8_lossy(&script).replace("jern__subcmd__runner", "jern__runner"));
    ExitCode::SUCCESS
}

pub(super) fn man_pages(folder: &Path) -> Result<ExitCode, Failure> {
    let written =
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.map_err(|cause| Failure::broken(format!("cannot write in {}: {cause}", folder.display())))?;
    Ok(ExitCode::SUCCESS)
}
