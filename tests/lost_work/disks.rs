//! Disks without room for all of the work.

use super::*;

const SMALL_AND_LARGE: &str = "echo 2 >>a.txt; head -c 3M /dev/urandom >photo.bin";

#[test]
fn a_change_that_fits_the_scratch_disk_only_twice_is_saved() {
    let world = World::new();
    let _disk = SmallDisk::at(&world, "scratch", "64m");
    let run = world.sh("echo 2 >>a.txt; for i in 1 2 3 4 5; do head -c 5M /dev/urandom >part$i; done");
    assert_has(&run.file("changes.patch"), &["+++ b/a.txt"]);
    assert_eq!(run.paths("changed").len() + run.paths("left_out").len(), 6);
    world.sh("true").ok();
}

#[test]
fn what_the_scratch_disk_cannot_hold_is_named() {
    let world = World::new();
    let _disk = SmallDisk::at(&world, "scratch", "64m");
    let run = world.sh("echo 2 >>a.txt; head -c 45M /dev/urandom >large; sleep 300").exits(1);
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec!["a.txt"], vec!["large"]));
    assert!(world.scratch_is_empty());
}

#[test]
fn a_patch_that_does_not_fit_stops_no_push() {
    let world = World::new();
    let spec = with_remote(&world);
    let _disk = SmallDisk::at(&world, "out0", "2m");
    let run = world.sh_with(spec, SMALL_AND_LARGE).exits(1);
    assert_eq!(world.outside("git -C remote.git ls-tree --name-only work"), "a.txt\nphoto.bin\n");
    assert_has(run.reason(), &["changes.patch lacks photo.bin", "no room"]);
    assert_has(&run.file("changes.patch"), &["+++ b/a.txt"]);
    world.cli(&["evidence", "verify", "out0"]).ok();
}

#[test]
fn what_the_evidence_folder_cannot_hold_is_left_out_by_name() {
    let world = World::new();
    let _disk = SmallDisk::at(&world, "out0", "2m");
    let run = world.sh(SMALL_AND_LARGE).exits(1);
    assert_eq!((run.paths("changed"), run.paths("left_out")), (vec!["a.txt"], vec!["photo.bin"]));
    assert_eq!(world.outside("cd repo; git apply ../out0/changes.patch; cat a.txt"), "one\n2\n");
    assert!(world.scratch_is_empty());
}

#[test]
fn a_stash_that_does_not_fit_is_named() {
    let world = World::new();
    let _disk = SmallDisk::at(world.commit(), "out0", "2m");
    let run = world.sh(&format!("{IDENTITY}; {SMALL_AND_LARGE}; git stash -u; echo 3 >>a.txt")).ok();
    assert_eq!(run.paths("changed"), ["a.txt"]);
    assert_has(run.fact("/files/set_aside/0/why").as_str().unwrap(), &["no room"]);
}

#[test]
fn a_log_that_fills_the_evidence_folder_leaves_room_for_the_work() {
    let world = World::new();
    let _disk = SmallDisk::at(&world, "out0", "2m");
    let run = world.sh("echo 2 >>a.txt; seq 500000");
    assert_eq!(run.paths("changed"), ["a.txt"]);
    assert_has(&run.file("changes.patch"), &["+2"]);
    world.cli(&["evidence", "verify", "out0"]).ok();
}

#[test]
fn a_full_evidence_folder_stops_no_upload() {
    let world = World::new();
    let _disk = SmallDisk::at(&world, "out0", "4m");
    world.sh_with(crate::upload::plane(&world, json!({})), "head -c 1900K /dev/urandom >photo.bin").ok();
    assert_eq!(world.outside("tar --zstd -tf plane/changes"), "changes.patch\n");
}
