//! What a program sees of a tree on layers.

use super::*;
use crate::lost_work::SmallDisk;

const KIND: &str = "stat -f -c %T /workspace ~ | sort -u";

#[test]
fn doctor_says_what_an_attempt_then_gets() {
    World::as_each_user(|world| {
        let spec = warm(fill(world));
        // In a container a copy lies on an overlay too, so the kind of file system tells nothing.
        let disk = world.outside("stat -c %d .");
        let gets_a_mount =
            || world.sh_with(spec.clone(), "stat -c %d /workspace").ok().log().trim() != disk.trim();
        let is_mounted = gets_a_mount();
        let said = if is_mounted { "overlays, on the layers" } else { "copies of the layers" };
        assert!(!(is_mounted && world.is_rootless()));
        assert_has(&world.cli(&["doctor"]).ok().stdout, &[said]);

        world.set("JERN_LAYERS", "never");
        assert!(!gets_a_mount());
        assert_has(&world.cli(&["doctor"]).ok().stdout, &["copies, with no layers: JERN_LAYERS is never"]);
    });
}

/// Debian's 6.1 and 6.12 give overlays only so.
#[test]
fn scratch_may_be_on_another_disk_than_the_layers() {
    let world = World::new();
    // A container's own root cannot hold layers.
    let is_on_ext4 = world.outside("stat -f -c %T .").starts_with("ext");
    let _store = (!is_on_ext4).then(|| SmallDisk::at(&world, "home/.cache", "64m"));
    let spec = warm(fill(&world));
    let _disk = SmallDisk::at(&world, "disk", "64m");
    world.set("TMPDIR", &world.at("disk"));
    world.baseline(json!({"test_command": "test -O deps/one -a -O moved/f1 -a -w ~/tools/tool"}));
    let run = world
        .sh_with(spec, &format!("{KIND}; git mv docs moved; echo more >deps/one; cat deps/pkg/two"))
        .ok();
    // An older kernel cannot give a layer on tmpfs another owner.
    let must_mount = !world.is_rootless() && (is_on_ext4 || world.outside("uname -r").starts_with("7."));
    assert_has(&run.log(), &[if must_mount { "overlayfs\nmore\n" } else { "fs\nmore\n" }]);
    assert_eq!((run.paths("changed").len(), run.fact("/verification/status")), (10, &json!("passed")));
}

#[test]
fn a_disk_that_takes_no_overlay_gets_copies() {
    let world = World::new();
    let spec = warm(fill(&world));
    // An overlay cannot hold another's upper layer.
    let _disk = SmallDisk::at(&world, "disk", "64m");
    world.outside(
        "cd disk; mkdir lower upper work scratch; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none scratch",
    );
    world.set("TMPDIR", &world.at("disk/scratch"));
    world.baseline(json!({"test_command": "test -O deps/one -a -O moved/f1 -a -w ~/tools/tool"}));
    assert_has(&world.cli(&["doctor"]).ok().stdout, &["copies of the layers"]);
    let run = world.sh_with(spec, "git mv docs moved").ok();
    assert_eq!((run.paths("changed").len(), run.fact("/verification/status")), (10, &json!("passed")));
}

#[test]
fn a_small_repository_gets_no_layer_by_default() {
    let world = World::new();
    fill(&world).set("JERN_LAYERS", "auto").sh("true").ok();
    assert_eq!(layers(&world).len(), 0);
    world.outside("cd repo; seq 500 | xargs touch");
    world.sh("true").ok();
    assert_eq!(layers(&world).len(), 2);
}

#[test]
fn a_setting_that_makes_no_sense_is_refused() {
    World::new().set("JERN_LAYERS", "yes").sh("true").refused_with(&["JERN_LAYERS", "auto, always or never"]);
    World::new().set("JERN_LAYERS_MB", "1G").sh("true").refused_with(&["JERN_LAYERS_MB", "whole number"]);
}

