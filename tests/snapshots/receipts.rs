//! The progress and the receipt of an attempt, for each way that it can end.

use nix::sys::signal::Signal;

use super::*;

/// Compares the progress, the table on the terminal, and the table in `receipt.md`.
fn check_attempt(world: &World, run: &Run, name: &str) {
    let mut transcript = Transcript::new(world);
    transcript.add("$ jern-runner run --spec spec.json", run);
    transcript.add_text("receipt.md", &run.file("receipt.md"));
    transcript.check(name);
}

#[test]
fn a_verified_change_is_a_success() {
    let world = World::new();
    let policy = json!({
        "allow": ["pack:edit"],
        "shell_allow": ["touch"],
        "edits_within": ["src/"],
        "protected_paths": ["src/db/"],
        "max_files_edited": 2,
        "max_lines_changed": 10,
    });
    world.baseline(json!({"policy": policy, "test_command": "test -e src/new"}));
    let calls = json!([
        ["write_file", {"path": "src/new", "content": "1\n2\n"}],
        ["write_file", {"path": "a.txt", "content": ""}],
        ["shell", {"command": "rm a.txt"}],
        ["shell", {"command": "touch outside"}],
    ]);
    check_attempt(&world, &world.calls(json!({"machine": "shared-2x"}), calls).ok(), "receipt_success");
}

#[test]
fn a_change_that_nothing_checked_says_so() {
    let world = World::new();
    check_attempt(&world, &world.sh("mv a.txt b.txt").ok(), "receipt_unchecked");
}

#[test]
fn no_change_is_unchanged() {
    let world = World::new();
    check_attempt(&world, &world.sh("true").ok(), "receipt_unchanged");
}

#[test]
fn an_agent_that_fails_is_a_failure() {
    let world = World::new();
    check_attempt(&world, &world.sh("echo two >> a.txt; exit 7").exits(1), "receipt_agent_failed");
}

#[test]
fn a_failed_check_is_a_failure() {
    let world = World::new();
    world.baseline(json!({"policy": {}, "test_command": "exit 3"}));
    let criterion = json!({"name": "a.txt is kept", "steps": [{"tool": "list_dir", "expect": "a.txt"}]});
    let run = world.sh_with(json!({"acceptance": [criterion]}), "echo two >> a.txt").exits(1);
    check_attempt(&world, &run, "receipt_check_failed");
}

#[test]
fn a_change_over_a_limit_is_a_failure() {
    let world = World::new();
    world.baseline(json!({"policy": {"max_files_edited": 1}}));
    check_attempt(&world, &world.sh("touch x y").exits(1), "receipt_over_limit");
}

#[test]
fn a_failed_setup_is_a_failure() {
    let world = World::new();
    let run = world.sh_with(crate::setup::setup("exit 4"), "true").exits(1);
    check_attempt(&world, &run, "receipt_setup_failed");
}

#[test]
fn the_time_limit_is_timed_out() {
    let world = World::new();
    let run = world.sh_with(json!({"limits": {"time_s": 1}}), "sleep 300").exits(124);
    check_attempt(&world, &run, "receipt_timed_out");
}

#[test]
fn a_signal_is_interrupted() {
    let world = World::new();
    let mut running = world.start(shell_agent("echo two >> a.txt; echo ready; sleep 300"));
    running.wait_for("agent.log", "ready");
    running.signal(Signal::SIGTERM);
    check_attempt(&world, &running.wait().exits(130), "receipt_interrupted");
}

#[test]
fn hosts_are_counted_by_name() {
    let world = World::new();
    world.baseline(json!({"policy": {}, "environment": {"network_allow": ["docs.test"]}}));
    let run = world.sh_with(world.origin(), "curl -s http://docs.test/hello http://other.test/ > /dev/null");
    check_attempt(&world, &run.ok(), "receipt_network");
}

#[test]
fn model_calls_are_priced() {
    let world = World::new();
    let prices = json!({"gateway": {"prices": {"m": {"input": 10, "output": 100}}}});
    let ask = r#"curl -s -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/v1/messages -d '{"model": "m"}' > /dev/null"#;
    check_attempt(
        &world,
        &world.sh_with(merged(world.model(json!(["text"])), prices), ask).ok(),
        "receipt_model",
    );
}

#[test]
fn a_push_is_named() {
    let world = World::new();
    world.commit().outside("git clone -q --bare repo remote.git");
    let run = world.sh_with(json!({"publish": {"remote": "remote.git", "branch": "work"}}), "touch b").ok();
    check_attempt(&world, &run, "receipt_published");
}
