//! Nothing outside the blast radius may be published, however it was written.

use crate::harness::*;

#[test]
fn an_edit_tool_refuses_only_what_would_leave_the_radius() {
    let world = World::new();
    world.write("repo/src/db/1.sql", "").outside("ln -s ../a.txt repo/src/link");
    world.baseline(json!({"allow": ["pack:edit"], "edits_within": ["src"], "protected_paths": ["src/db/"], "max_files_edited": 2, "max_lines_changed": 4}));
    let write = |path, content| json!(["write_file", {"path": path, "content": content}]);
    let calls = [
        write("b", ""),
        write("src/link", ""),
        write("src/db/2", ""),
        write("src/a", "1\n2\n"),
        write("src/a", "3\n4\n5\n"),
        write("src/b", "1\n2\n"),
        write("src/b", "1\n"),
        write("src/c", ""),
    ];
    let run = world.calls(json!({}), calls.into()).ok();
    run.replied(&[
        "ERROR b is outside edits_within (src) in .jern/baseline.json",
        "ERROR a.txt is outside",
        "ERROR protected_paths (src/db/)",
        "Changed",
        "Changed",
        "ERROR 5 lines exceeds max_lines_changed (4) in .jern/baseline.json",
        "Changed",
        "ERROR 3 files exceeds max_files_edited (2)",
    ]);
    assert_has(
        &run.stdout,
        &["src/a +3 −0, src/b +1 −0; 2 of at most 2 files, 4 of at most 4 lines changed, protected: src/db/"],
    );
}

#[test]
fn what_a_command_writes_outside_the_radius_is_left_out() {
    let world = World::new();
    world.write("repo/src/move", "a\nb\nc\n").write("repo/src/db/1.sql", "old\n").commit();
    world.baseline(
        json!({"allow": ["shell"], "edits_within": ["src"], "protected_paths": ["src/db", "src/later"]}),
    );
    let shell = |command| json!(["shell", {"command": command}]);
    let calls = [
        shell("echo ok > src/ok"),
        shell("echo new > src/db/1.sql; rm .jern/baseline.json"),
        shell("echo two >> a.txt; mv src/move out; echo l > src/later; echo {} > jern.json"),
    ];
    let run = world.calls(json!({}), calls.into()).ok();
    let replies = run.replied(&[
        "status 0",
        "Read-only file system",
        "a.txt is left out: a.txt is outside edits_within",
    ]);
    assert_lacks(&replies[..2].concat(), &["Warning"]);
    assert_eq!(
        (run.paths("changed"), run.paths("left_out")),
        (vec!["src/ok"], vec!["a.txt", "jern.json", "out", "src/later", "src/move"])
    );
    assert_eq!(
        world.outside(
            "cd repo; git apply ../out0/changes.patch; git apply ../out0/left-out.patch; cat a.txt out"
        ),
        "one\ntwo\na\nb\nc\n"
    );
}

#[test]
fn past_a_limit_the_last_checkpoint_within_it_stands() {
    let world = World::new();
    world.baseline(json!({"max_files_edited": 1}));
    let none = world.sh("touch x y").exits(1);
    assert_eq!((none.file("changes.patch").as_str(), none.paths("left_out")), ("", vec!["x", "y"]));

    let script = "echo 1 > first; until [ -e $GO ]; do sleep 0.01; done; echo 2 > second";
    let spec = json!({"limits": {"checkpoint_s": 1}, "agent": {"env": {"GO": world.at("bin/go")}}});
    let mut running = world.start(merged(shell_agent(script), spec));
    running.wait_for("changes.patch", "first");
    world.write("bin/go", "");
    let run = running.wait().exits(1);
    assert_has(run.reason(), &["2 files exceeds max_files_edited (1)"]);
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec!["first"], vec!["second"]));
    assert_has(&run.file("left-out.patch"), &["second"]);
}

#[test]
fn protected_paths_that_do_not_exist_leave_no_placeholder() {
    let world = World::new();
    world.baseline(json!({"protected_paths": ["migrations/", ".env"]})).commit();
    let run = world.sh("git add .; git status --short; ls -A").ok();
    assert_eq!((run.log().as_str(), &run.receipt["outcome"]), (".git\n.jern\na.txt\n", &json!("unchanged")));
}

#[test]
fn no_way_of_writing_escapes_the_watch_on_a_large_tree() {
    World::as_each_user(|world| {
        world.outside("cd repo; for n in $(seq 60); do mkdir -p d/$n; (cd d/$n; seq 20 | xargs touch); done; echo build > .gitignore");
        world.baseline(json!({"allow": ["shell"], "edits_within": ["src"]}));
        let shell = |command| json!(["shell", {"command": command}]);
        let map = "python3 -c \"import mmap, os, time; f = open('a.txt', 'r+b'); m = mmap.mmap(f.fileno(), 0); open('/tmp/mapped', 'w')
while not os.path.exists('/tmp/go'): time.sleep(0.01)
m[0:1] = b'X'; open('/tmp/done', 'w'); time.sleep(300)\" & until [ -e /tmp/mapped ]; do sleep 0.01; done";
        let calls = [
            shell("mkdir -p build/deep"),
            shell("true"),
            shell("ln d/1/1 build/deep/link; echo x > build/deep/link; rm build/deep/link"),
            shell("touch -r d/2/1 /tmp/t; echo y > d/2/1; touch -r /tmp/t d/2/1"),
            shell("mkdir -p src/n; mv src/n d/new"),
            shell("echo z > d/new/file"),
            shell(map),
            shell("touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.01; done"),
        ];
        let run = world.calls(json!({}), calls.into()).ok();
        let replies = run.replied(&[
            "",
            "",
            "d/1/1 is left out",
            "d/2/1 is left out",
            "",
            "d/new/file is left out",
            "",
            "",
        ]);
        assert_lacks(&replies[1], &["Warning"]);
        assert_eq!(run.paths("left_out"), ["a.txt", "d/1/1", "d/2/1", "d/new/file"]);
    });
}

#[test]
fn new_files_with_very_long_names_still_leave_a_receipt() {
    let script =
        "for _ in $(seq 14); do name=$(printf %0250d 0); mkdir $name; cd $name; done; seq 5500 | xargs touch";
    let run = World::new().sh(script).ok();
    assert!((4000..5000).contains(&run.paths("changed").len()));
    assert_has(&run.receipt["files"]["left_out"].to_string(), &["16 MiB of names"]);
}
