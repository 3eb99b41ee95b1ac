//! Secrets reach the agent, and nothing that the runner writes.

use crate::harness::*;

#[test]
fn a_secret_is_in_nothing_that_the_runner_writes() {
    let world = World::new();
    let script = r#"[ "$TOKEN" = "canary-$((6 * 7))-value" ]; printf %s "${TOKEN:0:5}"; sleep 0.2; echo "${TOKEN:5}"
        echo "key=$TOKEN" > leak; printf '\0%s' "$TOKEN" > binary; echo fine > fine; touch "named-$TOKEN"
        jern-runner call shell "{\"command\": \"echo $TOKEN\"}"; curl -s "http://$TOKEN/" -o /dev/null"#;
    let spec = json!({"secrets": {"TOKEN": {"command": ["sh", "-c", "echo canary-$((6 * 7))-value"]}}});
    let run = world.baseline(json!({"allow": ["shell"]})).sh_with(spec, script).ok();
    assert_eq!(
        (run.paths("changed"), run.paths("left_out")),
        (vec!["fine"], vec!["binary", "leak", "named-[secret:TOKEN]"])
    );
    assert!(run.log().starts_with("[secret:TOKEN]\n"));
    assert_has(&run.file("left-out.patch"), &["+key=[secret:TOKEN]", "+\0[secret:TOKEN]"]);
    assert_lacks(&(world.outside("cat out0/*.*") + &run.stdout + &run.stderr), &["canary-42"]);
}

#[test]
fn diagnostics_are_redacted() {
    let world = World::new();
    world.set("JERN_LOG", "trace").set("TOKEN", "canary-value");
    let spec = json!({"secrets": {"TOKEN": {"env": "TOKEN"}}});
    let run = world.baseline(json!({})).sh_with(spec, r#"curl -s "http://$TOKEN/" -o /dev/null"#).ok();
    let report = run.stderr.lines().find(|line| line.contains("the proxy reports")).unwrap();
    assert_has(report, &["[secret:TOKEN]"]);
    assert_lacks(&run.stderr, &["canary-value"]);
}

#[test]
fn a_short_or_missing_secret_is_a_spec_error() {
    let world = World::new();
    world
        .set("SHORT", "1234567")
        .sh_with(json!({"secrets": {"A": {"env": "SHORT"}}}), "true")
        .refused_with(&["secrets.A", "8 bytes"]);
    world
        .sh_with(json!({"secrets": {"A": {"file": "absent"}}}), "true")
        .refused_with(&["cannot read A", "absent"]);
}

#[test]
fn a_secret_that_is_a_word_of_the_traces_format_damages_nothing() {
    let world = World::new();
    let words =
        ["duration_ms", "run-finished", "is_error", "schema_version", "changes.patch", "verification"];
    let secrets = words.iter().enumerate().map(|(number, word)| {
        world.set(&format!("WORD{number}"), word);
        (format!("S{number}"), json!({"env": format!("WORD{number}")}))
    });
    let spec = json!({"secrets": secrets.collect::<Value>()});
    world.baseline(json!({"policy": {"allow": ["shell"]}, "test_command": "true"}));
    let run = world.calls(spec, json!([["shell", {"command": "echo $S0; echo 2 >> a.txt"}]])).ok();
    run.replied(&["[secret:S0]"]);
    assert_eq!((run.fact("/outcome"), run.paths("changed")), (&json!("success"), vec!["a.txt"]));
    world.cli(&["evidence", "verify", "out0"]).ok();
}
