//! Partial, sparse and shallow clones, remote-tracking branches, and newly ignored files.

use nix::sys::signal::Signal;

use crate::harness::*;

/// `remote.git` has two commits to `app/a`, and `lib/b`. It is cloned to `clone` with these options.
fn cloned<'a>(world: &'a World, options: &str) -> &'a World {
    world.write("repo/app/a", "1\n").write("repo/lib/b", "b\n").commit().write("repo/app/a", "2\n").commit();
    world.outside(&format!(
        "git clone -q --bare repo remote.git; git -C remote.git config uploadpack.allowFilter true
         git clone -q {options} \"file://$PWD/remote.git\" clone
         if [ -e clone/.git/info/sparse-checkout ]; then git -C clone sparse-checkout set app; fi"
    ));
    world
}

fn of_clone() -> Value {
    json!({"repo": {"source": "clone"}})
}

fn published() -> Value {
    merged(of_clone(), json!({"publish": {"remote": "remote.git", "branch": "work"}}))
}

#[test]
fn a_partial_clone_runs_with_a_note_on_its_history() {
    for filter in ["--filter=tree:0", "--filter=blob:none", "--sparse --filter=tree:0"] {
        let world = World::new();
        let script = "echo 3 >app/a; git -c user.name=t -c user.email=t@t.test commit -qam three; git log --oneline | wc -l";
        let run = cloned(&world, filter).sh_with(of_clone(), script).ok();
        assert_eq!((run.log().as_str(), run.paths("changed")), ("3\n", vec!["app/a"]));
        assert_has(&run.notes(), &["the history is partial", "git blame"]);
    }
}

#[test]
fn an_incomplete_clone_publishes_the_whole_tree_after_the_remote_has_moved_on() {
    for options in ["--sparse --filter=blob:none", "--filter=tree:0", "--sparse --filter=tree:0", "--depth=1"]
    {
        let world = World::new();
        cloned(&world, options)
            .write("repo/later", "")
            .commit()
            .outside("git -C repo push -q ../remote.git main");
        let objects = || world.outside("find clone/.git/objects -type f | sort");
        let before = objects();
        assert_eq!(world.sh_with(published(), "cat lib/b; echo 3 >app/a").ok().log(), "b\n", "{options}");
        world.sh_with(published(), "echo 4 >>app/a").ok();
        assert_eq!(world.outside("cd remote.git; git fsck; git diff --numstat main~ work"), "2\t1\tapp/a\n");
        assert_eq!(objects(), before);
    }
}

#[test]
fn a_partial_clone_that_cannot_be_completed_is_refused_with_the_remedy() {
    let world = World::new();
    let spec = merged(of_clone(), json!({"repo": {"ref": "main"}}));
    cloned(&world, "--sparse --filter=blob:none").outside("mv remote.git away");
    world.sh_with(spec.clone(), "true").refused_with(&["partial clone", "git fetch --refetch origin"]);
    world.outside(
        "mv away remote.git; cd clone; git config --unset remote.origin.partialclonefilter; git fetch -q --refetch origin; rm -r ../remote.git",
    );
    assert_eq!(world.sh_with(spec, "git blame app/a").ok().notes(), "");
}

#[test]
fn the_url_of_a_partial_clone_is_refused_with_the_remedy() {
    let world = World::new();
    let url = format!("file://{}", cloned(&world, "--filter=blob:none").at("clone"));
    world.sh_with(json!({"repo": {"source": url}}), "true").refused_with(&["partial clone", "--refetch"]);
}

#[test]
fn a_remote_tracking_branch_whose_commit_is_gone_is_passed_over() {
    let world = World::new();
    cloned(&world, "").write("clone/.git/refs/remotes/origin/stale", format!("{}\n", "1".repeat(40)));
    assert_lacks(&world.sh_with(of_clone(), "git branch -a; git log origin/main").ok().log(), &["stale"]);
}

#[test]
fn a_shallow_clone_has_a_note_on_its_history() {
    assert_has(
        &cloned(&World::new(), "--depth=1").sh_with(of_clone(), "git log").ok().notes(),
        &["shallow clone"],
    );
}

#[test]
fn a_sparse_checkout_shows_nothing_as_deleted() {
    for options in ["--sparse", "--sparse --filter=blob:none"] {
        let world = World::new();
        cloned(&world, options).outside("git -C clone sparse-checkout reapply --sparse-index");
        world.write("clone/.jern/baseline.json", r#"{"test_command": "test -z \"$(git status -s lib)\""}"#);
        let run = world
            .sh_with(
                of_clone(),
                "git status -suno; git checkout -- .; git reset -q --hard; ls; echo 3 >app/a",
            )
            .ok();
        assert_eq!((run.log().as_str(), run.paths("changed")), ("a.txt\napp\n", vec!["app/a"]));
        assert_eq!(
            (run.paths("left_out"), &run.receipt["verification"]["status"]),
            (vec![], &json!("passed"))
        );
    }
}

#[test]
fn a_file_from_outside_the_sparse_checkout_is_not_taken_for_new() {
    let world = World::new();
    let run =
        cloned(&world, "--sparse").sh_with(of_clone(), "git sparse-checkout disable; echo c >lib/c").ok();
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec!["lib/c"], vec!["lib/b"]));
}

