//! Older kernels' Landlock, tried on any kernel by holding its ABI down.

use crate::harness::*;

/// Python's `rename` does not fall back to a copy, as `mv` does.
const MOVE_ACROSS: &str = "mkdir folder; python3 -c 'import os; os.rename(\"a.txt\", \"folder/a.txt\")'";

/// A wrapper under which the kernel seems to have this ABI.
fn held_at(world: &World, abi: u32) -> String {
    world.outside(&format!("gcc -DABI={abi} -o abi{abi} {}", test_program("landlock_abi.c").display()));
    world.at(&format!("abi{abi}"))
}

fn doctor_under(world: &World, wrapper: &str) -> Run {
    // No browser, since it is not what is asked about.
    world.set("JERN_CHROMIUM", "none");
    world.launch(world.command(wrapper).args([&world.binary(), "doctor"]), "none").wait()
}

#[test]
fn abi_1_is_refused_with_the_remedy() {
    World::as_each_user(|world| {
        let wrapper = held_at(world, 1);
        let words = ["only ABI 1", "git and npm", "Linux 5.19", "sandbox.accept_no_landlock"];
        let run = world.start_under(&[&wrapper], shell_agent(MOVE_ACROSS)).wait().exits(3);
        assert_has(&run.stderr, &words);
        assert!(!run.out.exists() && world.scratch_is_empty());

        let report = doctor_under(world, &wrapper).exits(3).stdout;
        assert_has(&report, &words);
        assert_has(&report, &["failed   landlock"]);
    });
}

#[test]
fn abi_1_can_be_waived_and_is_then_not_claimed() {
    let world = World::new();
    let spec = merged(shell_agent(MOVE_ACROSS), json!({"sandbox": {"accept_no_landlock": true}}));
    let run = world.start_under(&[&held_at(&world, 1)], spec).wait().ok();
    assert_eq!(run.paths("changed"), ["folder/a.txt"]);
    assert!(run.fact("/sandbox/landlock_abi").is_null());
    assert_has(&run.stdout, &["NO Landlock"]);
}

#[test]
fn abi_2_lets_a_file_move_to_another_folder() {
    let world = World::new();
    let run = world.start_under(&[&held_at(&world, 2)], shell_agent(MOVE_ACROSS)).wait().ok();
    assert_eq!(run.paths("changed"), ["folder/a.txt"]);
    assert_eq!(run.fact("/sandbox/landlock_abi"), 2);
}

#[test]
fn doctor_says_what_an_older_abi_does_not_cover() {
    let world = World::new();
    let report = doctor_under(&world, &held_at(&world, 2)).ok().stdout;
    assert_has(&report, &["ok       landlock    ABI 2, which does not cover truncation, "]);
}

#[test]
fn the_receipt_names_the_kernels_own_abi() {
    let world = World::new();
    let ask = "python3 -c 'import ctypes; print(min(10, ctypes.CDLL(None).syscall(444, None, 0, 1)))'";
    let run = world.sh(ask).ok();
    assert_eq!(run.fact("/sandbox/landlock_abi").to_string(), run.log().trim());
}

#[test]
fn the_browser_cannot_make_the_changes_that_abi_2_does_not_cover() {
    World::as_each_user(|world| {
        // It stands in for Chromium, and the agent runs it too.
        world.program(
            "bin/changer",
            r#"exec /usr/bin/python3 -c 'import os
done = 0
for file in "/workspace/a.txt", "/home/agent/canary", "/tmp/canary", "/dev/shm/canary":
    for change in lambda: os.truncate(file, 1), lambda: os.chmod(file, 0o755), lambda: os.utime(file, (1, 1)):
        try: change(); done += 1
        except OSError: pass
print("changes made:", done)'"#,
        );
        world.set("JERN_CHROMIUM", &world.at("bin/changer"));
        let script = r#"touch ~/canary /tmp/canary /dev/shm/canary
            jern-runner call browser_open '{"url": "http://localhost:8000/"}' || changer"#;
        let spec = merged(shell_agent(script), json!({"policy": {"browser": true}}));
        let run = world.start_under(&[&held_at(world, 2)], spec).wait().ok();
        run.replied(&["ERROR changes made: 0"]);
        assert_has(&run.log(), &["changes made: 12"]);
    });
}
