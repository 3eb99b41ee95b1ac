//! The store through races, kills, damage and full disks.

use nix::sys::signal::Signal;

use super::*;
use crate::lost_work::{SmallDisk, kill_after, start_and_wait};

const READ: &str = "cat docs/f1 deps/pkg/lib/index; git fsck";
const AS_MADE: &str = "docs 1\ndep\n";

fn unsealed(world: &World) -> Vec<String> {
    let is_unsealed = |layer: &String| !world.path(&format!("{STORE}/{layer}/seal")).exists();
    layers(world).into_iter().filter(is_unsealed).collect()
}

#[test]
fn a_damaged_layer_is_made_again() {
    World::as_each_user(|world| {
        let spec = warm(fill(world));
        for (damage, file) in [
            ("echo 'DOCS 1' >", "docs/f1"),
            ("rm", "docs/f1"),
            ("echo DEP >", "pkg/lib/index"),
            ("truncate -s 100", "objects/pack/*.pack"),
        ] {
            let file = in_a_layer(world, file);
            world.outside(&format!("{damage} {file}"));
            let run = world.sh_with(spec.clone(), READ).ok();
            assert_eq!((run.log().as_str(), run.paths("changed")), (AS_MADE, vec![]));
            assert!(!world.path(&file).exists() && layers(world).len() == 3, "{file}");
        }
    });
}

#[test]
fn what_a_layer_loses_during_an_attempt_is_no_deletion() {
    let world = World::new();
    let running = start_and_wait(fill(&world), json!({}), "echo new > docs/new");
    world.outside(&format!("rm {}", in_a_layer(&world, "docs/f1")));
    running.signal(Signal::SIGTERM);
    assert_eq!(running.wait().paths("changed"), ["docs/new"]);
}

#[test]
fn attempts_that_race_leave_whole_layers() {
    let world = World::new();
    let spec = warm(fill(&world));
    world.outside(&format!("rm -r {STORE}"));
    let racers = [(); 4].map(|()| world.start(merged(shell_agent(READ), spec.clone())));
    assert_eq!(racers.map(|racer| racer.wait().ok().log()), [AS_MADE; 4]);
    let before = layers(&world);
    assert_eq!(world.sh_with(spec, READ).ok().log(), AS_MADE);
    assert!(unsealed(&world).is_empty() && layers(&world).iter().all(|layer| before.contains(layer)));
}

#[test]
fn a_layer_that_a_kill_left_half_made_is_removed() {
    let world = World::new();
    // The runner dies when git is to read the new layer's files.
    let git = format!(
        "case $GIT_WORK_TREE in */content/files) [ ! -e {0} ] || {{ kill -9 $PPID; exit; }};; esac; exec /usr/bin/git \"$@\"",
        world.at("fatal")
    );
    let killed = fill(&world).program("bin/git", &git).write("fatal", "").sh("true");
    assert_eq!((killed.status, unsealed(&world).len()), (None, 1));
    world.outside("rm fatal");
    assert_eq!(world.sh("cat docs/f1").ok().log(), "docs 1\n");
    assert!(unsealed(&world).is_empty() && world.scratch_is_empty());
}

#[test]
fn a_store_with_no_room_costs_only_the_layers() {
    let world = World::new();
    let _disk = SmallDisk::at(fill(&world), "home/.cache", "1m");
    world.outside("head -c 2M /dev/urandom > repo/large");
    let spec = merged(
        setup(&format!("{INSTALL}; head -c 2M /dev/urandom > deps/large")),
        json!({"cache": {"url": format!("file://{}", world.at("cache"))}}),
    );
    for cache in ["miss", "hit"] {
        let run = world.sh_with(spec.clone(), &format!("{READ}; cat large deps/large | wc -c")).ok();
        assert_eq!((run.log(), run.fact("/setup/cache")), (format!("{AS_MADE}4194304\n"), &json!(cache)));
    }
    assert_eq!(world.outside(&format!("find {STORE} -name large")), "");
    assert!(unsealed(&world).is_empty());
}

#[test]
fn the_least_recently_used_layer_goes_at_the_bound() {
    let world = World::new();
    world.set("JERN_LAYERS", "always").set("JERN_LAYERS_MB", "5");
    for name in ["first", "second", "first", "third"] {
        world
            .outside(&format!("[ -e {name} ] || (mkdir {name}; head -c 1M /dev/urandom > {name}/of-{name})"));
        world.sh_with(json!({"repo": {"source": name}}), "true").ok();
    }
    assert_eq!(
        world.outside(&format!("find {STORE} -name 'of-*' -printf '%f\\n' | sort")),
        "of-first\nof-third\n"
    );
}

#[test]
fn no_layer_is_pruned_while_it_is_in_use() {
    World::as_each_user(|world| {
        let prune = || world.cli(&["cache", "prune", "--older-than", "0"]).ok().stdout;
        let running = start_and_wait(fill(world), json!({}), "true");
        assert_lacks(&prune(), &["layer"]);
        assert_has(&world.cli(&["cache", "list"]).ok().stdout, &["2 layers on this machine"]);
        running.signal(Signal::SIGTERM);
        running.wait();
        assert_has(&prune(), &["removed: 2 layers"]);
        assert!(layers(world).is_empty());
    });
}

#[test]
fn another_versions_layer_is_only_ever_pruned() {
    let world = World::new();
    fill(&world).sh("true").ok();
    let other = format!("{STORE}/{}-other", "0".repeat(32));
    world.outside(&format!("cp -a {STORE}/{} {other}", layers(&world)[0]));
    world.sh("true").ok();
    assert!(world.path(&other).exists());
    world.outside(&format!("touch -d '31 days ago' {other}/seal"));
    world.sh("true").ok();
    assert!(!world.path(&other).exists());
}

#[test]
fn a_killed_runs_work_is_rescued_after_a_prune() {
    World::as_each_user(|world| {
        let spec = warm(fill(world).baseline(json!({"test_command": "true"})));
        let work =
            "echo stashed >> lib/f1; git stash -q; mv docs manual; rm src/f1; echo more >> src/inner/f2";
        let dead = kill_after(world, spec, work);
        world.cli(&["cache", "prune", "--older-than", "0"]).ok();
        assert_has(&world.set("JERN_LAYERS", "never").sh("true").ok().stderr, &["its change is saved in"]);
        assert_has(&dead.file("set-aside-1.patch"), &["+stashed"]);
        let numbers = world.outside("git -C repo apply --numstat ../out2/changes.patch | grep -v manual/");
        assert_eq!(numbers, "0\t1\tsrc/f1\n1\t0\tsrc/inner/f2\n");
        assert_eq!(dead.file("changes.patch").matches("rename to manual/").count(), 10);
        assert!(world.scratch_is_empty());
    });
}
