//! Environments, and setup's confinement.

use crate::harness::*;

pub(crate) fn setup(command: &str) -> Value {
    json!({"environment": {"name": "go", "setup": command}})
}

#[test]
fn the_recommendation_follows_the_files_at_the_root() {
    let cases: [(&[&str], &str); 8] = [
        (&[], "python-node-native"),
        (&["pyproject.toml"], "python"),
        (&["package.json"], "node"),
        (&["App.csproj"], "dotnet"),
        (&["build.gradle.kts"], "java"),
        (&["Cargo.toml"], "rust"),
        (&["go.mod"], "go"),
        (&["requirements.txt", "package.json"], "python-node-native"),
    ];
    for (files, name) in cases {
        let world = World::new();
        files.iter().for_each(|file| _ = world.write(&format!("repo/{file}"), ""));
        let answer = world.cli(&["env", "recommend", "repo", "--json"]).ok().stdout;
        assert_has(&answer, &[&[format!("\"name\": \"{name}\"").as_str()], files].concat());
    }
}

#[test]
fn the_revision_names_exactly_one_set_of_tools() {
    let world = World::new();
    let revision = |more: Value| {
        world.sh_with(merged(json!({"environment": {"name": "go"}}), more), "true").ok().receipt["setup"]
            .clone()
    };
    let first = world.program("bin/go", "echo go1").cli(&["env", "list"]).ok().stdout;
    let (one, pinned) = (revision(json!({})), revision(json!({"environment": {"image": "sha256:ab"}})));
    assert_has(&first, &[&format!("go, revision {}", one["revision"].as_str().unwrap())]);
    assert_eq!(
        (&one["image"], &one["cache"], &pinned["image"]),
        (&json!("unpinned"), &json!("none"), &json!("sha256:ab"))
    );

    world.program("bin/go", "echo go2");
    let two = revision(json!({}));
    assert!(one["revision"] != two["revision"] && one["revision"] != pinned["revision"]);
    let both = [&one, &two].map(|setup| setup["revision"].as_str().unwrap());
    world.sh_with(json!({"environment": {"name": "go", "revision": both[0]}}), "true").refused_with(&both);
}

#[test]
fn what_setup_lacks_is_an_error_before_it_starts() {
    let world = World::new();
    world.program("bin/go", "exit 1").write("repo/go.mod", "");
    world.cli(&["run", "repo", "--", "true"]).refused_with(&["needs `go`"]);
    world.cli(&["run", "repo", "--env", "pyton", "--", "true"]).refused_with(&["did you mean \"python\""]);
    world
        .program("bin/cargo", "echo cargo 1")
        .write("repo/Cargo.toml", "")
        .cli(&["run", "repo", "--env", "rust", "--", "true"])
        .refused_with(&["does not say where its registry is", "setup_hosts"]);
}

#[test]
fn setup_shares_no_host_or_secret_with_the_agent() {
    World::as_each_user(|world| {
        world
            .baseline(json!({"environment": {"network_allow": ["other.test"]}}))
            .set("SOURCE", "canary-secret");
        let command = "env > seen; curl -s http://docs.test/hello http://other.test/hello >> seen; echo {} > .jern/baseline.json; (setsid sleep 300 &)";
        let more = json!({"environment": {"setup_hosts": ["docs.test"]}, "secrets": {"TOKEN": {"env": "SOURCE"}}, "gateway": {"url": "http://127.0.0.1:9"}});
        let run = world
            .sh_with(
                merged(merged(world.origin(), setup(command)), more),
                "cat seen; pgrep -c sleep || curl -s http://docs.test/hello",
            )
            .ok();
        assert_has(
            &run.log(),
            &["hello\n", "not a setup host", "\n0\n", "docs.test is not in network_allow"],
        );
        assert_lacks(&run.log(), &["TOKEN", "JERN_MCP_URL", "ANTHROPIC"]);
        let (setup, network) = (&run.receipt["setup"], &run.receipt["network"]);
        assert_eq!(
            [&setup["contacts"], &setup["refused"], &network["contacts"]],
            [&json!({"docs.test": 1}), &json!({"other.test": 1}), &json!({})]
        );
        assert_eq!((&run.receipt["outcome"], run.paths("left_out")), (&json!("unchanged"), vec![]));
    });
}

