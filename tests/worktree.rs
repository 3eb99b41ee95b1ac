//! Where the work tree comes from, and what counts as its change.

use crate::harness::*;

#[test]
fn the_agent_gets_a_copy_of_the_folder_less_what_git_ignores() {
    World::as_each_user(|world| {
        world.write("repo/.gitignore", ".env\n*.log\n").write("repo/kept.log", "tracked\n").commit();
        world.outside("cd repo; git add -f kept.log; git commit -qm second; git tag v1; git config secret.key canary; mkdir empty");
        world.write("repo/a.txt", "stashed canary\n").outside("cd repo; git stash -q");
        world.write("repo/a.txt", "dirty\n").write("repo/new.txt", "new\n").write("repo/.env", "canary");
        let fingerprint = || world.outside("cd repo; find . -type f -exec sha256sum {} + | sort");
        let before = fingerprint();

        let script = "ls -A; cat a.txt; git log --format=%s; git describe --tags; git status --short; cat .git/config
            git cat-file --batch-all-objects --batch | tr -d '\\0'; echo more | tee -a a.txt kept.log other.log; git commit -qam mine";
        let run = world.sh(script).ok();
        assert_has(
            &run.log(),
            &[
                ".git\n.gitignore\na.txt\nempty\nkept.log\nnew.txt\ndirty\nsecond\nstart\nv1\n M a.txt\n?? new.txt\n",
            ],
        );
        assert_lacks(&run.log(), &["canary"]);
        assert_eq!((run.paths("changed"), fingerprint()), (vec!["a.txt", "kept.log"], before));
        assert_eq!(world.outside("cd repo; git apply ../out0/changes.patch; cat a.txt"), "dirty\nmore\n");
    });
}

#[test]
fn a_url_or_a_ref_is_taken_at_that_commit_under_that_commits_policy() {
    let world = World::new();
    world.commit().outside("cd repo; git tag first; git checkout -qb next");
    world.write("repo/a.txt", "two\n").baseline(json!({})).commit().write("repo/a.txt", "dirty\n");
    world.outside("git clone -q --bare repo bare.git; git -C repo worktree add -q ../linked first");
    let url = format!("file://{}", world.at("repo"));
    let cases = [
        (json!({"source": url}), "two\nnext\n", "baseline"),
        (json!({"source": url, "ref": "main"}), "one\nmain\n", "open"),
        (json!({"source": "bare.git"}), "two\nnext\n", "baseline"),
        (json!({"ref": "first"}), "one\n", "open"),
        (json!({"source": "linked"}), "one\n", "open"),
    ];
    for (repo, seen, source) in cases {
        let run = world.sh_with(json!({"repo": repo}), "cat a.txt; git branch --show-current; git status --short; git fsck 2>&1 | grep missing || true").ok();
        assert_eq!((run.log().as_str(), &run.receipt["policy"]["source"]), (seen, &json!(source)), "{repo}");
    }
    world.sh_with(json!({"repo": {"ref": "nope"}}), "true").refused_with(&["\"nope\""]);
    world.sh_with(json!({"repo": {"source": url, "ref": "nope"}}), "true").refused_with(&["\"nope\""]);
}

#[test]
fn a_submodule_beside_linked_hooks_is_no_obstacle() {
    let world = World::new();
    world.outside("git init -q inner; cd inner; echo s > s.txt; git add .; git commit -qm s");
    world.commit().outside("cd repo; git submodule -q add ../inner sub; git commit -qm sub; rm -r .git/hooks; ln -s /nowhere .git/hooks");
    let run = world.sh("cat sub/s.txt; git status --short; echo two >> a.txt").ok();
    assert_eq!((run.log().as_str(), run.paths("changed")), ("s\n", vec!["a.txt"]));
    let at_commit = world.sh_with(json!({"repo": {"ref": "main"}}), "echo two >> a.txt; touch sub/x").ok();
    assert_eq!((at_commit.paths("changed"), at_commit.paths("left_out")), (vec!["a.txt"], vec!["sub"]));
}

#[test]
fn nothing_that_the_agent_configures_runs_outside_or_hides_a_change() {
    let world = World::new();
    world.write("repo/.gitignore", "build/\n").commit();
    let script = format!(
        "git config filter.x.clean 'touch {0}'; git config core.fsmonitor 'touch {0}'; echo '* filter=x -diff' > .gitattributes
         mkdir hidden build; echo '*' > hidden/.gitignore; echo h > hidden/h; : > .gitignore; echo b > build/b
         cp -p a.txt /tmp/times; echo ONE > a.txt; touch -r /tmp/times a.txt; touch .git/index.lock",
        world.at("canary")
    );
    let run = world.sh(&script).ok();
    assert_eq!(run.paths("changed"), [".gitattributes", ".gitignore", "a.txt"]);
    assert_eq!(run.paths("left_out"), ["build/b", "hidden/.gitignore", "hidden/h"]);
    assert_has(&run.file("changes.patch"), &["-one\n+ONE\n"]);
    assert!(!world.path("canary").exists());
}

#[test]
fn every_kind_of_change_either_applies_or_is_named() {
    World::as_each_user(|world| {
        world
            .write("repo/moved", "a\nb\nc\nd\n")
            .write("repo/gone", "x\n")
            .write("repo/dir/f", "f\n")
            .write("repo/mode", "m\n")
            .commit();
        let change = r#"mv moved $'new\nname é'; rm gone; chmod +x mode; ln -s /etc/passwd link; printf '\0\1' > $'bin\xff'; rm -r dir; echo d > dir"#;
        let unfit = "truncate -s 200M big; mkfifo fifo; git init -q nested; mkdir -p locked/in; touch locked/in/x; chmod 0 locked; mkdir .GIT; touch .GIT/x";
        let run = world.sh(&format!("{change}; {unfit}")).ok();
        assert_eq!(run.paths("left_out"), [".GIT", "big", "fifo", "nested"]);
        assert_has(&run.file("receipt.json"), &["\"renamed_from\": \"moved\""]);

        world.outside(&format!("cp -a repo want; (cd want; {change}); cd repo; git apply ../out0/changes.patch; diff -r --no-dereference -x .git -x locked . ../want; test -x mode"));
        assert!(world.scratch_is_empty());
    });
}

#[test]
fn a_file_moved_into_a_nested_repository_is_not_published_as_deleted() {
    let run = World::new().sh("git init -q lib; mv a.txt lib; echo work > lib/new").ok();
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec![], vec!["a.txt", "lib"]));
    assert_has(&run.file("left-out.patch"), &["rename to lib/a.txt", "+work"]);
}

#[test]
fn line_endings_that_were_committed_before_text_auto_stay() {
    let world = World::new();
    world
        .write("repo/a.txt", "a\r\nb\r\nc\r\n")
        .commit()
        .outside("cd repo; echo '* text=auto' > .gitattributes; git add .gitattributes; git commit -qm auto");
    world.sh("sed -i s/b/x/ a.txt").ok();
    assert_eq!(
        world.outside("cd repo; git apply --cached ../out0/changes.patch; git diff --cached --numstat"),
        "1\t1\ta.txt\n"
    );
}
