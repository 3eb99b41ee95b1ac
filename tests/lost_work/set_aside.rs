//! Work that is only in the agent's git directory.

use super::*;

/// Runs `script` in a committed repository. Returns the run, with the names of what it set aside.
fn set_aside(world: &World, script: &str) -> (Run, Vec<String>) {
    let run = world.sh(&format!("{IDENTITY}; {script}")).ok();
    let items = run.receipt["files"]["set_aside"].as_array().into_iter().flatten();
    let names = items.map(|item| item["name"].as_str().unwrap().to_owned()).collect();
    (run, names)
}

#[test]
fn each_stash_is_saved_as_a_patch() {
    World::as_each_user(|world| {
        let script = "echo hello >new.txt; git stash -u; echo 2 >>a.txt; git stash";
        let (run, names) = set_aside(world.commit(), script);
        assert_eq!(names, ["stash@{0}", "stash@{1}"]);
        assert_has(&run.file("set-aside-2.patch"), &["+hello\n"]);
        let applied = "cd repo; git apply ../out0/set-aside-{1,2}.patch; cat a.txt new.txt";
        assert_eq!(world.outside(applied), "one\n2\nhello\n");
    });
}

#[test]
fn another_branch_is_saved_as_a_patch() {
    let world = World::new();
    let script = "git switch -c try; echo hello >new.txt; git add .; git commit -m x; git switch -";
    let (run, names) = set_aside(world.commit(), script);
    assert_eq!(names, ["the branch try"]);
    assert_has(&run.file("set-aside-1.patch"), &["+hello\n"]);
    assert_has(&run.file("receipt.md"), &["the branch try"]);
}

#[test]
fn work_that_git_has_packed_is_saved() {
    let world = World::new();
    let script =
        "git switch -c try; echo hello >new.txt; git add .; git commit -m x; git switch -; git gc -q";
    assert_has(&set_aside(world.commit(), script).0.file("set-aside-1.patch"), &["+hello\n"]);
}

#[test]
fn a_commit_on_no_branch_is_saved() {
    let world = World::new();
    let script = "git switch -d; echo hello >new.txt; git add .; git commit -m x; git switch main";
    let (run, names) = set_aside(world.commit(), script);
    assert_has(&names[0], &["the detached commit"]);
    assert_has(&run.file("set-aside-1.patch"), &["+hello\n"]);
}

#[test]
fn work_that_is_in_the_tree_is_not_set_aside() {
    let world = World::new();
    world
        .commit()
        .outside("cd repo; git switch -qc theirs; touch t; git add t; git commit -qm t; git switch -q main");
    let script = "git switch -c try; echo hello >new.txt; git add .; git commit -m x; git switch -
        git merge --squash try; echo 2 >>a.txt; git stash; git stash apply; git tag mark";
    let (run, names) = set_aside(&world, script);
    assert_eq!((run.paths("changed"), names), (vec!["a.txt", "new.txt"], vec![]));
}

#[test]
fn a_secret_is_in_no_patch_of_a_stash() {
    let world = World::new();
    let spec = json!({"secrets": {"TOKEN": {"env": "TOKEN"}}});
    let script = format!(r#"{IDENTITY}; echo "key=$TOKEN" >>a.txt; printf '\0%s' "$TOKEN" >b; git stash -u"#);
    let run = world.commit().set("TOKEN", "canary-value").sh_with(spec, &script).ok();
    assert_has(&run.file("set-aside-1.patch"), &["+key=[secret:TOKEN]", "+\0[secret:TOKEN]"]);
    assert_lacks(&world.outside("cat out0/*.*"), &["canary-value"]);
}

#[test]
fn the_receipt_pins_the_patch_of_a_stash() {
    let world = World::new();
    set_aside(world.commit(), "echo 2 >>a.txt; git stash");
    world.cli(&["evidence", "verify", "out0"]).ok();
    world.outside("echo >>out0/set-aside-1.patch");
    assert_has(&world.cli(&["evidence", "verify", "out0"]).exits(1).stderr, &["set-aside-1.patch"]);
}

#[test]
fn a_branch_that_cannot_be_read_is_named() {
    let world = World::new();
    let (run, names) =
        set_aside(world.commit(), "echo 2 >>a.txt; printf '%040d\\n' 1 >.git/refs/heads/broken");
    assert_eq!((run.paths("changed"), names), (vec!["a.txt"], vec!["the branch broken".to_owned()]));
    assert!(run.fact("/files/set_aside/0/patch").is_null());
}

#[test]
fn no_link_in_the_agents_git_directory_is_followed() {
    let world = World::new();
    world.commit().outside("git init -q other; cd other; echo canary >f; git add f; git commit -qm x");
    let script = format!("rm -r .git; ln -s {} .git", world.at("other/.git"));
    let run = world.sh(&script).ok();
    assert_has(&run.notes(), &["stashes", "is a link"]);
    assert_lacks(&world.outside("cat out0/*.patch"), &["canary"]);
}
