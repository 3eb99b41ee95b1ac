//! Cargo.

use crate::harness::*;

const MANIFEST: &str = "[package]\nname = 'tiny'\nversion = '0.1.0'\nedition = '2021'\n";
const BREAK: &str = "#[test] fn broken() { panic!() }";

#[test]
fn a_crate_needs_no_setup_hosts_on_a_machine_with_no_mirror() {
    let world = World::with_registries();
    world.files(&[("Cargo.toml", MANIFEST), ("src/lib.rs", "#[test] fn passes() {}\n")]);
    world.verifies_only_harmless_edits("src/lib.rs", BREAK);
}

#[test]
fn cargos_own_hosts_are_setup_hosts_by_name() {
    let world = World::with_registries();
    world.files(&[("Cargo.toml", &format!("{MANIFEST}[dependencies]\nwave = '1'\n")), ("src/lib.rs", "")]);
    // Every name goes to an upstream proxy that is not there, so the registry is allowed, and not reached.
    let spec = json!({"environment": {"setup": "cargo fetch --config net.retry=0"}, "network": {"upstream_proxy": "http://127.0.0.1:9"}});
    let run = world.sh_with(spec.clone(), "true");
    let setup = &run.exits(1).receipt["setup"];
    assert_eq!((&setup["refused"], setup["failed"].as_object().unwrap().len()), (&json!({}), 1), "{setup}");

    let (_, domain) = setup["failed"].as_object().unwrap().keys().next().unwrap().split_once('.').unwrap();
    let others = format!("curl -s https://static.{domain}; curl -s https://other.{domain}");
    let run = world.sh_with(merged(spec, json!({"environment": {"setup": others}})), "true").exits(1);
    let setup = &run.receipt["setup"];
    assert_eq!(setup["failed"], json!({format!("static.{domain}"): 1}));
    assert_eq!(setup["refused"], json!({format!("other.{domain}"): 1}));
}

#[test]
fn every_member_of_a_workspace_is_tested_with_the_mirrors_crates() {
    let world = World::with_registries();
    world
        .write("wave-1.0.0/Cargo.toml", "[package]\nname = 'wave'\nversion = '1.0.0'\n")
        .write("wave-1.0.0/src/lib.rs", "pub fn wave() {}\n");
    world.outside("tar czf registry/crates/wave-1.0.0.crate wave-1.0.0");
    let settings = "[source.crates-io]\nreplace-with = 'ours'\n[source.ours]\nregistry = 'sparse+http://registry.test/crates/'\n";
    world.write("home/.cargo/config.toml", settings).files(&[
        ("Cargo.toml", &format!("{MANIFEST}[workspace]\nmembers = ['part']\n")),
        ("src/lib.rs", ""),
        ("part/Cargo.toml", &format!("{}[dev-dependencies]\nwave = '1'\n", MANIFEST.replace("tiny", "part"))),
        ("part/src/lib.rs", "#[test] fn passes() { wave::wave() }\n"),
    ]);
    world.verifies_only_harmless_edits("part/src/lib.rs", BREAK);
}

#[test]
fn an_outdated_cargo_lock_is_named() {
    let world = World::with_registries();
    world.files(&[
        ("Cargo.toml", MANIFEST),
        ("src/lib.rs", ""),
        ("Cargo.lock", "version = 3\n[[package]]\nname = 'tiny'\nversion = '0.0.1'\n"),
    ]);
    assert_has(world.attempt("true").exits(1).reason(), &["Cargo.lock; if it is out of date"]);
}
