//! Pushes, against real `git http-backend` behind a token.

use nix::sys::signal::Signal;

use crate::harness::*;

fn on_branch(world: &World) -> String {
    world.outside("git -C remote.git ls-tree -r --name-only work 2>/dev/null | xargs || true")
}

/// Commits `repo`, and clones it to `remote.git`. Returns what makes the spec that publishes to a branch there.
fn bare_remote(world: &World) -> impl Fn(&str) -> Value {
    world.commit().outside("git clone -q --bare repo remote.git");
    let remote = format!("file://{}", world.at("remote.git"));
    move |branch| json!({"publish": {"remote": remote, "branch": branch}})
}

#[test]
fn checkpoints_under_a_changing_token_outlive_a_killed_runner() {
    let world = World::new();
    let script = format!(
        "touch .git/index.lock first; until [ -e {} ]; do sleep 0.02; done; touch second; sleep 300",
        world.at("bin/go")
    );
    let running = world
        .start(merged(merged(world.github(), shell_agent(&script)), json!({"limits": {"checkpoint_s": 1}})));
    wait_until("the first checkpoint lands", || on_branch(&world).contains("first"));
    world.write("token", "push-canary-2").write("bin/go", "");
    wait_until("the second lands", || on_branch(&world).contains("second"));
    running.signal(Signal::SIGKILL);

    let run = running.wait();
    assert_eq!(world.outside("cd remote.git; git rev-list --count main work"), "3\n");
    assert_eq!(world.outside("cd remote.git; git rev-list --count main"), "1\n");
    assert_lacks(&(run.file("trace.jsonl") + &run.stderr), &["push-canary"]);
}

#[test]
fn a_later_attempt_continues_the_branch_under_the_policy_of_its_starting_ref() {
    let world = World::new();
    let spec = world.baseline(json!({"protected_paths": ["a.txt"]})).github();
    let first = world.sh_with(spec.clone(), "mkdir -p .github/workflows; touch one .github/workflows/ci.yml; ! git config -l | grep -i -e 9200 -e basic").ok();
    assert_eq!(
        (first.paths("left_out"), on_branch(&world).as_str()),
        (vec![".github/workflows/ci.yml"], ".jern/baseline.json a.txt one\n")
    );
    world.outside(
        "git clone -qb work remote.git w; cd w; git rm -qr .jern; git commit -qm loosen; git push -q",
    );

    let script = "test -e one; git status --short; mkdir -p .github/workflows; touch two .github/workflows/ci.yml; ! echo x >> a.txt";
    let second = world.sh_with(merged(spec, json!({"publish": {"workflows": true}})), script).ok();
    assert_eq!(
        (&second.receipt["policy"]["source"], on_branch(&world).as_str()),
        (&json!("baseline"), ".github/workflows/ci.yml a.txt one two\n")
    );
    assert_eq!(
        (world.github_log("POST", "/pulls").len(), world.github_log("PATCH", "/pulls/1").len()),
        (1, 1)
    );
}

#[test]
fn an_unfit_branch_is_refused() {
    let world = World::new();
    let to = bare_remote(&world);
    world.sh_with(to("main"), "true").refused_with(&["never writes"]);
    world.sh_with(to("a..b"), "true").refused_with(&["publish.branch"]);
}

#[test]
fn an_unchanged_attempt_pushes_nothing() {
    let world = World::new();
    let to = bare_remote(&world);
    assert!(world.sh_with(to("work"), "true").ok().fact("/published").is_null() && on_branch(&world) == "\n");
}

#[test]
fn any_git_url_takes_the_change() {
    let world = World::new();
    let to = bare_remote(&world);
    let run = world.sh_with(to("work"), "echo two >> a.txt; truncate -s 200M big").ok();
    assert_eq!(world.outside("git -C remote.git rev-parse work").trim(), run.receipt["published"]["commit"]);
    assert_eq!(on_branch(&world), "a.txt\n");
}

#[test]
fn a_folder_with_uncommitted_changes_is_refused() {
    let world = World::new();
    let to = bare_remote(&world);
    world.write("repo/new", "").sh_with(to("work"), "true").refused_with(&["uncommitted"]);
}

#[test]
fn a_branch_that_somebody_else_moved_is_never_forced() {
    let world = World::new();
    let script = format!("touch mine; echo ready; until [ -e {} ]; do sleep 0.02; done", world.at("bin/go"));
    let mut running = world.start(merged(world.github(), shell_agent(&script)));
    running.wait_for("agent.log", "ready");
    world.outside("cd repo; touch theirs; git add .; git commit -qm theirs; git push -q ../remote.git HEAD:work; touch ../bin/go");
    let run = running.wait().ok();
    let beside = run.receipt["published"]["branch"].as_str().unwrap();
    assert_eq!(world.outside(&format!("git -C remote.git ls-tree --name-only {beside}")), "a.txt\nmine\n");
    assert_eq!(on_branch(&world), "a.txt theirs\n");
}

