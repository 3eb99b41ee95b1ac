//! Background jobs, cut output, and `cwd`.

use super::python;
use crate::harness::*;

fn job(command: &str) -> Value {
    json!(["shell", {"command": command, "background": true}])
}

#[test]
fn a_jobs_output_is_read_as_it_comes() {
    let calls = json!([
        job("echo first; until [ -e /tmp/go ]; do sleep 0.02; done; echo second; exit 3"),
        ["read_output", {"id": "job-1", "wait_s": 60}],
        ["shell", {"command": "touch /tmp/go; while pgrep -f 'echo secon[d]'; do sleep 0.02; done"}],
        ["read_output", {"id": "job-1", "offset": 13, "wait_s": 60}],
        ["read_output", {"id": "job-1", "offset": 6}],
    ]);
    let replies = World::new().calls(json!({}), calls).ok().replied(&[
        "Job: job-1\n",
        "first\n[job-1 is running; for what it prints next, call read_output with id job-1 and offset 6]",
        "status 0",
        "has ended",
        "second",
    ]);
    assert_eq!(replies[4], "second\n[job-1 has ended: exit status 3]");
}

#[test]
fn stopping_a_job_ends_what_it_left_behind_and_no_other() {
    World::as_each_user(|world| {
        let calls = json!([
            job("sleep 301"),
            job("(setsid sleep 302 &); sleep 303 & echo left"),
            ["read_output", {"id": "job-2", "wait_s": 60}],
            ["stop_job", {"id": "job-2"}],
            ["shell", {"command": "pgrep -a sleep"}],
            ["session_status", {}],
        ]);
        let replies = world.calls(json!({}), calls).ok().replied(&[
            "Job: job-1",
            "Job: job-2",
            "job-2 is running",
            "left\n[job-2 has ended: stopped]",
            "sleep 301",
            "Jobs running: job-1",
        ]);
        assert_lacks(&replies[4], &["sleep 302", "sleep 303"]);
    });
}

#[test]
fn a_job_ends_with_the_seal() {
    let calls = json!([job("echo up; exec sleep 31415.9"), ["read_output", {"id": "job-1", "wait_s": 60}]]);
    World::new().calls(json!({}), calls).ok().replied(&["Job: ", "job-1 is running"]);
    assert!(!is_running("31415.9"));
}

#[test]
fn a_job_is_ended_at_its_time_out() {
    let calls = json!([
        ["shell", {"command": "sleep 300", "background": true, "timeout_s": 0.1}],
        ["read_output", {"id": "job-1", "wait_s": 60}],
    ]);
    World::new().calls(json!({}), calls).ok().replied(&["Job: ", "has ended: timed out after 0.1 s"]);
}

#[test]
fn a_job_is_held_to_shell_allow() {
    let world = World::new();
    world.baseline(json!({"shell_allow": ["python3 -m http.server"]}));
    let calls = json!([
        job("sleep 300"),
        job("python3 -m http.server 8000 --bind 127.0.0.1"),
        ["read_output", {"id": "job-1", "wait_s": 60}],
        ["stop_job", {"id": "job-1"}],
        ["stop_job", {"id": "job-7"}],
    ]);
    let expected = ["ERROR not allowed", "Job: job-1", "Serving HTTP", "stopped", "ERROR The newest: job-1"];
    world.calls(json!({}), calls).ok().replied(&expected);
}

#[test]
fn a_cut_output_is_read_in_full() {
    let program = r#"
id = re.search(r"(?m)^Output: (\S+)$", call("shell", command="seq 100000")).group(1)
whole, offset = "", 0
while True:
    text, _, cut = call("read_output", id=id, offset=offset).partition("\n[cut: ")
    whole += text
    if not cut:
        break
    offset = int(re.search(r"offset (\d+)", cut).group(1))
print(whole == "".join(f"{number + 1}\n" for number in range(100000)))"#;
    assert_eq!(python(&World::new(), program).ok().log(), "True\n");
}

#[test]
fn output_beyond_the_bound_loses_its_beginning_with_a_word() {
    let calls = json!([["shell", {"command": "yes | head -c 17M"}], ["read_output", {"id": "out-1"}]]);
    World::new().calls(json!({}), calls).ok().replied(&["Output: out-1", "are no longer kept"]);
}

#[test]
fn a_command_runs_in_its_cwd() {
    let world = World::new();
    world.write("repo/web/b.txt", "b\n");
    let calls = json!([
        ["shell", {"command": "pwd", "cwd": "web"}],
        ["shell", {"command": "pwd", "cwd": "/tmp"}],
        ["shell", {"command": "pwd", "cwd": "absent"}],
        ["shell", {"command": "pwd", "cwd": "a.txt", "background": true}],
    ]);
    world.calls(json!({}), calls).ok().replied(&[
        "/workspace/web\n",
        "/tmp\n",
        "ERROR no folder",
        "ERROR no folder",
    ]);
}

#[test]
fn cwd_does_not_turn_an_allowed_script_into_another() {
    let world = World::new();
    world
        .write("repo/check.sh", "echo ours")
        .write("repo/web/check.sh", "echo theirs")
        .baseline(json!({"shell_allow": ["sh check.sh", "ls"]}));
    let calls = json!([
        ["shell", {"command": "sh check.sh", "cwd": "web"}],
        ["shell", {"command": "sh check.sh", "cwd": "."}],
        ["shell", {"command": "ls", "cwd": "web"}],
        ["shell", {"command": "ls", "cwd": "/tmp"}],
    ]);
    let expected =
        ["ERROR without cwd", "ours", "check.sh\n[exit status 0]", "ERROR a folder of the work tree"];
    world.calls(json!({}), calls).ok().replied(&expected);
}
