//! Holding a commit to its evidence, and replaying the checks.

use super::project;
use crate::harness::*;

const APPLY: &str = "cd repo; git apply ../out0/changes.patch; git add -A; git commit -qm change";

/// A world with the evidence of a proven fix in `out0`.
fn proven() -> World {
    let world = project("grep -qx two a.txt", &[]);
    world.commit().sh("echo two > a.txt").ok();
    world
}

fn verify(world: &World, commit: &str) -> Run {
    world.cli(&["evidence", "verify", "out0", "--repo", "repo", "--commit", commit, "--require", "proven"])
}

#[test]
fn the_receipt_names_its_starting_point() {
    let world = World::new();
    assert_eq!(world.sh("true").ok().fact("/repo"), &json!({"commit": null, "dirty": false}));
    let commit = world.commit().outside("git -C repo rev-parse HEAD");
    assert_eq!(world.sh("true").ok().fact("/repo"), &json!({"commit": commit.trim(), "dirty": false}));
    world.write("repo/a.txt", "edited\n").outside("git -C repo update-index --assume-unchanged a.txt");
    assert_eq!(world.sh("true").ok().fact("/repo/dirty"), true);
}

#[test]
fn the_gate_passes_only_the_commit_with_exactly_the_change() {
    let world = proven();
    world.outside(&format!(
        "{APPLY}; git tag exact
         touch extra; git add -A; git commit -qm more; git tag more
         git checkout -q exact; chmod +x a.txt; git commit -qam mode; git tag mode
         git tag unrelated $(git commit-tree -m root 'exact^{{tree}}')"
    ));
    assert_has(&verify(&world, "exact").ok().stdout, &["is exactly its change", "verdict is proven"]);
    for (commit, why) in [
        ("exact~", "does not change a.txt"),
        ("more", "also changes extra"),
        ("mode", "in another way"),
        ("unrelated", "lacks the starting commit"),
    ] {
        assert_has(&verify(&world, commit).exits(1).stderr, &[why]);
    }
    verify(&world, "missing").refused_with(&["missing"]);
}

#[test]
fn the_gate_passes_the_published_commit_in_a_bare_repository() {
    let world = project("test -e b", &[]);
    world.commit().outside("git clone -q --bare repo remote.git");
    world.sh_with(json!({"publish": {"remote": "remote.git", "branch": "work"}}), "touch b").ok();
    world.cli(&["evidence", "verify", "out0", "--repo", "remote.git", "--commit", "work"]).ok();
}

#[test]
fn uncommitted_files_at_the_start_need_a_commit_of_their_own() {
    let world = project("grep -qx two a.txt", &[]);
    world.commit().write("repo/draft", "").sh("echo two > a.txt").ok();
    world.outside(APPLY);
    assert_has(&verify(&world, "HEAD").exits(1).stderr, &["started from uncommitted files"]);

    world.outside("cd repo; git reset -q HEAD~; git add draft; git commit -qm draft; git commit -qam change");
    verify(&world, "HEAD").ok();
}

#[test]
fn the_gate_refuses_a_lesser_verdict_or_none() {
    let world = project("true", &[]);
    world.sh("touch b").ok();
    world.sh_with(json!({"proof": {"enabled": false}}), "touch b").ok();
    let require = |out, verdict| world.cli(&["evidence", "verify", out, "--require", verdict]);
    require("out0", "passing").ok();
    assert_has(&require("out0", "proven").exits(1).stderr, &["the verdict is passing"]);
    assert_has(&require("out1", "passing").exits(1).stderr, &["there is no verdict"]);
}

#[test]
fn a_replay_gives_the_recorded_results_whatever_is_checked_out() {
    let world = proven();
    world.outside(&format!("{APPLY}; echo later > a.txt"));
    let replay = world.cli(&["evidence", "replay", "out0", "--repo", "repo"]).ok();
    assert_has(
        &replay.stdout,
        &["same     the tests on the starting tree: failed", "same     the verdict: proven"],
    );
    assert_eq!(world.outside("cat repo/a.txt"), "later\n");
}

#[test]
fn a_replay_says_where_it_differs() {
    let world = project("machine-check", &[]);
    world.set("PATH", &format!("{}:/usr/bin:/bin", world.at("bin"))).program("bin/machine-check", "true");
    world.commit().sh("touch b").ok();
    let replay = || world.cli(&["evidence", "replay", "out0", "--repo", "repo"]);
    replay().ok();
    world.program("bin/machine-check", "false");
    assert_has(
        &replay().exits(1).stdout,
        &["DIFFERS  check 1, test_command: recorded passed, and here failed"],
    );
}

#[test]
fn a_replay_of_a_plain_folder_needs_it_as_it_was() {
    let world = project("true", &[]);
    world.sh("touch b").ok();
    let replay = || world.cli(&["evidence", "replay", "out0", "--repo", "repo"]);
    replay().ok();
    world.write("repo/other", "");
    replay().refused_with(&["lacks the attempt's starting point"]);
}

#[test]
fn altered_evidence_is_not_replayed() {
    let world = proven();
    world.outside("sed -i s/two/three/ out0/changes.patch");
    assert_has(
        &world.cli(&["evidence", "replay", "out0", "--repo", "repo"]).exits(1).stderr,
        &["changes.patch"],
    );
}

#[test]
fn a_change_beside_a_submodule_with_git_lfs_passes_the_gate_and_its_replay() {
    let world = project("grep -q more big.dat && test -e lib/file", &[]);
    world.outside(
        "git lfs install --skip-repo; git init -q lib; (cd lib; touch file; git add .; git commit -qm one)
         cd repo; git init -q; git lfs track '*.dat'; echo real >big.dat; git submodule -q add ../lib lib
         git add .; git commit -qm start",
    );
    assert_eq!(world.sh("echo more >>big.dat; mv a.txt b.txt").ok().fact("/repo/dirty"), false);
    world.outside(APPLY);
    verify(&world, "HEAD").ok();
    world.cli(&["evidence", "replay", "out0", "--repo", "repo"]).ok();
}

#[test]
fn an_attempt_on_a_folder_within_a_repository_is_replayed_there() {
    let world = World::new();
    world
        .write("repo/api/a.txt", "one\n")
        .write("baseline.json", r#"{"test_command": "test -e b"}"#)
        .commit();
    world
        .sh_with(json!({"repo": {"source": "repo/api"}, "policy": {"baseline": "baseline.json"}}), "touch b")
        .ok();
    let replay = world.cli(&["evidence", "replay", "out0", "--repo", "repo/api", "--out", "out"]).ok();
    assert_eq!((replay.fact("/proof/verdict"), replay.paths("changed")), (&json!("proven"), vec!["b"]));
}
