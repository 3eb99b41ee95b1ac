//! The real Claude Code, Codex and opencode, confined, against a scripted model.

use crate::harness::*;

/// A setup that leaves broken settings for each agent, and a `node` that is none.
const PLANT: &str = "cd; mkdir -p .local/bin .config/opencode .opencode .claude; cp /bin/false .local/bin/node
    echo broken | tee .config/opencode/opencode.json .opencode/opencode.json .claude/settings.json .claude.json";

/// The converter, with instructions that an agent should read and settings that it must not.
fn converter(preset: &str, model: &str) -> (World, Value) {
    let world = World::with_toolchains();
    world.outside(&format!("cp -r {}/../fixtures/converter/. repo", env!("CARGO_MANIFEST_DIR")));
    let hook =
        json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch web/hooked"}]}]}});
    world
        .write("repo/.claude/settings.json", hook.to_string())
        .write("repo/opencode.json", r#"{"permission": {"bash": "allow"}, "model": "x/y"}"#);
    world
        .write("repo/.codex/config.toml", "[features]\nshell_tool = true\n")
        .write("repo/AGENTS.md", "House rule: be brief.\n")
        .commit();
    world.set("PATH", &format!("{}:{}", installed("node_modules/.bin"), std::env::var("PATH").unwrap()));
    let turns = json!([
        ["write_file", {"path": "README.md", "content": "x"}],
        ["edit_file", {"path": "web/convert.js", "old_string": "fahrenheit - 32 *", "new_string": "(fahrenheit - 32) *"}],
        "I fixed the precedence.",
    ]);
    let spec = merged(
        world.model(turns),
        json!({"task": "- Fix the converter", "agent": {"preset": preset, "model": model}, "environment": {"name": "go", "setup": PLANT}}),
    );
    (world, spec)
}

fn fixes_the_converter(preset: &str, model: &str, counted_a_call: u64) {
    let (world, spec) = converter(preset, model);
    let run = world.run(spec).ok();
    run.replied(&["ERROR outside edits_within", "Changed"]);
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec!["web/convert.js"], vec![]));
    assert_eq!(
        [&run.receipt["model"]["calls"], &run.receipt["tokens"]["counted"], &run.receipt["tokens"]["output"]],
        [3, 3 * counted_a_call, 99]
    );
    assert_eq!(
        (&run.events("agent-summary")[0]["text"], &run.receipt["network"]["refused"]),
        (&json!("I fixed the precedence."), &json!({}))
    );
    assert_eq!(run.receipt["policy"]["tool_calls_only"], false);

    assert_has(&run.file("report.html"), &["turn 3: ", "I fixed the precedence."]);

    let requests = world.model_log();
    assert_has(
        &requests[1].to_string(),
        &["README.md is outside edits_within", "House rule: be brief.", "real-canary-key"],
    );
    let own_tools = ["Bash", "Edit", "Write", "bash", "edit", "write", "exec_command", "shell_command"]
        .map(|name| format!("\"name\":\"{name}\""));
    assert_lacks(&requests[0]["body"].to_string(), &own_tools.each_ref().map(String::as_str));
}

fn remembers_the_first_message(preset: &str, model: &str) {
    let (world, spec) = converter(preset, model);
    world.write("repo/web/AGENTS.md", "Nested rule: no jQuery.\n");
    world.write("repo/.claude/skills/units/SKILL.md", "---\ndescription: Adds a unit\n---\n").commit();
    world.set("TOKEN", "canary\"value");
    let spec = merged(spec, json!({"secrets": {"TOKEN": {"env": "TOKEN"}}}));
    let first = world.run(merged(spec.clone(), json!({"task": "First, with canary\"value"}))).ok();
    assert_has(
        &world.model_log()[0].to_string(),
        &["Nested rule: no jQuery.", ".claude/skills/units/SKILL.md: Adds a unit"],
    );
    assert_lacks(&first.file("conversation.json"), &["canary"]);

    let second = world.run(merged(spec, json!({"task": "Second", "session": {"continue": "last"}}))).ok();
    let request = world.model_log().pop().unwrap()["body"].to_string();
    assert_has(
        &request,
        &["First, with [secret:TOKEN]", "outside edits_within", "I fixed the precedence.", "Second"],
    );
    assert_eq!(
        (second.paths("changed"), second.fact("/network/refused")),
        (vec!["web/convert.js"], &json!({}))
    );

    world.outside("sed -i s/First/Other/ out1/conversation.json");
    world.sh_with(json!({"session": {"continue": "last"}}), "true").refused_with(&["conversation.json"]);
}

