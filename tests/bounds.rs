//! The runner outlives an agent that exhausts a bound, and the receipt names that bound.

use crate::harness::*;

#[test]
fn an_agent_killed_at_the_memory_bound_fails_with_its_work_saved() {
    World::as_each_user(|world| {
        let grow = |megabytes| {
            format!(
                "echo w > w.txt; exec python3 -c 'import time\nheld = []\nfor _ in range({megabytes} // 10): held.append(b\"x\" * 10**7); time.sleep(0.02)'"
            )
        };
        let limits = json!({"limits": {"memory_mb": 150}});
        let within = world.sh_with(limits.clone(), &grow(80)).ok();
        assert!(
            within.receipt["machine"]["peak_memory_mb"].as_u64() > Some(70)
                && within.receipt["machine"]["cpu_ms"].as_u64() > Some(0)
        );
        assert_eq!(within.receipt["sandbox"]["bounds_hit"], json!([]));

        let run = world.sh_with(limits, &grow(1500)).exits(1);
        assert_has(run.reason(), &["memory"]);
        assert_eq!(
            (&run.receipt["sandbox"]["bounds_hit"], run.paths("changed")),
            (&json!(["memory"]), vec!["w.txt"])
        );
    });
}

#[test]
fn a_memory_bound_that_is_reached_without_a_kill_is_named() {
    World::as_each_user(|world| {
        // The kernel takes these pages back when it needs room. The watchdog has no such way, and kills.
        let script = "exec python3 -c 'import mmap, time
held = []
for _ in range(30):
    held.append(mmap.mmap(-1, 10**7, mmap.MAP_PRIVATE)); held[-1].write(bytes(10**7)); held[-1].madvise(mmap.MADV_FREE)
while \"jern-runner\" not in open(\"/proc/self/cgroup\").read(): time.sleep(1)'";
        let run = world.sh_with(json!({"limits": {"memory_mb": 150}}), script);
        assert_eq!(run.fact("/sandbox/bounds_hit"), &json!(["memory"]));
        assert_eq!(run.status == Some(0), run.fact("/sandbox/memory_mb/by") != "watchdog");
    });
}

#[test]
fn at_the_process_bound_only_the_fork_fails() {
    World::as_each_user(|world| {
        let script = "exec python3 -c 'import os, time\ncount = 0\ntry:\n  while count < 200: os.fork() or time.sleep(300); count += 1\nexcept OSError: print(count)'";
        let run = world.sh_with(json!({"limits": {"pids": 40}}), script).ok();
        assert!((30..40).contains(&run.log().trim().parse::<u32>().unwrap()));
        assert_has(&run.stdout, &["bound hit: processes"]);
    });
}

#[test]
fn scratch_space_fills_at_its_size() {
    World::as_each_user(|world| {
        let run = world
            .sh_with(
                json!({"limits": {"scratch_mb": 8}}),
                "head -c 7M /dev/zero > /tmp/a; head -c 7M /dev/zero > /tmp/b || echo full",
            )
            .ok();
        assert_has(&run.log(), &["No space left", "full"]);
        assert_eq!(run.receipt["sandbox"]["bounds_hit"], json!(["scratch space"]));
    });
}

#[test]
fn an_agent_that_fills_the_disk_is_stopped_with_its_work_saved() {
    let world = World::new();
    let small_disk =
        ["unshare", "--mount", "sh", "-c", "mount -t tmpfs -o size=64m none scratch && exec \"$@\"", "-"];
    let run = world
        .start_under(&small_disk, shell_agent("echo w > w.txt; head -c 100M /dev/zero > ~/fill || sleep 300"))
        .wait()
        .exits(1);
    assert_has(run.reason(), &["disk"]);
    assert_eq!(
        (&run.receipt["sandbox"]["bounds_hit"], run.paths("changed")),
        (&json!(["disk space"]), vec!["w.txt"])
    );
}

#[test]
fn a_named_machine_has_the_memory_bound_of_its_size() {
    let world = World::new();
    for (name, memory_mb) in [("shared-2x", 1536), ("performance-4x", 7680), ("performance-8x", 15_360)] {
        let receipt = world.sh_with(json!({"machine": name}), "true").ok().receipt;
        assert_eq!(receipt["sandbox"]["memory_mb"]["limit"], memory_mb);
    }
}

#[test]
fn only_a_named_machine_has_a_cost() {
    let world = World::new();
    for (name, rate) in [("shared-2x", 0.10), ("performance-4x", 0.50), ("performance-8x", 1.00)] {
        let receipt = world.sh_with(json!({"machine": name}), "true").ok().receipt;
        let expected = receipt["machine"]["wall_ms"].as_f64().unwrap() / 3.6e6 * rate;
        assert!((receipt["machine"]["cost_usd"].as_f64().unwrap() - expected).abs() < 1e-6);
    }
    assert!(world.sh("true").ok().fact("/machine/cost_usd").is_null());
}

#[test]
fn memory_counts_although_a_processs_first_thread_has_exited() {
    World::as_each_user(|world| {
        let script = "exec python3 -c 'import ctypes, threading, time
def grow():
    held = []
    for _ in range(100): time.sleep(0.02); held.append(b\"x\" * 10**7)
threading.Thread(target=grow).start(); ctypes.CDLL(None).syscall(60, 0)'";
        let run = world.sh_with(json!({"limits": {"memory_mb": 150}}), script);
        assert_eq!(run.receipt["sandbox"]["bounds_hit"], json!(["memory"]));
    });
}

#[test]
fn the_receipt_names_a_cgroup_only_if_the_agent_was_in_one() {
    World::as_each_user(|world| {
        let run = world.sh("cat /proc/self/cgroup").ok();
        let is_in_one = run.log().lines().any(|line| {
            (line.contains(":memory:") || line.starts_with("0::")) && line.contains("/jern-runner-")
        });
        assert_eq!(
            run.receipt["sandbox"]["memory_mb"]["by"].as_str().unwrap().starts_with("cgroup"),
            is_in_one
        );
    });
}