#[test]
fn a_failed_setup_stops_the_attempt_with_its_cause() {
    let world = World::new();
    let run = world
        .sh_with(
            setup("touch half; seq 100000; curl -sf http://other.test/ || { echo last words; exit 4; }"),
            "echo ran",
        )
        .exits(1);
    assert_has(run.reason(), &["setup failed", "status 4", "other.test", "last words"]);
    assert_eq!((run.log().as_str(), run.paths("changed")), ("", vec![]));
}

#[test]
fn a_slow_setup_is_stopped_at_its_time_limit() {
    let world = World::new();
    let slow = world
        .sh_with(merged(setup("sleep 300"), json!({"environment": {"setup_timeout_s": 1}})), "true")
        .exits(1);
    assert_has(slow.reason(), &["timed out after 1 s"]);
}

#[test]
fn what_setup_wrote_reaches_verification_but_not_the_change() {
    let world = World::new();
    let lines = "1\n2\n3\n4\n5\n6\n7\n8\n";
    world.write("repo/merged", lines).write("repo/clash", lines).write("repo/only-setup", "x\n");
    world.baseline(json!({"test_command": "grep -x pure deps/made && grep -x agent merged && test ! -e a.txt && installed"}));
    let command = "mkdir -p deps ~/.local/bin; echo pure | tee deps/made deps/other only-setup; sed -i s/1/setup/ merged clash; cp /bin/true ~/.local/bin/installed";
    let run = world.sh_with(setup(command), "installed; echo edited > deps/made; sed -i s/8/agent/ merged; sed -i s/setup/agent/ clash; rm a.txt").ok();
    assert_eq!(
        (run.paths("changed"), run.paths("left_out")),
        (vec!["a.txt", "merged"], vec!["clash", "deps/made"])
    );
    assert_lacks(&run.file("changes.patch"), &["setup"]);
    assert_has(&run.stdout, &["not cached: /workspace/clash was there before setup", "passed: test_command"]);
}

#[test]
fn setups_share_of_an_edited_file_reaches_verification_but_not_the_patch() {
    let world = World::new();
    world
        .write("repo/.gitattributes", "*.txt text eol=crlf\n")
        .write("repo/a.txt", "1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n");
    world.baseline(json!({"test_command": "grep setup a.txt && grep agent a.txt"}));
    let run = world.sh_with(setup("sed -i s/1/setup/ a.txt; chmod +x a.txt"), "sed -i s/6/agent/ a.txt").ok();
    assert_has(&run.stdout, &["a.txt +1 −1"]);
    assert_lacks(&run.file("changes.patch"), &["setup", "new mode"]);
}

#[test]
fn setup_reaches_this_machine_only_by_a_name_that_the_operator_wrote() {
    let world = World::new();
    world.write("hosts", "127.0.0.1 admin.corp.test\n").origin();
    let own_hosts = ["unshare", "--mount", "sh", "-c", "mount --bind hosts /etc/hosts && exec \"$@\"", "-"];
    let answer = |hosts: &[&str]| {
        let command = "for way in '' -p '--noproxy admin.corp.test'; do curl -s $way -d x http://admin.corp.test:9000/reset; done > ~/answer; true";
        let spec = merged(setup(command), json!({"environment": {"setup_hosts": hosts}}));
        world.start_under(&own_hosts, merged(shell_agent("cat ~/answer"), spec)).wait().ok().log()
    };
    for wildcard in ["*:9000", "*.corp.test:9000"] {
        assert_has(&answer(&["registry.test", wildcard]), &["resolves to a loopback address"]);
    }
    assert_eq!(world.origin_log(), "");
    assert_eq!(answer(&["*:9000", "admin.corp.test:9000"]), "got 1".repeat(3));
}
