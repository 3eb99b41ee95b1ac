//! Git LFS, against real `git-lfs`.

use nix::sys::signal::Signal;

use crate::harness::*;

const EDIT: &str = "echo more >>big.dat; echo new >new.dat; echo two >>a.txt";
const BARE: &str = "host/team/app.git";

/// `repo` keeps `*.dat` in LFS, and is pushed to `BARE`.
fn with_lfs(world: &World) -> &World {
    world.outside(&format!(
        "git config --global safe.directory '*'; git lfs install --skip-repo; git init -q --bare {BARE}; cd repo; git init -q; git lfs install; git lfs track '*.dat'
         echo 'real content' >big.dat; printf '\\0\\1' >binary.dat; git add .; git commit -qm start
         git remote add origin \"file://$PWD/../{BARE}\"; git push -q origin main"
    ));
    world
}

fn to_work(world: &World) -> Value {
    json!({"publish": {"remote": world.at(BARE), "branch": "work"}})
}

fn from_url(world: &World) -> Value {
    json!({"repo": {"source": format!("file://{}", world.at(BARE))}})
}

/// What `script` prints in a new clone of the published branch, whose pointers must all be good.
fn in_clone(world: &World, script: &str) -> String {
    world.outside(&format!(
        "rm -rf clone; git clone -qb work \"file://$PWD/{BARE}\" clone; cd clone; git lfs fsck >&2; {script}"
    ))
}

fn published_paths(world: &World) -> String {
    world.outside(&format!("git -C {BARE} diff --name-only main work | xargs"))
}

/// Has `git lfs` fail for the runner as it does where it is not installed.
fn without_git_lfs(world: &World) {
    world.program("bin/git-lfs", "exit 127");
}

#[test]
fn every_kind_of_source_gives_the_real_content() {
    let world = World::new();
    let sources = [
        with_lfs(&world).hosted(),
        from_url(&world),
        json!({"repo": {"source": BARE}}),
        json!({"repo": {"ref": "main"}}),
        json!({"repo": {"source": "linked", "ref": "main"}}),
        to_work(&world),
        json!({}),
    ];
    world.outside("git -C repo worktree add -q ../linked");
    for source in sources {
        let run = world.sh_with(source.clone(), "cat big.dat; git status -s; touch big.dat").ok();
        assert_eq!((run.log().as_str(), run.notes().as_str()), ("real content\n", ""), "{source}");
        assert_eq!(run.receipt["outcome"], "unchanged");
    }
}

#[test]
fn a_published_edit_is_a_pointer_whose_object_is_on_the_remote() {
    World::as_each_user(|world| {
        let run = with_lfs(world)
            .sh_with(to_work(world), &format!("{EDIT}; mv binary.dat moved.dat; touch empty.dat"))
            .ok();
        assert_eq!(run.paths("changed"), ["a.txt", "big.dat", "empty.dat", "moved.dat", "new.dat"]);
        assert_eq!(
            in_clone(world, "cat big.dat new.dat; git lfs ls-files -n | grep -v empty | xargs"),
            "real content\nmore\nnew\nbig.dat moved.dat new.dat\n"
        );
    });
}

#[test]
fn a_continued_branch_on_a_host_gets_its_content_with_the_token() {
    let world = World::new();
    let spec = merged(with_lfs(&world).hosted(), json!({"publish": {"branch": "work"}}));
    world.sh_with(spec.clone(), EDIT).ok();
    world.sh_with(spec, "echo again >>new.dat").ok();
    assert_eq!(in_clone(&world, "cat big.dat new.dat"), "real content\nmore\nnew\nagain\n");
}

#[test]
fn a_rule_that_the_agent_adds_puts_its_files_in_lfs() {
    let world = World::new();
    world.commit().outside(&format!("git lfs install --skip-repo; git clone -q --bare repo {BARE}"));
    world.sh_with(to_work(&world), "echo '*.psd filter=lfs -text' >.gitattributes; echo art >a.psd").ok();
    assert_eq!(in_clone(&world, "git lfs ls-files -n; cat a.psd"), "a.psd\nart\n");
}