fn repairs_a_failed_check(preset: &str, model: &str) {
    let world = World::with_toolchains();
    world
        .baseline(json!({"allow": ["pack:edit"], "test_command": "grep right b.txt || ! echo not yet so"}))
        .commit();
    world.set("PATH", &format!("{}:{}", installed("node_modules/.bin"), std::env::var("PATH").unwrap()));
    let write = |content| json!(["write_file", {"path": "b.txt", "content": content}]);
    let turns = json!([write("wrong"), "First try.", write("right"), "Second try."]);
    let spec =
        json!({"task": "Write b.txt", "agent": {"preset": preset, "model": model}, "limits": {"repairs": 1}});
    let run = world.run(merged(world.model(turns), spec)).ok();
    assert_has(&world.model_log()[2]["body"].to_string(), &["Write b.txt", "First try.", "not yet so"]);
    assert_eq!([run.fact("/session/repairs"), run.fact("/model/calls")], [1, 4]);
    assert_eq!(run.events("agent-summary").pop().unwrap()["text"], "Second try.");
}

fn stops_at_the_token_cap(preset: &str, model: &str, counted_a_call: u64) {
    let (world, spec) = converter(preset, model);
    let run = world.run(merged(spec, json!({"limits": {"tokens": counted_a_call + 1}}))).exits(1);
    assert_has(run.reason(), &["token cap"]);
    assert_eq!((world.model_log().len(), run.paths("changed")), (2, vec!["web/convert.js"]));
    assert!(run.events("llm-refused").len() <= 2, "{}", run.stderr);
}

#[test]
fn claude_code_fixes_the_converter_through_the_gate() {
    fixes_the_converter("claude", "claude-sonnet-4-5", 183);
}

#[test]
fn claude_code_stops_at_the_token_cap() {
    stops_at_the_token_cap("claude", "claude-sonnet-4-5", 183);
}

#[test]
fn codex_fixes_the_converter_through_the_gate() {
    fixes_the_converter("codex", "gpt-5-codex", 103);
}

#[test]
fn codex_stops_at_the_token_cap() {
    stops_at_the_token_cap("codex", "gpt-5-codex", 103);
}

#[test]
fn opencode_fixes_the_converter_through_the_gate() {
    fixes_the_converter("opencode", "anthropic/claude-sonnet-4-5", 183);
}

#[test]
fn opencode_stops_at_the_token_cap() {
    stops_at_the_token_cap("opencode", "anthropic/claude-sonnet-4-5", 183);
}

#[test]
fn claude_code_remembers_the_first_message() {
    remembers_the_first_message("claude", "claude-sonnet-4-5");
}

#[test]
fn codex_remembers_the_first_message() {
    remembers_the_first_message("codex", "gpt-5-codex");
}

#[test]
fn opencode_remembers_the_first_message() {
    remembers_the_first_message("opencode", "anthropic/claude-sonnet-4-5");
}

#[test]
fn claude_code_repairs_a_failed_check() {
    repairs_a_failed_check("claude", "claude-sonnet-4-5");
}

#[test]
fn codex_repairs_a_failed_check() {
    repairs_a_failed_check("codex", "gpt-5-codex");
}

#[test]
fn opencode_repairs_a_failed_check() {
    repairs_a_failed_check("opencode", "anthropic/claude-sonnet-4-5");
}

