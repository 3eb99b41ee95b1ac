//! What a person at a terminal sees and does, through a pseudo-terminal.

use crate::harness::*;

/// The real agents, and a scripted model with these turns. Returns the flags for a run.
fn with_agent(world: &World, preset: &str, model: &str, turns: Value) -> String {
    world
        .commit()
        .set("PATH", &format!("{}:{}", installed("node_modules/.bin"), std::env::var("PATH").unwrap()));
    world.write("spec.json", world.model(turns).to_string());
    format!("run repo --spec spec.json --no-setup --out out --agent {preset} --model {model}")
}

/// `steps` is a list of texts to wait for, each with the keys to type then.
fn on_terminal(world: &World, flags: &str, steps: Value) -> Run {
    let mut command = world.command(&installed("python/bin/python"));
    command.arg(test_program("terminal.py")).arg(steps.to_string()).arg(world.binary());
    world.launch(command.args(shlex::split(flags).unwrap()), "out").wait()
}

fn is_watched_in_words(preset: &str, model: &str) {
    let world = World::with_toolchains();
    let turns = json!([
        ["write_file", {"path": "b.txt", "content": "1\n2\n"}],
        ["shell", {"command": "sleep 3"}],
        "I wrote \u{1b}[2Jb.txt.",
    ]);
    let flags = with_agent(&world, preset, model, turns);
    let run = on_terminal(&world, &format!("{flags} --task write"), json!([["1 files · 2 lines", ""]])).ok();
    let (before, rest) = run.stdout.split_once("Jern receipt").unwrap();
    let screen = format!("{before}[THE RECEIPT]\n{}", &rest[rest.find("==> What next").unwrap()..]);
    let id = run.fact("/run_id").as_str().unwrap();
    let screen = screen.replace(&world.at(""), "").replace(&id[..12], "[RUN]");
    insta::with_settings!({snapshot_path => "snapshots/expected", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(format!("watching_{preset}"), screen);
    });
}

#[test]
fn claude_code_is_watched_in_words() {
    is_watched_in_words("claude", "claude-sonnet-4-5");
}

#[test]
fn codex_is_watched_in_words() {
    is_watched_in_words("codex", "gpt-5-codex");
}

#[test]
fn opencode_is_watched_in_words() {
    is_watched_in_words("opencode", "anthropic/claude-sonnet-4-5");
}

#[test]
fn with_json_a_terminal_gets_no_status_line() {
    let world = World::new();
    let run = on_terminal(&world, "run repo --json --out out -- sleep 1", json!([])).ok();
    assert_lacks(&(run.stdout + &world.outside("cat typescript")), &["Agent 0:0", "What next"]);
    let run = on_terminal(&world, "run repo -- sleep 1", json!([])).ok();
    assert_has(&(run.stdout + &world.outside("cat typescript")), &["Agent 0:0", "What next"]);
}

fn works_in_its_own_interface(preset: &str, model: &str, steps: Value) {
    let world = World::with_toolchains();
    world.baseline(json!({"allow": ["pack:edit"], "edits_within": ["b.txt"]}));
    let turns = json!([["write_file", {"path": "c.txt", "content": "x"}], ["write_file", {"path": "b.txt", "content": "x"}], "All written."]);
    let flags = with_agent(&world, preset, model, turns);
    let run = on_terminal(&world, &format!("{flags} --interactive --task write"), steps).ok();
    run.replied(&["ERROR outside edits_within", "Changed"]);
    assert_eq!((run.paths("changed"), run.fact("/agent")), (vec!["b.txt"], &json!(preset)));
    assert_has(&run.file("conversation.json"), &["All written."]);
}

#[test]
fn claude_code_works_in_its_own_interface() {
    works_in_its_own_interface("claude", "claude-sonnet-4-5", json!([["All written.", "/exit\r"]]));
}

#[test]
fn codex_works_in_its_own_interface() {
    works_in_its_own_interface(
        "codex",
        "gpt-5-codex",
        json!([["Open restricted", "\r"], ["All written.", "/quit\r"]]),
    );
}

#[test]
fn opencode_works_in_its_own_interface() {
    works_in_its_own_interface(
        "opencode",
        "anthropic/claude-sonnet-4-5",
        json!([["All written.", "/exit\r"]]),
    );
}

#[test]
fn interactive_needs_a_preset_and_a_terminal() {
    let world = World::new();
    world.cli(&["run", "repo", "--interactive", "--", "bash"]).refused_with(&["--agent"]);
    world.cli(&["run", "repo", "--interactive", "--agent", "claude"]).refused_with(&["needs a terminal"]);
}
