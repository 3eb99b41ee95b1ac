//! Proof: the verdict, on real test runners, and what can be done with it.

mod gate;
mod pictures;
mod runs;
mod slow;
mod table;

use crate::harness::*;

/// A world whose operator has pytest, Node.js and Rust, and whose repository has these files and this test command.
fn project(test_command: &str, files: &[(&str, &str)]) -> World {
    let world = World::with_toolchains();
    world.set("PATH", &format!("{}:{}", installed("python/bin"), std::env::var("PATH").unwrap()));
    world.files(files).baseline(json!({"test_command": test_command}));
    world
}

/// The verdict, and each list of tests that is not empty, as in `proven; fixed: a, b`.
fn summary(run: &Run) -> String {
    let mut parts = vec![run.fact("/proof/verdict").as_str().unwrap().to_owned()];
    for list in ["fixed", "broken", "still_failing", "removed", "skipped", "changed", "flaky"] {
        let names = run.fact(&format!("/proof/tests/{list}")).as_array().unwrap();
        let names: Vec<_> = names.iter().map(|name| name.as_str().unwrap()).collect();
        if !names.is_empty() {
            parts.push(format!("{list}: {}", names.join(", ")));
        }
    }
    parts.join("; ")
}

/// How many sandboxes ran a check.
fn checks_run(run: &Run) -> usize {
    run.events("sandbox-started").iter().filter(|event| event["phase"] == "verification").count()
}