#[test]
fn a_folder_of_a_layer_can_be_renamed() {
    World::as_each_user(|world| {
        let rename = "python3 -c 'import os, sys; os.rename(*sys.argv[1:])'";
        let script = format!(
            "git mv src source; {rename} deps/pkg deps/other; {rename} ~/tools ~/kit; cat source/inner/f1 deps/other/lib/index ~/kit/tool"
        );
        let run = world.sh_with(warm(fill(world)), &script).ok();
        assert_eq!((run.log().as_str(), run.paths("changed").len()), ("src/inner 1\ndep\ntool\n", 20));
    });
}

#[test]
fn hard_links_of_a_layer_stay_one_file() {
    World::as_each_user(|world| {
        let script =
            "echo more >> deps/one; cat deps/pkg/two; stat -c %h deps/one; test deps/one -ef deps/pkg/two";
        assert_eq!(world.sh_with(warm(fill(world)), script).ok().log(), "twin\nmore\n2\n");
    });
}

#[test]
fn a_write_through_a_link_that_setup_made_is_in_the_patch() {
    let world = World::new();
    fill(&world).baseline(json!({"test_command": "grep -q more src/inner/f1"}));
    let run = world.sh_with(setup("mkdir deps; ln src/inner/f1 deps/alias"), "echo more >> deps/alias").ok();
    assert_eq!(run.paths("changed"), ["src/inner/f1"]);
}

#[test]
fn modes_and_times_are_those_of_the_folder() {
    World::as_each_user(|world| {
        fill(world).outside("cd repo; chmod 750 docs/f1; touch -d @1000000000 docs/f1");
        let script = "stat -c '%a %Y %U' docs/f1; chmod 600 docs/f1; stat -c '%a %Y %U' docs/f1";
        let run = world.sh_with(warm(world), script).ok();
        assert_eq!(run.log(), "750 1000000000 agent\n600 1000000000 agent\n");
    });
}

#[test]
fn a_watcher_hears_the_first_write_to_a_file_of_a_layer() {
    World::as_each_user(|world| {
        let watch = "
import ctypes, os, sys
libc = ctypes.CDLL(None)
events = libc.inotify_init1(os.O_NONBLOCK)
for path in sys.argv[1:]:
    watched = path if path.startswith('deps') else os.path.dirname(path)
    assert libc.inotify_add_watch(events, watched.encode(), 2) > 0
    open(path, 'a').write('more')
    print(len(os.read(events, 4096)) > 0)";
        let script = format!("python3 - docs/f1 deps/pkg/lib/index <<'END'{watch}\nEND");
        assert_eq!(world.sh_with(warm(fill(world)), &script).ok().log(), "True\nTrue\n");
    });
}

#[test]
fn no_check_sees_what_the_agent_or_another_check_left() {
    World::as_each_user(|world| {
        let test = "test \"$(cat deps/pkg/lib/index ~/tools/tool)\" = \"dep\ntool\" && test ! -e docs && \
                    echo check | tee deps/pkg/lib/index ~/tools/tool";
        let spec = warm(fill(world));
        world.baseline(json!({"test_command": test}));
        let run = world.sh_with(spec, "rm -r docs; echo agent | tee deps/pkg/lib/index ~/tools/tool").ok();
        assert_eq!(run.fact("/proof/verdict"), "proven");
    });
}

/// As under a service manager, the runner is the only process of the mount namespace that it leaves.
#[test]
fn the_runner_finds_its_own_program_on_another_mount() {
    let world = World::new();
    let moved = r#"mkdir moved; mount --bind "$(dirname "$1")" moved; name=$(basename "$1"); shift; exec "moved/$name" "$@""#;
    let run =
        world.start_under(&["unshare", "--mount", "sh", "-ec", moved, "-"], shell_agent("echo ran")).wait();
    assert_eq!(run.ok().log(), "ran\n");
}
