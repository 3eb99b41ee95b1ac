//! However an attempt ends, nothing of the agent's survives, and its work does.

use nix::sys::signal::Signal;

use crate::harness::*;

/// An agent that ignores signals and daemonises. Returns it with the argument that marks its processes.
fn stubborn(world: &World) -> (Value, String) {
    let mark = format!(
        "300.{}",
        world.at("").bytes().map(u32::from).fold(0_u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte))
    );
    (
        shell_agent(&format!(
            "trap '' TERM INT; echo w > w.txt; (setsid sleep {mark} &); echo ready; sleep {mark}"
        )),
        mark,
    )
}

fn cgroups_of(scratch: &str) -> String {
    let found = std::process::Command::new("find")
        .args(["/sys/fs/cgroup", "-name", &format!("{}*", scratch.trim())])
        .output();
    String::from_utf8(found.unwrap().stdout).unwrap()
}

#[test]
fn a_signal_leaves_only_the_work() {
    World::as_each_user(|world| {
        for signal in [Signal::SIGTERM, Signal::SIGINT] {
            let (spec, mark) = stubborn(world);
            let mut running = world
                .start(merged(spec, json!({"acceptance": [{"name": "a", "steps": [{"tool": "list_dir"}]}]})));
            running.wait_for("agent.log", "ready");
            wait_until("it sleeps", || is_running(&mark));
            let scratch = world.outside("ls scratch");
            let had_a_cgroup = !cgroups_of(&scratch).is_empty();
            running.signal(signal);
            let run = running.wait().exits(130);
            assert_eq!(had_a_cgroup, run.fact("/sandbox/memory_mb/by") != "watchdog");
            assert_eq!(
                (&run.receipt["outcome"], run.paths("changed")),
                (&json!("interrupted"), vec!["w.txt"])
            );
            assert_eq!(
                (&run.receipt["sandbox"]["sealed"], &run.receipt["verification"]["status"]),
                (&json!(true), &json!("not run"))
            );
            assert!(!is_running(&mark) && world.scratch_is_empty() && cgroups_of(&scratch).is_empty());
        }
    });
}

#[test]
fn the_time_limit_leaves_only_the_work() {
    let world = World::new();
    let (spec, mark) = stubborn(&world);
    let run = world.run(merged(spec, json!({"limits": {"time_s": 5}}))).exits(124);
    assert_eq!(
        (&run.receipt["outcome"], run.paths("changed"), is_running(&mark)),
        (&json!("timed_out"), vec!["w.txt"], false)
    );
}

#[test]
fn the_next_run_rescues_only_a_killed_run() {
    World::as_each_user(|world| {
        let (spec, mark) = stubborn(world);
        let mut dead = world.start(spec);
        dead.wait_for("agent.log", "ready");
        let dead_scratch = world.outside("ls scratch");
        let mut live = world.start(shell_agent("echo l > live.txt; echo ready; sleep 300"));
        live.wait_for("agent.log", "ready");
        wait_until("it sleeps", || is_running(&mark));

        dead.signal(Signal::SIGKILL);
        let dead = dead.wait();
        wait_until("the agent is gone", || !is_running(&mark));
        assert_has(&world.sh("true").ok().stderr, &["an earlier run was killed"]);
        assert_has(&dead.file("changes.patch"), &["+++ b/w.txt"]);
        assert_lacks(&world.outside("ls scratch"), &[&dead_scratch]);
        assert_eq!(cgroups_of(&dead_scratch), "");

        live.signal(Signal::SIGTERM);
        assert_eq!(live.wait().exits(130).paths("changed"), ["live.txt"]);
    });
}
