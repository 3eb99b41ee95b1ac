//! What the binary says of itself, all made from its own types: schemas, completions and man pages.

use std::path::Path;
use std::process::ExitCode;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;

use crate::fault::Fault;
use crate::record::console;
use crate::spec::Spec;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum FileKind {
    Spec,
    Baseline,
    Receipt,
}

pub(super) fn schema(kind: FileKind) -> ExitCode {
    let written =
        || SchemaSettings::draft2020_12().with_transform(RecursiveTransform(allow_comments)).into_generator();
    let schema = match kind {
        FileKind::Spec => written().into_root_schema_for::<Spec>(),
        FileKind::Baseline => jern_policy::baseline_schema(written()),
        FileKind::Receipt => {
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

pub(super) fn completions(mut command: clap::Command, shell: clap_complete::Shell) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, env!("CARGO_PKG_NAME"), &mut script);
    // For bash, the generator spells a program's hyphen in two ways, and then no command matches its own case.
    console::print(&String::from_utf8_lossy(&script).replace("jern__subcmd__runner", "jern__runner"));
    ExitCode::SUCCESS
}

pub(super) fn man_pages(command: clap::Command, folder: &Path) -> Result<ExitCode, Fault> {
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    written.map_err(|cause| Fault::broken(format!("cannot write in {}: {cause}", folder.display())))?;
    Ok(ExitCode::SUCCESS)
}
