//! The workspace tools, one call at a time. `workspace` has them at work together.

use crate::harness::*;

#[test]
fn each_workspace_tool_answers_through_the_gate() {
    let world = World::new();
    world
        .write("repo/src/b.py", "x = 1\ny = 1\n")
        .write("repo/.gitignore", "*.log\n")
        .baseline(json!({"allow": ["pack:edit"], "test_command": "cat src/b.py"}));
    let run = world.calls(
        json!({}),
        json!([
            ["read_file", {"path": "/workspace/src/../a.txt"}],
            ["list_dir", {}],
            ["write_file", {"path": "new/deep/c.log", "content": "y = 3\n"}],
            ["grep", {"pattern": "^y = \\d"}],
            ["grep", {"pattern": "("}],
            ["edit_file", {"path": "src/b.py", "old_string": "= 1", "new_string": "= 2"}],
            ["edit_file", {"path": "src/b.py", "old_string": "z", "new_string": "w"}],
            ["edit_file", {"path": "src/b.py", "old_string": "x = 1", "new_string": "x = 2"}],
            ["apply_patch", {"path": "src/b.py", "patch": "--- a/src/b.py\n+++ b/src/b.py\n@@ -7,9 +7,9 @@\n x = 2\n-y = 1\n+y = 2"}],
            ["apply_patch", {"path": "src/b.py", "patch": "@@\n-absent\n+x\n"}],
            ["apply_patch", {"path": "made.txt", "patch": "--- /dev/null\n+++ b/made.txt\n@@ -0,0 +1 @@\n+made\n"}],
            ["apply_patch", {"path": "a.txt", "patch": "--- a/a.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n"}],
            ["git_diff", {"path": "src"}],
            ["run_tests", {}],
            ["policy_check", {"name": "write_file", "input": {"path": "jern.json"}}],
            ["policy_check", {"name": "grep"}],
            ["read_file", {"pth": "a.txt"}],
            ["shell", {"command": "true"}],
            ["no_such_tool", {}],
        ]),
    );
    let run = run.ok();
    let replies = run.replied(&[
        "one",
        "a.txt\nsrc/",
        "Changed new/deep/c.log",
        "src/b.py:2:y = 1",
        "ERROR not a regular expression",
        "ERROR occurs 2 times",
        "ERROR not found",
        "+1 −1",
        "+1 −1",
        "ERROR read the file again",
        "+1 −0",
        "+0 −1",
        "+x = 2\n+y = 2",
        "x = 2\ny = 2\n[exit status 0]",
        "denied: jern.json is always protected",
        "allowed by",
        "ERROR did you mean \"path\"",
        "ERROR refused",
        "ERROR no tool called",
    ]);
    assert_lacks(&(replies[3].clone() + &replies[12]), &["c.log", "made.txt"]);
    assert_eq!(run.paths("changed"), ["a.txt", "made.txt", "src/b.py"]);
    assert_eq!(
        (&run.receipt["policy"]["allowed"], &run.receipt["policy"]["denied"]),
        (&json!(17), &json!(2))
    );
    assert_eq!((run.events("policy-decision").len(), run.events("edit-applied").len()), (19, 5));
}

#[test]
fn an_edit_keeps_the_form_of_its_file() {
    let world = World::new();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let files: [(&str, Vec<u8>, Vec<u8>); 6] = [
        ("crlf", b"a\r\nb\r\nc\r\n".into(), b"a\r\nx\r\ny\r\nc\r\n".into()),
        ("mixed", b"a\nb\r\nc\n".into(), b"a\nx\r\ny\r\nc\n".into()),
        ("latin", b"\xe9\x81\nb\nc".into(), b"\xe9\x81\nx\ny\nc".into()),
        ("bom", "\u{feff}a\nb\nc\n".into(), "\u{feff}a\nx\ny\nc\n".into()),
        ("utf16", utf16("\u{feff}é\r\nb\r\nc"), utf16("\u{feff}é\r\nx\r\ny\r\nc")),
        ("run", b"b\nc\n".into(), b"x\ny\nc\n".into()),
    ];
    let mut calls = Vec::new();
    for (name, before, _) in &files {
        world.write(&format!("repo/{name}.edit"), before).write(&format!("repo/{name}.patch"), before);
        calls.push(json!(["edit_file", {"path": format!("{name}.edit"), "old_string": "b\nc", "new_string": "x\ny\nc"}]));
        calls
            .push(json!(["apply_patch", {"path": format!("{name}.patch"), "patch": "@@\n-b\n+x\n+y\n c\n"}]));
    }
    calls.push(json!(["write_file", {"path": "whole", "content": "p\nq\n"}]));
    calls.push(json!(["shell", {"command": "stat -c %a run.edit; echo more >> run.edit && echo owned"}]));
    world.write("repo/whole", "a\r\n").outside("chmod 750 repo/run.edit");
    let run = world.calls(json!({}), calls.into()).ok();
    assert_has(run.replies().last().unwrap(), &["750\nowned"]);

    world.outside("cd repo && git apply ../out0/changes.patch && sed -i '$d' run.edit");
    for (name, _, after) in files {
        for way in ["edit", "patch"] {
            assert_eq!(
                std::fs::read(world.path(&format!("repo/{name}.{way}"))).unwrap(),
                after,
                "{name}.{way}"
            );
        }
    }
    assert_eq!(world.outside("cat repo/whole"), "p\r\nq\r\n");
}

