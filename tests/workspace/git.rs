//! The git reads, and `session_status`.

use super::python;
use crate::harness::*;

/// Two commits, under a baseline that allows no command.
fn with_history() -> World {
    let world = World::new();
    world.baseline(json!({"allow": ["pack:edit"], "max_files_edited": 5, "max_lines_changed": 20}));
    world.write("repo/b.txt", "b\n").commit();
    world.outside(
        "cd repo && echo two >> a.txt && git commit -qam 'Add two' --author 'second <s@t.test>' --date 2020-02-03T12:00Z",
    );
    world
}

#[test]
fn git_status_names_each_kind_of_change() {
    let calls = json!([
        ["git_status", {}],
        ["write_file", {"path": "a.txt", "content": "one\n"}],
        ["write_file", {"path": "c.txt", "content": "c\n"}],
        ["delete_file", {"path": "b.txt"}],
        ["git_status", {}],
    ]);
    let world = with_history();
    let commit = world.outside("git -C repo rev-parse HEAD");
    let replies = world.calls(json!({}), calls).ok().replies();
    assert_has(&replies[0], &[commit.trim(), "No changes."]);
    assert_has(&replies[4], &["M a.txt +0 −1\nD b.txt +0 −1\nA c.txt +1 −0"]);
}

#[test]
fn git_log_lists_the_commits_of_a_path() {
    let calls = json!([["git_log", {}], ["git_log", {"path": "b.txt"}], ["git_log", {"offset": 1}]]);
    let run = with_history().calls(json!({}), calls).ok();
    let replies = run.replied(&[" 2020-02-03 second: Add two\n", " t: start", " t: start"]);
    assert_lacks(&replies[1..].concat(), &["Add two"]);
}

#[test]
fn git_blame_follows_the_agents_edits() {
    let calls = json!([
        ["edit_file", {"path": "a.txt", "old_string": "one", "new_string": "zero\none"}],
        ["git_blame", {"path": "a.txt"}],
        ["write_file", {"path": "c.txt", "content": "c\n"}],
        ["git_blame", {"path": "c.txt"}],
    ]);
    let replies = with_history().calls(json!({}), calls).ok().replies();
    assert_has(&replies[1], &["(not committed) 1: zero\n", " t 2: one\n", " 2020-02-03 second 3: two\n"]);
    assert_eq!(replies[3], "(not committed) 1: c\n");
}

#[test]
fn the_git_reads_run_nothing_that_the_agent_configured() {
    let world = World::new();
    world.commit();
    let configure = "for key in core.fsmonitor core.pager diff.external diff.x.textconv; do \
                     git config $key 'touch /tmp/ran; cat'; done; echo '* diff=x' > .gitattributes; echo 2 >> a.txt";
    let calls = json!([
        ["shell", {"command": configure}],
        ["git_status", {}],
        ["git_diff", {}],
        ["git_log", {}],
        ["git_blame", {"path": "a.txt"}],
        ["shell", {"command": "test -e /tmp/ran || echo never; git status >/dev/null 2>&1; ls /tmp/ran"}],
    ]);
    world.calls(json!({}), calls).ok().replied(&[
        "status 0",
        "M a.txt",
        "+2",
        "start",
        "2: 2",
        "never\n/tmp/ran",
    ]);
}

#[test]
fn a_folder_with_no_history_has_no_commits() {
    let calls = json!([["git_log", {}], ["git_blame", {"path": "a.txt"}], ["git_status", {}]]);
    World::new().calls(json!({}), calls).ok().replied(&[
        "No commits.",
        "(not committed) 1: one",
        "no commit",
    ]);
}

#[test]
fn a_long_diff_is_read_on_with_read_output() {
    let program = r#"
open("long", "w").write("".join(f"line {number}\n" for number in range(5000)))
id, offset = re.search(r"id (\S+) and offset (\d+)", call("git_diff")).groups()
print(call("read_output", id=id, offset=int(offset)).splitlines()[-1])"#;
    assert_eq!(python(&World::new(), program).ok().log(), "+line 4999\n");
}

#[test]
fn session_status_gives_what_is_left_of_each_limit() {
    let calls = json!([["write_file", {"path": "c.txt", "content": "c\nd\n"}], ["session_status", {}]]);
    let replies = with_history().calls(json!({"limits": {"time_s": 900}}), calls).ok().replies();
    assert_has(
        &replies[1],
        &["s left of 900 s", "Tokens: not metered", "Files: 4 left of 5", "Lines: 18 left of 20"],
    );
}

#[test]
fn session_status_counts_the_tokens_that_the_gateway_metered() {
    let script = "ask messages ''; jern-runner call session_status";
    let run = crate::gateway::asking(&World::new(), json!({"limits": {"tokens": 5000}}), script).ok();
    let left = 5000 - run.fact("/tokens/counted").as_u64().unwrap();
    assert!(left < 5000);
    assert_has(&run.log(), &[&format!("Tokens: {left} left of 5000")]);
}
