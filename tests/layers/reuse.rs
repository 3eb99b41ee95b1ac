//! When a layer serves again, and when it must not.

use super::*;

const OBJECTS: &str = "git cat-file --batch-all-objects --batch | tr -d '\\0'";

#[test]
fn a_nearby_commit_uses_the_same_layers() {
    World::as_each_user(|world| {
        fill(world);
        for repo in [json!({}), json!({"ref": "main"})] {
            let spec = json!({"repo": repo});
            world.sh_with(spec.clone(), "true").ok();
            let before = layers(world);
            world.outside(
                "cd repo; echo next >> src/f1; git rm -q $(ls docs/* | head -1); git commit -qam next",
            );
            let run = world
                .sh_with(spec, "git status --short; git fsck; git log -1 --format=%s; tail -1 src/f1")
                .ok();
            assert_eq!((run.log().as_str(), layers(world)), ("next\nnext\n", before));
        }
    });
}

#[test]
fn a_distant_commit_gets_a_layer_of_its_own() {
    let world = World::new();
    fill(&world).sh("true").ok();
    let before = layers(&world).len();
    world.outside("cd repo; git mv src source; git commit -qm far");
    let run = world.sh("git status --short; ls -d s*").ok();
    assert_eq!((run.log().as_str(), layers(&world).len()), ("source\n", before + 1));
}

#[test]
fn an_edit_that_keeps_the_size_and_time_is_seen() {
    let world = World::new();
    fill(&world).sh("true").ok();
    world.outside("cd repo; cp -p docs/f1 ../times; echo 'DOCS 1' > docs/f1; touch -r ../times docs/f1");
    assert_eq!(world.sh("cat docs/f1").ok().log(), "DOCS 1\n");
}

#[test]
fn what_the_repository_no_longer_holds_is_out_of_the_agents_reach() {
    World::as_each_user(|world| {
        fill(world).write("repo/key", "committed-canary\n").commit().write("repo/note", "loose-canary\n");
        let look = format!("{OBJECTS}; grep -r canary . || true");
        assert_has(&world.sh(&look).ok().log(), &["committed-canary", "loose-canary"]);

        world.outside("cd repo; git reset -q --hard HEAD~; rm note");
        world.baseline(json!({"test_command": format!("! ({look}) | grep -a -e -cana''ry")}));
        assert_lacks(&world.sh(&look).ok().log(), &["-canary"]);
    });
}

#[test]
fn a_tag_that_was_deleted_is_out_of_the_agents_reach() {
    let world = World::new();
    fill(&world).outside("git -C repo tag -am canary v1");
    assert_has(&world.sh(OBJECTS).ok().log(), &["canary"]);
    world.outside("git -C repo tag -d v1");
    assert_lacks(&world.sh(OBJECTS).ok().log(), &["canary"]);
}

#[test]
fn a_layer_stands_for_no_entry_that_the_cache_has_lost() {
    let world = World::new();
    let spec = warm(fill(&world));
    world.outside("rm home/.cache/jern-runner/dependencies/v1/*");
    assert_eq!(world.sh_with(spec, "true").ok().fact("/setup/cache"), "miss");
}

#[test]
fn an_entry_that_no_longer_fits_the_tree_is_refused() {
    let world = World::new();
    let spec = setup("mkdir -p deps; ln -s ../link deps/way");
    fill(&world);
    let cache = || world.sh_with(spec.clone(), "true").ok().fact("/setup").to_string();
    assert_has(&(cache() + &cache()), &["\"miss\"", "\"hit\""]);
    world.outside("ln -sfn /usr repo/link");
    assert_has(&cache(), &["\"miss\"", "refused", "leads out"]);
}

#[test]
fn no_attempt_changes_a_layer() {
    World::as_each_user(|world| {
        let spec = warm(fill(world));
        let state = || world.outside(&format!("find {STORE}/*/content -printf '%p %m %s %C@\\n' | sort"));
        let before = state();
        let script = "git gc -q; echo x | tee -a src/f1 deps/one ~/tools/tool; cp docs/f1 same; chmod -R 777 src lib deps .git; rm -r docs deps/pkg";
        world.baseline(json!({"test_command": "rm -r src deps .git"})).sh_with(spec, script).ok();
        assert_eq!(state(), before);
    });
}

#[test]
fn no_attempt_can_read_the_store() {
    World::as_each_user(|world| {
        // The folders on PATH are shown to the agent.
        fill(world).write("bin/cache/beside", "shown\n").set("XDG_CACHE_HOME", &world.at("bin/cache"));
        let script = format!("cd {}; find . -type f 2>/dev/null || true", world.at("bin/cache"));
        for setting in ["always", "never"] {
            assert_eq!(world.set("JERN_LAYERS", setting).sh(&script).ok().log(), "./beside\n");
        }
        assert_has(&world.outside("find bin/cache -name f1"), &["content/files/docs/f1"]);
    });
}
