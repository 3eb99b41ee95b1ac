//! `env check`.

use super::discovery::UNITTEST;
use crate::harness::*;

fn check(world: &World) -> Run {
    world.write("check.json", default_setup().to_string()).cli(&[
        "env",
        "check",
        "repo",
        "--spec",
        "check.json",
    ])
}

#[test]
fn a_repository_whose_tests_pass_is_ready() {
    let world = World::new();
    world.files(&[("tiny.py", "ONE = 1\n"), ("tests.py", UNITTEST)]);
    assert_has(&check(&world).ok().stdout, &["`python3 -m unittest` passed", "This repository is ready."]);
}

#[test]
fn failing_tests_are_shown() {
    let world = World::new();
    let run = check(world.files(&[("tiny.py", "ONE = 2\n"), ("tests.py", UNITTEST)])).exits(1);
    assert_has(&run.stdout, &["`python3 -m unittest` failed", "not ready"]);
    assert_has(&run.stderr, &["2 != 1"]);
}

#[test]
fn a_repository_without_tests_is_told_where_to_name_them() {
    assert_has(&check(&World::new()).exits(1).stdout, &["nothing to test", "test_command"]);
}

#[test]
fn a_host_that_setup_was_refused_is_named_with_its_remedy() {
    let world = World::with_registries();
    world.files(&[("requirements.txt", "http://other.test/a-1-py3-none-any.whl\n")]);
    assert_has(&check(&world).exits(1).stdout, &["requirements.txt", "refused other.test", "setup_hosts"]);
}

#[test]
fn a_damaged_manifest_is_named() {
    assert_has(
        &check(World::new().files(&[("package.json", "{")])).exits(1).stdout,
        &["package.json cannot be read"],
    );
}
