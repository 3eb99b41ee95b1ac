//! More than one message: continuing a run, repairing a failed check, and reaching the agent's server.

use crate::harness::*;

fn after(run: &str) -> Value {
    json!({"session": {"continue": run}})
}

#[test]
fn a_second_message_starts_from_the_first_ones_work() {
    World::as_each_user(|world| {
        world.write("repo/old", "1\n2\n3\n").commit();
        let first = world.sh("echo two >>a.txt; mkdir d; mv old d/new; printf '\\0' >d/binary").ok();
        let second = world.sh_with(after("last"), "cat a.txt; echo 4 >>d/new; echo three >d/third").ok();
        assert_eq!(
            (second.log().as_str(), second.paths("changed")),
            ("one\ntwo\n", vec!["a.txt", "d/binary", "d/new", "d/third"])
        );
        let digest = world.outside("sha256sum out0/receipt.json | cut -c-64");
        assert_eq!(
            second.fact("/session/previous"),
            &json!({"run_id": first.fact("/run_id"), "receipt_digest": digest.trim()})
        );

        let third = world.sh_with(after("out1"), "true").ok();
        assert_eq!([third.fact("/session/attempt"), third.fact("/session/repairs")], [3, 0]);
        assert_eq!(third.file("changes.patch"), second.file("changes.patch"));
    });
}

#[test]
fn small_messages_cannot_get_round_a_limit() {
    let world = World::new();
    world.baseline(json!({"max_files_edited": 2})).sh("touch 1 2").ok();
    let run = world.sh_with(after("last"), "touch 3").exits(1);
    assert_has(run.reason(), &["max_files_edited"]);
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec!["1", "2"], vec!["3"]));
}

#[test]
fn altered_evidence_is_refused_by_name() {
    for file in ["changes.patch", "receipt.json", "trace.jsonl"] {
        let world = World::new();
        world.sh("echo success >>a.txt").ok();
        world.outside(&format!("sed -i s/success/failure/ out0/{file}"));
        world.sh_with(after("out0"), "true").refused_with(&["session.continue", file]);
    }
}

#[test]
fn a_session_keeps_its_first_commit_under_todays_policy() {
    let world = World::new();
    world.baseline(json!({"edits_within": ["a.txt"]})).commit();
    let first = world.sh("echo two >>a.txt").ok();
    world.baseline(json!({})).write("repo/a.txt", "rewritten\n").commit();
    let second = world.sh_with(after("last"), "cat a.txt; touch b").ok();
    assert_eq!((second.log().as_str(), second.paths("changed")), ("one\ntwo\n", vec!["a.txt", "b"]));
    assert_eq!(second.fact("/repo"), first.fact("/repo"));
}

#[test]
fn each_message_can_be_applied_as_it_comes() {
    for is_committed in [true, false] {
        let world = World::new();
        if is_committed {
            world.commit();
        }
        world.dry_run("repo", &[], "echo 1 >new; echo two >>a.txt").ok();
        world.cli(&["runs", "apply", "last"]).ok();
        for message in ["echo 2 >>new", "echo 3 >>new"] {
            let run = world.dry_run("repo", &["--continue", "last"], message).ok();
            assert_has(&run.stdout, &["\"a.txt\"", "\"new\""]);
        }
        world.cli(&["runs", "apply", "last"]).ok();
        assert_eq!(world.outside("cat repo/new repo/a.txt"), "1\n2\n3\none\ntwo\n");
    }
}

#[test]
fn a_change_that_no_longer_fits_is_refused() {
    let world = World::new();
    world.sh("echo two >>a.txt").ok();
    world
        .write("repo/a.txt", "other\n")
        .sh_with(after("last"), "true")
        .refused_with(&["no longer fits", "a.txt"]);
}