#[test]
fn delivery_after_a_signal_ends_at_its_grace_or_a_second_signal() {
    for (grace, why) in [(3, "grace_s ran out"), (600, "second signal")] {
        let world = World::new();
        let mut running = world.start(merged(
            merged(world.github(), shell_agent("touch w; echo ready; sleep 300")),
            json!({"limits": {"grace_s": grace}}),
        ));
        running.wait_for("agent.log", "ready");
        world.write("stall", "");
        running.signal(Signal::SIGTERM);
        running.wait_for("changes.patch", "b/w");
        if grace == 600 {
            wait_until("the push hangs", || world.path("stalled").exists());
            running.signal(Signal::SIGTERM);
        }
        assert_has(running.wait().exits(130).reason(), &[why]);
    }
}

#[test]
fn a_continued_branch_writes_only_cache_entries_of_its_own() {
    let world = World::new();
    let spec = merged(world.write("repo/go.sum", "1").github(), crate::setup::setup("touch ~/made"));
    let cache = |more: Value, script| {
        world.sh_with(merged(spec.clone(), more), script).ok().receipt["setup"]["cache"].clone()
    };
    assert_eq!([cache(json!({}), "touch one"), cache(json!({}), "echo 2 > go.sum")], ["miss", "hit"]);
    assert_eq!([cache(json!({}), "true"), cache(json!({}), "true")], ["miss", "hit"]);
    // The same lockfile, once it is the repository's own, does not find what the branch stored.
    world.outside("git -C remote.git update-ref refs/heads/main work");
    assert_eq!(cache(json!({"publish": {"branch": "another"}}), "true"), "miss");
}

#[test]
fn a_push_that_hangs_holds_up_no_patch() {
    let world = World::new();
    let script = format!(
        "echo ready; until [ -e {0} ]; do sleep 0.02; done; touch first; while [ -e {0} ]; do sleep 0.02; done; touch second; sleep 300",
        world.at("bin/go")
    );
    let mut running = world.start(merged(
        merged(world.github(), shell_agent(&script)),
        json!({"limits": {"checkpoint_s": 1, "grace_s": 1}}),
    ));
    running.wait_for("agent.log", "ready");
    world.write("stall", "").write("bin/go", "");
    wait_until("the push hangs", || world.path("stalled").exists());
    world.outside("rm bin/go");
    running.wait_for("changes.patch", "b/second");
    assert_lacks(&world.outside("cat out0/trace.jsonl"), &["push-failed"]);
    running.signal(Signal::SIGTERM);
    running.wait().exits(130);
}

#[test]
fn a_baseline_that_git_ignores_is_never_dropped_for_open() {
    let world = World::new();
    world
        .write("repo/.gitignore", ".jern\n")
        .baseline(json!({}))
        .commit()
        .outside("git clone -q --bare repo remote.git");
    world.write("elsewhere/spec.json", json!({"publish": {"remote": "../remote.git"}}).to_string());
    let publish =
        || world.cli(&["run", "repo", "--spec", "elsewhere/spec.json", "--out", "out", "--", "touch", "new"]);
    publish().refused_with(&[".jern/baseline.json is not committed"]);
    world.outside("cd repo; git add -f .jern; git commit -qm policy");
    assert_eq!(publish().ok().receipt["policy"]["source"], "baseline");
    assert_has(&world.outside("git -C remote.git branch"), &["jern/run_"]);
}

#[test]
fn a_named_branch_is_not_written_where_the_remote_cannot_say_that_it_is_not_the_default() {
    let world = World::new();
    let remote = format!("file://{}", world.commit().at("absent.git"));
    world
        .sh_with(json!({"publish": {"remote": remote, "branch": "master"}}), "true")
        .refused_with(&["master may be the default branch"]);
    assert_has(
        &world.sh_with(json!({"publish": {"remote": remote}}), "true").ok().stderr,
        &["cannot be reached now"],
    );
}

#[test]
fn the_sources_token_never_goes_to_another_remotes_api() {
    let world = World::new();
    let elsewhere = json!({"publish": {"remote": "http://127.0.0.1:9200/other.git"}});
    world
        .sh_with(merged(world.github(), elsewhere), "true")
        .refused_with(&["publish.token: GitHub needs one"]);
}