#[test]
fn no_tool_follows_a_link_out_or_blocks_on_a_fifo() {
    let world = World::new();
    let canary = world.write("canary", "canary text").at("canary");
    let prepare = format!(
        "ln -s {canary} out; ln -s {} dir; ln -s a.txt in; ln -s loop loop; mkfifo fifo",
        world.at("")
    );
    let run = world.calls(
        json!({}),
        json!([
            ["shell", {"command": prepare}],
            ["read_file", {"path": "in"}],
            ["read_file", {"path": "out"}],
            ["read_file", {"path": canary}],
            ["list_dir", {"path": "dir"}],
            ["write_file", {"path": "out", "content": "x"}],
            ["write_file", {"path": "../x", "content": "x"}],
            ["write_file", {"path": ".git/config", "content": "x"}],
            ["read_file", {"path": "loop"}],
            ["read_file", {"path": "fifo"}],
            ["grep", {"pattern": "canary"}],
        ]),
    );
    let outside = "ERROR outside the work tree";
    run.ok().replied(&[
        "status 0",
        "one",
        outside,
        outside,
        outside,
        outside,
        outside,
        "ERROR .git",
        "ERROR too many links",
        "ERROR not a regular file",
        "No line",
    ]);
    assert_eq!(world.outside("cat canary"), "canary text");
}

#[test]
fn a_shell_time_out_ends_only_that_commands_tree() {
    World::as_each_user(|world| {
        let server = "import socket, sys\ns = socket.create_server(('127.0.0.1', 7001))\nopen('/tmp/up', 'w')\n\
                      while True:\n  c = s.accept()[0]; print('x' * 2**20, flush=True); c.send(b'alive'); c.close()";
        let ask = "cat < /dev/tcp/127.0.0.1/7001";
        let run = world.write("repo/server.py", server).calls(
            json!({}),
            json!([
                ["shell", {"command": "python3 server.py & sleep 300 & until [ -e /tmp/up ]; do sleep 0.01; done; echo up"}],
                ["shell", {"command": ask}],
                ["shell", {"command": "echo begun; (setsid sleep 301 &); sleep 302 | cat", "timeout_s": 3}],
                ["shell", {"command": format!("{ask}; pgrep -a sleep")}],
                ["shell", {"command": "ls -l /proc/$(pgrep -f 'python3 server.p[y]')/fd | grep -c socket; pkill -x sleep"}],
            ]),
        );
        let replies = run.ok().replied(&[
            "up\n",
            "alive",
            "begun\n[timed out after 3 s",
            "sleep 300",
            "1\n[exit status 0]",
        ]);
        assert_has(&replies[3], &["alive"]);
        assert_lacks(&replies[3], &["sleep 301", "sleep 302"]);
    });
}

#[test]
fn shell_gives_both_streams_with_the_exit_status() {
    World::as_each_user(|world| {
        let call = json!(["shell", {"command": "echo out; echo err > /dev/stderr; exit 3"}]);
        world.calls(json!({}), json!([call])).ok().replied(&["out\nerr\n[exit status 3]"]);
    });
}

#[test]
fn long_output_loses_its_middle() {
    let run = World::new().calls(json!({}), json!([["shell", {"command": "seq 1000000"}]])).ok();
    let replies = run.replied(&["1\n2\n3\n"]);
    assert_has(&replies[0], &["[cut: ", "999999\n1000000\n"]);
    assert!(replies[0].len() < 40_000);
}

#[test]
fn a_long_file_is_read_in_parts() {
    let world = World::new();
    world.write("repo/long", (1..=20_000).map(|n| format!("{n}\n")).collect::<String>());
    let run = world.calls(json!({}), json!([["read_file", {"path": "long"}], ["read_file", {"path": "long", "offset": 19_999, "limit": 1}]]));
    let replies = run.ok().replied(&["call read_file with offset", "19999"]);
    assert_eq!((replies[0].len() < 40_000, replies[1].as_str()), (true, "19999\n"));
}

#[test]
fn an_allowed_command_cannot_run_a_second_one() {
    let world = World::new();
    world.baseline(json!({"shell_allow": ["ls", "test"]})).write("repo/b c.txt", "");
    let commands = [
        r"ls ${v:=$'x[\044(touch made)]'} ${HOME:v:1}",
        r"ls ${v:=$'x[\044(touch made)]'} ${x[v]}",
        "test -v 'x[$''(touch made)]'",
        "ls a.* 'b c.txt'",
        "ls",
    ];
    let calls = commands.iter().map(|command| json!(["shell", {"command": command}])).collect();
    let run = world.calls(json!({}), calls).ok();
    let replies = run.replied(&["ERROR $NAME", "ERROR $NAME", "exit status 2", "a.txt\nb c.txt\n", "a.txt"]);
    assert_lacks(&replies[4], &["made"]);
}
