//! `jern-runner demo`: an ordinary attempt, on a fixture that the binary carries.

use std::process::ExitCode;

use include_dir::{Dir, include_dir};
use jern_sandbox::View;

use super::flags::Output;
use super::run::carry_out;
use crate::confine::{Scratch, chromium};
use crate::fault::Fault;
use crate::operator;
use crate::plan::Plan;
use crate::spec::Spec;

static CONVERTER: Dir = include_dir!("$CARGO_MANIFEST_DIR/../fixtures/converter");
static DEMO: Dir = include_dir!("$CARGO_MANIFEST_DIR/../fixtures/demo");

pub(super) async fn run(output: Output) -> Result<ExitCode, Fault> {
    chromium::find(None, &mut View::system())
        .map_err(|why| Fault::bad(format!("the demo needs a browser. {why}")))?;
    operator::find_program("python3")
        .ok_or_else(|| Fault::bad("the demo needs python3; run `sudo apt-get install python3`"))?;
    let scratch = Scratch::create()?;
    for (name, files) in [("converter", &CONVERTER), ("demo", &DEMO)] {
        let folder = scratch.path().join(name);
        std::fs::create_dir(&folder).and_then(|()| files.extract(&folder))?;
    }
    let spec = Spec::load(Some(&scratch.path().join("demo/spec.json")))?;
    carry_out(Plan::new(spec, output.out)?, output.json).await
}
