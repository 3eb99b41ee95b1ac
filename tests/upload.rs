//! Delivering evidence to the control plane's stand-in, to a folder, and to a real S3 server.

use std::process::Command;

use crate::harness::*;

pub(crate) fn plane(world: &World, faults: Value) -> Value {
    world.write("faults.json", faults.to_string()).write("token", "run-canary-token");
    world.serve(9300, Command::new("/usr/bin/python3").arg(test_program("plane.py")));
    json!({"evidence": {"url": "http://127.0.0.1:9300", "token": {"file": "token"}}})
}

fn store(world: &World, url: &str) -> Value {
    let recipient = world.outside(
        "age-keygen -o identity 2>/dev/null; age-keygen -o stranger 2>/dev/null; age-keygen -y identity",
    );
    json!({"evidence": {"url": url, "recipients": [recipient.trim()]}})
}

fn browse(world: &World, spec: Value) -> Run {
    let calls = json!([["browser_open", {"url": "http://docs.test/"}], ["browser_screenshot", {}], ["write_file", {"path": "plain-canary", "content": ""}], ["nope", {}]]);
    world.calls(merged(merged(world.origin(), json!({"policy": {"browser": true}})), spec), calls)
}

#[test]
fn an_upload_outlasts_a_faulty_control_plane() {
    let world = World::new();
    let run = browse(
        &world,
        plane(&world, json!({"trace": [503, "drop"], "receipt": ["stall"], "browser": [413]})),
    )
    .ok();
    let routes = [("trace", "x-ndjson"), ("receipt", "json"), ("changes", "zstd"), ("complete", "json")];
    let id = run.receipt["run_id"].as_str().unwrap();
    assert_eq!(
        world.outside("cat plane/log"),
        routes
            .map(|(route, kind)| format!(
                "/v1/runs/{id}/{route} Bearer run-canary-token application/{kind}\n"
            ))
            .concat()
    );
    assert_eq!(world.outside("cmp plane/trace out0/trace.jsonl; cmp plane/receipt out0/receipt.json; tar --zstd -tf plane/changes"), "changes.patch\n");
    assert_has(
        &world.outside("cat plane/complete"),
        &["\"outcome\":\"success\"", &jern_evidence::sha256(run.file("receipt.json"))],
    );
    assert_has(&run.stderr, &["the pictures were not delivered"]);
}

#[test]
fn evidence_that_keeps_being_refused_can_be_sent_later() {
    let world = World::new();
    let run = world.sh_with(plane(&world, json!({"receipt": [500, 500, 500, 500, 500]})), "true").exits(1);
    assert_has(&run.stderr, &["not delivered", "evidence upload"]);
    assert!(
        run.receipt["outcome"] == "unchanged"
            && !world.path("plane/complete").exists()
            && !run.file("delivery.json").contains("canary")
    );
    world.cli(&["evidence", "upload", "out0"]).ok();
    assert_has(&world.outside("cat plane/complete"), &["\"outcome\":\"success\""]);

    world.outside("chmod 644 out0/delivery.json");
    world.cli(&["evidence", "upload", "out0"]).refused_with(&["--spec"]);
}

#[test]
fn a_destination_that_would_expose_the_evidence_is_refused() {
    let world = World::new();
    world.sh_with(json!({"evidence": {"url": "http://docs.test"}}), "true").refused_with(&["must be https"]);
    world.sh_with(json!({"evidence": {"url": "file:///x"}}), "true").refused_with(&["needs recipients"]);
}

