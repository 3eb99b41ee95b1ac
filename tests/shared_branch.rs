//! Somebody else writes to the attempt's branch while it runs.

use crate::harness::*;

const PUSH_B: &str = "echo theirs >b; git add b; git commit -qm theirs; git push -q";

/// The agent adds `two` to `a.txt`, which is pushed to `work`. Then `theirs` runs in a clone of that branch, and
/// then the agent runs `rest`.
fn interrupted_by(world: &World, theirs: &str, rest: &str) -> Run {
    let script =
        format!("echo two >>a.txt; until [ -e {} ]; do sleep 0.02; done; {rest}", world.at("bin/go"));
    let spec = merged(world.github(), json!({"limits": {"checkpoint_s": 1}}));
    let mut running = world.start(merged(spec, shell_agent(&script)));
    running.wait_for("trace.jsonl", "\"pushed\"");
    world.outside(&format!("git clone -qb work remote.git theirs; cd theirs; {theirs}; touch ../bin/go"));
    running.wait().ok()
}

/// Checks that the receipt, the pull request and the check agree on where `a.txt` is as `content`. Returns that branch.
fn branch_holding(world: &World, run: &Run, content: &str) -> String {
    let published = &run.receipt["published"];
    let (branch, commit) = (published["branch"].as_str().unwrap(), published["commit"].as_str().unwrap());
    let script =
        format!("cd remote.git; git merge-base --is-ancestor {commit} {branch}; git show {commit}:a.txt");
    assert_eq!(world.outside(&script), content);
    assert_eq!(world.github_log("POST", "/pulls")[0]["head"], branch);
    assert_eq!(world.github_log("POST", "/check-runs")[0]["head_sha"], commit);
    assert_lacks(&(run.file("receipt.json") + &run.stderr), &["hint:"]);
    branch.to_owned()
}

#[test]
fn later_work_goes_on_a_branch_beside_theirs() {
    let conflicting = "echo theirs >a.txt; git commit -qam theirs; git push -q";
    let rewritten = "git commit -q --amend -m theirs; git push -qf";
    let wound_back = "git reset -q --hard HEAD~; git push -qf";
    for theirs in [PUSH_B, conflicting, rewritten, wound_back] {
        let world = World::new();
        let run = interrupted_by(&world, theirs, "echo three >>a.txt");
        let branch = branch_holding(&world, &run, "one\ntwo\nthree\n");
        assert_eq!(
            world.outside("git -C remote.git rev-parse work"),
            world.outside("git -C theirs rev-parse HEAD")
        );
        assert_has(&run.notes(), &["somebody else pushed to work", &format!("work is on {branch}\n")]);
        assert_eq!(run.notes().lines().count(), 1);
    }
}

#[test]
fn work_beneath_their_commit_stays_where_it_is() {
    let world = World::new();
    let run = interrupted_by(&world, PUSH_B, "true");
    assert_eq!(branch_holding(&world, &run, "one\ntwo\n"), "work");
    assert_has(&run.notes(), &["on top of this attempt's commit"]);
}

#[test]
fn work_that_was_forced_off_the_branch_is_pushed_again_beside_it() {
    let world = World::new();
    let run = interrupted_by(&world, "git reset -q --hard HEAD~; git push -qf", "true");
    assert_ne!(branch_holding(&world, &run, "one\ntwo\n"), "work");
}

#[test]
fn a_deleted_branch_is_made_again() {
    for (rest, content) in [("true", "one\ntwo\n"), ("echo three >>a.txt", "one\ntwo\nthree\n")] {
        let world = World::new();
        let run = interrupted_by(&world, "git push -q origin :work", rest);
        assert_eq!(branch_holding(&world, &run, content), "work");
        assert_has(&run.notes(), &["somebody deleted work"]);
    }
}

#[test]
fn a_push_that_a_hook_refuses_makes_no_other_branch() {
    let world = World::new();
    let spec = world.github();
    let run = world.program("remote.git/hooks/pre-receive", "exit 1").sh_with(spec, "touch mine").exits(1);
    assert_has(&(run.file("changes.patch") + run.reason()), &["b/mine", "the final push failed"]);
    assert_eq!((run.notes().as_str(), world.github_log("POST", "").len()), ("", 0));
}