#[test]
fn content_of_a_commit_that_the_remote_lacks_is_pushed_with_it() {
    let world = World::new();
    with_lfs(&world).outside("cd repo; echo local >local.dat; git add .; git commit -qm local");
    world.sh_with(to_work(&world), "echo two >>a.txt").ok();
    assert_eq!(in_clone(&world, "cat local.dat"), "local\n");
}

#[test]
fn the_patch_of_a_dry_run_applies_to_the_folder() {
    for source in [json!({}), json!({"repo": {"ref": "main"}})] {
        let world = World::new();
        with_lfs(&world)
            .outside("cd repo; echo gone >gone.dat; echo old >old.dat; git add .; git commit -qm more");
        let script = format!("{EDIT}; printf '\\2' >>binary.dat; rm gone.dat; mv old.dat moved.dat");
        world.sh_with(source, &script).ok();
        world.outside(&format!(
            "cp -a repo want; (cd want; {script}); cd repo; git apply ../out0/changes.patch; diff -r -x .git . ../want"
        ));
    }
}

#[test]
fn verification_sees_the_real_content() {
    let world = World::new();
    world.baseline(json!({"test_command": "grep -qx 'real content' big.dat && grep -qx more big.dat && test $(wc -c <binary.dat) = 2"}));
    with_lfs(&world);
    for setup in ["", "touch ~/made"] {
        let spec = merged(from_url(&world), json!({"environment": {"setup": setup}}));
        assert_eq!(world.sh_with(spec.clone(), EDIT).ok().receipt["verification"]["status"], "passed");
        assert_has(world.sh_with(spec, "echo other >big.dat").exits(1).reason(), &["verification failed"]);
    }
}

#[test]
fn the_agents_git_can_undo_an_edit() {
    World::as_each_user(|world| {
        for source in [json!({}), from_url(with_lfs(world))] {
            let run = world.sh_with(source, "echo more >>big.dat; git checkout -q -- .; cat big.dat").ok();
            assert_eq!((run.log().as_str(), run.paths("changed")), ("real content\n", vec![]));
        }
    });
}

#[test]
fn a_file_whose_object_is_missing_is_named_as_a_pointer() {
    let world = World::new();
    with_lfs(&world).outside(&format!("rm $(grep -rl 'real content' {BARE}/lfs)"));
    let run = world.sh_with(merged(world.hosted(), json!({"publish": {"branch": "work"}})), EDIT).ok();
    assert_has(&run.notes(), &["only pointers, without their content: big.dat;"]);
    assert_has(&run.stderr, &["only pointers"]);
    assert_eq!(
        (run.paths("left_out"), published_paths(&world).as_str()),
        (vec!["big.dat"], "a.txt new.dat\n")
    );
}

#[test]
fn a_folder_of_pointers_is_named_as_such() {
    let world = World::new();
    with_lfs(&world).outside(&format!("GIT_LFS_SKIP_SMUDGE=1 git clone -q {BARE} bare-bones"));
    let run = world.sh_with(json!({"repo": {"source": "bare-bones"}}), "echo more >>big.dat").ok();
    assert_has(&run.notes(), &["only pointers", "big.dat, binary.dat", "git lfs pull"]);
    assert_eq!(run.paths("left_out"), ["big.dat"]);
    let at_commit =
        world.sh_with(json!({"repo": {"source": "bare-bones", "ref": "main"}}), "cat big.dat").ok();
    assert_eq!(at_commit.log(), "real content\n");
}

#[test]
fn without_git_lfs_its_files_are_left_out() {
    let world = World::new();
    without_git_lfs(with_lfs(&world));
    let run = world.sh_with(merged(from_url(&world), json!({"publish": {"branch": "work"}})), EDIT).ok();
    assert_has(&run.notes(), &["only pointers", "git-lfs is not installed"]);
    assert_eq!(
        (run.paths("left_out"), published_paths(&world).as_str()),
        (vec!["big.dat", "new.dat"], "a.txt\n")
    );
}

