//! `replace_all`, `move_file` and `delete_file`, and what watches a file.

use super::python;
use crate::harness::*;

fn governed(more: Value) -> World {
    let world = World::new();
    let baseline = json!({"allow": ["apply_patch", "edit_file"], "edits_within": ["src"], "protected_paths": ["src/kept/key"]});
    world
        .write("repo/src/a.py", "x = 1\ny = x\nz = x\n")
        .write("repo/src/pkg/b.py", "b = 1\n")
        .write("repo/src/pkg/logo.png", b"\x89PNG\0\0")
        .write("repo/src/kept/key", "key\n")
        .baseline(merged(baseline, more));
    world
}

#[test]
fn replace_all_changes_every_occurrence() {
    let calls = json!([
        ["edit_file", {"path": "src/a.py", "old_string": "x", "new_string": "w"}],
        ["edit_file", {"path": "src/a.py", "old_string": "x", "new_string": "w", "replace_all": true}],
        ["read_file", {"path": "src/a.py"}],
    ]);
    let expected = ["ERROR set replace_all", "+3 −3, in 3 places", "w = 1\ny = w\nz = w\n"];
    governed(json!({})).calls(json!({}), calls).ok().replied(&expected);
}

#[test]
fn a_move_is_judged_at_both_ends() {
    let calls = json!([
        ["move_file", {"path": "src/a.py", "to": "b.py"}],
        ["move_file", {"path": "a.txt", "to": "src/a.txt"}],
        ["move_file", {"path": "src/kept", "to": "src/free"}],
        ["move_file", {"path": "src/a.py", "to": ".jern/a.py"}],
        ["move_file", {"path": "src/a.py", "to": "/tmp/a.py"}],
        ["move_file", {"path": "src/a.py", "to": "src/pkg/b.py"}],
        ["policy_check", {"name": "move_file", "input": {"path": "src/a.py", "to": "b.py"}}],
        ["move_file", {"path": "src/a.py", "to": "src/new/a.py"}],
    ]);
    let run = governed(json!({})).calls(json!({}), calls).ok();
    run.replied(&[
        "ERROR b.py is outside edits_within",
        "ERROR a.txt is outside edits_within",
        "ERROR src/kept/key is protected",
        "ERROR always protected",
        "ERROR outside the work tree",
        "ERROR exists already",
        "denied: b.py is outside",
        "Moved src/a.py to src/new/a.py",
    ]);
    assert_has(&run.file("changes.patch"), &["rename from src/a.py\nrename to src/new/a.py"]);
    assert_eq!(run.fact("/policy/denied"), 5);
}

#[test]
fn a_moved_file_counts_as_one_file_with_no_lines() {
    let calls = json!([
        ["move_file", {"path": "src/pkg", "to": "src/lib"}],
        ["move_file", {"path": "src/a.py", "to": "src/c.py"}],
        ["git_status", {}],
    ]);
    governed(json!({"max_files_edited": 2, "max_lines_changed": 1})).calls(json!({}), calls).ok().replied(&[
        "Moved",
        "ERROR a change of 3 files exceeds",
        "R src/pkg/b.py -> src/lib/b.py +0 −0\nR src/pkg/logo.png -> src/lib/logo.png",
    ]);
}

#[test]
fn a_deletion_is_judged_like_any_edit() {
    let calls = json!([
        ["delete_file", {"path": "a.txt"}],
        ["delete_file", {"path": "src/kept", "recursive": true}],
        ["delete_file", {"path": "src/a.py"}],
        ["delete_file", {"path": "src/pkg"}],
        ["delete_file", {"path": "src/pkg/logo.png"}],
        ["delete_file", {"path": "src/pkg", "recursive": true}],
        ["list_dir", {"path": "src"}],
    ]);
    let run = governed(json!({"max_lines_changed": 2})).calls(json!({}), calls).ok();
    let replies = run.replied(&[
        "ERROR outside edits_within",
        "ERROR src/kept/key is protected",
        "ERROR See with session_status what is left",
        "ERROR set recursive",
        "Deleted src/pkg/logo.png",
        "Deleted src/pkg: +0 −1",
        "a.py",
    ]);
    assert_eq!(replies[6], "a.py\nkept/");
    assert_eq!(run.paths("changed"), ["src/pkg/b.py", "src/pkg/logo.png"]);
}

#[test]
fn a_link_is_moved_or_deleted_itself() {
    let world = World::new();
    world.outside("cd repo && ln -s a.txt first && ln -s a.txt second");
    let calls = json!([
        ["delete_file", {"path": "first"}],
        ["move_file", {"path": "second", "to": "third"}],
        ["list_dir", {}],
    ]);
    assert_eq!(world.calls(json!({}), calls).ok().replies()[2], "a.txt\nthird -> a.txt");
}

#[test]
fn denying_apply_patch_refuses_a_move() {
    let calls =
        json!([["move_file", {"path": "src/a.py", "to": "src/c.py"}], ["delete_file", {"path": "src/a.py"}]]);
    let run = governed(json!({"deny": ["apply_patch"]})).calls(json!({}), calls).ok();
    run.replied(&["ERROR refused by deny", "ERROR refused by deny"]);
}

#[test]
fn node_restarts_at_every_edit() {
    let world = World::with_toolchains();
    world.write("repo/app.js", "console.log('version 0')\nsetInterval(() => {}, 1000)\n");
    let program = r#"
def wait_for(text: str) -> None:
    reply = call("read_output", id="job-1")
    while text not in reply:
        offset = int(re.search(r"offset (\d+)\]", reply).group(1))
        reply = call("read_output", id="job-1", offset=offset, wait_s=60)
        assert not reply.startswith("["), reply

call("shell", command="node --watch app.js", background=True)
for version in range(3):
    wait_for(f"version {version}")
    call("edit_file", path="app.js", old_string=f"version {version}", new_string=f"version {version + 1}")
wait_for("version 3")
print(call("stop_job", id="job-1"))"#;
    assert_has(&python(&world, program).ok().log(), &["version 1", "version 2", "version 3"]);
}

#[test]
fn every_edit_tool_writes_into_the_file_itself() {
    World::as_each_user(|world| {
        let program = r#"
os.chmod("a.txt", 0o444)
held = os.open("a.txt", os.O_RDONLY)
call("edit_file", path="a.txt", old_string="one", new_string="a longer line")
print(os.pread(held, 99, 0))
call("write_file", path="a.txt", content="two\n")
print(os.pread(held, 99, 0))
call("apply_patch", path="a.txt", patch="@@\n-two\n+three\n")
print(os.pread(held, 99, 0), oct(os.stat("a.txt").st_mode))"#;
        let expected = "b'a longer line\\n'\nb'two\\n'\nb'three\\n' 0o100444\n";
        assert_eq!(python(world, program).ok().log(), expected);
    });
}

#[test]
fn an_edit_leaves_another_name_of_the_file_alone() {
    let calls = json!([
        ["shell", {"command": "ln a.txt twin"}],
        ["write_file", {"path": "twin", "content": "two\n"}],
        ["shell", {"command": "cat a.txt twin"}],
    ]);
    World::new().calls(json!({}), calls).ok().replied(&["status 0", "Changed", "one\ntwo\n"]);
}
