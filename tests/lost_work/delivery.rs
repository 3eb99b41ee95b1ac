//! Pushes, uploads and output that fail, hang or are cut off.

use std::io::{PipeReader, PipeWriter, Write};
use std::process::Child;

use nix::fcntl::{FcntlArg, fcntl};

use super::*;
use crate::upload::plane;

/// A line of shell that waits until the test makes the file `bin/NAME`.
fn wait_for_file(world: &World, name: &str) -> String {
    format!("until [ -e {} ]; do sleep 0.02; done", world.at(&format!("bin/{name}")))
}

fn tip(world: &World) -> String {
    world.outside("git -C remote.git rev-parse work").trim().to_owned()
}

fn every_second(spec: Value) -> Value {
    merged(spec, json!({"limits": {"checkpoint_s": 1}}))
}

#[test]
fn a_refused_checkpoint_is_no_ancestor_of_the_final_commit() {
    let world = World::new();
    let spec = every_second(with_remote(&world));
    let hook = "read old new ref; ! git log -p $new --not --all | grep -q DO-NOT-PUSH";
    world.program("remote.git/hooks/pre-receive", hook);
    let script = format!("echo DO-NOT-PUSH >>a.txt; {}; echo 2 >a.txt", wait_for_file(&world, "go"));
    let mut running = world.start(merged(spec, shell_agent(&script)));
    running.wait_for("trace.jsonl", "push-failed");
    world.write("bin/go", "");
    running.wait().ok();
    assert_eq!(world.outside("cd remote.git; git show work:a.txt; git rev-list --count work"), "2\n2\n");
}

#[test]
fn a_cancelled_push_leaves_no_lock_on_the_branch() {
    let world = World::new();
    let spec = every_second(with_remote(&world));
    // The first push hangs while it holds the lock.
    let hook = r#"cat >/dev/null; [ "$1" = prepared ] && mkdir ../held 2>/dev/null && sleep 300; true"#;
    world.program("remote.git/hooks/reference-transaction", hook);
    let script = format!("echo 2 >a.txt; {}; echo 3 >a.txt", wait_for_file(&world, "go"));
    let running = world.start(merged(spec, shell_agent(&script)));
    wait_until("the push holds the lock", || world.path("held").exists());
    world.write("bin/go", "");
    running.wait().ok();
    assert_eq!(world.outside("git -C remote.git show work:a.txt"), "3\n");
}

#[test]
fn a_checkpoint_that_arrived_unanswered_is_built_on() {
    let world = World::new();
    let spec = every_second(with_remote(&world));
    world.program("remote.git/hooks/post-receive", "mkdir ../arrived 2>/dev/null && sleep 300; true");
    let script = format!("echo 2 >a.txt; {}; echo 3 >a.txt", wait_for_file(&world, "go"));
    let running = world.start(merged(spec, shell_agent(&script)));
    wait_until("the push arrives", || world.path("arrived").exists());
    world.write("bin/go", "");
    let run = running.wait().ok();
    assert_eq!(run.fact("/published"), &json!({"branch": "work", "commit": tip(&world)}));
    assert_eq!(world.outside("cd remote.git; git show work:a.txt work~:a.txt"), "3\n2\n");
}

#[test]
fn a_push_that_arrived_before_it_was_cut_off_is_on_the_receipt() {
    let world = World::new();
    let spec = merged(with_remote(&world), json!({"limits": {"grace_s": 16}}));
    world.program("remote.git/hooks/post-receive", "sleep 300");
    let running = start_and_wait(&world, spec, "echo 2 >a.txt");
    running.signal(Signal::SIGTERM);
    let run = running.wait().exits(130);
    assert_eq!(run.fact("/published/commit"), &tip(&world));
    assert_lacks(run.reason(), &["push"]);
}

#[test]
fn a_push_that_is_abandoned_is_not_said_to_have_stayed_away() {
    let world = World::new();
    let spec = with_remote(&world);
    world.program("remote.git/hooks/post-receive", "mkdir ../arrived; sleep 300");
    let running = start_and_wait(&world, spec, "echo 2 >a.txt");
    running.signal(Signal::SIGTERM);
    wait_until("the push arrives", || world.path("arrived").exists());
    running.signal(Signal::SIGTERM);
    assert_has(&running.wait().exits(130).notes(), &[&tip(&world)[..12], "may have arrived"]);
}