#[test]
fn a_remote_that_refuses_the_content_gets_the_rest_of_the_change() {
    let world = World::new();
    with_lfs(&world).write("no-lfs", "").git_host(9300);
    let remote = "http://127.0.0.1:9300/team/app.git";
    let run = world
        .sh_with(json!({"publish": {"remote": remote, "token": {"file": "token"}, "branch": "work"}}), EDIT)
        .ok();
    assert_eq!(
        (run.paths("left_out"), published_paths(&world).as_str()),
        (vec!["big.dat", "new.dat"], "a.txt\n")
    );
    assert_has(&run.file("left-out.patch"), &["+more", "+new"]);
}

#[test]
fn a_pointer_that_the_agent_writes_is_left_out() {
    let world = World::new();
    let script = "git show HEAD:big.dat | sed 's/^size .*/size 1/' >forged.dat; echo two >>a.txt";
    let run = with_lfs(&world).sh_with(to_work(&world), script).ok();
    assert_eq!((run.paths("left_out"), published_paths(&world).as_str()), (vec!["forged.dat"], "a.txt\n"));
}

#[test]
fn lfsconfig_is_followed_only_on_the_remotes_host() {
    let world = World::new();
    let spec = merged(with_lfs(&world).hosted(), json!({"publish": {"branch": "work"}}));
    world.git_host(9301);
    world.outside(&format!("mkdir host/team/store; mv {BARE}/lfs host/team/store"));
    let with_server = |port: u16| {
        world.outside(&format!(
            "cd repo; git config -f .lfsconfig lfs.url http://127.0.0.1:{port}/team/store/info/lfs
             git add .lfsconfig; git commit -qm server; git push -q --no-verify origin main"
        ));
        world.sh_with(spec.clone(), "cat big.dat; echo new >new.dat").ok()
    };
    let refused = with_server(9301);
    assert_has(&refused.notes(), &[".lfsconfig names a server"]);
    assert_eq!((refused.paths("left_out"), world.git_host_log(9301).as_str()), (vec!["new.dat"], ""));
    assert_eq!(with_server(9300).log(), "real content\n");
    world.outside("grep -rqx new host/team/store");
}

#[test]
fn a_secret_in_an_lfs_file_is_not_uploaded() {
    let world = World::new();
    let spec = merged(
        to_work(with_lfs(&world)),
        json!({"secrets": {"KEY": {"command": ["echo", "lfs-canary-value"]}}}),
    );
    let run = world.sh_with(spec, "echo $KEY >>big.dat; echo new >new.dat").ok();
    assert_eq!((run.paths("left_out"), published_paths(&world).as_str()), (vec!["big.dat"], "new.dat\n"));
    world.outside("! grep -rq lfs-canary host");
}

#[test]
fn the_rescued_patch_of_a_killed_run_applies_to_the_folder() {
    let world = World::new();
    let mut running = with_lfs(&world).start(shell_agent("echo more >>big.dat; echo ready; sleep 300"));
    running.wait_for("agent.log", "ready");
    running.signal(Signal::SIGKILL);
    running.wait();
    assert_has(&world.sh("true").ok().stderr, &["its change is saved"]);
    assert_eq!(
        world.outside("cd repo; git apply ../out0/changes.patch; cat big.dat"),
        "real content\nmore\n"
    );
}

#[test]
fn a_submodules_lfs_files_have_their_content() {
    let world = World::new();
    with_lfs(&world).outside(&format!(
        "mv {BARE} host/team/lib.git; git init -q outer; cd outer; git submodule -q add \"file://$PWD/../host/team/lib.git\" lib
         git config -f .gitmodules submodule.lib.url ../lib.git; git commit -qam lib; git clone -q --bare . ../{BARE}"
    ));
    assert_eq!(world.sh_with(world.hosted(), "cat lib/big.dat").ok().log(), "real content\n");
}
