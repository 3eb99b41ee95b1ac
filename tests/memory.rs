//! No message takes the runner past 200 MiB. `make bench ONLY=memory` sends the same ones at their full bounds.

use std::process::Command;

use crate::harness::*;

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../bench/clients");
const MOST_KIB: u64 = 200 << 10;

/// Has the agent send one case of `large.py`, of up to 8 MiB.
#[track_caller]
fn stays_small(case: &str) -> Run {
    let world = World::new();
    let allow = ["pack:edit", "mcp__jern__fetch_page", "mcp__jern__browser_*"];
    world.baseline(
        json!({"policy": {"allow": allow}, "environment": {"network_allow": ["origin.test:8080"]}}),
    );
    world.outside(&format!("cp '{CLIENTS}/large.py' repo"));
    world.serve(8080, Command::new("/usr/bin/python3").args(["repo/large.py", "serve", "8080"]));
    let spec = json!({
        "agent": {"command": ["python3", "large.py", "send", case, "8"]},
        "gateway": {"url": "http://127.0.0.1:8080"},
        "network": {"resolve": {"origin.test:8080": "127.0.0.1:8080"}},
    });
    let run = world.start_under(&["/usr/bin/python3", &format!("{CLIENTS}/peak.py")], spec).wait().ok();
    let peak: u64 = run.stdout.rsplit("peak ").next().unwrap().trim().parse().unwrap();
    assert!((1..MOST_KIB).contains(&peak), "{case} took {peak} KiB");
    run
}

#[test]
fn a_tool_call_of_many_values_is_refused_in_little_memory() {
    stays_small("tool-values");
}

#[test]
fn a_long_pattern_is_refused_in_little_memory() {
    stays_small("tool-pattern");
}

#[test]
fn a_patch_of_millions_of_lines_is_refused_in_little_memory() {
    stays_small("tool-short-lines");
}

#[test]
fn a_reply_of_many_values_is_metered_in_little_memory() {
    for case in ["reply-values", "reply-stream"] {
        assert_eq!(stays_small(case).fact("/tokens/counted"), 2);
    }
}

#[test]
fn a_page_of_deep_markup_is_read_in_little_memory() {
    stays_small("page-styles");
    stays_small("page-quotes");
}

#[test]
fn a_page_that_logs_many_values_takes_little_memory() {
    stays_small("browser-values");
}
