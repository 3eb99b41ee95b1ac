//! `jern-runner demo`: an ordinary attempt, on a fixture that the binary carries.

use std::process::ExitCode;

use include_dir::{Dir, include_dir};
use jern_sandbox::View;

use crate::cli::Output;
use crate::failure::Failure;
use crate::scratch::Scratch;
use crate::spec::Spec;
use crate::{chromium, operator};

static CONVERTER: Dir = include_dir!("$CARGO_MANIFEST_DIR/../fixtures/converter");
static DEMO: Dir = include_dir!("$CARGO_MANIFEST_DIR/../fixtures/demo");

pub(super) async fn run(output: Output) -> Result<ExitCode, Failure> {
    chromium::find(None, &mut View::system())
        .map_err(|why| Failure::bad(format!("the demo needs a browser. {why}")))?;
    operator::find_program("python3")
        .ok_or_else(|| Failure::bad("the demo needs python3; run `sudo apt-get install python3`"))?;
    let scratch = Scratch::create()?;
    for (name, files) in [("converter", &CONVERTER), ("demo", &DEMO)] {
        let folder = scratch.path().join(name);
        std::fs::create_dir(&folder).and_then(|()| files.extract(&folder))?;
    }
    super::run(Spec::from_file(&scratch.path().join("demo/spec.json"))?, output).await
}
