//! What the next run saves of one that was killed.

use super::*;

#[test]
fn the_same_command_again_saves_the_killed_runs_work() {
    let world = World::new();
    let dead = kill_after(&world, json!({}), "echo 2 >>a.txt");
    assert_has(&run_again(&world).stderr, &["its change is saved in", "out0/changes.patch"]);
    assert_has(&dead.file("changes.patch"), &["+2"]);
    assert!(world.scratch_is_empty());
}

#[test]
fn a_killed_runs_stash_is_saved() {
    let world = World::new();
    let dead =
        kill_after(world.commit(), json!({}), &format!("{IDENTITY}; echo hello >new.txt; git stash -u"));
    world.sh("true").ok();
    assert_has(&dead.file("set-aside-1.patch"), &["+hello"]);
}

#[test]
fn unredacted_work_is_rescued_outside_the_evidence_folder() {
    let world = World::new();
    let spec = json!({"secrets": {"TOKEN": {"env": "TOKEN"}}});
    kill_after(
        world.set("TOKEN", "canary-value"),
        spec,
        r#"echo "key=$TOKEN" >>a.txt; touch "named-$TOKEN""#,
    );
    let next = world.sh("true").ok();
    assert_lacks(&(world.outside("cat out0/*.*") + &next.stderr), &["canary-value"]);
    let rescued = world.outside("find \"$HOME\" -name rescued.patch -perm 600");
    assert_has(&next.stderr, &[rescued.trim(), "not redacted"]);
    assert_has(&world.outside(&format!("cat {rescued}")), &["+key=canary-value"]);
}
