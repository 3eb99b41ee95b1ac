//! Shared layers in place of copies. As root they are mounted, and rootless they are copied.

mod alike;
mod programs;
mod reuse;
mod store;

use std::time::{Duration, Instant};

use crate::harness::*;
use crate::setup::setup;

const STORE: &str = "home/.cache/jern-runner/layers";
/// Makes `deps`, with a pair of hard links, and a file in the home.
const INSTALL: &str = "mkdir -p deps/pkg/lib ~/tools; echo dep > deps/pkg/lib/index; echo twin > deps/one; ln deps/one deps/pkg/two; echo tool > ~/tools/tool";

/// Commits a repository of 43 files, and has the world make layers of even that.
fn fill(world: &World) -> &World {
    world.outside(
        "cd repo; echo deps > .gitignore; for d in src src/inner docs lib; do
           mkdir $d; for n in $(seq 10); do echo \"$d $n\" > $d/f$n; done
         done; ln -s a.txt link",
    );
    world.commit().set("JERN_LAYERS", "always");
    // This hands the files to the world's user, which changes them.
    world.command("true");
    // A file is taken from a layer only if it was older than a tick of the clock when that was made.
    let written = Instant::now();
    wait_until("the files have settled", || written.elapsed() > Duration::from_millis(30));
    world
}

/// The names of the layers, in order.
fn layers(world: &World) -> Vec<String> {
    world.outside(&format!("ls {STORE}")).lines().map(str::to_owned).collect()
}

/// The one layer's file whose path ends in `path`.
fn in_a_layer(world: &World, path: &str) -> String {
    let found = world.outside(&format!("find {STORE} -path '*/content/*/{path}'"));
    assert_eq!(found.lines().count(), 1, "{found}");
    found.trim().to_owned()
}

/// Runs until the cache entry is a layer too. Returns the spec.
fn warm(world: &World) -> Value {
    let spec = setup(INSTALL);
    let uses = [(); 2].map(|()| world.sh_with(spec.clone(), "true").ok().fact("/setup/cache").clone());
    assert_eq!(uses, ["miss", "hit"]);
    spec
}
