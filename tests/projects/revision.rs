//! A spec that pins the revision which release c073fba gave it.

use crate::harness::*;

/// That release's revision of `go`, on a machine whose only tool is the stand-in below.
const RELEASED: &str = "024cd185f6a06d34";

/// The source has the same address on every machine, since that is part of the cache's key.
fn pinned(world: &World) -> Value {
    let go = r#"case $1 in env) printf "http://registry.test\noff\n" ;; mod) echo again > ~/modules ;; *) echo go1 ;; esac"#;
    world.program("bin/go", go).outside("rm repo/a.txt");
    world.files(&[("go.mod", "module tiny\n")]).commit().origin();
    world.outside("git clone -q --bare repo www/r.git; git -C www/r.git update-server-info");
    json!({"repo": {"source": "http://127.0.0.1:9000/r.git"}, "environment": {"setup": null, "revision": RELEASED}})
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_released_revision_finds_the_entry_that_the_release_stored() {
    let world = World::new();
    world.outside(&format!("cp -r '{}/../fixtures/cache-pinned' cache", env!("CARGO_MANIFEST_DIR")));
    let spec = merged(pinned(&world), json!({"cache": {"url": format!("file://{}", world.at("cache"))}}));
    let run = world.sh_with(spec, "cat ~/modules").ok();
    assert_eq!((run.log().as_str(), &run.receipt["setup"]["cache"]), ("fetched\n", &json!("hit")));
}

#[test]
fn the_released_revision_runs_its_own_setup_and_says_so() {
    let world = World::new();
    let run = world.sh_with(pinned(&world), "cat ~/modules").ok();
    assert_eq!((run.log().as_str(), &run.receipt["setup"]["revision"]), ("again\n", &json!(RELEASED)));
    assert_eq!(run.events("setup-output")[0]["command"], "(go mod download)");
    assert_has(&run.stdout, &["pins an earlier setup"]);
}