/// Uploads, lists, fetches, purges and audits.
fn round_trip(world: &World, url: &str, while_stored: impl Fn(&str)) {
    let spec = store(world, url);
    let run = browse(world.set("USER", "=cmd()"), spec.clone()).ok();
    let id = run.receipt["run_id"].as_str().unwrap();
    let evidence = |arguments: &[&str]| world.cli(&[&["evidence"], arguments].concat());
    evidence(&["upload", "out0"]).ok();
    assert_has(
        &world.sh_with(merged(spec, json!({"run_id": id})), "true").exits(1).stderr,
        &["written once"],
    );
    assert_has(&evidence(&["list", url, "--identity", "identity"]).ok().stdout, &[id, "success"]);
    evidence(&["fetch", url, id, "--identity", "stranger", "--out", "fetched"]).exits(1);
    evidence(&["fetch", url, id, "--identity", "identity", "--out", "fetched"]).ok();
    world.outside("diff -r -x agent.log -x delivery.json out0 fetched");
    while_stored(id);

    assert_has(&evidence(&["purge", url, "--older-than", "1"]).ok().stdout, &["Removed 0 runs"]);
    assert_has(
        &evidence(&["purge", url, "--older-than", "0", "--dry-run"]).ok().stdout,
        &[id, "Would remove 1 run"],
    );
    assert_has(&evidence(&["purge", url, "--older-than", "0"]).ok().stdout, &["Removed 1 run"]);
    assert_eq!(evidence(&["list", url]).ok().stdout, "");
    assert_has(
        &evidence(&["audit", url]).ok().stdout,
        &[r#""outcome":"success","denied":1,"refused":0"#, r#""action":"fetch""#, r#""action":"purge""#],
    );
    assert_has(
        &evidence(&["audit", url, "--format", "csv"]).ok().stdout,
        &[&format!("\"upload\",\"{id}\",\"'=cmd()\",\"success\",1,0\r\n")],
    );
}

#[test]
fn a_folder_serves_as_an_untrusted_store() {
    let world = World::new();
    let url = format!("file://{}", world.at("store"));
    round_trip(&world, &url, |id| {
        world.outside("grep -q plain-canary out0/trace.jsonl; ! grep -r plain-canary store");
        world.outside(&format!("age -d -i identity store/{id}/trace.jsonl.age | cmp - out0/trace.jsonl"));
        let fetch = |out| world.cli(&["evidence", "fetch", &url, id, "--identity", "identity", "--out", out]);
        world.outside(&format!("tar --zstd -cPf - --transform 's,^,../escaped-,' ca.pem | age -r $(age-keygen -y identity) > store/{id}/browser.tar.zst.age"));
        assert_has(&fetch("forged").exits(1).stderr, &["no file of an attempt's"]);
        assert!(!world.path("escaped-ca.pem").exists() && !world.path("forged").exists());
        world.outside(&format!("rm store/{id}/browser.tar.zst.age"));
        fetch("partial").ok();
        assert_has(
            &world.cli(&["evidence", "verify", "partial"]).ok().stdout,
            &["absent", "browser/log.jsonl"],
        );
    });
}

#[test]
fn a_real_s3_server_serves_as_a_store() {
    let world = World::new();
    round_trip(&world, &format!("{}/evidence", world.s3()), |_| {});
}

#[test]
fn many_writers_lose_no_audit_record() {
    let world = World::new();
    let url = format!("file://{}", world.at("store"));
    let spec = merged(store(&world, &url), shell_agent("true"));
    [(); 8].map(|()| world.start(spec.clone())).into_iter().for_each(|running| _ = running.wait().ok());
    assert_eq!(world.cli(&["evidence", "audit", &url]).ok().stdout.lines().count(), 8);
}

#[test]
fn a_run_can_be_uploaded_as_abandoned_only_once_it_is_dead() {
    let world = World::new();
    let mut running =
        world.start(merged(plane(&world, json!({})), shell_agent("touch w; echo ready; sleep 300")));
    running.wait_for("agent.log", "ready");
    let upload = || world.cli(&["evidence", "upload", "out0", "--spec", "spec0.json"]);
    assert_has(&upload().exits(1).stderr, &["still running"]);
    running.signal(nix::sys::signal::Signal::SIGKILL);
    let dead = running.wait();
    upload().ok();
    assert_has(&world.outside("cat plane/complete"), &["\"outcome\":\"abandoned\""]);

    // The next run saves the change beside the evidence, and leaves that as it was sent.
    world.sh("true").ok();
    assert_has(&dead.file("rescued.patch"), &["b/w"]);
    world.cli(&["evidence", "verify", "out0"]).ok();
}