#[test]
fn remote_tracking_branches_are_there_without_the_remotes_address() {
    let world = World::new();
    cloned(&world, "").outside(
        "cd clone; git switch -qc feat; git branch -qD main; echo 3 >app/a; git commit -qam feat; git push -q origin feat
         git remote set-url origin https://me:login-canary@git.test/app.git; git worktree add -q --detach ../linked",
    );
    let url = format!("file://{}", world.at("remote.git"));
    let sources = [
        json!({"source": "clone"}),
        json!({"source": "clone", "ref": "feat"}),
        json!({"source": "linked"}),
        json!({"source": url, "ref": "feat"}),
        json!({"source": url, "ref": "origin/feat"}),
    ];
    for repo in sources {
        let script = "git diff --name-only origin/main; git symbolic-ref refs/remotes/origin/HEAD; git remote
            ! grep -r -e canary -e git.test -e remote.git .git";
        let run = world.sh_with(json!({"repo": repo}), script).ok();
        assert_eq!(run.log(), "app/a\nrefs/remotes/origin/main\n", "{repo}");
    }
    assert_eq!(
        world.sh_with(merged(of_clone(), json!({"repo": {"ref": "main"}})), "cat app/a").ok().log(),
        "2\n"
    );
}

#[test]
fn newly_ignored_files_are_named_in_place_of_being_counted() {
    let world = World::new();
    world.baseline(json!({"max_files_edited": 5})).commit().outside("git clone -q --bare repo remote.git");
    let spec = json!({"publish": {"remote": "remote.git", "branch": "work"}});
    let build = "echo two >>a.txt; mkdir out; touch out/{1..6}";
    world.sh_with(spec.clone(), build).exits(1);

    let run = world.sh_with(spec, &format!("{build}; echo out/ >>.gitignore")).ok();
    assert_eq!(run.paths("left_out"), ["out/1", "out/2", "out/3", "out/4", "out/5", "out/6"]);
    assert_has(&run.file("receipt.md"), &["newly ignored"]);
    assert_eq!(world.outside("git -C remote.git diff --name-only main work"), ".gitignore\na.txt\n");
}

#[test]
fn a_nested_rule_ignores_only_new_files_beneath_it() {
    let world = World::new();
    let script = "printf 'gen/\\n*.log\\n!kept.log\\n' >src/.gitignore; echo 2 >src/gen/old; touch src/gen/new top.log src/{a,kept}.log";
    let run = world.write("repo/src/gen/old", "1\n").commit().sh(script).ok();
    assert_eq!(run.paths("changed"), ["src/.gitignore", "src/gen/old", "src/kept.log", "top.log"]);
    assert_eq!(run.paths("left_out"), ["src/a.log", "src/gen/new"]);
}

#[test]
fn a_large_newly_ignored_folder_is_named_in_short() {
    let run = World::new().sh("echo out >.gitignore; mkdir -p out/{1..30}; touch out/{1..30}/{1..30}").ok();
    assert_eq!(run.paths("changed"), [".gitignore"]);
    assert!(
        (1..200).contains(&run.paths("left_out").len())
            && run.paths("left_out").iter().all(|path| path.starts_with("out/"))
    );
}

#[test]
fn a_new_rule_is_a_way_back_under_the_limit() {
    let world = World::new();
    let calls = json!([
        ["shell", {"command": "touch 1.o 2.o 3.o"}],
        ["write_file", {"path": ".gitignore", "content": "*.o\n"}],
        ["write_file", {"path": "4.o", "content": "4\n"}],
        ["write_file", {"path": "other", "content": "5\n"}],
    ]);
    let run = world
        .baseline(json!({"max_files_edited": 1, "shell_allow": ["touch"], "allow": ["write_file"]}))
        .calls(json!({}), calls)
        .ok();
    run.replied(&["", ".gitignore", "4.o", "ERROR was not made"]);
}

#[test]
fn verification_lacks_newly_ignored_files() {
    let world = World::new();
    world.baseline(json!({"test_command": "test -e needed"})).sh("touch needed").ok();
    assert_has(world.sh("touch needed; echo needed >.gitignore").exits(1).reason(), &["verification failed"]);
}

#[test]
fn a_run_that_was_killed_before_layouts_were_stored_is_rescued() {
    let world = World::new();
    let mut running = world.commit().start(shell_agent("echo two >>a.txt; echo ready; sleep 300"));
    running.wait_for("agent.log", "ready");
    running.signal(Signal::SIGKILL);
    running.wait();
    world.outside("rm $(find scratch -name layout)");
    world.sh("true").ok();
    assert_eq!(world.outside("git apply --numstat out0/changes.patch"), "1\t0\ta.txt\n");
}
