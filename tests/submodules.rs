//! Submodules: their files at the pinned commit, and where `.gitmodules` may not send the runner.

use nix::sys::signal::Signal;

use crate::harness::*;

const READ: &str = "cat lib/lib.txt lib/deep/deep.txt; git status -s";

/// `repo` pins `lib`, which pins `deep` and has moved on since. All three are also in `host/team`.
fn with_submodules(world: &World) -> &World {
    world.commit().outside(
        "for name in deep lib; do git init -q $name.git; (cd $name.git; echo $name >$name.txt; git add .; git commit -qm one); done
         (cd lib.git; git submodule -q add ../deep.git deep; git commit -qm deep)
         (cd repo; git submodule -q add ../lib.git lib; git submodule -q update --init --recursive; git commit -qm lib)
         (cd lib.git; echo later >lib.txt; git commit -qam later)
         for name in deep lib; do git clone -q --bare $name.git host/team/$name.git; done; git clone -q --bare repo host/team/app.git",
    );
    world
}

fn set_address(world: &World, url: &str) {
    world.outside(&format!(
        "cd repo; git config -f .gitmodules submodule.lib.url '{url}'; git commit --allow-empty -qam address; git push -q ../host/team/app.git main"
    ));
}

#[test]
fn a_urls_nested_submodules_are_at_their_pinned_commits() {
    World::as_each_user(|world| {
        let run = world.sh_with(with_submodules(world).hosted(), READ).ok();
        assert_eq!((run.log().as_str(), run.notes().as_str()), ("lib\ndeep\n", ""));
    });
}

#[test]
fn a_ref_of_a_folder_takes_them_from_that_folder() {
    let world = World::new();
    with_submodules(&world).outside(
        "git -C repo worktree add -q ../linked; echo dirty >repo/lib/lib.txt; rm -r host lib.git deep.git",
    );
    for source in ["repo", "linked"] {
        assert_eq!(
            world.sh_with(json!({"repo": {"source": source, "ref": "main"}}), READ).ok().log(),
            "lib\ndeep\n"
        );
    }
}

#[test]
fn a_ref_of_a_clone_without_them_asks_its_remotes_host() {
    let world = World::new();
    with_submodules(&world).git_host(9300);
    world.outside("git clone -q http://x-access-token:host-canary@127.0.0.1:9300/team/app.git clone");
    assert_eq!(
        world.sh_with(json!({"repo": {"source": "clone", "ref": "main"}}), READ).ok().log(),
        "lib\ndeep\n"
    );
}

#[test]
fn a_published_commit_keeps_the_pin() {
    let world = World::new();
    let spec = merged(with_submodules(&world).hosted(), json!({"publish": {"branch": "work"}}));
    let run = world.sh_with(spec, "mv a.txt b.txt; echo mine >>lib/lib.txt; rm lib/deep/deep.txt").ok();
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec!["b.txt"], vec!["lib"]));
    assert_has(&run.file("left-out.patch"), &[" lib\n+mine\n"]);
    assert_eq!(
        world.outside("git -C host/team/app.git diff --name-status main work"),
        "R100\ta.txt\tb.txt\n"
    );
}

#[test]
fn verification_has_the_pinned_files() {
    let world = World::new();
    world.baseline(json!({"test_command": "grep -qx lib lib/lib.txt && test -e lib/deep/deep.txt"}));
    let spec = with_submodules(&world).hosted();
    for setup in ["", "touch ~/made"] {
        let spec = merged(spec.clone(), json!({"environment": {"setup": setup}}));
        let run = world.sh_with(spec, "echo two >>a.txt; rm -r lib").ok();
        assert_eq!(
            (&run.receipt["verification"]["status"], run.paths("left_out")),
            (&json!("passed"), vec!["lib"])
        );
    }
}

#[test]
fn a_lockfile_in_a_submodule_is_part_of_the_cache_key() {
    let world = World::new();
    let environment = json!({"environment": {"setup": "touch ~/made", "lockfiles": ["lib/lib.txt"]}});
    let spec = merged(with_submodules(&world).hosted(), environment);
    let cache = || world.sh_with(spec.clone(), "true").ok().receipt["setup"]["cache"].clone();
    assert_eq!([cache(), cache()], ["miss", "hit"]);
    world
        .outside("cd repo; git -C lib pull -q; git commit -qam newer; git push -q ../host/team/app.git main");
    assert_eq!(cache(), "miss");
}

#[test]
fn one_that_cannot_be_fetched_is_named_to_everybody() {
    let world = World::new();
    let spec = with_submodules(&world).hosted();
    world.outside("rm -r host/team/deep.git");
    let initialize = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}});
    let run = world.sh_with(spec, &format!("cat lib/lib.txt; echo '{initialize}' | jern-runner mcp")).ok();
    for told in [run.notes(), run.stderr.clone(), run.log(), run.file("receipt.md")] {
        assert_has(&told, &["the submodule lib/deep was not fetched"]);
    }
}

