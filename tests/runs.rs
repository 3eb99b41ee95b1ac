//! `runs`: finding a run again, and taking its change home.

use crate::harness::*;

const TEN_LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n";

impl World {
    /// A dry run on `folder`, whose evidence goes to the usual place.
    pub(crate) fn dry_run(&self, folder: &str, flags: &[&str], script: &str) -> Run {
        self.cli(&[&["run", folder, "--no-setup", "--json"], flags, &["--", "sh", "-c", script]].concat())
    }

    pub(crate) fn listed_runs(&self) -> Vec<Value> {
        serde_json::from_str(&self.cli(&["runs", "list", "--json"]).ok().stdout).unwrap()
    }
}

fn committed() -> World {
    let world = World::new();
    world.write("repo/n", TEN_LINES).commit();
    world
}

#[test]
fn the_list_has_the_newest_run_first_wherever_it_lies() {
    let world = committed();
    assert_eq!(world.listed_runs(), Vec::<Value>::new());
    world.dry_run("repo", &["--task", "first\x1b[2J"], "echo 2 >a.txt").ok();
    let second = world.sh("false").exits(1);
    let runs = world.listed_runs();
    assert_eq!([&runs[0]["run_id"], &runs[0]["path"]], [second.fact("/run_id"), &json!(world.at("out0"))]);
    assert_eq!(runs.iter().map(|run| &run["outcome"]).collect::<Vec<_>>(), ["failure", "success"]);
    assert_lacks(&world.cli(&["runs", "list"]).ok().stdout, &["\x1b"]);
}

#[test]
fn a_run_is_named_by_its_id_a_prefix_last_or_its_folder() {
    let world = committed();
    let ids = ["a1", "a2"].map(|start| format!("run_{start:0<32}"));
    for id in &ids {
        world.sh_with(json!({"run_id": id}), "true").ok();
    }
    for (name, id) in
        [(&*ids[0], &ids[0]), ("run_a1", &ids[0]), ("a2", &ids[1]), ("last", &ids[1]), ("out0", &ids[0])]
    {
        assert_has(&world.cli(&["runs", "show", name]).ok().stdout, &[id]);
    }
    world.cli(&["runs", "show", "a"]).refused_with(&["2 runs"]);
    world.cli(&["runs", "diff", "b"]).refused_with(&["no run", "runs list"]);
}

#[test]
fn diff_prints_the_patch_as_it_is() {
    let world = committed();
    let run = world.sh("printf 'x\\ty\\r\\n' >>a.txt").ok();
    assert_eq!(world.cli(&["runs", "diff", "last"]).ok().stdout, run.file("changes.patch"));
}

#[test]
fn apply_brings_renames_modes_links_and_binary_files() {
    let world = committed();
    world
        .dry_run(
            "repo",
            &[],
            "mkdir d; mv n d/moved; chmod +x a.txt; printf '\\0\\1' >'b é'; ln -s a.txt link",
        )
        .ok();
    assert_has(&world.cli(&["runs", "apply", "last"]).ok().stdout, &["Applied run_", "4 files"]);
    let state = "cd repo; test -x a.txt; test ! -e n; wc -l <d/moved; od -An -c 'b é' | xargs; readlink link; git diff --cached --stat";
    assert_eq!(world.outside(state), "10\n0 001\na.txt\n");
    assert_has(&world.cli(&["runs", "apply", "last"]).ok().stdout, &["already"]);
}

#[test]
fn apply_merges_with_an_uncommitted_edit_nearby() {
    let world = committed();
    world.dry_run("repo", &[], "sed -i s/^5/five/ n").ok();
    world.outside("cd repo; sed -i s/^3/three/ n; git add n; sed -i s/^7/seven/ n; echo mine >a.txt");
    world.cli(&["runs", "apply", "last", "repo"]).ok();
    assert_eq!(
        world.outside("cd repo; xargs <n; git show :n | xargs; cat a.txt"),
        "1 2 three 4 five 6 seven 8 9 10\n1 2 three 4 5 6 7 8 9 10\nmine\n"
    );
}

#[test]
fn a_clash_names_the_files_and_changes_nothing() {
    for (theirs, clashing) in [
        ("sed -i s/^5/mine/ n", "n"),
        ("echo mine >new", "new"),
        ("echo mine >a.txt", "a.txt"),
        ("rm n", "n"),
    ] {
        let world = committed();
        world.dry_run("repo", &[], "sed -i s/^5/five/ n; echo new >new; echo fine >other; rm a.txt").ok();
        let state = "cd repo; find . -type f | sort | xargs sha256sum";
        let before = world.outside(&format!("(cd repo; {theirs}); {state}"));
        let run = world.cli(&["runs", "apply", "last"]).exits(1);
        assert_has(&run.stderr, &["nothing was changed", &format!("in:\n  {clashing}\n  Commit")]);
        assert_eq!(world.outside(state), before);
    }
}

#[test]
fn apply_puts_a_subfolders_run_in_that_subfolder() {
    let world = World::new();
    world.write("repo/services/api/app", "1\n").commit();
    for folder in ["repo", "repo/services/api"] {
        world.dry_run("repo/services/api", &[], "echo more >>app").ok();
        world.cli(&["runs", "apply", "last", folder]).ok();
    }
    assert_eq!(world.outside("cat repo/services/api/app"), "1\nmore\nmore\n");
}

#[test]
fn apply_works_in_a_folder_without_git() {
    let world = World::new();
    world.dry_run("repo", &[], "echo two >>a.txt").ok();
    world.cli(&["runs", "apply", "last"]).ok();
    assert_eq!(world.outside("ls -A repo; cat repo/a.txt"), "a.txt\none\ntwo\n");
}

#[test]
fn an_altered_patch_is_not_applied() {
    let world = committed();
    world.sh("echo two >>a.txt").ok();
    world.outside("sed -i s/two/TWO/ out0/changes.patch");
    assert_has(&world.cli(&["runs", "apply", "out0"]).exits(1).stderr, &["changes.patch"]);
    assert_eq!(world.outside("cat repo/a.txt"), "one\n");
}

#[test]
fn prune_spares_young_runs_running_ones_and_the_operators_folders() {
    let world = committed();
    world.dry_run("repo", &[], "true").ok();
    let elsewhere = world.sh("true").ok();
    let mut running = world.start(shell_agent("echo up; sleep 100"));
    running.wait_for("agent.log", "up");
    world.cli(&["runs", "prune", "--older-than", "1"]).ok();
    let runs = world.listed_runs();
    assert_eq!(runs.len(), 3);

    world.cli(&["runs", "prune", "--older-than", "0"]).ok();
    assert_eq!(world.listed_runs().iter().map(|run| &run["outcome"]).collect::<Vec<_>>(), ["running"]);
    assert!(!std::path::Path::new(runs[2]["path"].as_str().unwrap()).exists());
    assert_has(&elsewhere.file("receipt.json"), &["unchanged"]);
}