#[test]
fn a_failed_setup_loses_none_of_the_sessions_work() {
    let world = World::new();
    world.sh("echo two >>a.txt").ok();
    let spec = merged(after("last"), json!({"environment": {"setup": "grep two a.txt"}}));
    let run = world.sh_with(spec, "true").exits(1);
    assert_has(run.reason(), &["setup failed"]);
    assert_eq!(run.paths("changed"), ["a.txt"]);
}

#[test]
fn a_published_session_adds_its_commits_to_one_branch() {
    let world = World::new();
    let spec = world.github();
    let first = world.sh_with(spec.clone(), "echo two >>a.txt; touch dropped").ok();
    let second = world.sh_with(merged(spec, after("last")), "rm dropped; touch b").ok();
    assert_eq!(second.paths("changed"), ["a.txt", "b"]);
    let commits = [&second, &first].map(|run| run.fact("/published/commit").as_str().unwrap().to_owned());
    assert_eq!(world.outside("git -C remote.git rev-list main..work").lines().collect::<Vec<_>>(), commits);
    assert_eq!(world.outside("git -C remote.git diff --name-only main work"), "a.txt\nb\n");
    assert_eq!(world.github_log("POST", "/check-runs")[1]["head_sha"], commits[0]);
}

#[test]
fn a_branch_that_is_continued_without_the_flag_gets_its_total_in_the_pull_request() {
    let world = World::new();
    world.baseline(json!({"max_files_edited": 2}));
    let spec = world.github();
    world.sh_with(spec.clone(), "echo 1 | tee 1 2").ok();
    assert_lacks(world.github_log("POST", "/pulls")[0]["body"].as_str().unwrap(), &["whole branch"]);
    assert_eq!(world.sh_with(spec, "echo 3 >3").ok().paths("changed"), ["3"]);
    let edits = world.github_log("PATCH", "/pulls/1");
    assert_has(edits[0]["body"].as_str().unwrap(), &["whole branch", "3 files, 3 lines changed"]);
}

/// A repository whose test passes once `a.txt` has the line `fixed`.
fn failing() -> World {
    let world = World::new();
    world.baseline(
        json!({"max_files_edited": 2, "test_command": "grep fixed a.txt || { echo not mended; exit 3; }"}),
    );
    world
}

fn repairs(count: u32) -> Value {
    json!({"limits": {"repairs": count}})
}