#[test]
fn one_that_the_folder_has_not_checked_out_is_named() {
    let world = World::new();
    with_submodules(&world).outside("git clone -q repo clone");
    let run = world.sh_with(json!({"repo": {"source": "clone"}}), "touch lib/new").ok();
    assert_has(&run.notes(), &["the submodule lib was not fetched", "git submodule update"]);
    assert_eq!(run.paths("left_out"), ["lib"]);
}

#[test]
fn removing_an_empty_one_is_named_as_left_out() {
    let world = World::new();
    with_submodules(&world).outside("git clone -q repo clone");
    assert_eq!(
        world
            .sh_with(json!({"repo": {"source": "clone", "ref": "main"}}), "rmdir lib")
            .ok()
            .paths("left_out"),
        ["lib"]
    );
}

#[test]
fn another_host_is_never_dialled() {
    let world = World::new();
    let spec = with_submodules(&world).hosted();
    world.git_host(9301);
    set_address(&world, "http://127.0.0.1:9301/team/lib.git");
    assert_has(
        &world.sh_with(spec.clone(), "test ! -e lib/lib.txt").ok().notes(),
        &["submodule lib", "another host"],
    );
    assert_eq!(world.git_host_log(9301), "");
    set_address(&world, "http://127.0.0.1:9300/team/lib.git");
    world.sh_with(spec, "test -e lib/lib.txt").ok();
}

#[test]
fn another_owner_on_the_host_gets_no_token() {
    let world = World::new();
    let spec = with_submodules(&world).hosted();
    world.outside("mkdir host/public; mv host/team/{lib,deep}.git host/public");
    set_address(&world, "../../public/lib.git");
    assert_eq!(world.sh_with(spec, READ).ok().log(), "lib\ndeep\n");
    let log = world.git_host_log(9300);
    assert_has(&log, &["/public/", "/team/"]);
    assert!(log.lines().all(|line| line.starts_with("/public/") == line.ends_with("anonymous")));
}

#[test]
fn a_repository_on_this_machine_needs_the_operators_permission() {
    let world = World::new();
    let local = json!({"repo": {"source": with_submodules(&world).at("host/team/app.git")}});
    for url in ["../lib.git".to_owned(), world.at("lib.git"), format!("file://{}", world.at("lib.git"))] {
        set_address(&world, &url);
        assert_has(&world.sh_with(local.clone(), "test ! -e lib/lib.txt").ok().notes(), &["on this machine"]);
    }
    world.outside("git config --global protocol.file.allow always");
    assert_eq!(world.sh_with(local, READ).ok().log(), "lib\ndeep\n");
    world.sh_with(world.hosted(), "test ! -e lib/lib.txt").ok();
}

#[test]
fn a_name_or_a_link_leads_to_no_other_repository() {
    let world = World::new();
    with_submodules(&world).outside(
        "git clone -q repo clone; cd clone; git remote remove origin; mkdir .git/modules
         git config -f .gitmodules --rename-section submodule.lib submodule.../../../lib.git/.git
         git commit -qam name; rmdir lib; ln -s ../lib.git lib",
    );
    let run =
        world.sh_with(json!({"repo": {"source": "clone", "ref": "main"}}), "test ! -e lib/lib.txt").ok();
    assert_has(&run.notes(), &["the submodule lib was not fetched"]);
}

#[test]
fn a_repository_that_merely_lies_in_the_folder_is_not_read() {
    let world = World::new();
    with_submodules(&world).outside(
        "git clone -q repo clone; cd clone; git remote remove origin; git switch -qc other HEAD~; git clone -q ../lib.git lib",
    );
    let at_main = json!({"repo": {"source": "clone", "ref": "main"}});
    world.sh_with(at_main.clone(), "test ! -e lib/lib.txt").ok();
    world.outside("git -C clone switch -qf main");
    world.sh_with(at_main, "test -e lib/lib.txt").ok();
}

#[test]
fn a_host_that_never_answers_is_asked_only_once() {
    let world = World::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:9300").unwrap();
    with_submodules(&world).outside(
        "cd repo; git submodule -q add ../deep.git second; git commit -qm second; git clone -q . ../clone
         git -C ../clone remote set-url origin http://127.0.0.1:9300/team/app.git",
    );
    let run = world.sh_with(json!({"repo": {"source": "clone", "ref": "main"}}), "true").ok();
    assert_has(&run.notes(), &["the submodule lib was", "the submodule second was"]);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn a_killed_runs_edit_of_a_submodule_stays_out_of_its_patch() {
    let world = World::new();
    let agent = shell_agent("echo two | tee -a a.txt lib/lib.txt; echo ready; sleep 300");
    let mut running = world.start(merged(with_submodules(&world).hosted(), agent));
    running.wait_for("agent.log", "ready");
    running.signal(Signal::SIGKILL);
    running.wait();
    world.sh("true").ok();
    assert_eq!(world.outside("git apply --numstat out0/changes.patch"), "1\t0\ta.txt\n");
}