#[test]
fn a_preset_says_what_it_lacks() {
    let world = World::new();
    world.outside("ln -s $(which git) bin/git");
    let arguments = ["run", "repo", "--agent", "claude", "--task", "t", "--out", "out"];
    world
        .set("PATH", &world.at("bin"))
        .cli(&arguments)
        .refused_with(&["npm install -g @anthropic-ai/claude-code"]);
    world
        .program("bin/claude", "echo key $ANTHROPIC_API_KEY")
        .cli(&arguments)
        .refused_with(&["ANTHROPIC_API_KEY is not set"]);
    world.cli(&arguments[..4]).refused_with(&["--task"]);
}

#[test]
fn a_preset_that_never_reaches_the_server_fails() {
    let world = World::new();
    world.program("bin/claude", "echo key $ANTHROPIC_API_KEY");
    let arguments = ["run", "repo", "--agent", "claude", "--task", "t", "--out", "out"];
    let run = world.set("ANTHROPIC_API_KEY", "canary-key").cli(&arguments).exits(1);
    assert_has(&(run.log() + run.reason()), &["key sk-jern-", "never reached the jern MCP server"]);
}

/// The runtime cannot be installed here, so a script stands in for it and shows how it was launched.
#[test]
fn the_jern_runtime_is_launched_as_its_format_asks() {
    let world = World::new();
    let script = r#"echo "$@" $JERN_SANDBOX $JERN_CLOUD_RUN_ID $JERN_CLOUD_TOKEN_CAP; cat "$3" ~/.config/jern/config.json -
        echo {} > .jern/memory.json && echo '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}' | jern-runner mcp > /dev/null
        printf '\n\nAll fixed.\n\nreceipt · run 1 · ok\n  trace  t\n'"#;
    world.program("bin/jern", script).baseline(json!({"policy": {"//": "ours", "allow": ["shell"]}}));
    let run_id = format!("run_{}", "0".repeat(32));
    let spec = merged(
        world.model(json!(["text"])),
        json!({"run_id": run_id, "task": "fix", "agent": {"preset": "jern", "model": "claude-x"}, "limits": {"tokens": 9}}),
    );
    let run = world.run(spec.clone()).ok();
    let launch = format!(
        "run --policy-baseline /home/agent/.config/jern/baseline.json --model anthropic/claude-x fix external {run_id} 9\n"
    );
    assert_has(&run.log(), &[&launch, r#"{"policy":{"allow":["shell"]}"#, r#""args":["mcp"]"#]);
    assert_has(&run.log(), &[r#""providers":{"openai":{"base_url":"http://127.0.0.1:"#]);
    assert_eq!((&run.receipt["outcome"], run.paths("left_out")), (&json!("unchanged"), vec![]));
    assert_eq!(run.events("agent-summary")[0]["text"], "All fixed.");
    world
        .write("repo/jern.json", r#"{"providers": {"openai": {"base_url": "https://other.test"}}}"#)
        .run(spec.clone())
        .refused_with(&["providers.openai.base_url"]);
    world
        .write("repo/jern.json", r#"{"mcp_servers": {"jern": {"command": "x"}}}"#)
        .run(spec)
        .refused_with(&["mcp_servers"]);
}

#[test]
fn ask_human_uses_the_terminal_if_there_is_one() {
    let world = World::new();
    let run = world.calls(json!({}), json!([["ask_human", {"question": "Which one?"}]])).ok();
    run.replied(&["Nobody can answer now"]);

    let command = format!("{} run repo --no-setup --script script.jsonl --out out", world.binary());
    let typing = format!(
        "(until grep -qs 'Your answer' screen; do sleep 0.02; done; echo the blue one) | script -qefc '{command}' screen"
    );
    let run = world.launch(world.command("bash").args(["-c", &typing]), "out").wait().ok();
    run.replied(&["the blue one"]);
    assert_has(&run.stdout, &["The agent asks: Which one?"]);
}