#[test]
fn a_failed_check_goes_back_to_the_agent_with_its_words() {
    let script = r#"ls /tmp; touch /tmp/earlier; jern-runner call list_dir >/dev/null
        if [ -v JERN_FEEDBACK ]; then echo "$JERN_FEEDBACK"; echo fixed >>a.txt; else touch first; fi"#;
    let run = failing().sh_with(repairs(3), script).ok();
    assert_has(&run.log(), &["test_command (`grep fixed", "status 3", "not mended"]);
    assert_lacks(&run.log(), &["earlier"]);
    assert_eq!(
        (run.paths("changed"), run.fact("/verification/status")),
        (vec!["a.txt", "first"], &json!("passed"))
    );
    let failed = json!([[{"name": "test_command", "passed": false, "why": "it exited with status 3"}]]);
    assert_eq!(
        run.fact("/session"),
        &json!({"attempt": 1, "repairs": 1, "repaired": failed, "previous": null})
    );
    assert_eq!(run.events("tool-call").iter().map(|call| &call["id"]).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn the_last_rounds_failure_stands() {
    let run = failing().sh_with(repairs(2), "echo round; echo more >>a.txt").exits(1);
    assert_eq!((run.log().as_str(), run.fact("/session/repairs")), ("round\nround\nround\n", &json!(2)));
    assert_has(run.reason(), &["verification failed: test_command"]);
}

#[test]
fn an_agent_that_failed_by_itself_gets_no_repair() {
    assert_eq!(failing().sh_with(repairs(2), "echo round; false").exits(1).log(), "round\n");
}

#[test]
fn the_rounds_share_the_radius() {
    let run = failing().sh_with(repairs(5), "mktemp -p . >/dev/null").exits(1);
    assert_has(run.reason(), &["max_files_edited"]);
    assert_eq!((run.paths("changed").len(), run.fact("/session/repairs")), (2, &json!(2)));
}

#[test]
fn the_rounds_share_the_time_limit() {
    let run = failing()
        .sh_with(json!({"limits": {"repairs": 9, "time_s": 3}}), "sleep 1; echo more >>a.txt")
        .exits(124);
    assert_has(run.reason(), &["time limit of 3 s"]);
    assert_eq!(run.fact("/verification/status"), "not run");
}

#[test]
fn the_rounds_share_the_token_cap() {
    let world = failing();
    let spec = merged(world.model(json!(["text"])), json!({"limits": {"repairs": 9, "tokens": 200}}));
    let call = r#"curl -so /dev/null -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"model": "m"}' $ANTHROPIC_BASE_URL/v1/messages"#;
    let run = world.sh_with(spec, call).exits(1);
    assert_has(run.reason(), &["token cap"]);
    assert_eq!((world.model_log().len(), run.fact("/tokens/counted")), (2, &json!(366)));
}

#[test]
fn the_proof_covers_the_whole_session() {
    let world = failing();
    world.sh("echo fixed >>a.txt").ok();
    assert_eq!(world.sh_with(after("last"), "touch b").ok().fact("/proof/verdict"), "proven");
}

#[test]
fn a_task_file_is_read_as_people_save_it() {
    let world = World::new();
    let utf16: Vec<u8> = "\u{feff}né\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in ["né\nb\n".as_bytes(), "\u{feff}né\r\nb".as_bytes(), "né\rb".as_bytes(), &utf16] {
        let run = world
            .write("task", content)
            .dry_run("repo", &["--task-file", "task"], "echo \"[$JERN_TASK]\"")
            .ok();
        assert_has(&run.stderr, &["[né\nb]"]);
    }
    let piped = format!("echo piped | {} run repo --task-file - -- printenv JERN_TASK 2>&1", world.binary());
    assert_has(
        &world.launch(world.command("sh").args(["-c", &piped]), "piped").wait().ok().stdout,
        &["\npiped\n"],
    );
    world
        .write("task", b"n\xe9")
        .dry_run("repo", &["--task-file", "task"], "true")
        .refused_with(&["task", "UTF-8"]);
    world.write("task", "\n").dry_run("repo", &["--task-file", "task"], "true").refused_with(&["no task"]);
}

#[test]
fn a_forwarded_port_leads_in_and_not_out() {
    World::as_each_user(|world| {
        let script = "curl -s 127.0.0.1:8080 || echo no way out
            python3 -m http.server 9 --bind ::1 & python3 -m http.server 80 --bind 127.0.0.1 &
            until curl -so /dev/null 127.0.0.1 && curl -so /dev/null --noproxy '*' '[::1]:9'; do sleep 0.05; done; echo up; sleep 100";
        let flags = [
            "run",
            "repo",
            "--out",
            "out",
            "--forward",
            "80:8080",
            "--forward",
            "9:8009",
            "--",
            "sh",
            "-c",
            script,
        ];
        let mut running = world.launch(world.command(&world.binary()).args(flags), "out");
        running.wait_for("agent.log", "up\n");
        assert_eq!(world.outside("curl -s 127.0.0.1:8080/a.txt 127.0.0.1:8009/a.txt"), "one\none\n");
        assert_eq!(world.outside("ss -Hltn | awk '{print $4}' | sort"), "127.0.0.1:8009\n127.0.0.1:8080\n");
        world.dry_run("repo", &["--forward", "8080"], "true").refused_with(&["127.0.0.1:8080", "8080:LOCAL"]);

        running.signal(nix::sys::signal::Signal::SIGTERM);
        let run = running.wait().exits(130);
        assert_has(&run.log(), &["no way out"]);
        assert_eq!(
            run.fact("/network/forwarded"),
            &json!([{"port": 80, "local": 8080}, {"port": 9, "local": 8009}])
        );
    });
}
