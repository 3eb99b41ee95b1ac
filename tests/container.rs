//! What a container and a scheduler ask of the runner: to be pid 1, and to log as JSON.

use nix::sys::signal::Signal;

use crate::harness::*;

/// Becomes pid 1, leaving behind an orphan that ends once `go` exists.
const AS_PID_ONE: &str = r#"(sh -c 'until [ -e go ]; do sleep 0.01; done' orphan &); exec "$@""#;

fn children_of(world: &World, pid: &str) -> Vec<String> {
    world.outside(&format!("pgrep -P {pid} || true")).lines().map(str::to_owned).collect()
}

#[test]
fn as_pid_one_it_does_the_work_of_an_init() {
    let world = World::new();
    let wrapper =
        ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", AS_PID_ONE, "sh"];
    let mut running = world.start_under(&wrapper, shell_agent("echo w > w.txt; echo ready; sleep 300"));
    running.wait_for("agent.log", "ready");
    let pid_one = children_of(&world, &running.pid().to_string()).remove(0);
    assert_eq!(children_of(&world, &pid_one).len(), 2);
    world.write("go", "");
    // A zombie is still listed.
    wait_until("the orphan is reaped", || children_of(&world, &pid_one).len() == 1);

    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid_one.parse().unwrap()), Signal::SIGTERM).unwrap();
    let run = running.wait().exits(130);
    assert_eq!((run.reason(), run.paths("changed")), ("the runner received SIGTERM", vec!["w.txt"]));
}

#[test]
fn json_logs_have_one_object_a_line_whatever_the_agent_prints() {
    let world = World::new();
    world.set("JERN_LOG_FORMAT", "json");
    let script = r#"printf 'one '; jern-runner call read_file '{"path": "/etc/passwd"}' >/dev/null 2>&1 || true
        printf '"line"\n\033[1m\377\n'; head -c 20000 /dev/zero | tr '\0' x"#;
    let run = world.cli(&["run", "repo", "--out", "out", "--json", "--", "bash", "-c", script]).ok();
    let records: Vec<Value> = run.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        records.iter().all(|record| record["run_id"] == run.receipt["run_id"] && record["time"].is_string())
    );
    let said = |source: &str, level: &str| -> Vec<&str> {
        let chosen = records.iter().filter(|record| record["source"] == source && record["level"] == level);
        chosen.map(|record| record["message"].as_str().unwrap()).collect()
    };
    let agent = said("agent", "info");
    assert_eq!((&agent[..2], agent[2..].concat()), (&["one \"line\"", "�[1m�"][..], "x".repeat(20_000)));
    assert_has(&said("runner", "warning").concat(), &["refused: "]);
    assert_eq!((run.stdout.lines().count(), serde_json::from_str(&run.stdout).ok()), (1, Some(run.receipt)));

    let refusal: Value = serde_json::from_str(&world.cli(&["run", "repo"]).exits(2).stderr).unwrap();
    assert_eq!(refusal["level"], "error");
}
