//! The pull request, the check and the reading tools, against a stand-in that holds them to GitHub's description.

use nix::sys::signal::Signal;

use crate::harness::*;

#[test]
fn a_faulty_api_still_gets_one_pull_request_with_its_check() {
    let world = World::new();
    let spec = merged(
        world.github(),
        json!({"task": "Fix it\nmore", "agent": {"preset": "claude"}, "gateway": {"url": "http://127.0.0.1:9"}}),
    );
    let agent = r#"touch 'a|b @team'; jern-runner call ask_human '{"question": "Which base?"}'; echo '{"type": "result", "result": "Done, @team. <b>Closes #7</b>"}'"#;
    world
        .program("bin/claude", agent)
        .write("faults.json", r#"{"POST pulls": ["limit", "lose"], "POST check-runs": ["lose"]}"#);
    let run = world.run(spec).ok();

    let (pulls, checks) = (world.github_log("POST", "/pulls"), world.github_log("POST", "/check-runs"));
    assert_eq!((pulls.len(), &pulls[1]["title"], &pulls[1]["base"]), (2, &json!("Fix it"), &json!("main")));
    let body = pulls[1]["body"].as_str().unwrap();
    assert_has(body, &["Done, ", "Which base?", "Receipt digest"]);
    assert_lacks(body, &["@team", "#7", "<b>", "a|b"]);
    let check = &checks[1];
    assert_eq!(
        [&check["name"], &check["conclusion"], &check["details_url"]],
        ["Jern receipt", "success", "https://docs.test/run"]
    );
    assert_eq!(
        (&check["head_sha"], &check["output"]["summary"]),
        (run.fact("/published/commit"), &json!(run.file("receipt.md")))
    );
    assert_has(&run.file("delivery.json"), &["\"number\": 1"]);
}

#[test]
fn the_checks_conclusion_follows_the_outcome() {
    let world = World::new();
    let spec = world.github();
    world.sh_with(spec.clone(), "true").ok();
    assert_eq!(world.github_log("POST", "").len(), 0);

    world.sh_with(merged(spec.clone(), json!({"limits": {"time_s": 5}})), "touch a; sleep 300").exits(124);
    let mut running = world.start(merged(spec.clone(), shell_agent("touch b; echo ready; sleep 300")));
    running.wait_for("agent.log", "ready");
    running.signal(Signal::SIGTERM);
    running.wait().exits(130);
    world.sh_with(spec, "touch c").ok();

    let checks = world.github_log("POST", "/check-runs");
    assert_eq!(
        checks.iter().map(|check| &check["conclusion"]).collect::<Vec<_>>(),
        ["failure", "neutral", "success"]
    );
}

#[test]
fn a_check_that_is_forbidden_leaves_the_pull_request_standing() {
    let world = World::new();
    let spec = world.github();
    let run = world.write("faults.json", r#"{"POST check-runs": ["forbid"]}"#).sh_with(spec, "touch a").ok();
    assert_has(&run.file("delivery.json"), &["\"number\": 1", "not for you"]);
}

#[test]
fn the_receipt_of_a_large_change_fits_in_a_check() {
    let world = World::new();
    world
        .sh_with(
            world.github(),
            "for n in $(seq 3000); do echo $n > 温度換算の結果を記録したファイル$n; done",
        )
        .ok();
    let checks = world.github_log("POST", "/check-runs");
    assert_has(checks[0]["output"]["summary"].as_str().unwrap(), &["3000 files", "Receipt digest"]);
}

#[test]
fn screenshots_appear_from_a_branch_of_their_own() {
    let world = World::new();
    let spec = merged(
        merged(world.github(), world.origin()),
        json!({"policy": {"browser": true}, "publish": {"screenshots": true}}),
    );
    let shoot = json!([["browser_open", {"url": "http://docs.test/"}], ["browser_screenshot", {"name": "home"}], ["write_file", {"path": "b", "content": ""}]]);
    world.calls(spec, shoot).ok();
    let commit = world.outside("git -C remote.git rev-parse --branches=jern-screenshots");
    assert_has(
        world.github_log("POST", "/pulls")[0]["body"].as_str().unwrap(),
        &[&format!("/o/r/blob/{}/01-home.jpg?raw=true", commit.trim())],
    );
    assert_eq!(
        world.outside(&format!(
            "cd remote.git; git ls-tree --name-only work; git ls-tree --name-only {commit}"
        )),
        "a.txt\nb\n01-home.jpg\n"
    );
}

#[test]
fn the_reading_tools_give_bounded_text() {
    let world = World::new();
    let spec = world.github();
    world.sh_with(spec.clone(), "touch b").ok();

    let reads = json!([["list_issues", {}], ["read_issue", {"number": 7}], ["read_pull_request", {"number": 1}], ["read_check_log", {"id": 5}]]);
    let replies = world.calls(spec, reads).ok().replied(&[
        "#7 Wrong (open)",
        "Still off.",
        "Check build (id 5): failure",
        "xxtoken: None",
    ]);
    assert!(
        !replies[0].contains("A pull")
            && replies[3].len() < 40_000
            && !world.github_log("GET", "/logs").is_empty()
    );
}
