//! The demo, and the shape of what an attempt leaves.

use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

#[test]
fn the_demo_leaves_the_evidence_of_its_fix() {
    World::as_each_user(|world| {
        let run = world.cli(&["demo", "--out", "out"]).ok();
        let rows = [
            "web/convert.js +1 −1; 1 of at most 2 files, 2 of at most 20 lines changed, protected: web/serve.py",
            "2 pages on 127.0.0.1:8080; 2 screenshots kept as evidence; 0 console errors, 0 failed requests",
            "passed: water boils at 100 °C; 1 page, 1 screenshot",
            "proven: the criterion “water boils at 100 °C” fails without the change, and passes with it",
            "water boils at 100 °C: failed before, passed after, 0.",
            "no model: a script",
            &jern_evidence::sha256(run.file("receipt.json")),
        ];
        let labels = [
            "Outcome",
            "Policy",
            "Setup",
            "Model",
            "Tokens",
            "Estimated spend",
            "Files touched",
            "Services",
            "Network",
            "Sandbox",
        ];
        for rendering in [&run.stdout, &run.file("receipt.md")] {
            assert_has(rendering, &[&rows[..], &labels].concat());
        }
        assert_eq!(
            (&run.receipt["outcome"], &run.receipt["sandbox"]["rootless"]),
            (&json!("success"), &json!(world.is_rootless()))
        );
        assert_eq!(
            (&run.receipt["policy"]["allowed"], &run.receipt["network"]["refused"]),
            (&json!(9), &json!({}))
        );
        assert_lacks(&run.file("receipt.json"), &["194.22", "fahrenheit"]);
        assert_has(
            &run.file("browser/log.jsonl"),
            &[
                r#""summary","pages":[{"url":"http://127.0.0.1:8080/","title":"Converter"},{"#,
                r#"[{"file":"browser/screenshots/01-before"#,
            ],
        );
        assert_eq!(
            world.outside("head -qc 2 out/browser/screenshots/*.jpg | od -An -tx1"),
            " ff d8 ff d8 ff d8 ff d8 ff d8\n"
        );
        assert_has(&run.file("changes.patch"), &["+  return (fahrenheit - 32) * 5 / 9;"]);
        assert!(world.scratch_is_empty());
    });
}

#[test]
fn a_bare_run_on_the_current_folder_leaves_private_evidence() {
    let world = World::new();
    let mut command = world.command(&world.binary());
    let run = world.launch(
        command.current_dir(world.path("repo")).args([
            "run",
            "--json",
            "--",
            "sh",
            "-c",
            "echo said; echo two >> a.txt",
        ]),
        "none",
    );
    let run = run.wait().ok();
    let receipt: Value = serde_json::from_str(&run.stdout).unwrap();
    let out = world.path("home/.local/state/jern-runner/runs").join(receipt["run_id"].as_str().unwrap());

    assert_eq!(std::fs::read_to_string(out.join("receipt.json")).unwrap(), run.stdout);
    assert_eq!(std::fs::read_to_string(out.join("agent.log")).unwrap(), "said\n");
    assert_eq!(out.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_has(&run.stderr, &["said\n"]);
    assert_eq!(receipt["files"]["changed"], json!([{"path": "a.txt", "added": 1, "removed": 0}]));
    assert_eq!(
        (&receipt["policy"]["source"], &receipt["policy"]["tool_calls_only"]),
        (&json!("open"), &json!(true))
    );
    assert_eq!((&receipt["services"]["started"], &receipt["network"]["contacts"]), (&json!([]), &json!({})));
    assert_eq!(world.outside("cat repo/a.txt"), "one\n");
}

#[test]
fn an_agent_that_changes_nothing_is_unchanged() {
    let world = World::new();
    assert_eq!(world.sh("touch a.txt").ok().receipt["outcome"], "unchanged");
}

#[test]
fn an_agent_that_fails_keeps_its_work() {
    let world = World::new();
    let failed = world.sh("echo w > w.txt; exit 7").exits(1);
    assert_eq!((failed.reason(), failed.paths("changed")), ("the agent exited with status 7", vec!["w.txt"]));
}

#[test]
fn an_agent_that_cannot_start_is_a_failure() {
    let world = World::new();
    assert_has(
        world.run(json!({"agent": {"command": ["no-such-program"]}})).exits(1).reason(),
        &["no-such-program", "not found"],
    );
}

#[test]
fn a_script_that_misses_an_expect_is_a_failure() {
    let world = World::new();

    world.write("script.jsonl", r#"{"tool": "read_file", "input": {"path": "a.txt"}, "expect": "two"}"#);
    assert_has(
        world.run(json!({"agent": {"script": "script.jsonl"}})).exits(1).reason(),
        &["line 1", "\"two\""],
    );
}

#[test]
fn the_agents_output_cannot_drive_the_operators_terminal() {
    let run = World::new().sh(r"printf 'a\033[2Jb'; touch $'x\033[31m|y'").ok();
    assert_eq!(run.log(), "a\x1b[2Jb");
    assert_lacks(&(run.stderr + &run.stdout), &["\x1b"]);
}
