//! Declared services, against real PostgreSQL and Redis.

use crate::harness::*;

fn declaring(world: &World, services: &[&str]) {
    world.baseline(json!({"policy": {"allow": ["shell", "mcp__jern__start_service"]}, "environment": {"services": services}}));
}

#[test]
fn a_started_service_runs_in_a_sandbox_of_its_own() {
    World::as_each_user(|world| {
        declaring(world, &["postgres:99", "redis", "mysql:8"]);
        let run = world.calls(
            json!({}),
            json!([
                ["shell", {"command": "psql $DATABASE_URL -c 'select 1'"}],
                ["start_service", {"name": "postgres"}],
                ["shell", {"command": "psql -q $DATABASE_URL -c 'create table t as select 42 a'; psql -Atc 'select a from t'; pgrep -c postgres"}],
                ["shell", {"command": "psql -Atc \"select pg_ls_dir('/workspace')\""}],
                ["start_service", {"name": "postgres:99"}],
                ["start_service", {"name": "redis"}],
                ["shell", {"command": "redis-cli -u $REDIS_URL ping"}],
                ["start_service", {"name": "postgres:15"}],
                ["start_service", {"name": "mysql"}],
            ]),
        );
        let run = run.ok();
        let replies = run.replied(&[
            "refused",
            "ready on 127.0.0.1:5432",
            "42\n0\n",
            "data",
            "already",
            "ready",
            "PONG",
            "ERROR not declared",
            "ERROR address",
        ]);
        assert_lacks(&replies[3], &["a.txt"]);
        assert_eq!(run.receipt["services"]["started"], json!(["postgres:99", "redis"]));
        assert_has(&run.stdout, &["since 99 is not installed"]);
        assert_eq!(
            (run.events("sandbox-sealed").len(), &run.receipt["network"]["contacts"]),
            (3, &json!({}))
        );
    });
}

#[test]
fn a_sidecar_appears_at_the_usual_port() {
    let world = World::new();
    declaring(&world, &["redis:7"]);
    world.serve(
        7379,
        std::process::Command::new("redis-server").args([
            "--port",
            "7379",
            "--bind",
            "127.0.0.1",
            "--save",
            "",
        ]),
    );
    let spec = json!({"services": {"redis:7": {"address": "127.0.0.1:7379"}}});
    let set = json!(["shell", {"command": "redis-cli -u $REDIS_URL set key inside"}]);
    world
        .calls(spec, json!([set, ["start_service", {"name": "redis:7"}], set]))
        .ok()
        .replied(&["refused", "sidecar", "OK"]);
    assert_eq!(world.outside("redis-cli -p 7379 get key"), "inside\n");
}

#[test]
fn a_server_that_is_not_installed_is_named_with_its_package() {
    let world = World::new();
    declaring(&world, &["redis:7"]);
    world.outside("ln -s $(which git) bin/git");
    let run = world
        .set("PATH", &world.at("bin"))
        .calls(json!({}), json!([["start_service", {"name": "redis"}]]))
        .ok();
    run.replied(&["ERROR apt-get install redis-server"]);
    assert_eq!(run.receipt["services"]["started"], json!([]));
}

#[test]
fn a_service_that_only_verification_started_is_on_the_receipt() {
    let world = World::new();
    world.baseline(json!({"policy": {}, "environment": {"services": ["redis:99"]}, "test_command": "redis-cli -u $REDIS_URL ping"}));
    let run = world.sh("true").ok();
    assert_eq!(run.receipt["services"]["started"], json!(["redis:99"]));
    assert_has(&run.stdout, &["since 99 is not installed"]);
}

#[test]
fn a_sidecar_that_is_slow_to_start_is_waited_for() {
    let world = World::new();
    declaring(&world, &["redis:7"]);
    world.write("script.jsonl", r#"{"tool": "start_service", "input": {"name": "redis:7"}}"#);
    let services = json!({"redis:7": {"address": "127.0.0.1:7379"}});
    let mut running = world.start(json!({"agent": {"script": "script.jsonl"}, "services": services}));
    running.wait_for("trace.jsonl", "policy-decision");
    let late = "sleep 15; exec redis-server --port 7379 --bind 127.0.0.1 --save ''";
    world.serve(7379, std::process::Command::new("sh").args(["-c", late]));
    running.wait().ok().replied(&["sidecar"]);
}