#[test]
fn a_push_that_hangs_leaves_time_for_the_upload() {
    let world = World::new();
    let spec =
        merged(merged(with_remote(&world), plane(&world, json!({}))), json!({"limits": {"grace_s": 16}}));
    world.program("remote.git/hooks/pre-receive", "sleep 300");
    let running = start_and_wait(&world, spec, "echo 2 >a.txt");
    running.signal(Signal::SIGTERM);
    running.wait().exits(130);
    assert_has(&world.outside("cat plane/log"), &["/changes", "/complete"]);
}

#[test]
fn a_branch_that_another_is_in_the_way_of_is_refused() {
    let world = World::new();
    let spec = with_remote(&world);
    world.outside("git -C remote.git branch jern/old");
    let to =
        |branch| world.sh_with(merged(spec.clone(), json!({"publish": {"branch": branch}})), "touch new");
    to("jern").refused_with(&["publish.branch", "jern/old"]);
    to("jern/old/more").refused_with(&["publish.branch", "jern/old"]);
    to("jern/older").ok();
}

#[test]
fn a_base_that_the_remote_lacks_is_refused() {
    let world = World::new();
    let spec = with_remote(&world);
    let onto = |base| world.sh_with(merged(spec.clone(), json!({"publish": {"base": base}})), "touch new");
    onto("master").refused_with(&["publish.base", "master"]);
    onto("main").ok();
}

#[test]
fn a_remote_that_takes_no_pushes_is_refused() {
    let world = World::new();
    with_remote(&world);
    world.outside("mkdir -p host/team; mv remote.git host/team/app.git");
    let spec = merged(world.hosted(), json!({"publish": {"branch": "work"}}));
    world.outside("git -C host/team/app.git config http.receivepack false");
    world.sh_with(spec.clone(), "touch new").refused_with(&["publish.token", "403"]);
    world.outside("git -C host/team/app.git config http.receivepack true");
    world.sh_with(spec, "touch new").ok();
}

#[test]
fn a_control_plane_without_the_added_routes_gets_the_completion() {
    let world = World::new();
    let run = world.sh_with(plane(&world, json!({"changes": [404], "receipt": [405]})), "touch new").ok();
    assert_has(&world.outside("cat plane/log"), &["/trace", "/complete"]);
    assert_has(&run.stderr, &["404", "405"]);
}

#[test]
fn a_parcel_that_is_refused_stops_no_other() {
    let world = World::new();
    let run = world.sh_with(plane(&world, json!({"trace": [413]})), "touch new").exits(1);
    assert_has(&world.outside("cat plane/log"), &["/receipt", "/changes", "/complete"]);
    assert_has(&run.stderr, &["not delivered", "413"]);
}

/// The reader has to stay open.
fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let size = fcntl(&writer, FcntlArg::F_GETPIPE_SZ).unwrap();
    writer.write_all(&vec![b'.'; size.try_into().unwrap()]).unwrap();
    (reader, writer)
}

/// Waits until a thread of the runner's is stuck on a pipe, and then until one signal has ended it.
fn ends_at_a_signal(mut runner: Child) {
    let is_stuck = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("wchan")).is_ok_and(|place| place.contains("pipe_write"))
    };
    let threads = format!("/proc/{}/task", runner.id());
    wait_until("a write is stuck", || std::fs::read_dir(&threads).unwrap().flatten().any(is_stuck));
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(runner.id().cast_signed()), Signal::SIGTERM).unwrap();
    wait_until("the runner ends", || runner.try_wait().unwrap().is_some());
}

#[test]
fn a_signal_ends_a_runner_whose_receipt_nobody_reads() {
    let world = World::new();
    let (_reader, pipe) = full_pipe();
    let mut command = world.command(&world.binary());
    command.args(["run", "repo", "--no-setup", "--json", "--out", "out", "--", "true"]);
    ends_at_a_signal(command.stdout(pipe).stderr(std::process::Stdio::null()).spawn().unwrap());
    assert!(world.scratch_is_empty());
}

#[test]
fn a_signal_ends_a_runner_whose_error_nobody_reads() {
    let world = World::new();
    let (_reader, pipe) = full_pipe();
    let mut command = world.commit().command(&world.binary());
    ends_at_a_signal(
        command.args(["run", "repo", "--ref", "nope", "--", "true"]).stderr(pipe).spawn().unwrap(),
    );
    assert!(world.scratch_is_empty());
}
