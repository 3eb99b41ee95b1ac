//! `agent.mcp_servers`, with the real `server-everything`, and a server that misbehaves.

use crate::harness::*;

fn everything(world: &World) -> Value {
    world.baseline(json!({"allow": ["mcp__demo__get-*", "mcp__demo__echo"], "deny": ["mcp__demo__get-env"]}));
    let program = installed("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
    json!({"agent": {"read_only": [installed("node_modules")], "mcp_servers": {"demo": {"command": ["node", program]}}}})
}

/// The servers `a` and `b`, with all their tools granted.
fn unruly(world: &World, more: Value) -> Value {
    let allowed = json!({"network_allow": ["docs.test"]});
    world.baseline(json!({"allow": ["mcp__a__*", "mcp__b__*"], "environment": allowed}));
    world.write("repo/server.py", std::fs::read(test_program("mcp_server.py")).unwrap());
    let server = json!({"command": ["python3", "server.py"], "env": {"GREETING": "good day"}});
    json!({"agent": {"mcp_servers": {"a": merged(server.clone(), more), "b": server}}})
}

#[test]
fn only_the_granted_tools_of_a_server_are_listed() {
    let world = World::with_toolchains();
    let script = r#"curl -s $JERN_MCP_URL -H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream' \
        -d '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}'"#;
    let log = world.sh_with(everything(&world), script).ok().log();
    assert_has(&log, &["\"read_file\"", "\"demo__echo\"", "\"demo__get-sum\""]);
    assert_lacks(&log, &["demo__get-env", "demo__trigger"]);
}

#[test]
fn a_call_to_a_server_is_judged_and_traced() {
    let world = World::with_toolchains();
    let calls = json!([
        ["demo__get-sum", {"a": 2, "b": 3}],
        ["demo__get-env", {}],
        ["demo__get-sum", {"a": "x"}],
        ["demo__get-tiny-image", {}],
        ["demo__get-nothing", {}],
        ["policy_check", {"name": "demo__trigger-long-running-operation"}],
    ]);
    let run = world.calls(everything(&world), calls).ok();
    run.replied(&[
        "is 5",
        "ERROR mcp__demo__get-env is refused by deny",
        "ERROR Invalid",
        "[image/png is left out",
        "ERROR no tool called",
        "denied: mcp__demo__trigger-long-running-operation is not granted",
    ]);
    assert_eq!(run.events("policy-decision")[0]["call"], "mcp__demo__get-sum");
}

#[test]
fn a_server_is_confined_behind_the_proxy() {
    World::as_each_user(|world| {
        let spec = merged(world.write("home/canary", "outside").origin(), unruly(world, json!({})));
        let calls = json!([
            ["a__fetch", {"url": "https://docs.test/hello"}],
            ["a__fetch", {"url": "https://other.test/hello"}],
            ["a__read", {"file": "a.txt"}],
            ["a__read", {"file": world.at("home/canary")}],
        ]);
        let run = world.calls(spec, calls).ok();
        run.replied(&["hello", "403", "one", "No such file"]);
        assert_eq!(run.fact("/network/refused"), &json!({"other.test": 1}));
    });
}

#[test]
fn a_server_that_misbehaves_fails_only_its_own_calls() {
    for (tool, first, later) in [
        ("crash", "ERROR its log ends: out of ink", "ERROR it has stopped"),
        ("flood", "ERROR not asked for", "ERROR not asked for"),
        ("huge", "ERROR over 8 MiB", "ERROR over 8 MiB"),
        ("long", "[cut: ", "good day"),
    ] {
        let world = World::new();
        let calls = json!([[format!("a__{tool}"), {}], ["a__greet", {}], ["b__greet", {}], ["read_file", {"path": "a.txt"}]]);
        world.calls(unruly(&world, json!({})), calls).ok().replied(&[first, later, "good day", "one"]);
    }
}

#[test]
fn a_call_that_hangs_ends_at_its_limit() {
    let world = World::new();
    let run =
        world.calls(unruly(&world, json!({"timeout_s": 5})), json!([["a__hang", {}], ["a__greet", {}]]));
    run.ok().replied(&["ERROR did not answer within 5 s", "good day"]);
}

#[test]
fn a_server_that_does_not_start_is_reported() {
    let world = World::new();
    let spec = unruly(&world, json!({"command": ["no-such-program"]}));
    let run = world.calls(spec, json!([["a__greet", {}], ["b__greet", {}]])).ok();
    run.replied(&["ERROR not found", "good day"]);
    assert_has(&run.stderr, &["the MCP server a did not start"]);
}

#[test]
fn a_server_needs_a_plain_name_and_a_command() {
    let world = World::new();
    for (name, command) in [("jern", json!(["true"])), ("a__b", json!(["true"])), ("a", json!([]))] {
        let spec = json!({"agent": {"mcp_servers": {name: {"command": command}}}});
        world.sh_with(spec, "true").refused_with(&["agent.mcp_servers"]);
    }
}
