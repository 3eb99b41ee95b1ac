//! The three ways in to the `jern` server.

use crate::harness::*;

#[test]
fn a_session_over_stdio_shows_only_what_policy_grants() {
    let world = World::new();
    world.baseline(
        json!({"shell_allow": ["sleep"], "deny": ["grep"], "edits_within": ["src/"], "max_files_edited": 3}),
    );
    let messages = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
        json!({"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": {"name": "shell", "arguments": {"command": "sleep 0.2"}}}),
    ];
    world.write(
        "repo/messages",
        format!("not json\n{}", messages.map(|message| format!("{message}\n")).concat()),
    );
    // With no variable at all, as some clients start it.
    let log = world.sh("env -i $(which jern-runner) mcp < messages").ok().log();
    let mut answers: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    // Answers may come in any order. That to the bad line has no id.
    answers.sort_by_key(|answer| answer["id"].as_u64());

    assert_eq!((answers.len(), &answers[0]["error"]["code"]), (4, &json!(-32700)));
    assert_eq!(
        (&answers[1]["result"]["protocolVersion"], &answers[1]["result"]["serverInfo"]["name"]),
        (&json!("2025-06-18"), &json!("jern"))
    );
    assert_has(
        answers[1]["result"]["instructions"].as_str().unwrap(),
        &["`sleep`", "`src/`", "3 files", "no outside host"],
    );
    let tools: Vec<_> =
        answers[2]["result"]["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(
        tools,
        [
            "read_file",
            "list_dir",
            "file_tree",
            "shell",
            "run_tests",
            "read_output",
            "stop_job",
            "git_status",
            "git_diff",
            "git_log",
            "git_blame",
            "policy_check",
            "session_status"
        ]
    );
    assert_eq!(answers[3]["result"]["content"][0]["text"], "[exit status 0]");
}

#[test]
fn http_answers_only_a_local_request_for_the_unguessable_path() {
    let script = r#"
        post() { curl -s -o /tmp/body -w '%{http_code} ' -H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream' \
            -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read_file","arguments":{"path":"a.txt"}}}' "$@"; }
        post "${JERN_MCP_URL%/*}"; post -H 'Origin: http://page.test' "$JERN_MCP_URL"; post -H 'Host: page.test' "$JERN_MCP_URL"
        post "$JERN_MCP_URL"; cat /tmp/body"#;
    assert_has(&World::new().sh(script).ok().log(), &["404 403 403 200 ", r#""text":"one\n""#]);
}

#[test]
fn call_exits_1_on_a_refusal() {
    let world = World::new();
    let run = world.sh(r#"jern-runner call shell '{"command": "exit 4"}'; jern-runner call browser_read || echo "status $?"; pgrep -c chrom || true"#).ok();
    assert_has(
        &run.log(),
        &["[exit status 4]", "refused: mcp__jern__browser_read is not granted", "status 1\n0\n"],
    );
}

#[test]
fn call_works_only_inside_a_sandbox() {
    let world = World::new();
    world.cli(&["call", "list_dir"]).refused_with(&["only inside a sandbox"]);
}

#[test]
fn the_applicable_conformance_scenarios_pass() {
    let script = format!(
        "cd /tmp; for scenario in server-initialize ping tools-list dns-rebinding-protection; do {} server --url $JERN_MCP_URL --scenario $scenario; done",
        installed("node_modules/.bin/conformance")
    );
    let world = World::with_toolchains();
    let log = world.sh_with(json!({"agent": {"read_only": [installed("node_modules")]}}), &script).ok().log();
    assert_eq!(log.matches(", 0 failed").count(), 4, "{log}");
}

#[test]
fn calls_cancelled_when_all_turns_are_taken_are_traced_whole() {
    let script = r#"
        call() { echo '{"jsonrpc":"2.0","id":'$1',"method":"tools/call","params":{"name":"shell","arguments":{"command":"touch /tmp/on'$1'; sleep 300","timeout_s":300}}}'; }
        cancel() { echo '{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":'$1'}}'; }
        { for id in $(seq 33); do call $id; done; until [ "$(ls /tmp | grep -c ^on)" = 32 ]; do sleep 0.02; done
          for id in $(seq 33); do cancel $id; done; } | jern-runner mcp"#;
    let run = World::new().sh(script).ok();
    let counts = ["tool-call", "policy-decision", "tool-result"].map(|event| run.events(event).len());
    assert!(counts[0] >= 32 && counts == [counts[0]; 3], "{counts:?}");
}
