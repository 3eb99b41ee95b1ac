//! The runner's own checks on what will be published.

use crate::harness::*;

#[test]
fn the_test_command_runs_on_a_copy_of_only_what_will_be_published() {
    let world = World::new();
    let test = "test -e src/fixed && test ! -e outside && test ! -e ignored && test ! -e ~/note && test -z \"${JERN_MCP_URL-}\" && test $TOKEN && touch src/by-test";
    world
        .write("repo/.gitignore", "ignored\n")
        .baseline(json!({"policy": {"edits_within": ["src"]}, "test_command": test}));
    let spec = json!({"secrets": {"TOKEN": {"env": "SOURCE"}}});
    let passed = world
        .set("SOURCE", "long-enough")
        .sh_with(spec, "mkdir src; touch src/fixed outside ignored ~/note")
        .ok();
    assert_eq!(
        (&passed.receipt["verification"]["status"], passed.paths("changed")),
        (&json!("passed"), vec!["src/fixed"])
    );
}

#[test]
fn a_failed_test_command_fails_the_attempt_with_its_work_saved() {
    let world = World::new();
    world.baseline(json!({"policy": {"edits_within": ["src"]}, "test_command": "test -e src/fixed"}));

    let failed = world.sh("mkdir src; touch src/other").exits(1);
    assert_has(failed.reason(), &["verification failed: test_command: it exited with status 1"]);
    assert_eq!(failed.paths("changed"), ["src/other"]);
}

#[test]
fn criteria_run_apart_from_the_agents_browsing() {
    let world = World::new();
    world.baseline(json!({}));
    let criterion = |name, serve, expect| json!({"name": name, "serve": serve, "steps": [{"tool": "browser_open", "input": {"url": "http://127.0.0.1:8000/"}, "expect": expect}]});
    let acceptance = [
        criterion("slow server", "sleep 1; python3 -m http.server 8000", "made by the agent"),
        criterion("wrong text", "python3 -m http.server 8000 &", "something else"),
        criterion("no server", "exit 3", "127.0.0.1"),
    ];
    let run =
        world.sh_with(json!({"acceptance": acceptance}), "echo made by the agent > index.html").exits(1);
    assert_has(
        run.reason(),
        &["wrong text: step 1 expected \"something else\"", "no server: serve exited with status 3"],
    );
    assert_has(&run.stdout, &["failed: wrong text, no server; passed: slow server; 2 pages"]);
    assert_eq!(
        (&run.receipt["browser"]["pages"], &run.receipt["policy"]["allowed"], run.paths("changed")),
        (&json!(0), &json!(0), vec!["index.html"])
    );
    assert_has(&world.outside("ls out0/browser/screenshots"), &["slow-server.jpg", "wrong-text.jpg"]);
}

#[test]
fn a_check_gets_the_declared_services() {
    let world = World::new();
    world.baseline(json!({"environment": {"services": ["redis"]}, "test_command": "redis-cli -u $REDIS_URL ping | grep PONG"})).sh("true").ok();
}

#[test]
fn a_check_fails_at_its_time_limit() {
    let world = World::new();
    let run = world
        .baseline(json!({"test_command": "sleep 300"}))
        .sh_with(json!({"limits": {"verification_s": 1}}), "true")
        .exits(1);
    assert_has(run.reason(), &["did not finish within 1 s"]);
}
