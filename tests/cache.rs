//! The dependency cache, with real pip and npm, and a real S3 server.

use crate::harness::*;
use crate::setup::setup;

const LISTING: &str = "find . ~ -mindepth 1 -name .git -prune -o -name .config -prune -o ! -name .gitconfig -printf '%p %y %m %n %T@ %l %u\\n' | sort";

/// A miss and then a hit, after which the agent sees the same. Returns the hit.
fn miss_then_hit(world: &World, spec: &Value, script: &str) -> Run {
    let [miss, hit] = [(); 2].map(|()| world.sh_with(spec.clone(), &format!("{LISTING}; {script}")).ok());
    assert_eq!(
        [&miss.receipt["setup"]["cache"], &hit.receipt["setup"]["cache"]],
        ["miss", "hit"],
        "{}",
        miss.stdout
    );
    assert_eq!(
        (miss.log(), &hit.receipt["setup"]["contacts"], hit.paths("changed")),
        (hit.log(), &json!({}), vec![])
    );
    hit
}

#[test]
fn the_default_python_setup_is_cached_until_its_requirements_change() {
    let world = World::new();
    let spec = merged(world.origin(), json!({"environment": {"setup": null}}));
    world.publish_packages();
    world.write(
        "home/.config/pip/pip.conf",
        "[global]\nindex-url = https://user:canary-password@docs.test/simple/\n",
    );
    world
        .write("repo/requirements.txt", "greet\n")
        .write("repo/pip.conf", "[global]\nindex-url = https://other.test/\n");
    let hit = miss_then_hit(&world, &spec, "greet; python3 -Bc 'import greet'; echo $PIP_INDEX_URL");
    assert_has(&hit.log(), &["greetings\nhttps://docs.test/simple/\n", "/home/agent/.venv/bin/python3 l"]);

    let changed = world.write("repo/requirements.txt", "greet==1.0\n").sh_with(spec, "true").ok();
    assert!(
        changed.receipt["setup"]["cache"] == "miss"
            && changed.receipt["setup"]["contacts"]["docs.test"].is_u64()
    );
}

#[test]
fn the_default_node_setup_runs_the_install_scripts_of_dependencies() {
    let world = World::with_toolchains();
    let spec = merged(world.origin(), json!({"environment": {"setup": null}}));
    world.publish_packages();
    let manifest = json!({"name": "app", "dependencies": {"wave": "1.0.0"}});
    let wave = json!({"version": "1.0.0", "resolved": "https://docs.test/npm/wave.tgz", "bin": {"wave": "wave.js"}, "hasInstallScript": true});
    let lock = json!({"lockfileVersion": 3, "packages": {"": manifest, "node_modules/wave": wave}});
    world.write("repo/package.json", manifest.to_string()).write("repo/package-lock.json", lock.to_string());
    let hit = miss_then_hit(world.write("home/.npmrc", "registry=https://docs.test/npm/\n"), &spec, "wave");
    assert_has(&hit.log(), &["waving\n", "./node_modules/wave/installed f"]);
}

#[test]
fn a_hit_restores_exactly_what_setup_made() {
    World::as_each_user(|world| {
        let long = format!("d/{0}/{0}", "n".repeat(130));
        let command = format!(
            "mkdir -p {long} d/ro; ln -s {} d/dangling; cp /bin/echo d/tool; ln d/tool d/twin; touch d/ro/f; chmod 555 d/ro",
            "t".repeat(150)
        );
        let hit = miss_then_hit(
            world.write("repo/.gitignore", "d/\n"),
            &setup(&command),
            "d/twin works; touch d/by-agent",
        );
        assert_has(&hit.log(), &["./d/ro d 555", "./d/twin f 755 2", "works"]);
        assert!(world.scratch_is_empty());
    });
}

#[test]
fn a_damaged_or_unreachable_entry_is_a_miss_that_leaves_nothing() {
    let world = World::new();
    let spec = merged(
        setup("mkdir d; head -c 3M /dev/urandom > d/a; touch d/b"),
        json!({"cache": {"url": format!("file://{}", world.at("bin/cache"))}}),
    );
    let cache = |spec: &Value| {
        world.sh_with(spec.clone(), &format!("! ls {}/*", world.at("bin/cache"))).ok().receipt["setup"]
            .to_string()
    };
    assert_has(&cache(&spec), &["\"miss\"", "saved"]);
    world.outside("truncate -s 1500K bin/cache/v1/*");
    assert_has(&cache(&spec), &["\"miss\"", "damaged", "saved"]);
    assert_has(&cache(&spec), &["\"hit\""]);
    assert_has(
        &cache(&merged(spec.clone(), json!({"cache": {"url": "file:///dev/null/x"}}))),
        &["\"miss\"", "cannot be read"],
    );

    world.outside("cp -r repo other");
    assert_has(&cache(&merged(spec, json!({"repo": {"source": "other"}}))), &["\"miss\""]);
    let manage = |arguments: &[&str]| {
        world.cli(&[&["cache"], arguments, &["--spec", "spec0.json"]].concat()).ok().stdout
    };
    assert_has(&(manage(&["prune"]) + &manage(&["list"])), &["removed: 0 archives", "\n2 archives"]);
    assert_has(
        &(manage(&["prune", "--older-than", "0"]) + &manage(&["list"])),
        &["removed: 2 archives", "\n0 archives"],
    );
}

#[test]
fn two_runners_race_for_one_entry_in_a_real_s3_server() {
    let world = World::new();
    let spec = merged(
        setup("head -c 20M /dev/urandom > big"),
        json!({"cache": {"url": format!("{}/cache", world.s3())}}),
    );
    let racers = [(); 2].map(|()| world.start(merged(shell_agent("sha256sum big"), spec.clone())));
    let seen = racers.map(|racer| racer.wait().ok().log());
    let hit = world.sh_with(spec, "sha256sum big").ok();
    assert!(hit.receipt["setup"]["cache"] == "hit" && seen.contains(&hit.log()), "{}", hit.stdout);
    assert_has(&world.cli(&["cache", "list", "--url", "s3://bucket/cache"]).ok().stdout, &["1 archive,"]);
}
